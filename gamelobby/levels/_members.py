"""
The names of a zip's members, and the checks on each and on their layout.

What zipfile makes of a name, and what it refuses, depends on the version of Python
and on the system. So this module starts from the fields as they were recorded.
"""

import io
import re
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipInfo

from gamelobby.errors import LevelError
from gamelobby.levels._names import is_clutter, level_key

# From the zip format: a system that makes archives, two flags, and an extra field.
UNIX = 3
_ENCRYPTED = 0x1
_UTF8 = 0x800
_UNICODE_PATH = 0x7075
# A member's own header ends with the lengths of its name and its extra fields.
_LOCAL_HEADER = struct.Struct("<26xHH")
# A Zip64 archive has a record of where its index is, and then a locator of that record.
_ZIP64_TRAILER = struct.Struct("<4sQ28xQQ4s4xQ4x")
_ZIP64_RECORD, _ZIP64_RECORD_BYTES, _ZIP64_LOCATOR = b"PK\6\6", 44, b"PK\6\7"
# Every archive then has an end record of 22 bytes, and a comment of up to 64 KiB.
_END = b"PK\5\6"
_MAX_END_BYTES = 22 + 2**16

# Windows drops a name's trailing spaces and dots, which makes ".. " a parent too.
_LEADS_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.[. ]*(/|$)|\0")
# zip(1) records a pipe as the type of what it read from standard input.
_HARMLESS_TYPES = (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFIFO)


def tidy(name: str) -> str:
    """Write a member's name with single forward slashes, and without ``./``."""
    parts = name.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def written_name(info: ZipInfo) -> str:
    """Return a member's name as its author saw it."""
    is_flagged = info.flag_bits & _UTF8
    raw = info.orig_filename.encode("utf-8" if is_flagged else "cp437")
    for field in _extra_fields(info, _UNICODE_PATH):
        try:
            version, checksum = struct.unpack_from("<BI", field)
            # The checksum differs if a program that ignores the field renamed the file.
            if version == 1 and checksum == zlib.crc32(raw) and field[5:]:
                return field[5:].decode()
        except (struct.error, UnicodeError):
            raise BadZipFile("a Unicode Path field is damaged") from None
    # macOS and zip(1) write UTF-8 without the flag, whose absence means DOS's code.
    if info.create_system == UNIX:
        return raw.decode("utf-8", "surrogateescape")
    return info.orig_filename


def _extra_fields(info: ZipInfo, wanted: int) -> Iterator[bytes]:
    at = 0
    while at + 4 <= len(info.extra):
        kind, length = struct.unpack_from("<HH", info.extra, at)
        at += 4 + length
        if kind == wanted:
            yield info.extra[at - length : at]


@contextmanager
def blaming(info: ZipInfo) -> Iterator[None]:
    """Add the member's name to a ``LevelError``."""
    try:
        yield
    except LevelError as error:
        raise LevelError(f"member {written_name(info)!r}: {error}") from None


def checked_names(index: list[ZipInfo]) -> tuple[str, ...]:
    """Check each entry, and return its tidy name, or "" for a folder or clutter."""
    names: list[str] = []
    taken: dict[str, str] = {}
    for info in index:
        written = written_name(info)
        name = tidy(written)
        if written.endswith(("/", "\\")) or any(map(is_clutter, name.split("/"))):
            name = ""
        with blaming(info):
            _check_member(info)
            if name and level_key(name) in taken:
                raise LevelError(f"it has the same name as {taken[level_key(name)]!r}")
        taken[level_key(name)] = written
        names.append(name)
    if not any(names):
        raise LevelError("it holds no files")
    return tuple(names)


def _check_member(info: ZipInfo) -> None:
    # Programs differ in which of a member's names they unpack it under.
    others = (x[5:].decode("latin-1") for x in _extra_fields(info, _UNICODE_PATH))
    for name in (info.orig_filename, *others):
        if _LEADS_OUTSIDE.search(name.replace("\\", "/")):
            raise LevelError("it would be written outside the level's folder")
    if stat.S_IFMT(info.external_attr >> 16) not in _HARMLESS_TYPES:
        raise LevelError("it is a symbolic link or a device")
    if info.flag_bits & _ENCRYPTED:
        raise LevelError("it is encrypted")
    # zipfile unpacks the other methods with no bound on memory, if at all.
    if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise LevelError("it is compressed with a method other than deflate")


def check_layout(index: list[ZipInfo], file: IO[bytes], index_offset: int) -> None:
    """Refuse members that share their bytes, as only newer Pythons do themselves."""
    following = index_offset
    for info in sorted(index, key=lambda info: info.header_offset, reverse=True):
        end = info.header_offset + _LOCAL_HEADER.size + info.compress_size
        if info.header_offset >= 0 and end <= following:
            file.seek(info.header_offset)
            end += sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
        if info.header_offset < 0 or end > following:
            raise BadZipFile(f"member {written_name(info)!r} overlaps another")
        following = info.header_offset


def check_zip64(file: IO[bytes]) -> None:
    """Refuse Zip64 records that disagree, since Pythons differ in which they trust."""
    size = file.seek(0, io.SEEK_END)
    start = file.seek(max(0, size - _MAX_END_BYTES - _ZIP64_TRAILER.size))
    tail = file.read()
    if (at := tail.rfind(_END) - _ZIP64_TRAILER.size) < 0:
        return
    record, length, index_size, index_at, locator, record_at = (
        _ZIP64_TRAILER.unpack_from(tail, at)
    )
    is_plain = record == _ZIP64_RECORD and length == _ZIP64_RECORD_BYTES
    agree = index_at + index_size == record_at == start + at
    if locator == _ZIP64_LOCATOR and not (is_plain and agree):
        raise BadZipFile("its Zip64 records disagree")
