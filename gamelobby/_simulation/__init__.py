"""A network in memory, whose hosts can stand in for the reactor."""

from gamelobby._simulation._host import Host
from gamelobby._simulation._links import Datagram
from gamelobby._simulation._network import Router, SimulatedNetwork

__all__ = ["Datagram", "Host", "Router", "SimulatedNetwork"]
