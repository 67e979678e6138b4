"""One Twisted process that takes a player from the server list into the match."""

__version__ = "0.3.0"
