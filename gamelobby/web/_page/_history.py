"""Player and server counts over time."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from twisted.application.service import Service

from gamelobby._guard import origin_of
from gamelobby.lobby import Lobby
from gamelobby.text import display
from gamelobby.tools import Periodic, cooperator
from gamelobby.web._page._census import Census
from gamelobby.web._page._query import shared_key

DAY = 86400
SPANS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY}

# Every sample is kept for a day, and the first of each half hour for a month.
_SAMPLE_SECONDS = 60
_THINNED_SECONDS = 1800
# A sample holds the counts of this many games, since strangers can invent any number.
_TOP_GAMES = 10
_ALL_GAMES = ""
# Listings that are counted between two chances for the reactor to run.
_LISTINGS_IN_STEP = 8


class Point(NamedTuple):
    time: int
    players: int
    servers: int


class _Sample(NamedTuple):
    """The players and servers of each top game at one time, and when to forget them."""

    time: int
    counts: Mapping[str, tuple[int, int]]
    deadline: float


def _saved_name(game_key: bytes) -> str:
    return sys.intern(display(game_key))


class History(Service):
    """
    The counts of the last month, which are sampled each minute and saved.

    :ivar version: Rises with each sample.
    """

    def __init__(self, lobby: Lobby) -> None:
        self.version = 0
        self._lobby = lobby
        self._work = cooperator(lobby.reactor)
        self._timer = Periodic(lobby.reactor, _SAMPLE_SECONDS, self._begin)
        self._saved = lobby.saved_records("history")
        # The samples in order of time. Once running, the list is replaced rather than
        # changed, so that any number of slow readers can share it.
        self._samples: list[_Sample] = []
        self._saved.restore(self._restore)
        self._samples.sort(key=lambda sample: sample.time)

    def _restore(self, time: str, saved: Any, deadline: float) -> None:
        # Release 0.1 saved games under their lower-case names, some of which now
        # have one key.
        counts: dict[str, tuple[int, int]] = {}
        for game, (players, servers) in dict(saved).items():
            name = _saved_name(shared_key(game.encode()))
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
        for time, counts, _ in self._samples:
            if time >= since and name in counts:
                yield Point(time, *counts[name])

    def _begin(self) -> None:
        self._work.cooperate(self._take_sample())

    def _take_sample(self) -> Iterator[None]:
        lobby, census = self._lobby, Census(self._lobby)
        for count, id in enumerate(lobby.registry.ids(), 1):
            if listing := lobby.registry.get(id):
                game_key = shared_key(listing.game, lobby.text_encoding)
                census.add(id, listing, game_key, origin_of(listing.host))
            if count % _LISTINGS_IN_STEP == 0:
                yield None
        top = yield from census.top_games(_TOP_GAMES)
        counts = {_saved_name(game.key): (game.players, game.servers) for game in top}
        self._record(counts | {_ALL_GAMES: (census.players, census.servers)})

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
