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

# A zip of 1 MiB can hold a file of 1 GiB, so reading one whole has a limit of its own.
_MAX_READ_BYTES = 64 * 2**20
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

    def read(self, member: str, *, max_size: int | None = _MAX_READ_BYTES) -> bytes:
        """
        Return a file's contents. Raise ``LevelError`` if it is missing, or larger
        than *max_size*, which by default is 64 MiB.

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
            # Without a size, zipfile inflates all there is before it cuts it short.
            with archive.open(info) as contents:
                return contents.read(info.file_size)

    def _find(self, member: str) -> int:
        if member and member in self._names:
            return self._names.index(member)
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
            with zipfile.ZipFile(_LimitedFile(file, limits)) as archive:
                index = archive.infolist()
                _check_sizes(index, size, limits)
                names = _members.checked_names(index)
                for info in index if unpack else ():
                    _members.check_contents(archive, info)
        except _DAMAGE as error:
            raise LevelError(f"it is not a whole zip archive ({error})") from None
    return Level(name, digest.hexdigest(), size, path, opener, names)


def _check_sizes(index: list[zipfile.ZipInfo], size: int, limits: LevelLimits) -> None:
    check_limits(limits, members=len(index), unpacked=sum(x.file_size for x in index))
    # Members that share their bytes would have them unpacked over and over.
    is_inside = all(0 <= info.header_offset < size for info in index)
    if not is_inside or sum(info.compress_size for info in index) > size:
        raise zipfile.BadZipFile("its members do not fit in it")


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
        if size > 2 * _members.CHUNK_BYTES:
            check_limits(self._limits, members=size // _INDEX_BYTES_EACH)
        return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
