"""Reading the settings and the levels again while the server runs."""

from collections.abc import Callable
from typing import Any

from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from gamelobby._service._options import Configuration, Section, Settings, keep_fixed
from gamelobby._service._sections import check_together
from gamelobby.errors import ConfigError
from gamelobby.levels import LevelLibrary
from gamelobby.text import printable

_log = Logger()


class Reloader:
    """
    Hands new settings to the parts: all of them, or none.

    :ivar targets: For each section, the functions that take on its settings.
    :ivar afterwards: Read other files again, once the settings have changed.
    :ivar settings: Those in force.
    """

    def __init__(
        self, config: Configuration, settings: Settings, levels: LevelLibrary
    ) -> None:
        self.targets: list[tuple[Section, Callable[[Any], object]]] = []
        self.afterwards: list[Callable[[], object]] = []
        self._config = config
        self.settings = settings
        self._levels = levels
        self._lock = DeferredLock()

    def request(self) -> None:
        """Reload soon, as for SIGHUP. A request that is already waiting serves."""
        if not self._lock.waiting:
            # A bad file has been logged by the time that the error gets here.
            Deferred.fromCoroutine(self.reload()).addErrback(
                lambda failure: failure.trap(ConfigError)
            )

    async def reload(self) -> list[str]:
        """
        Read the levels and the file again. Return the keys that need a restart.

        :raises ConfigError: If the file is bad, in which case no setting changes; or
            if one of the other files is.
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
            try:
                for read_again in self.afterwards:
                    read_again()
            except ConfigError as error:
                raise _logged(f"took the settings, but {error}") from None
        rest = f"; a restart is needed for {', '.join(held_back)}" if held_back else ""
        _log.info("Settings and levels reloaded{rest}", rest=rest)
        return held_back

    def _apply(self, settings: Settings) -> None:
        for section, reconfigure in self.targets:
            reconfigure(settings[section])


def _logged(problem: str) -> ConfigError:
    _log.warn("Reload {problem}", problem=printable(problem))
    return ConfigError(printable(problem))
