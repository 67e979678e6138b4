"""``/api/events``: a snapshot of the list, and then its changes."""

from array import array
from collections import deque
from collections.abc import Generator
from typing import Any

import attrs

from gamelobby._guard import Reason
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.tools import FairTable, Periodic
from gamelobby.web import _errors as errors
from gamelobby.web._connection import Connection, Connections
from gamelobby.web._errors import HTTPError
from gamelobby.web._games import GamesAPI, Selection
from gamelobby.web._handlers import json_array, parameters
from gamelobby.web._request import Body, Request

_MERGE_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 15
# A stream is dropped once changes have waited this long, or this many are waiting.
_BEHIND_SECONDS = 10
_BEHIND_CHANGES = 40_000


# The ids that changed in a quarter of a second. With each go the protocol, game and
# host that it has ceased to have, which tell which streams were shown it. All streams
# share the same batches.
_Batch = dict[int, set[tuple[str, bytes, str]]]


@attrs.define(eq=False)
class _Stream:
    """
    One visitor's stream.

    :ivar selection: What it follows, or ``None`` if it is brief.
    :ivar batches: The changes that it has not yet been sent in full, with their times.
    """

    connection: Connection
    selection: Selection | None
    batches: deque[tuple[float, _Batch]] = attrs.Factory(deque)

    def is_behind(self, now: float) -> bool:
        # One batch is never too much for a visitor who is reading, however large.
        if not self.batches or (len(self.batches) == 1 and not self.connection.blocked):
            return False
        return (
            now - self.batches[0][0] > _BEHIND_SECONDS
            or sum(len(batch) for _, batch in self.batches) > _BEHIND_CHANGES
        )


class EventsAPI:
    """The open event streams, and the changes that they have yet to be sent."""

    def __init__(self, lobby: Lobby, games: GamesAPI, connections: Connections) -> None:
        self.streams: FairTable[_Stream, None] = FairTable(0)
        self._lobby = lobby
        self._games = games
        self._connections = connections
        self._batch: _Batch = {}
        self._timer = Periodic(lobby.reactor, _MERGE_SECONDS, self._hand_out)
        lobby.registry.subscribe(self._changed)

    def stop(self) -> None:
        self._timer.stop()

    def index(self, request: Request) -> Body:
        """Answer ``/api/events``."""
        game, protocol, brief = parameters(request, "game", "protocol", "brief")
        selection = self._games.select(request, game, protocol)
        if brief not in (b"", b"0", b"1"):
            raise HTTPError(400, "brief must be 0 or 1")
        stream = _Stream(request.channel, None if brief == b"1" else selection)
        if request.method == b"GET":
            self._admit(stream)
            request.notifyFinish().addBoth(lambda _: self.streams.pop(stream))
            request.channel.end_with_input()
            self._timer.start()
        request.setHeader(b"content-type", b"text/event-stream")
        request.setHeader(b"cache-control", b"no-store")
        request.setHeader(b"x-accel-buffering", b"no")
        return self._send(stream)

    def _admit(self, stream: _Stream) -> None:
        connections, streams = self._connections, self.streams
        holder, settings = stream.connection.holder, connections.settings
        owner = connections.visitors.owner(holder, stream)
        own, has_quota = streams.shares[owner], connections.visitors.has_quota(holder)
        if has_quota and own >= settings.max_address_streams:
            connections.note(holder, errors.TOO_MANY_STREAMS, own)
            raise HTTPError(429, "too many event streams")
        # Equals must not displace each other, since each would connect again at once.
        is_owed_room = holder.trusted or streams.shares.is_owed_room(owner)
        if len(streams) >= settings.max_streams and not is_owed_room:
            connections.note(holder, errors.SITE_FULL, "event streams")
            raise HTTPError(429, "too many event streams")
        streams.capacity = settings.max_streams
        for displaced, _ in streams.put(stream, None, owner):
            self._drop(displaced, errors.GAVE_WAY, "event streams")

    def _drop(self, stream: _Stream, reason: Reason, detail: str) -> None:
        self._connections.note(stream.connection.holder, reason, detail)
        stream.connection.abort()
        self.streams.pop(stream)

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if self.streams:
            former = self._batch.setdefault(id, set())
            if before and not (after and after.game == before.game):
                former.add((before.protocol, before.game, before.host))

    def _hand_out(self) -> None:
        batch, self._batch = self._batch, {}
        now = self._lobby.reactor.seconds()
        if not self.streams:
            self._timer.stop()
        for stream in list(self.streams):
            if batch:
                stream.batches.append((now, batch))
            if stream.is_behind(now):
                why = "its event stream had fallen too far behind the list"
                self._drop(stream, errors.SLOW_READER, why)
            else:
                stream.connection.wake()

    def _send(self, stream: _Stream) -> Body:
        selection, now = stream.selection, self._lobby.reactor.seconds
        yield b"retry: 1000\nevent: snapshot\ndata: "
        if selection:
            yield from self._games.document(selection)
        else:
            yield b'{"games": []}\n'
        yield b"\n"
        # Something must move within the stall time-out, however short that is.
        silence = min(_KEEP_ALIVE_SECONDS, self._connections.settings.stall_timeout / 3)
        sent_at = now()
        while True:
            if stream.batches and selection:
                if (yield from self._send_change(stream.batches[0][1], selection)):
                    sent_at = now()
                stream.batches.popleft()
            elif stream.batches:
                stream.batches.clear()
                sent_at = now()
                yield b'event: change\ndata: {"games": [], "removed": []}\n\n'
            elif now() - sent_at >= silence:
                sent_at = now()
                # A browser's EventSource does not tell its script of a comment.
                yield b":\n\n" if selection else b"event: alive\ndata: {}\n\n"
            else:
                yield stream.connection.wait()

    def _send_change(
        self, batch: _Batch, selection: Selection
    ) -> Generator[Any, None, bool]:
        """Send what *batch* means for *selection*. Return false if that is nothing."""
        encode, decode = self._games.encode, self._lobby.guard.decode
        changed, removed = array("I"), array("I")
        for id, former in batch.items():
            if encode(selection, id):
                changed.append(id)
            elif any(
                selection.matches(protocol, decode(game)) and selection.view.show(host)
                for protocol, game, host in former
            ):
                removed.append(id)
            yield None
        if changed or removed:
            yield b'event: change\ndata: {"games": '
            yield from json_array(encode(selection, id) for id in changed)
            yield b', "removed": '
            yield from json_array(b"%d" % id for id in removed)
            yield b"}\n\n"
        return bool(changed or removed)
