"""Sharing the page's searches, and the time that they take, between visitors."""

import itertools
from collections.abc import Generator, Iterator
from typing import NamedTuple

from twisted.application.service import Service
from twisted.internet.defer import Deferred, succeed
from twisted.python.failure import Failure

from gamelobby._guard import AddressView
from gamelobby.lobby import Lobby
from gamelobby.tools import Bounded, cooperator
from gamelobby.web._page._query import Query
from gamelobby.web._page._search import ListIndex, Search, SearchResult

# Each result that is kept takes four bytes for each match.
_RESULTS_KEPT = 32
# An origin counts as new again once this many others have had a turn, so a stream of
# new origins cannot keep it waiting for ever.
_TURNS_REMEMBERED = 256
# More waiting searches than this make a long queue.
_LONG_QUEUE = 4


class _Wish(NamedTuple):
    """A search that waits, for whom, and the version of the list when it was asked."""

    search: Search
    origin: str
    version: int


class Searcher(Service):
    """
    The one worker that searches the list for all visitors.

    A search needs memory for every listing, so only one runs at a time. Its result
    then serves everyone who asks the same, until the list changes.

    The origin whose last turn was longest ago goes next. A search can take a tenth of
    a second, so in a plain round a newcomer would wait long for all the regulars.
    """

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._work = cooperator(lobby.reactor)
        self._working = False
        self._reloads = 0
        self._index = ListIndex(lobby)
        self._results: Bounded[Search, SearchResult] = Bounded(_RESULTS_KEPT)
        # Each entry belongs to an open connection, and the site limits those.
        self._waiting: dict[Deferred[SearchResult], _Wish] = {}
        self._last_turns: Bounded[str, int] = Bounded(_TURNS_REMEMBERED)
        self._turns = itertools.count(1)

    def stopService(self) -> None:
        Service.stopService(self)
        self._work.stop()

    def forget_results(self) -> None:
        """Search afresh, since a reload may change who is official or trusted."""
        self._reloads += 1

    @property
    def has_long_queue(self) -> bool:
        return len(self._waiting) > _LONG_QUEUE

    def find(
        self, query: Query, view: AddressView, origin: str
    ) -> Deferred[SearchResult]:
        """Search for a visitor at *origin*. Cancel the result if the visitor leaves."""
        search = Search(view, query.words, query.game_key, query.free, query.sort)
        if result := self._kept(search, self._version):
            return succeed(result)
        answer: Deferred[SearchResult] = Deferred(self._leave)
        self._waiting[answer] = _Wish(search, origin, self._version)
        if not self._working:
            self._working = True
            self._work.cooperate(self._serve())
        return answer

    def _leave(self, answer: Deferred[SearchResult]) -> None:
        self._waiting.pop(answer, None)

    @property
    def _version(self) -> int:
        return self._lobby.registry.version + self._reloads

    def _kept(self, search: Search, version: int) -> SearchResult | None:
        """Return the last result of *search*, unless it is older than *version*."""
        result = self._results.get(search)
        if result is None or result.version < version:
            return None
        self._results.move_to_end(search)
        return result

    def _serve(self) -> Iterator[None]:
        while self._waiting:
            answer = min(self._waiting, key=self._last_turn)
            search, origin, version = self._waiting.pop(answer)
            self._last_turns.put(origin, next(self._turns))
            outcome: SearchResult | Failure
            try:
                outcome = self._kept(search, version) or (yield from self._run(search))
            except Exception:
                outcome = Failure()
            if not answer.called:  # The visitor may have left meanwhile.
                answer.callback(outcome)
            yield None
        self._working = False

    def _last_turn(self, answer: Deferred[SearchResult]) -> int:
        return self._last_turns.get(self._waiting[answer].origin, 0)

    def _run(self, search: Search) -> Generator[None, None, SearchResult]:
        result = yield from self._index.search(search, self._version)
        self._results.put(search, result)
        return result
