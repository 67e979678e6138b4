"""What a level is, and the checks that server and client both apply to one."""

import hashlib
import io
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import attrs

from gamelobby._text import printable
from gamelobby.errors import LevelError

# Short enough to fit in a Potato frame together with a URL.
MAX_NAME_BYTES = 64
CHUNK = 256 * 1024

# What file managers leave behind.
_CLUTTER = {"__macosx", ".ds_store", "icon\r", "thumbs.db", "desktop.ini"}
# From the zip format: the system that made a member, and a flag on its name.
_UNIX = 3
_UTF8 = 0x800
# Room for each member in a zip's index: its fixed fields, and a long name.
_INDEX_BYTES_EACH = 512
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    OverflowError,
    ValueError,
)


@attrs.frozen(kw_only=True)
class LevelLimits:
    """The most that an archive may hold."""

    #: Bytes, of the archive and of its contents.
    max_size: int = 256 * 2**20
    max_unpacked: int = 2**30
    #: Files and folders.
    max_members: int = 10_000

    def _check_size(self, size: int) -> None:
        if size > self.max_size:
            raise LevelError(f"it is larger than {self.max_size} bytes")

    def _check_contents(self, members: int, unpacked: int) -> None:
        if members > self.max_members:
            raise LevelError(f"it has more than {self.max_members} members")
        if unpacked > self.max_unpacked:
            raise LevelError(f"it unpacks to over {self.max_unpacked} bytes")


@attrs.frozen(eq=False)
class Level:
    """One version of a level: a zip archive that has passed the checks."""

    name: str
    #: Of the archive, in hexadecimal.
    sha256: str
    size: int
    #: Where a client's copy is. A server's copy has no path.
    path: Path | None
    _open: Callable[[], IO[bytes]] = attrs.field(repr=False)
    _members: Mapping[str, zipfile.ZipInfo] = attrs.field(repr=False)

    @property
    def members(self) -> list[str]:
        """The names of the files in the archive."""
        return sorted(x.filename.replace("\\", "/") for x in self._members.values())

    def read(self, member: str, *, max_size: int | None = None) -> bytes:
        """
        Return a file's contents. Raise ``LevelError`` if it is missing or too big.

        Letter case does not matter, nor does a single folder around everything,
        which is what zipping a folder on Windows or macOS produces.
        """
        info = self._find(member)
        if max_size is not None and info.file_size > max_size:
            raise LevelError(f"{member} is larger than {max_size} bytes")
        with self._open() as file, zipfile.ZipFile(file) as archive:
            return archive.read(info)

    def _find(self, member: str) -> zipfile.ZipInfo:
        key = fold(member)
        tops = {name.partition("/")[0] for name in self._members}
        wrapped = key not in self._members and len(tops) == 1
        if found := self._members.get(f"{tops.pop()}/{key}" if wrapped else key):
            return found
        for place, info in self._members.items():
            if place.endswith(f"/{key}"):
                raise LevelError(f"it has no {member}, only {info.filename!r}")
        raise LevelError(f"it has no {member}")


def fold(name: str) -> str:
    """Ignore case, Windows's separator, and macOS's way of writing accents."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")


def is_clutter(name: str) -> bool:
    return name.lower() in _CLUTTER


def check_name(name: str) -> None:
    if not name or name[0] == "." or printable(name) != name or {*name} & {*"/\\"}:
        raise LevelError(f"{name!r} cannot be a level's name")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise LevelError(f"a level's name may have {MAX_NAME_BYTES} bytes at most")


def level_url(folder: str, name: str) -> str:
    check_name(name)
    return f"{folder.rstrip('/')}/{quote(name, safe='')}.zip"


def inspect(
    name: str,
    opener: Callable[[], IO[bytes]],
    limits: LevelLimits,
    path: Path | None = None,
    *,
    unpack: bool = True,
) -> Level:
    """Hash and check an archive. This blocks, for longer if it is to *unpack*."""
    with opener() as file:
        size = file.seek(0, io.SEEK_END)
        limits._check_size(size)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256")  # type: ignore[arg-type]
        try:
            with zipfile.ZipFile(_Wary(file, limits)) as archive:
                members = _list_members(archive, limits)
                for info in archive.infolist() if unpack else ():
                    _unpack(archive, info)
        except _DAMAGE as error:
            raise LevelError(f"it is not a whole zip archive ({error})") from None
    return Level(name, digest.hexdigest(), size, path, opener, members)


def _unpack(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
    try:
        with archive.open(info) as member:  # Checks the CRC at the end.
            while member.read(CHUNK):
                pass
    except _DAMAGE as error:
        raise LevelError(f"member {info.filename!r} is damaged ({error})") from None


class _Wary:
    """
    zipfile parses the whole index before its members can be counted. It takes
    the index in one read, so refusing a huge read refuses a huge index.
    """

    def __init__(self, file: IO[bytes], limits: LevelLimits) -> None:
        self._file = file
        self._limits = limits

    def read(self, size: int = -1) -> bytes:
        if size > 2 * CHUNK:
            self._limits._check_contents(size // _INDEX_BYTES_EACH, 0)
        return self._file.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET and not 0 <= offset <= self._limits.max_size:
            raise zipfile.BadZipFile("an offset lies outside the file")
        return self._file.seek(offset, whence)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def _list_members(
    archive: zipfile.ZipFile, limits: LevelLimits
) -> dict[str, zipfile.ZipInfo]:
    members: dict[str, zipfile.ZipInfo] = {}
    unpacked = 0
    limits._check_contents(len(archive.infolist()), 0)
    for info in archive.infolist():
        if info.create_system == _UNIX and not info.flag_bits & _UTF8:
            # macOS and zip(1) write UTF-8 without the flag, which means DOS's code.
            raw = info.orig_filename.encode("cp437")
            info.filename = raw.decode("utf-8", "surrogateescape")
        parts = fold(info.filename).split("/")
        key = "/".join(part for part in parts if part not in ("", "."))
        unpacked += info.file_size
        try:
            _check_member(info)
            limits._check_contents(0, unpacked)
            if parts[-1] and not any(map(is_clutter, parts)):
                if key in members:
                    raise LevelError(
                        f"it has the same name as {members[key].filename!r}"
                    )
                members[key] = info
        except LevelError as error:
            raise LevelError(f"member {info.filename!r}: {error}") from None
    if not members:
        raise LevelError("it holds no files")
    return members


def _check_member(info: zipfile.ZipInfo) -> None:
    path = info.orig_filename.replace("\\", "/")
    # Windows drops a name's trailing spaces, which makes ".. " a parent too.
    if re.search(r"^/|^[A-Za-z]:|(^|/)\.\.[. ]*(/|$)|\0", path):
        raise LevelError("it would be written outside the level's folder")
    # zip records a pipe as the type of what it read from standard input.
    kinds = (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFIFO)
    if stat.S_IFMT(info.external_attr >> 16) not in kinds:
        raise LevelError("it is a symbolic link or a device")
    if info.flag_bits & 1:
        raise LevelError("it is encrypted")
    # zipfile unpacks the other methods with no bound on memory, if at all.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise LevelError("it is compressed with a method other than deflate")
