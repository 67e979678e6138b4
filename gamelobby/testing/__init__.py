"""
Real clients and a real server, joined in memory.

Nothing here opens a socket or waits: time passes only in :meth:`Network.advance`
and :meth:`Network.run`, and one seed always gives the same delays and losses.
"""

from gamelobby.testing._host import Host
from gamelobby.testing._kit import Network, Server
from gamelobby.testing._links import Datagram

__all__ = ["Datagram", "Host", "Network", "Server"]
