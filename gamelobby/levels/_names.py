"""The names of levels and of the files in them."""

import re
import unicodedata
from urllib.parse import quote

from gamelobby.errors import LevelError
from gamelobby.text import printable

# A name must fit in a Potato frame together with a URL.
_MAX_NAME_BYTES = 64
_CLUTTER = {"__macosx", ".ds_store", "icon\r", "thumbs.db", "desktop.ini"}


def level_key(name: str) -> str:
    """
    Return the form in which the names of levels, and of their files, are compared.

    It ignores case, Windows's separator, and macOS's way of writing accents.
    """
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")


def check_level_name(name: str) -> None:
    """Raise ``LevelError`` unless *name* is safe in a URL, a path and a frame."""
    if not name or name[0] == "." or printable(name) != name or {*name} & {*"/\\"}:
        raise LevelError(f"{name!r} cannot be a level's name")
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise LevelError(f"a level's name may have {_MAX_NAME_BYTES} bytes at most")


def level_url(folder: str, name: str, sha256: str | None = None) -> str:
    """Return a level's URL within the URL *folder*; with *sha256*, one version's."""
    check_level_name(name)
    query = f"?sha256={sha256}" if sha256 else ""
    return f"{folder.rstrip('/')}/{quote(name, safe='')}.zip{query}"


def hash_in(url: str) -> str | None:
    """Return the hash that a level's URL gives as ``?sha256=``, if any."""
    named = re.search("[?&]sha256=([0-9a-fA-F]{64})(?:[&#]|$)", url)
    return named[1].lower() if named else None


def level_name(file_name: str, is_folder: bool) -> str | None:
    """Return the level's name that a folder or ``NAME.zip`` has, or else ``None``."""
    name = file_name.strip()
    if is_folder:
        return name
    return name[:-4].strip() if name.lower().endswith(".zip") else None


def is_clutter(file_name: str) -> bool:
    """Say whether this is something that file managers leave behind."""
    return file_name.lower() in _CLUTTER


def is_left_out(file_name: str) -> bool:
    """Say whether the server ignores a file or folder of the operator's."""
    return file_name.startswith(".") or is_clutter(file_name)
