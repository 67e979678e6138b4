"""The two kinds of link on the UDP port: the published frames, and sessions."""

from gamelobby.potato._udp._plain import PlainLinks
from gamelobby.potato._udp._sessions import SessionLinks

__all__ = ["PlainLinks", "SessionLinks"]
