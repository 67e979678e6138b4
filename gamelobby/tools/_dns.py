"""Telling a name that does not exist from a name service that is out of order."""

import socket
from typing import Any

from twisted.internet.base import ReactorBase

from gamelobby.tools._timing import in_thread

_NO_SUCH_NAME = (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", socket.EAI_NONAME))


async def dns_outage(reactor: Any, host: str) -> str | None:
    """
    Return what is wrong with the name service, after *host* has not been found.

    Twisted's resolver reports every failure as an empty answer, so the system is asked
    once more. The result is ``None`` if there is simply no such name.
    """
    if not isinstance(reactor, ReactorBase):  # A simulated machine has its own names.
        return None
    try:
        await in_thread(reactor, socket.getaddrinfo, host, 0)
    except OSError as error:
        return None if error.errno in _NO_SUCH_NAME else error.strerror
    except UnicodeError:
        return None
    return "the name service failed for a moment"
