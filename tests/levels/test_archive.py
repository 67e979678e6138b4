import io
import stat
import struct
import tracemalloc
import unicodedata
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby.errors import LevelError
from gamelobby.levels import LevelLimits
from gamelobby.levels._archive import inspect
from tests.support import make_zip


def check(archive, **limits):
    return inspect("x", lambda: io.BytesIO(archive), LevelLimits(**limits))


def link():
    info = zipfile.ZipInfo("link")
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


@pytest.mark.parametrize(
    "member", ["../x", "..\\x", "/x", "\\x", "C:x", "a/../../x", ".. /x", link()]
)
def test_an_unsafe_member_is_named(member):
    with pytest.raises(LevelError) as raised:
        check(make_zip({"fine": b"", member: b""}))
    assert repr(getattr(member, "filename", member)) in str(raised.value)


@pytest.mark.parametrize(
    ("archive", "limits", "cause"),
    [
        (make_zip({"a": bytes(999)}), {"max_size": 999}, "larger than 999"),
        (
            make_zip({"big": bytes(10**6)}, 8),
            {"max_unpacked": 9},
            "it unpacks to over 9",
        ),
        (make_zip(dict.fromkeys("abc", b"")), {"max_members": 2}, "more than 2"),
        (
            make_zip(dict.fromkeys(map(str, range(12000)), b"")),
            {"max_members": 9},
            "than 9",
        ),
        (make_zip({"a": b"", "A": b""}), {}, "same name"),
        (make_zip({"a": b"good"}).replace(b"good", b"evil"), {}, "CRC.*'a'"),
        (make_zip({"a": bytes(99)})[:100], {}, "not a whole zip"),
        (make_zip({"folder/": b""}), {}, "no files"),
        (b"<html>", {}, "not a whole zip"),
    ],
    ids=range(9),
)
def test_a_bad_archive_names_its_cause(archive, limits, cause):
    with pytest.raises(LevelError, match=cause):
        check(archive, **limits)


@pytest.mark.parametrize(
    "members",
    [
        {"data/é..txt": b"!"},
        {"Level\\DATA\\É..TXT": b"!", "Level\\Thumbs.db": b""},
        {"./data/é..txt": b"!"},
        {
            "Level/": b"",
            unicodedata.normalize("NFD", "Level/data/é..txt"): b"!",
            "__MACOSX/Level/._data": b"",
            ".DS_Store": b"",
        },
    ],
)
def test_archives_from_windows_and_macos_read_the_same(members):
    assert check(make_zip(members)).read("data/é..txt") == b"!"


@given(st.lists(st.tuples(st.integers(0, 199), st.integers(0, 255)), max_size=4))
def test_a_mutated_archive_is_refused_or_reads_whole(edits):
    archive = bytearray(make_zip({"a": b"a" * 99, "b/c": b"c"}, zipfile.ZIP_DEFLATED))
    for at, value in edits:
        archive[at % len(archive)] = value
    try:
        level = check(bytes(archive))
    except LevelError:
        return
    assert {level.read(name) for name in level.members} <= {b"a" * 99, b"c", b""}


@pytest.mark.parametrize(("system", "name"), [(3, b"h\xc3\xb6he"), (0, b"h\x94he")])
def test_an_unflagged_name_is_read_as_its_system_writes_it(system, name):
    info = zipfile.ZipInfo("#" * len(name))
    info.create_system = system
    level = check(make_zip({info: b"!"}).replace(info.filename.encode(), name))
    assert (level.members, level.read("höhe")) == (["höhe"], b"!")


@pytest.mark.parametrize("system", [0, 3])
@pytest.mark.parametrize(
    ("names", "encoding"),
    [("ア ヂ", "cp932"), ("ソ 表", "cp932"), ("А.txt З.txt", "cp866")],
)
def test_different_names_in_any_code_page_stay_different(names, encoding, system):
    raw = [name.encode(encoding) for name in names.split()]
    infos = [zipfile.ZipInfo(mark * len(x)) for mark, x in zip("#%", raw, strict=True)]
    for info in infos:
        info.create_system = system
    archive = make_zip(dict(zip(infos, [b"1", b"2"], strict=True)))
    for info, name in zip(infos, raw, strict=True):
        archive = archive.replace(info.filename.encode(), name)
    level = check(archive)
    assert {level.read(name) for name in level.members} == {b"1", b"2"}


def test_a_file_in_the_wrong_folder_is_pointed_out():
    level = check(make_zip({"t/track.toml": b"", "README": b""}))
    with pytest.raises(LevelError, match=r"no track\.toml, only 't/track\.toml'"):
        level.read("track.toml")


def restated(archive, offset, layout, *values):
    """Change a field of the first member, given its offset in the local header."""
    archive = bytearray(archive)
    for at in offset, archive.index(b"PK\1\2") + offset + 2:
        struct.pack_into(layout, archive, at, *values)
    return bytes(archive)


@pytest.mark.parametrize(
    ("method", "name"),
    [(9, "Deflate64"), (12, "bzip2"), (14, "LZMA"), (93, "method 93")],
)
def test_another_method_is_refused_by_name(method, name):
    with pytest.raises(LevelError, match=f"'a': it is compressed with {name};"):
        check(restated(make_zip({"a": b"a"}), 8, "<H", method))


@pytest.mark.parametrize("stated", [0, 58, 2**24 + 1])
def test_a_member_must_have_its_stated_size(stated):
    honest = make_zip({"a": bytes(2**24)}, zipfile.ZIP_DEFLATED)
    crc = zlib.crc32(bytes(min(stated, 2**24)))
    archive = restated(restated(honest, 22, "<I", stated), 14, "<I", crc)
    tracemalloc.start()
    try:
        with pytest.raises(LevelError, match="'a' does not unpack to the size"):
            check(archive)
        if stated < 100:  # An older release may have let it into the cache.
            cached = inspect(
                "x", lambda: io.BytesIO(archive), LevelLimits(), unpack=False
            )
            assert cached.read("a") == bytes(stated)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def test_a_huge_member_is_read_only_on_request():
    level = check(make_zip({"a": bytes(2**26 + 1)}, zipfile.ZIP_DEFLATED))
    with pytest.raises(LevelError, match=f"a is larger than {2**26} bytes"):
        level.read("a")
    assert len(level.read("a", max_size=2**27)) == 2**26 + 1


def test_members_cannot_have_the_same_bytes_unpacked_again_and_again():
    archive = make_zip({"a": bytes(999), "b": bytes(999)})
    with pytest.raises(LevelError, match="its members do not fit in it"):
        check(restated(archive, 18, "<I", 2000))


def test_the_names_that_bsdtar_writes_can_be_read():
    level = check(make_zip({"./": b"", "./art/": b"", "./art//a": b"a", "./b": b"b"}))
    assert {x: level.read(x) for x in level.members} == {"art/a": b"a", "b": b"b"}
    assert level.read("./b") == b"b"
