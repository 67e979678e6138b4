"""The list of games that all protocols share."""

from gamelobby.registry._listing import Listing

__all__ = ["Listing"]
