"""How a request fails. No message quotes the URL, which may hold a secret."""

from gamelobby.errors import Unreachable


class RequestFailed(Unreachable):
    """A request brought no whole response. The message is the cause, in a few words."""


class BadURL(RequestFailed):
    """The URL that was given cannot name a server, so nothing was tried."""


class NotConnected(RequestFailed):
    """There was no connection, so nothing was sent. The host may be back later."""


class Interrupted(RequestFailed):
    """The connection ended or stalled part way. Another attempt may succeed."""
