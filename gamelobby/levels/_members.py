"""The names of a zip's members, and the checks on each."""

import copy
import re
import stat
import sys
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from gamelobby.errors import LevelError
from gamelobby.levels._names import is_clutter, level_key

CHUNK_BYTES = 256 * 1024

# From the zip format: a system that makes archives, two flags, and some methods.
UNIX = 3
_ENCRYPTED = 0x1
_UTF8 = 0x800
_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA"}

# Windows drops a name's trailing spaces and dots, which makes ".. " a parent too.
_LEADS_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.[. ]*(/|$)|\0")
# zip(1) records a pipe as the type of what it read from standard input.
_HARMLESS_TYPES = (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFIFO)


def tidy(name: str) -> str:
    """Write a member's name with single forward slashes, and without ``./``."""
    parts = name.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def checked_names(index: list[ZipInfo]) -> tuple[str, ...]:
    """Check each entry, and return its tidy name, or "" for a folder or clutter."""
    names: list[str] = []
    taken: dict[str, str] = {}
    for info in index:
        written = info.orig_filename
        if info.create_system == UNIX and not info.flag_bits & _UTF8:
            # macOS writes unflagged UTF-8, which zipfile takes for code page 437.
            written = written.encode("cp437").decode("utf-8", "surrogateescape")
        name = tidy(written)
        is_folder = written.endswith(("/", "\\")) and not info.file_size
        if is_folder or any(map(is_clutter, name.split("/"))):
            name = ""
        # Windows does not record its code page, so we cannot tell what letters its
        # bytes are, nor which of them differ only in case.
        is_known = written.isascii() or info.flag_bits & _UTF8
        key = level_key(name) if is_known else written
        if fault := _fault(info):
            raise LevelError(f"member {written!r}: {fault}")
        if name and key in taken:
            raise LevelError(
                f"member {written!r}: it has the same name as {taken[key]!r}"
            )
        taken[key] = written
        names.append(name)
    if not any(names):
        raise LevelError("it holds no files")
    return tuple(names)


def _fault(info: ZipInfo) -> str | None:
    # From Python 3.12 on, the second may come from a Unicode Path field.
    for name in (info.orig_filename, info.filename):
        if _LEADS_OUTSIDE.search(name.replace("\\", "/")):
            return "it would be written outside the level's folder"
    if stat.S_IFMT(info.external_attr >> 16) not in _HARMLESS_TYPES:
        return "it is a symbolic link or a device"
    if info.flag_bits & _ENCRYPTED:
        return "it is encrypted"
    # zipfile unpacks the other methods with no bound on memory, if at all.
    if (method := info.compress_type) not in (ZIP_STORED, ZIP_DEFLATED):
        name = _METHODS.get(method, f"method {method}")
        return f"it is compressed with {name}; zip it again with ordinary deflate"
    return None


def check_contents(archive: ZipFile, info: ZipInfo) -> None:
    """Unpack a member, and raise unless it has its stated size and its CRC."""
    # zipfile would stop at the stated size, and hide that there is more.
    endless = copy.copy(info)
    endless.file_size = sys.maxsize
    left = info.file_size
    with archive.open(endless) as member:
        while left >= 0 and (data := member.read(CHUNK_BYTES)):
            left -= len(data)
    if left:
        raise BadZipFile(f"{info.filename!r} does not unpack to the size it states")
