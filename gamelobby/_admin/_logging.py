"""The log's level, and its lines about games that come and go."""

from collections.abc import Iterable
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater
from twisted.logger import (
    FilteringLogObserver,
    ILogObserver,
    LogLevelFilterPredicate,
    globalLogBeginner,
)

from gamelobby._admin._listings import NAME_SECONDS, address, describe
from gamelobby._guard import Reason, origin_of
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing

_GAME = '{protocol} listing {id}, "{name}" ({game}) at {address}'


def filter_process_log(levels: LogLevelFilterPredicate) -> None:
    """
    Make the process's log obey *levels*, wherever the operator sends it.

    twistd and twist both choose the log's destination after the service is made, and
    neither lets a plugin filter it: an observer set on twistd's application would
    replace ``--logfile`` and ``--syslog``. Both then call ``beginLoggingTo``, so the
    filter is put around whatever they hand to that, once.
    """
    begin = globalLogBeginner.beginLoggingTo

    def begin_filtered(observers: Iterable[ILogObserver], **how: Any) -> None:
        del globalLogBeginner.beginLoggingTo
        begin([FilteringLogObserver(each, [levels]) for each in observers], **how)

    globalLogBeginner.beginLoggingTo = begin_filtered  # type: ignore[method-assign,assignment]


class GameLog(Service):
    """
    The writer of a line for each game that is listed or goes.

    A Torque server is listed a moment before it gives its name, so the line about a
    game without a name waits for one.
    """

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        # The lines that wait, by the listing's id. Cancelling one writes it at once.
        self._waiting: dict[int, Deferred[Any]] = {}
        lobby.registry.subscribe_to_fates(self._fate)

    def stopService(self) -> None:
        Service.stopService(self)
        for line in list(self._waiting.values()):
            line.cancel()

    def _fate(self, id: int, listing: Listing, why: Reason | None, local: bool) -> None:
        lobby, origin = self._lobby, origin_of(listing.host)
        if id in self._waiting:
            self._waiting[id].cancel()
        if not lobby.activity.admits(origin):
            return

        def write(_: object = None) -> None:
            self._waiting.pop(id, None)
            game = describe(lobby, id, lobby.registry.get(id) or listing)
            fields = {key: game[key] for key in ("protocol", "id", "name", "game")}
            fields |= {"address": address(game), "local": local}
            what = _GAME if local else f"{_GAME}, on another node's word"
            if why:
                outcome = why.outcome.format(port=listing.port)
                fields |= {"reason": why.code, "why": outcome}
            line = f"Gone: {what}: {{why}}" if why else f"Listed: {what}"
            lobby.activity.info(origin, line, **fields)

        if why or listing.name or not self.running:
            write()
        else:
            self._waiting[id] = deferLater(lobby.reactor, NAME_SECONDS).addBoth(write)
