"""Reading the settings and the levels again while the server runs."""

from collections.abc import Callable
from typing import Any

import attrs
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from gamelobby._service._options import Configuration, Section, Settings, keep_fixed
from gamelobby._service._sections import check_together
from gamelobby.errors import ConfigError
from gamelobby.interfaces import Answer
from gamelobby.levels import LevelLibrary
from gamelobby.text import printable

_log = Logger()


@attrs.define
class Reloader:
    """
    Hands new settings to the parts: all of them, or none.

    :ivar settings: Those in force.
    :ivar targets: For each section, the functions that take on its settings.
    :ivar reload_certificate: Is called once the settings have changed.
    """

    _config: Configuration
    settings: Settings
    _levels: LevelLibrary
    targets: list[tuple[Section, Callable[[Any], object]]] = attrs.Factory(list)
    reload_certificate: Callable[[], object] = lambda: None
    _lock: DeferredLock = attrs.Factory(DeferredLock)

    def request(self) -> None:
        """Reload soon, as for SIGHUP. A request that is already waiting serves."""
        if not self._lock.waiting:
            # A failure has been logged by the time that it gets here.
            reloading = Deferred.fromCoroutine(self.reload())
            reloading.addErrback(lambda failure: failure.trap(ConfigError))

    async def reload(self) -> Answer:
        """
        Read the levels, the file and the certificate again.

        :raises ConfigError: If the file is bad, in which case no setting changes; or
            if the certificate or a level is, which also makes health ``degraded``.
        """
        async with self._lock:
            await self._levels.refresh()
            try:
                wanted, held_back = keep_fixed(self.settings, self._config.load())
                check_together(wanted)
                self._apply(wanted)
            except ConfigError as error:
                self._apply(self.settings)
                raise _logged(f"kept the old settings: {error}") from None
            self.settings = wanted
        rest = f"; a restart is needed for {', '.join(held_back)}" if held_back else ""
        troubles = self._levels.troubles()
        try:
            self.reload_certificate()
        except ConfigError as error:
            troubles.insert(0, str(error))
        if troubles:
            more = f"; status has {len(troubles) - 1} more" if troubles[1:] else ""
            raise _logged(f"took the settings, but {troubles[0]}{more}{rest}")
        _log.info("Settings and levels reloaded{rest}", rest=rest)
        return Answer({"needs_restart": held_back}, lambda data: f"reloaded{rest}")

    def _apply(self, settings: Settings) -> None:
        for section, reconfigure in self.targets:
            reconfigure(settings[section])


def _logged(problem: str) -> ConfigError:
    _log.warn("Reload {problem}", problem=printable(problem))
    return ConfigError(printable(problem))
