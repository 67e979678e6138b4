import io
import stat
import struct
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
            "'big': it unpacks",
        ),
        (make_zip(dict.fromkeys("abc", b"")), {"max_members": 2}, "more than 2"),
        (
            make_zip(dict.fromkeys(map(str, range(12000)), b"")),
            {"max_members": 9},
            "than 9",
        ),
        (make_zip({"a": b"", "A": b""}), {}, "same name"),
        (make_zip({"a": b"a"}, zipfile.ZIP_BZIP2), {}, "deflate"),
        (make_zip({"a": b"good"}).replace(b"good", b"evil"), {}, "'a' is damaged.*CRC"),
        (make_zip({"a": bytes(99)})[:100], {}, "not a whole zip"),
        (make_zip({"folder/": b""}), {}, "no files"),
        (b"<html>", {}, "not a whole zip"),
    ],
    ids=range(10),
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


def test_names_that_are_not_utf8_stay_distinct():
    archive = make_zip({"#1#": b"", "#2#": b""})
    archive = archive.replace(b"#1#", b"\x82\xa0!").replace(b"#2#", b"\x82\xa2!")
    assert len(check(archive).members) == 2


def test_a_file_in_the_wrong_folder_is_pointed_out():
    level = check(make_zip({"t/track.toml": b"", "README": b""}))
    with pytest.raises(LevelError, match=r"no track\.toml, only 't/track\.toml'"):
        level.read("track.toml")


def with_unicode_path(recorded, field, checked=None):
    """Make an archive whose member has a second name, as WinZip and Info-ZIP write."""
    info = zipfile.ZipInfo("#" * len(recorded))
    info.create_system = 0
    content = struct.pack("<BI", 1, zlib.crc32(checked or recorded)) + field
    info.extra = struct.pack("<HH", 0x7075, len(content)) + content
    return make_zip({info: b"!"}).replace(info.filename.encode(), recorded)


def test_a_unicode_path_is_the_members_name():
    name = "трасса.txt"
    level = check(with_unicode_path(name.encode("cp866"), name.encode()))
    assert (level.members, level.read(name.upper())) == ([name], b"!")


def test_a_unicode_path_from_before_a_renaming_is_ignored():
    level = check(with_unicode_path(b"new.txt", b"old.txt", checked=b"old.txt"))
    assert level.members == ["new.txt"]


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (with_unicode_path(b"a.txt", b"../a.txt"), "outside the level's folder"),
        (with_unicode_path(b"../a.txt", b"a.txt"), "outside the level's folder"),
        (with_unicode_path(b"a.txt", b"/a", checked=b"b"), "outside the level's"),
        (with_unicode_path(b"a.txt", b"\xff"), "not a whole zip"),
    ],
    ids=range(4),
)
def test_both_of_a_members_names_must_be_good(archive, cause):
    with pytest.raises(LevelError, match=cause):
        check(archive)


def test_members_that_share_their_bytes_are_refused():
    archive = bytearray(make_zip({"a": b"1234", "b": b""}))
    content = archive[31 : archive.index(b"PK\1\2")]
    # Let the first member run on over the second, with a checksum to match.
    fields = struct.pack("<III", zlib.crc32(content), len(content), len(content))
    archive[14:26] = fields
    archive[31 + len(content) + 16 : 31 + len(content) + 28] = fields
    with pytest.raises(LevelError, match="'a' overlaps another"):
        check(bytes(archive))


def test_zip64_records_must_agree(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 0)
    archive = bytearray(make_zip({"a": b"!"}))
    assert check(bytes(archive)).read("a") == b"!"
    archive[archive.index(b"PK\6\7") + 8] -= 1
    with pytest.raises(LevelError, match="its Zip64 records disagree"):
        check(bytes(archive))


def test_the_names_that_bsdtar_writes_can_be_read():
    level = check(make_zip({"./": b"", "./art/": b"", "./art//a": b"a", "./b": b"b"}))
    assert {x: level.read(x) for x in level.members} == {"art/a": b"a", "b": b"b"}
    assert level.read("./b") == b"b"


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"Rar!\x1a\x07\x00", "a RAR archive"),
        (b"version https://git-lfs", "a Git LFS pointer"),
    ],
)
def test_what_is_mistaken_for_a_zip_is_named(content, kind):
    with pytest.raises(LevelError, match=f"it looks like {kind}"):
        check(content)
