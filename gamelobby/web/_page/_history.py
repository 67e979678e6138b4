"""Player and server counts over time."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from twisted.application.service import Service

from gamelobby.lobby import Lobby
from gamelobby.text import display
from gamelobby.tools import Periodic, cooperator
from gamelobby.web._page._query import text_key
from gamelobby.web._page._rows import Counts, Rows

DAY = 86400
SPANS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY}

# Every sample is kept for a day, and the first of each half hour for a month.
_SAMPLE_SECONDS = 60
_THINNED_SECONDS = 1800
# A sample holds the counts of this many games, since strangers can invent any number.
_TOP_GAMES = 10
_ALL_GAMES = ""


class Point(NamedTuple):
    time: int
    players: int
    servers: int


class _Sample(NamedTuple):
    """The players and servers of each top game at one time, and when to forget them."""

    time: int
    counts: Mapping[str, tuple[int, int]]
    deadline: float


# This makes the samples share one copy of each game's name.
_saved_name = lru_cache(256)(display)


class History(Service):
    """
    The counts of the last month, which are sampled each minute and saved.

    :ivar version: Rises with each sample.
    """

    def __init__(self, lobby: Lobby, rows: Rows) -> None:
        self.version = 0
        self._lobby = lobby
        self._rows = rows
        self._work = cooperator(lobby.reactor)
        self._timer = Periodic(lobby.reactor, _SAMPLE_SECONDS, self._begin)
        self._saved = lobby.saved_records("history")
        # The samples in order of time. Once running, the list is replaced rather than
        # changed, so that any number of slow readers can share it.
        self._samples: list[_Sample] = []
        self._saved.restore(self._restore)
        self._samples.sort(key=lambda sample: sample.time)

    def _restore(self, time: str, saved: Any, deadline: float) -> None:
        # Older samples have games under their lower-case names, some of which have
        # one key.
        counts: dict[str, tuple[int, int]] = {}
        for game, (players, servers) in dict(saved).items():
            name = _saved_name(text_key(game))
            if name or game == _ALL_GAMES:
                before = counts.get(name, (0, 0))
                counts[name] = (before[0] + int(players), before[1] + int(servers))
        self._samples.append(_Sample(int(time), counts, float(deadline)))

    def startService(self) -> None:
        Service.startService(self)
        self._timer.start(now=True)

    def stopService(self) -> None:
        Service.stopService(self)
        self._timer.stop()
        self._work.stop()

    def points(self, span: int, game_key: bytes = b"") -> Iterator[Point]:
        """Yield the counts of the last *span* seconds, for one game or for all."""
        since, name = self._lobby.wall() - span, display(game_key)
        if not any(name in sample.counts for sample in self._samples):
            return
        for time, counts, _ in self._samples:
            # A sample that had room for more games shows that this one had no servers.
            if time >= since and (name in counts or len(counts) <= _TOP_GAMES):
                yield Point(time, *counts.get(name, (0, 0)))

    def _begin(self) -> None:
        self._work.cooperate(self._take_sample())

    def _take_sample(self) -> Iterator[None]:
        total = Counts(self._rows)
        for id in self._lobby.registry.ids():
            if row := self._rows.get(id):
                total.add(row)
            yield None
        top = total.top_games(_TOP_GAMES)
        counts = {_saved_name(game.key): (game.players, game.servers) for game in top}
        self._record(counts | {_ALL_GAMES: (total.players, total.servers)})

    def _record(self, counts: Mapping[str, tuple[int, int]]) -> None:
        now = self._lobby.reactor.seconds()
        time = int(self._lobby.wall()) // _SAMPLE_SECONDS * _SAMPLE_SECONDS
        kept = []
        for sample in self._samples:
            if sample.deadline <= now:
                self._saved.delete(sample.time)
            elif sample.time != time:
                kept.append(sample)
        half_hour = time - time % _THINNED_SECONDS
        is_first = not any(half_hour <= sample.time < time for sample in kept)
        deadline = now + SPANS["month" if is_first else "day"]
        self._saved.put(time, counts, deadline)
        kept.append(_Sample(time, counts, deadline))
        # The new sample is not the latest if the wall clock has been set back.
        self._samples = sorted(kept, key=lambda sample: sample.time)
        self.version += 1
