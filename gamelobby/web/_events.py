"""``/api/events``: a snapshot, and then merged changes."""

import socket
from collections.abc import Iterator
from typing import Any

import attrs

from gamelobby.net._guard import Source
from gamelobby.net._timing import Periodic
from gamelobby.registry import Listing
from gamelobby.registry._memory import Registry
from gamelobby.web._asker import is_exempt
from gamelobby.web._channel import Body, Channel, Request
from gamelobby.web._games import Games, Selection
from gamelobby.web._kernel import socket_of
from gamelobby.web._routing import Refusal, json_array, parameters

_MERGE_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 15
# A reader is dropped once changes have waited this long for it.
_BEHIND_SECONDS = 10
# Left to itself, the kernel would buffer megabytes for a reader that has stopped.
_SEND_BUFFER = 128 * 1024

# What each changed id looked like before, under each game that it was listed as.
Changes = dict[tuple[int, bytes | None], Listing | None]


@attrs.define(eq=False)
class _Reader:
    channel: Channel
    asker: Source
    # Every reader holds the same batches, so a waiting one costs next to nothing.
    batches: list[Changes] = attrs.Factory(list)
    quiet: float = 0


class Events:
    def __init__(self, clock: Any, registry: Registry, games: Games) -> None:
        self.readers: list[_Reader] = []
        self._registry = registry
        self._games = games
        self._changes: Changes = {}
        self._timer = Periodic(clock, _MERGE_SECONDS, self._hand_out)
        registry.subscribe(self._changed)

    def stop(self) -> None:
        self._timer.stop()

    def stream(self, request: Request) -> Body:
        game, protocol, brief = parameters(request, "game", "protocol", "brief")
        selection = self._games.select(request, game, protocol)
        if brief not in (b"", b"0", b"1"):
            raise Refusal(400, "brief must be 0 or 1")
        channel, asker = request.channel, request.asker
        # A false forwarding header must not earn a direct client more streams.
        asker = asker if asker.host or channel.peer.trusted else channel.peer
        limits = channel.site.settings
        own = sum(reader.asker.origin == asker.origin for reader in self.readers)
        crowded = own >= limits.max_address_streams and not is_exempt(asker)
        if crowded or len(self.readers) >= limits.max_streams:
            channel.site.refuse(asker)
            raise Refusal(429, "too many event streams")
        request.setHeader(b"content-type", b"text/event-stream")
        request.setHeader(b"cache-control", b"no-store")
        request.setHeader(b"x-accel-buffering", b"no")
        reader = _Reader(channel, asker)
        if request.method == b"GET":
            self.readers.append(reader)
            channel.endless = True
            request.notifyFinish().addBoth(lambda _: self.readers.remove(reader))
            self._timer.start()
            if sock := socket_of(channel.transport):
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
        return self._feed(reader, None if brief == b"1" else selection)

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if self.readers:
            self._changes[id, before.game if before else None] = before

    def _hand_out(self) -> None:
        changes, self._changes = self._changes, {}
        if not self.readers:
            self._timer.stop()
        for reader in self.readers:
            reader.quiet += _MERGE_SECONDS
            if changes or reader.batches:
                reader.batches.append(changes)
            if len(reader.batches) * _MERGE_SECONDS > _BEHIND_SECONDS:
                reader.channel.abort()
            elif not reader.channel.blocked:
                reader.channel.wake()

    def _feed(self, reader: _Reader, selection: Selection | None) -> Body:
        yield b'retry: 1000\nevent: snapshot\ndata: {"games": '
        yield from json_array(self._games.matching(selection) if selection else ())
        yield b"}\n\n"
        while True:
            # Something must move within the stall time-out, however short.
            stall = reader.channel.site.settings.stall_timeout
            if reader.batches:
                batches, reader.batches = reader.batches, []
                yield from self._change(reader, batches, selection)
            elif reader.quiet >= min(_KEEP_ALIVE_SECONDS, stall / 3):
                reader.quiet = 0
                yield b":\n\n"
            else:
                yield reader.channel.wait()

    def _change(
        self, reader: _Reader, batches: list[Changes], selection: Selection | None
    ) -> Body:
        if selection is None:
            yield b'event: change\ndata: {"games": [], "removed": []}\n\n'
            return
        changed: dict[int, None] = {}
        removed: dict[int, None] = {}
        for count, (id, before) in enumerate(_each(batches), 1):
            if selection.describe(id, self._registry.get(id)):
                changed[id] = None
            elif selection.describe(id, before):
                removed[id] = None
            if count % 64 == 0:
                yield None
        if changed or removed:
            reader.quiet = 0
            yield b'event: change\ndata: {"games": '
            yield from json_array(
                selection.describe(i, self._registry.get(i)) for i in changed
            )
            yield b', "removed": '
            yield from json_array(i for i in removed if i not in changed)
            yield b"}\n\n"


def _each(batches: list[Changes]) -> Iterator[tuple[int, Listing | None]]:
    for batch in batches:
        for (id, _), before in batch.items():
            yield id, before
