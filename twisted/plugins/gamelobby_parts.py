"""Declares the protocols and the world that come with gamelobby."""

from gamelobby.ogc import OGCPlugin
from gamelobby.potato import PotatoPlugin
from gamelobby.potato.racer import Racer
from gamelobby.torque import TorquePlugin

ogc = OGCPlugin()
torque = TorquePlugin()
potato = PotatoPlugin()
racer = Racer()
