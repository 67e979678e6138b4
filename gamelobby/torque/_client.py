"""A Torque browser's side: asking a master for its list, and a server about itself."""

import secrets
from typing import Any

from gamelobby.errors import Unreachable
from gamelobby.net import ClientSocket, join_host_port
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire
from gamelobby.torque._messages import Filter, Message, Server, Type

_RETRY_SECONDS = 1
_RECEIVE_BUFFER = 1024 * 1024
# This many lost pages are asked for at once. They fit in a default socket buffer.
_PAGES_AT_ONCE = 64
# However steadily the pages trickle in, the wait ends after this many time-outs.
_TIMEOUTS_FOR_PAGES = 10
# Only a master is told the regions, and only the answer to a ping has the protocols.
_UNTOLD: dict[str, Any] = {"regions": 0, "protocol": 0, "min_protocol": 0}


def _decode(datagram: bytes) -> Message | None:
    """Read no more than an engine does, which bounds what a master can make us hold."""
    return wire.decode(datagram[: wire.LONGEST_DATAGRAM])


class _ListQuery:
    """
    One request for a master's list, and the pages that have arrived.

    The pages of two tries could come from two different lists. So each try has a
    session number of its own, and only the first session to be answered counts.
    """

    def __init__(self, reactor: Any, filter: Filter) -> None:
        self.socket = ClientSocket(
            reactor, _decode, self._heard, receive_buffer=_RECEIVE_BUFFER
        )
        self.pages: dict[int, messages.ListResponse] = {}
        self._filter = filter
        self._sessions: list[int] = []
        self._count = 0

    def ask(self) -> None:
        self._sessions.append(secrets.randbits(16))
        self._send(messages.ListRequest, self._sessions[-1], self._filter)

    def ask_again(self) -> None:
        for page in self.missing()[:_PAGES_AT_ONCE]:
            self._send(messages.PageRequest, self._sessions[0], page)

    def missing(self) -> list[int]:
        return [page for page in range(self._count) if page not in self.pages]

    def _send(self, kind: Any, session: int, what: object) -> None:
        key = session << 16 | secrets.randbits(16)
        self.socket.send(wire.encode(kind(messages.EXTENDED, key, what)))

    def _heard(self, reply: Message | None, address: object) -> None:
        if not isinstance(reply, messages.ListResponse):
            return
        count = self._count or min(reply.pages, wire.MAX_PAGES) or 1
        is_new = reply.page < count and reply.page not in self.pages
        if is_new and reply.session in self._sessions:
            self._sessions, self._count = [reply.session], count
            self.pages[reply.page] = reply
            self.socket.wake()


async def query_master(
    reactor: Any,
    host: str,
    port: int = messages.DEFAULT_PORT,
    *,
    filter: Filter | None = None,
    timeout: float = 6,
) -> list[tuple[str, int]]:
    """
    Return the address and port of each server that passes *filter*.

    :param timeout: How long to go on asking without hearing anything new. A list
        that takes ten times as long is given up too.
    :raises Unreachable: If the master, or a part of its list, stays silent.
    """
    query = _ListQuery(reactor, filter or Filter())
    await query.socket.connect(host, port)
    try:
        await query.socket.insist(query.ask, _RETRY_SECONDS, timeout)
        end = reactor.seconds() + _TIMEOUTS_FOR_PAGES * timeout
        while query.missing():
            if reactor.seconds() > end:
                raise query.socket.silence()
            if not await query.socket.wait(_RETRY_SECONDS / 4):
                await query.socket.insist(query.ask_again, _RETRY_SECONDS / 2, timeout)
    except Unreachable as error:
        if query.pages:
            raise Unreachable(f"{error} for {len(query.missing())} pages") from None
        raise
    finally:
        await query.socket.close()
    found = (each for _, page in sorted(query.pages.items()) for each in page.servers)
    return list(dict.fromkeys(found))


async def query_server(
    reactor: Any,
    host: str,
    port: int = messages.DEFAULT_GAME_PORT,
    *,
    timeout: float = 4,
) -> Server:
    """
    Ask a game server about itself.

    A full OpenMBU game and a single-player game ignore the ping, which asks for the
    name, version and protocols. After *timeout* the rest is returned without those:
    the name is empty, and the numbers are 0.

    :raises Unreachable: If it does not answer within *timeout* seconds.
    """
    key = secrets.randbits(32)
    fields: dict[str, Any] = {}
    # The two requests, each with a field that its answer gives.
    requests = {Type.PING_REQUEST: "name", Type.GAME_INFO_REQUEST: "game_type"}

    def ask() -> None:
        for kind, field in requests.items():
            if field not in fields:
                socket.send(wire.HEADER.pack(kind, messages.PLAIN_STRINGS, key))

    def heard(reply: Message | None, address: object) -> None:
        if isinstance(reply, messages.Description) and reply.key == key:
            fields.update(reply.fields)
            if all(field in fields for field in requests.values()):
                socket.wake()

    socket = ClientSocket(reactor, _decode, heard)
    await socket.connect(host, port)
    try:
        await socket.insist(ask, _RETRY_SECONDS / 2, timeout)
    except Unreachable:
        if not fields:
            raise
    finally:
        await socket.close()
    if "game_type" not in fields:
        server = join_host_port(host, port)
        raise Unreachable(f"{server} answers pings, but does not describe its game")
    return Server(**_UNTOLD | fields)
