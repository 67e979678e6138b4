"""UDP for servers and clients: the base of a server, its peers, and addresses."""

from gamelobby._guard import (
    AddressView,
    GuardSettings,
    Network,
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
from gamelobby.net._group import ReaderGroup as ReaderGroup
from gamelobby.net._listener import Listener
from gamelobby.net._paths import DatagramBatch
from gamelobby.net._peer import Peer
from gamelobby.net._server import DatagramServer
from gamelobby.net._sockets import bind_all as bind_all

# ReaderGroup and bind_all are for the lobby and the site, and are not promised.
__all__ = [
    "AddressView",
    "ClientSocket",
    "DatagramBatch",
    "DatagramServer",
    "GuardSettings",
    "Listener",
    "Network",
    "Peer",
    "Reason",
    "Scope",
    "Socket",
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
