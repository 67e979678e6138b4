import io
import stat
import unicodedata
import zipfile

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
