"""The base of a UDP server that stands behind the guard."""

from gamelobby.net._guard import Peer
from gamelobby.net._server import DatagramServer

__all__ = ["DatagramServer", "Peer"]
