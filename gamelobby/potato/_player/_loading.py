"""Fetching the level that a server names, and handing it to the program."""

from collections.abc import Callable

import attrs
from twisted.internet.defer import maybeDeferred

from gamelobby.errors import LevelError
from gamelobby.levels import (
    Level,
    LevelCache,
    check_level_name,
    level_url,
)
from gamelobby.net import Scope, Socket, join_host_port, parse_host, scope_of
from gamelobby.potato import _records as records


@attrs.frozen
class Loader:
    """What ``join`` was told about levels."""

    _cache: LevelCache
    _server: Socket
    _levels_url: str | None
    _progress: Callable[[int, int | None], object]
    _on_level: Callable[[Level], object]

    async def load(self, wanted: records.Level) -> Level:
        """Return a level, once the program's ``on_level`` is done with it."""
        check_level_name(wanted.name)
        level = await self._fetch(wanted)
        await maybeDeferred(self._on_level, level)
        return level

    async def _fetch(self, wanted: records.Level) -> Level:
        (host, port), sha256 = self._server, wanted.sha256 or None
        folder = f"http://{join_host_port(host, wanted.port or port)}/levels"
        own_copy = level_url(folder, wanted.name, sha256)
        # A server must not be able to aim us at our own machine or network.
        servers_scope = scope_of(parse_host(host))

        async def fetch(url: str, scope: Scope) -> Level:
            return await self._cache.fetch(
                url, sha256=sha256, scope=scope, progress=self._progress
            )

        try:
            if self._levels_url:
                url = level_url(self._levels_url, wanted.name)
                return await fetch(url, Scope.LOOPBACK)
            if wanted.mirror:
                return await fetch(wanted.mirror, servers_scope)
        except LevelError:
            # A mirror may lack this version. The server names a port if it has a copy.
            if not (sha256 and wanted.port):
                raise
        return await fetch(own_copy, servers_scope)
