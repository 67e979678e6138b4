"""A network in memory, whose hosts can stand in for the reactor."""

from gamelobby.testing._simulation._host import Host
from gamelobby.testing._simulation._links import Datagram
from gamelobby.testing._simulation._network import Router, SimulatedNetwork

__all__ = ["Datagram", "Host", "Router", "SimulatedNetwork"]
