"""The racer: top-down cars on a closed track. It is the default world."""

from gamelobby.potato.racer._driver import drive
from gamelobby.potato.racer._messages import (
    Briefing,
    LapTime,
    Result,
    Results,
    decode_message,
)
from gamelobby.potato.racer._settings import RacerSettings
from gamelobby.potato.racer._track import TRACK_FILE, Track
from gamelobby.potato.racer._wire import COUNTDOWN_SECONDS, Car, Controls, Phase, State
from gamelobby.potato.racer._world import Racer

__all__ = [
    "COUNTDOWN_SECONDS",
    "TRACK_FILE",
    "Briefing",
    "Car",
    "Controls",
    "LapTime",
    "Phase",
    "Racer",
    "RacerSettings",
    "Result",
    "Results",
    "State",
    "Track",
    "decode_message",
    "drive",
]
