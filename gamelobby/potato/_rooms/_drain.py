"""Stopping the server without cutting a round short."""

from twisted.internet.defer import Deferred
from twisted.logger import Logger

from gamelobby.potato._rooms._reasons import SHUTTING_DOWN
from gamelobby.potato._rooms._rooms import Rooms
from gamelobby.tools import Periodic

_log = Logger()

# Once the rooms have closed, players have this long to get their last messages.
_GOODBYE_SECONDS = 3
_LOOK_SECONDS = 0.1


class Drain:
    """The end of the server's run: it waits for the rounds, then stops the process."""

    def __init__(self, rooms: Rooms) -> None:
        self._rooms = rooms
        self._clock = rooms.game.lobby.reactor
        self._deadline = self._last_call = float("inf")
        self._waiting: list[Deferred[None]] = []
        self._watch = Periodic(self._clock, _LOOK_SECONDS, self._look)

    def begin(self, seconds: float) -> Deferred[None]:
        """Start to drain, or bring its end forward. The result fires at the end."""
        if (deadline := self._clock.seconds() + seconds) < self._deadline:
            self._deadline = deadline
            _log.info(
                "Draining: the server stops when the rounds end, within {seconds:g} s",
                seconds=seconds,
            )
        done: Deferred[None] = Deferred()
        self._waiting.append(done)
        if not (game := self._rooms.game).draining:
            game.draining = True
            game.changed.tell()
            for room in self._rooms:
                room.drain()
        self._watch.start()
        return done

    def stop(self) -> None:
        """Stop watching, and answer those who wait."""
        self._watch.stop()
        waiting, self._waiting = self._waiting, []
        for done in waiting:
            done.callback(None)

    def _look(self) -> None:
        now, rooms = self._clock.seconds(), self._rooms
        for room in rooms:
            if now >= self._deadline:
                room.close(SHUTTING_DOWN)
        if not len(rooms):
            self._last_call = min(self._last_call, now + _GOODBYE_SECONDS)
            if not rooms.game.unseated or now >= self._last_call:
                self.stop()
                rooms.game.lobby.shut_down()
