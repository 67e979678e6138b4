"""Declares the protocols and the world that come with gamelobby."""

from gamelobby.ogc._plugin import OGCPlugin
from gamelobby.potato._plugin import PotatoPlugin
from gamelobby.potato.racer import Racer
from gamelobby.torque._plugin import TorquePlugin

ogc = OGCPlugin()
torque = TorquePlugin()
potato = PotatoPlugin()
racer = Racer()
