"""The base of a UDP server that stands behind the guard."""

from gamelobby.net._server import DatagramServer, Peer

__all__ = ["DatagramServer", "Peer"]
