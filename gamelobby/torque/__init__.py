"""The Torque master protocol: query a master, ask a server, announce a server."""

from gamelobby.torque._announce import Announcement, announce
from gamelobby.torque._client import query_master, query_server
from gamelobby.torque._messages import Filter, Server

__all__ = [
    "Announcement",
    "Filter",
    "Server",
    "announce",
    "query_master",
    "query_server",
]
