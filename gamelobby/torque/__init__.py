"""The Torque master protocol: query a master, ask a server, announce a server."""

from gamelobby.torque._announce import Announcement, announce
from gamelobby.torque._client import query_master, query_server
from gamelobby.torque._messages import DEFAULT_GAME_PORT, DEFAULT_PORT, Filter, Server
from gamelobby.torque._plugin import TorquePlugin
from gamelobby.torque._server import TorqueServer
from gamelobby.torque._settings import TorqueSettings

__all__ = [
    "DEFAULT_GAME_PORT",
    "DEFAULT_PORT",
    "Announcement",
    "Filter",
    "Server",
    "TorquePlugin",
    "TorqueServer",
    "TorqueSettings",
    "announce",
    "query_master",
    "query_server",
]
