"""``/api/events``: a snapshot of the list, and then its changes."""

from collections import deque
from collections.abc import Generator
from typing import Any

import attrs

from gamelobby._guard import Reason
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.tools import Periodic
from gamelobby.web import _errors as errors
from gamelobby.web._connection import Connection
from gamelobby.web._errors import HTTPError
from gamelobby.web._games import GamesAPI, Selection
from gamelobby.web._handlers import ITEMS_PER_TURN, json_array, parameters
from gamelobby.web._kernel import limit_send_buffer
from gamelobby.web._request import Body, Request
from gamelobby.web._sharing import Places
from gamelobby.web._visitors import is_exempt

_MERGE_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 15
# A stream is dropped once changes have waited this long, or this many are waiting.
_BEHIND_SECONDS = 10
_BEHIND_CHANGES = 40_000
# Left to itself, the kernel would buffer megabytes for a visitor who has stopped.
_SEND_BUFFER = 128 * 1024

_OPENING = b"retry: 1000\nevent: snapshot\ndata: "


@attrs.define
class _Batch:
    """
    The changes of a quarter of a second. All streams share the same batches.

    :ivar ids: The ids that changed. With each are the protocol, game and host under
        which it has ceased to be listed, to tell which streams must remove it.
    :ivar size: The number of ids and of such triples.
    """

    began: float
    ids: dict[int, list[tuple[str, bytes, str]]] = attrs.Factory(dict)
    size: int = 0


@attrs.define(eq=False)
class _Stream:
    """
    One visitor's stream.

    :ivar selection: What it follows, or ``None`` if it is brief.
    :ivar batches: The changes that it has not yet been sent in full.
    :ivar quiet: The seconds since it was last sent anything.
    """

    connection: Connection
    selection: Selection | None
    batches: deque[_Batch] = attrs.Factory(deque)
    quiet: float = 0

    def needs_keep_alive(self) -> bool:
        # Something must move within the stall time-out, however short that is.
        stall_timeout = self.connection.site.limits.settings.stall_timeout
        return self.quiet >= min(_KEEP_ALIVE_SECONDS, stall_timeout / 3)

    def is_behind(self, now: float) -> bool:
        # One batch is never too much for a visitor who is reading, however large.
        if not self.batches or (len(self.batches) == 1 and not self.connection.blocked):
            return False
        return (
            now - self.batches[0].began > _BEHIND_SECONDS
            or sum(batch.size for batch in self.batches) > _BEHIND_CHANGES
        )


class EventsAPI:
    """The open event streams, and the changes that they have yet to be sent."""

    def __init__(self, lobby: Lobby, games: GamesAPI) -> None:
        self.streams: Places[_Stream] = Places()
        self._clock = lobby.reactor
        self._games = games
        self._batch: _Batch | None = None
        self._listening = False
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
            request.notifyFinish().addBoth(lambda _: self.streams.discard(stream))
        request.setHeader(b"content-type", b"text/event-stream")
        request.setHeader(b"cache-control", b"no-store")
        request.setHeader(b"x-accel-buffering", b"no")
        return self._send(stream)

    def _admit(self, stream: _Stream) -> None:
        connection = stream.connection
        holder, limits = connection.holder, connection.site.limits
        own = len(self.streams.held_by(holder))
        if own >= limits.settings.max_address_streams and not is_exempt(holder):
            limits.note(holder, errors.TOO_MANY_STREAMS, own)
            raise HTTPError(429, "too many event streams")
        if len(self.streams) >= limits.settings.max_streams:
            if (displaced := self.streams.displaced_by(holder)) is None:
                limits.note(holder, errors.SITE_FULL, "event streams")
                raise HTTPError(429, "too many event streams")
            self._drop(displaced, errors.GAVE_WAY, "event streams")
        self.streams.put(stream, holder)
        limit_send_buffer(connection.transport, _SEND_BUFFER)
        connection.end_with_input()
        self._listening = True
        self._timer.start()

    def _drop(self, stream: _Stream, reason: Reason, detail: str) -> None:
        connection = stream.connection
        connection.site.limits.note(connection.holder, reason, detail)
        connection.abort()
        self.streams.discard(stream)

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if not self._listening:
            return
        batch = self._batch = self._batch or _Batch(self._clock.seconds())
        if id not in batch.ids:
            batch.ids[id] = []
            batch.size += 1
        if before and not (after and after.game == before.game):
            batch.ids[id].append((before.protocol, before.game, before.host))
            batch.size += 1

    def _hand_out(self) -> None:
        batch, self._batch = self._batch, None
        if not self.streams:
            self._listening = False
            self._timer.stop()
        for stream in self.streams:
            stream.quiet += _MERGE_SECONDS
            if batch:
                stream.batches.append(batch)
            if stream.is_behind(self._clock.seconds()):
                why = "its event stream had fallen too far behind the list"
                self._drop(stream, errors.SLOW_READER, why)
            elif stream.batches or stream.needs_keep_alive():
                stream.connection.wake()

    def _send(self, stream: _Stream) -> Body:
        connection, selection = stream.connection, stream.selection
        if selection:
            yield _OPENING
            yield from self._games.document(selection, connection.holder.origin)
            yield b"\n"
        else:
            yield _OPENING + b'{"games": []}\n\n'
        while True:
            if stream.batches and selection:
                if (yield from self._send_change(stream.batches[0], selection)):
                    stream.quiet = 0
                stream.batches.popleft()
            elif stream.batches:
                stream.batches.clear()
                stream.quiet = 0
                yield b'event: change\ndata: {"games": [], "removed": []}\n\n'
            elif stream.needs_keep_alive():
                stream.quiet = 0
                # A browser's EventSource does not tell its script of a comment.
                yield b":\n\n" if selection else b"event: alive\ndata: {}\n\n"
            else:
                yield connection.wait()

    def _send_change(
        self, batch: _Batch, selection: Selection
    ) -> Generator[Any, None, bool]:
        """Send what *batch* means for *selection*. Return false if that is nothing."""
        describe, show = self._games.describe, self._games.show

        def is_removed(id: int) -> bool:
            was_shown = any(
                show(selection, *each) is not None for each in batch.ids[id]
            )
            return was_shown and not describe(selection, id)

        for count, id in enumerate(batch.ids, 1):
            if describe(selection, id) or is_removed(id):
                break
            if count % ITEMS_PER_TURN == 0:
                yield None
        else:
            return False
        yield b'event: change\ndata: {"games": '
        yield from json_array(describe(selection, id) for id in batch.ids)
        yield b', "removed": '
        yield from json_array(id if is_removed(id) else None for id in batch.ids)
        yield b"}\n\n"
        return True
