"""A player's copies of levels, named by their content."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from gamelobby.errors import LevelError
from gamelobby.levels._archive import Level, LevelLimits
from gamelobby.levels._cache_folder import CacheFolder
from gamelobby.levels._download import Download, Progress
from gamelobby.levels._names import check_level_name
from gamelobby.net import Scope


class LevelCache:
    """
    Fetches levels into *folder*, which several programs may share.

    :param folder: By default ``gamelobby`` in ``$XDG_CACHE_HOME``, or else in
        ``~/.cache``, on every system.
    """

    def __init__(
        self,
        reactor: Any,
        folder: str | os.PathLike[str] | None = None,
        limits: LevelLimits | None = None,
    ) -> None:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gamelobby")
        self.folder = Path(folder or usual).expanduser().absolute()
        self._reactor = reactor
        self._limits = limits or LevelLimits()

    async def fetch(
        self,
        url: str,
        *,
        sha256: str | None = None,
        scope: Scope = Scope.LOOPBACK,
        progress: Progress = lambda done, total: None,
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
        :raises HashMismatch: If the host has another version.
        :raises LevelError: If it is missing, or fails another check.
        :raises Unreachable: If the server cannot be reached or keeps failing.
        """
        name, named_hash = _parse(url)
        folder = CacheFolder(self._reactor, self.folder, self._limits)
        download = Download(folder, name, url, sha256 or named_hash, scope, progress)
        try:
            return await download.run()
        except LevelError as error:
            raise type(error)(f"level {name}: {error}") from None
        except OSError as error:
            why = f"cannot write in {self.folder}: {error.strerror}"
            raise LevelError(why) from None


def _parse(url: str) -> tuple[str, str | None]:
    """Return the level's name in a URL, and the hash that its query gives, if any."""
    try:
        parts = urlsplit(url)
        # Reading the port raises ValueError if it is out of range.
        if not url.isprintable() or parts.port == 0:
            raise ValueError
    except ValueError:
        raise LevelError(f"{url!r} is not a valid URL") from None
    name = unquote(parts.path.rpartition("/")[2])
    is_http = parts.scheme in ("http", "https") and parts.hostname
    if not is_http or not name.lower().endswith(".zip"):
        raise LevelError(f"{url!r} is not the http or https URL of a zip file")
    check_level_name(name[:-4])
    named = re.search("&sha256=([0-9a-fA-F]{64})&", f"&{parts.query}&")
    return name[:-4], named[1] if named else None
