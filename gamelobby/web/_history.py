"""Player and server counts over time."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from twisted.application.service import Service

from gamelobby._lobby import Lobby
from gamelobby._text import display
from gamelobby.net._timing import Periodic, cooperator
from gamelobby.web._channel import Body, Request
from gamelobby.web._routing import Refusal, json_listing, parameters

DAY = 86400
SPANS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY}

# Every sample is kept for a day, and the first of each half hour for a month.
_SAMPLE_SECONDS = 60
_THINNED_SECONDS = 1800
# Games whose own counts a sample holds. Strangers can invent any number.
_TOP_GAMES = 10


class Point(NamedTuple):
    time: int
    players: int
    servers: int


class History(Service):
    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._work = cooperator(lobby.reactor)
        self._timer = Periodic(lobby.reactor, _SAMPLE_SECONDS, self._begin)
        self._table = lobby.store.table("history")
        # By time: the deadline, and the counts by game, with "" for all games.
        self._samples: dict[int, tuple[float, dict[str, tuple[int, int]]]] = {}
        self._table.restore(self._restore)
        self._samples = dict(sorted(self._samples.items()))

    def _restore(self, key: str, value: Any, deadline: float) -> None:
        counts = {game: (int(p), int(s)) for game, (p, s) in dict(value).items()}
        self._samples[int(key)] = (float(deadline), counts)

    def startService(self) -> None:
        Service.startService(self)
        self._timer.start(now=True)

    def stopService(self) -> None:
        Service.stopService(self)
        self._timer.stop()
        self._work.stop()

    def _begin(self) -> None:
        self._work.cooperate(self._sample())

    def _sample(self) -> Iterator[None]:
        players: Counter[bytes] = Counter()
        servers: Counter[bytes] = Counter()
        for count, id in enumerate(self._lobby.registry.ids(), 1):
            if listing := self._lobby.registry.get(id):
                players[listing.game.lower()] += listing.players
                servers[listing.game.lower()] += 1
            if count % 256 == 0:
                yield None
        top = servers.most_common(_TOP_GAMES)
        counts = {display(game): (players[game], number) for game, number in top}
        counts[""] = (players.total(), servers.total())
        yield None
        self._record(counts)

    def _record(self, counts: dict[str, tuple[int, int]]) -> None:
        now = self._lobby.reactor.seconds()
        time = int(self._lobby.wall()) // _SAMPLE_SECONDS * _SAMPLE_SECONDS
        earlier = range(time - time % _THINNED_SECONDS, time, _SAMPLE_SECONDS)
        is_first = not any(each in self._samples for each in earlier)
        deadline = now + SPANS["month" if is_first else "day"]
        self._samples[time] = (deadline, counts)
        self._table.put(time, counts, deadline)
        for old in [t for t, (until, _) in self._samples.items() if until <= now]:
            del self._samples[old]
            self._table.delete(old)

    def points(self, span: int, game: bytes = b"") -> Iterator[Point]:
        since, name = self._lobby.wall() - span, display(game.lower())
        for time, (_, counts) in sorted(self._samples.items()):
            if time >= since and name in counts:
                yield Point(time, *counts[name])

    def index(self, request: Request) -> Body:
        span, game = parameters(request, "range", "game")
        if (seconds := SPANS.get(display(span) or "day")) is None:
            raise Refusal(400, f"range must be one of {', '.join(SPANS)}")
        samples = (point._asdict() for point in self.points(seconds, game))
        return json_listing(request, "samples", samples)
