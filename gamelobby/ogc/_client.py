"""An OGC browser's side: the list, once or kept up to date."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from gamelobby.errors import Unreachable
from gamelobby.net import ClientSocket
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._wire import DEFAULT_PORT, Entry
from gamelobby.tools import Periodic

# Asking again renews the watch and repairs what was lost, as BomberClone does.
_ASK_SECONDS = 30
# The list's name is looked up again this often, in case it has moved.
_LOOK_UP_SECONDS = 5 * _ASK_SECONDS
# A game that is missing from this many lists in a row is gone, and its DELENTRY lost.
_MISSED_LISTS = 8
# A list that is still arriving brings at least this many games in a quiet period.
# Fewer are taken for new games, which never stop coming on a busy list.
_STILL_ARRIVING = 4
# This is twice what our own server holds by default, and takes 64 MB at worst.
_MAX_ENTRIES = 32768
_RECEIVE_BUFFER = 1024 * 1024

OnChange = Callable[[Entry | None, Entry | None], object]


class Watch:
    """A list that keeps itself up to date. :func:`watch` makes one."""

    def __init__(
        self,
        reactor: Any,
        socket: ClientSocket[wire.Reply],
        game: bytes | None,
        on_change: OnChange,
    ) -> None:
        #: The games, by id.
        self.games: dict[int, Entry] = {}
        self._on_change = on_change
        self._request = wire.encode(wire.ListGames(game))
        self._socket = socket
        self._timer = Periodic(reactor, _ASK_SECONDS, self._renew)
        self._reactor = reactor
        self._missed: Counter[int] = Counter()
        self._heard_at = 0.0
        self._arrivals = 0
        self._overflowed = False
        socket.deliver = self._heard
        socket.follow(_LOOK_UP_SECONDS)
        self._timer.start(now=True)

    @property
    def trouble(self) -> Unreachable | None:
        """What is wrong with the list or the way to it, or ``None``."""
        if self._overflowed and len(self.games) == _MAX_ENTRIES:
            return Unreachable(f"the list has more than {_MAX_ENTRIES} games")
        return self._socket.trouble

    def _ask(self) -> None:
        self._socket.send(self._request)

    def _renew(self) -> None:
        # A list that is still arriving does not show which games are missing.
        if self._reactor.seconds() - self._heard_at > 1:
            self._missed.update(self.games.keys())
            for id in [id for id, n in self._missed.items() if n > _MISSED_LISTS]:
                self._heard(wire.DelEntry(id))
        self._ask()

    def _heard(self, reply: wire.Reply, address: object = None) -> None:
        self._heard_at = self._reactor.seconds()
        del self._missed[reply.id]
        before = self.games.get(reply.id)
        after = reply if isinstance(reply, Entry) else None
        if after is None:
            self.games.pop(reply.id, None)
        elif before or len(self.games) < _MAX_ENTRIES:
            self.games[reply.id] = after
        else:
            self._overflowed = True
            return
        if before != after:
            self._on_change(before, after)
        if after and not before:
            if self._arrivals % _STILL_ARRIVING == 0:
                self._socket.wake()
            self._arrivals += 1

    async def settled(self, quiet: float = 1, timeout: float = 600) -> None:
        """
        Wait until games have all but stopped arriving for *quiet* seconds. OGC
        does not mark a list's end, and an empty list is plain silence.

        :raises Unreachable: If the host says that nothing listens on the port, or the
            list has over 32,768 games or is still arriving after *timeout* seconds.
        """
        end = self._reactor.seconds() + timeout
        if not await self._socket.wait(quiet) and not self.games:
            self._ask()  # The request itself may have been lost.
        while not self.trouble and await self._socket.wait(quiet):
            if self._reactor.seconds() > end:
                raise Unreachable(f"the list was still arriving after {timeout:g} s")
        if self.trouble:
            raise self.trouble

    async def close(self) -> None:
        """Tell the server to stop sending."""
        self._timer.stop()
        self._socket.send(wire.encode(wire.ListQuit()))
        await self._socket.close()


async def watch(
    reactor: Any,
    host: str,
    port: int = DEFAULT_PORT,
    *,
    game: bytes | None = None,
    on_change: OnChange = lambda before, after: None,
) -> Watch:
    """
    Follow one game's list, or every game's, until closed.

    :param on_change: Called with the entry before and after each change: the
        first is ``None`` for an addition, the second for a removal.
    """
    socket = ClientSocket(reactor, wire.decode_reply, receive_buffer=_RECEIVE_BUFFER)
    await socket.connect(host, port)
    return Watch(reactor, socket, game, on_change)


async def list_games(
    reactor: Any,
    host: str,
    port: int = DEFAULT_PORT,
    *,
    game: bytes | None = None,
    quiet: float = 1,
    timeout: float = 600,
) -> list[Entry]:
    """Return the list. See :meth:`Watch.settled` for how its end is found."""
    watching = await watch(reactor, host, port, game=game)
    try:
        await watching.settled(quiet, timeout)
    finally:
        await watching.close()
    return sorted(watching.games.values(), key=lambda entry: entry.id)
