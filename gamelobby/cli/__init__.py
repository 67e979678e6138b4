"""The ``gamelobby`` command."""

from gamelobby.cli._main import main

__all__ = ["main"]
