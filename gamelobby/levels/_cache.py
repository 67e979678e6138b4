"""A player's copies of levels, named by their content."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from random import Random, SystemRandom
from typing import Any
from urllib.parse import unquote

from gamelobby._guard import Scope
from gamelobby.errors import LevelError
from gamelobby.levels._archive import Level, LevelLimits
from gamelobby.levels._cache_folder import CacheFolder
from gamelobby.levels._names import check_level_name, hash_in


class LevelCache:
    """
    Fetches levels into *folder*, which several programs may share. It is kept
    within 1 GiB, by deleting what was used least recently.

    :param folder: By default ``gamelobby`` in ``$XDG_CACHE_HOME``, or else in
        ``~/.cache``, on every system.
    :param random: Spreads out the attempts of players who were turned away together.
    """

    def __init__(
        self,
        reactor: Any,
        folder: str | os.PathLike[str] | None = None,
        limits: LevelLimits | None = None,
        *,
        random: Random | None = None,
    ) -> None:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gamelobby")
        self.folder = Path(folder or usual).expanduser().absolute()
        self._reactor = reactor
        self._limits = limits or LevelLimits()
        self._random = random or SystemRandom()

    async def fetch(
        self,
        url: str,
        *,
        sha256: str | None = None,
        scope: Scope = Scope.LOOPBACK,
        progress: Callable[[int, int | None], object] = lambda done, total: None,
    ) -> Level:
        """
        Return the level at *url*, whose path ends in ``NAME.zip``. It is downloaded
        only if the copy here is not current.

        :param sha256: The hash that it must have, if that is known. By default it is
            the one in the URL's ``?sha256=``, if any.
        :param scope: The most private kind of address to connect to, redirects
            included. For a URL that a server chose, give that server's own scope.
            What goes through a proxy is left to the proxy.
        :param progress: Called with the bytes so far and, if known, in all.
        :raises LevelError: If it is missing, or fails a check.
        :raises Unreachable: If the server cannot be reached or keeps failing.
        """
        name, sha256 = _name_in(url), sha256 or hash_in(url)
        folder = CacheFolder(self._reactor, self.folder, self._limits)
        try:
            if known := await folder.find(name, sha256):
                return known
            # The HTTP client and TLS take longer to import than all the rest.
            from gamelobby.levels._download import Download

            download = Download(
                folder, name, url, sha256, scope, progress, self._random
            )
            return await download.run()
        except LevelError as error:
            raise LevelError(f"level {name}: {error}") from None
        except OSError as error:
            why = f"cannot write in {self.folder}: {error.strerror}"
            raise LevelError(why) from None


def _name_in(url: str) -> str:
    match = re.match(r"(?i)https?://[^/?#][^?#]*/([^/?#]*)\.zip(\?|#|$)", url)
    if not match or not url.isprintable():
        raise LevelError(f"{url!r} is not the http or https URL of a zip file")
    check_level_name(name := unquote(match[1]))
    return name
