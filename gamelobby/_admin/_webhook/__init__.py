"""Telling a community's chat that a game has opened."""

from gamelobby._admin._webhook._service import Webhooks

__all__ = ["Webhooks"]
