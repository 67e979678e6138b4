"""
UDP for servers and clients: the base of a server, its peers, and addresses.

A server needs two words for an address. A :class:`Peer` is whoever sent something, and
can be answered. Its ``origin`` is what limits count it as: an IPv4 address, or an IPv6
/64.
"""

from gamelobby._guard import (
    AddressView,
    GuardSettings,
    Network,
    Ranges,
    Reason,
    Scope,
    Socket,
    is_loopback,
    join_host_port,
    origin_of,
    parse_host,
    parse_network,
    scope_of,
    split_host_port,
    within,
)
from gamelobby.net._client import ClientSocket, resolve
from gamelobby.net._listener import Listener
from gamelobby.net._paths import DatagramBatch
from gamelobby.net._peer import Peer
from gamelobby.net._server import DatagramServer
from gamelobby.net._sockets import Sockets

__all__ = [
    "AddressView",
    "ClientSocket",
    "DatagramBatch",
    "DatagramServer",
    "GuardSettings",
    "Listener",
    "Network",
    "Peer",
    "Ranges",
    "Reason",
    "Scope",
    "Socket",
    "Sockets",
    "is_loopback",
    "join_host_port",
    "origin_of",
    "parse_host",
    "parse_network",
    "resolve",
    "scope_of",
    "split_host_port",
    "within",
]
