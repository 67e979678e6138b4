"""The racer: top-down cars on a closed track. It is the default world."""

from gamelobby.potato.racer._race import Racer
from gamelobby.potato.racer._track import Track
from gamelobby.potato.racer._wire import Car, Controls, Phase, State

__all__ = ["Car", "Controls", "Phase", "Racer", "State", "Track"]
