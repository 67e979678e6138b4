"""The log's level, and its lines about games that come and go."""

from collections.abc import Iterable
from typing import Any

from twisted.application.service import Service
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
from gamelobby.tools import Deadlines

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
        # Each game whose line waits: its listing, and whether this node heard it.
        self._nameless: dict[int, tuple[Listing, bool]] = {}
        self._deadlines: Deadlines[int] = Deadlines(lobby.reactor, self._stop_waiting)
        lobby.registry.subscribe_to_fates(self._fate)

    def startService(self) -> None:
        Service.startService(self)
        self._deadlines.start()

    def stopService(self) -> None:
        Service.stopService(self)
        for id in list(self._nameless):
            self._stop_waiting(id)
        self._deadlines.stop()

    def _fate(
        self, id: int, listing: Listing, reason: Reason | None, local: bool
    ) -> None:
        if id in self._nameless:
            self._stop_waiting(id)
        if reason is None and not listing.name and self.running:
            self._nameless[id] = listing, local
            self._deadlines.set(id, self._lobby.reactor.seconds() + NAME_SECONDS)
        else:
            self._write(id, listing, reason, local)

    def _stop_waiting(self, id: int) -> None:
        listing, local = self._nameless.pop(id)
        self._deadlines.discard(id)
        self._write(id, self._lobby.registry.get(id) or listing, None, local)

    def _write(
        self, id: int, listing: Listing, reason: Reason | None, local: bool
    ) -> None:
        log, origin = self._lobby.activity, origin_of(listing.host)
        if not log.admits(origin):
            return
        game = describe(self._lobby, id, listing)
        fields = {key: game[key] for key in ("protocol", "id", "name", "game")}
        fields |= {"address": address(game), "local": local}
        what = _GAME if local else f"{_GAME}, on another node's word"
        if reason is None:
            log.info(origin, f"Listed: {what}", **fields)
        else:
            why = reason.outcome.format(port=listing.port)
            log.info(
                origin, f"Gone: {what}: {{why}}", reason=reason.code, why=why, **fields
            )
