"""Declares ``twistd gamelobby``."""

from twisted.application.service import ServiceMaker

gamelobby = ServiceMaker(
    "gamelobby",
    "gamelobby.tap",
    "Game lists (OGC, Torque), a Potato game and its levels.",
    "gamelobby",
)
