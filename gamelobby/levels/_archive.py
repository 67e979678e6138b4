"""What a level is, and the checks that server and client both apply to one."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import attrs

from gamelobby.errors import LevelError
from gamelobby.levels import _members
from gamelobby.levels._names import level_key

CHUNK = 256 * 1024

# The room allowed for each member in a zip's index: its fixed fields, and a long name.
_INDEX_BYTES_EACH = 512
# What zipfile raises for a damaged archive.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    OverflowError,
    ValueError,
)
# Files that are often taken for a zip, by their first bytes.
_LOOKALIKES = {
    b"<": "a web page",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!": "a RAR archive",
    b"\x1f\x8b": "a gzip file",
    b"version https://git-lfs": "a Git LFS pointer",
}


@attrs.frozen(kw_only=True)
class LevelLimits:
    """The most that an archive may hold."""

    #: The bytes of the archive.
    max_size: int = 256 * 2**20
    #: The bytes of its contents.
    max_unpacked: int = 2**30
    #: The number of its files and folders.
    max_members: int = 10_000


def check_limits(
    limits: LevelLimits, *, size: int = 0, unpacked: int = 0, members: int = 0
) -> None:
    if size > limits.max_size:
        raise LevelError(f"it is larger than {limits.max_size} bytes")
    if members > limits.max_members:
        raise LevelError(f"it has more than {limits.max_members} members")
    if unpacked > limits.max_unpacked:
        raise LevelError(f"it unpacks to over {limits.max_unpacked} bytes")


@attrs.frozen(eq=False)
class Level:
    """One version of a level: a zip archive that has passed the checks."""

    name: str
    #: The archive's hash, in hexadecimal.
    sha256: str
    #: The archive's length in bytes.
    size: int
    #: Where a client's copy is. A server's copy is private, and has ``None``.
    path: Path | None
    _opener: Callable[[], IO[bytes]] = attrs.field(repr=False)
    # The name of each entry in the zip's index, or "" for a folder or clutter.
    _names: tuple[str, ...] = attrs.field(repr=False)

    @property
    def members(self) -> list[str]:
        """The names of the files in the archive."""
        return sorted(filter(None, self._names))

    def open(self) -> IO[bytes]:
        """Open the archive itself for reading, or raise ``LevelError``."""
        try:
            return self._opener()
        except OSError as error:
            raise LevelError(f"it cannot be opened: {error.strerror}") from None

    def read(self, member: str, *, max_size: int | None = None) -> bytes:
        """
        Return a file's contents. Raise ``LevelError`` if it is missing or too big.

        Letter case does not matter, nor does a single folder around everything,
        which is what zipping a folder on Windows or macOS produces.

        Each call reads the archive's index. For thousands of files it is quicker to
        give :meth:`open` to ``zipfile``.
        """
        position = self._find(member)
        with self.open() as file, zipfile.ZipFile(file) as archive:
            info = archive.infolist()[position]
            if max_size is not None and info.file_size > max_size:
                raise LevelError(f"{member} is larger than {max_size} bytes")
            return archive.read(info)

    def _find(self, member: str) -> int:
        positions = {level_key(name): at for at, name in enumerate(self._names) if name}
        key = level_key(_members.tidy(member))
        tops = {each.partition("/")[0] for each in positions}
        wrapped = key not in positions and len(tops) == 1
        if (whole_key := f"{tops.pop()}/{key}" if wrapped else key) in positions:
            return positions[whole_key]
        for each, at in positions.items():
            if each.endswith(f"/{key}"):
                raise LevelError(f"it has no {member}, only {self._names[at]!r}")
        raise LevelError(f"it has no {member}")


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
        check_limits(limits, size=size)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256")  # type: ignore[arg-type]
        try:
            _members.check_zip64(file)
            with zipfile.ZipFile(_LimitedFile(file, limits)) as archive:
                index = archive.infolist()
                _check_totals(index, limits)
                names = _members.checked_names(index)
                _members.check_layout(index, file, archive.start_dir)
                for info in index if unpack else ():
                    _unpack(archive, info)
        except _DAMAGE as error:
            why = _resemblance(file) or error
            raise LevelError(f"it is not a whole zip archive ({why})") from None
    return Level(name, digest.hexdigest(), size, path, opener, names)


def _check_totals(index: list[zipfile.ZipInfo], limits: LevelLimits) -> None:
    check_limits(limits, members=len(index))
    unpacked = 0
    for info in index:
        unpacked += info.file_size
        with _members.blaming(info):
            check_limits(limits, unpacked=unpacked)


def _unpack(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
    try:
        with archive.open(info) as member:  # It checks the CRC at the end.
            while member.read(CHUNK):
                pass
    except _DAMAGE as error:
        name = _members.written_name(info)
        raise LevelError(f"member {name!r} is damaged ({error})") from None


def _resemblance(file: IO[bytes]) -> str | None:
    file.seek(0)
    start = file.read(64).lstrip()
    kinds = (kind for mark, kind in _LOOKALIKES.items() if start.startswith(mark))
    return next((f"it looks like {kind}" for kind in kinds), None)


class _LimitedFile:
    """
    A file that keeps zipfile within the limits.

    zipfile parses the whole index before its members can be counted. It takes the
    index in one read, so refusing a huge read refuses a huge index.
    """

    def __init__(self, file: IO[bytes], limits: LevelLimits) -> None:
        self._file = file
        self._limits = limits

    def read(self, size: int = -1) -> bytes:
        if size > 2 * CHUNK:
            check_limits(self._limits, members=size // _INDEX_BYTES_EACH)
        return self._file.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET and not 0 <= offset <= self._limits.max_size:
            raise zipfile.BadZipFile("an offset lies outside the file")
        return self._file.seek(offset, whence)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
