"""Many levels, and trouble that passes."""

import errno
import os
import shutil
from types import SimpleNamespace

import pytest
from zope.interface.verify import verifyObject

from gamelobby.errors import LevelError
from gamelobby.interfaces import Health, ILevelLibrary
from gamelobby.levels import (
    LevelLibrary,
    LevelSettings,
    _copies,
    _originals,
    load_level,
)
from tests.support import get, level_zip, make_zip, self_signed


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "levels").mkdir()
    return tmp_path / "levels"


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def start(net, folder, state):
    """Run a library of *folder*, after any other folders."""
    started = []

    def start(*others, state=state):
        settings = LevelSettings(levels=(*others, folder), bundled_levels=False)
        started.append(LevelLibrary(net.host(), settings, state))
        started[-1].startService()
        return started[-1]

    yield start
    for library in started:
        library.stopService()


def content(level):
    with level.open() as file:
        return file.read()


def copies(state):
    return list(state.iterdir())


def test_the_library_provides_its_interface(start):
    assert verifyObject(ILevelLibrary, start())


def test_the_bundled_levels_can_be_left_out(net, folder):
    (folder / "ours.zip").write_bytes(level_zip())
    server = net.serve("--levels", str(folder), "--no-bundled-levels")
    levels = get(net, server, "/api/levels").json()["levels"]
    assert [level["name"] for level in levels] == ["ours"]
    assert get(net, server, "/levels/raceway.zip").status == 404


@pytest.mark.parametrize("wanted", [True, False])
def test_a_protocols_levels_give_way_to_the_operators(net, folder, tmp_path, wanted):
    (bundled := tmp_path / "bundled").mkdir()
    for name in "ab":
        (bundled / f"{name}.zip").write_bytes(level_zip(1))
    (folder / "a.zip").write_bytes(level_zip(2))
    settings = LevelSettings(levels=(folder,), bundled_levels=wanted)
    library = LevelLibrary(net.host(), settings, tmp_path)
    library.bundle(bundled)
    assert content(library.get("a")) == level_zip(2)
    assert bool(library.get("b")) == wanted


def test_a_library_with_no_levels_is_healthy(net, log):
    library = LevelLibrary(net.host(), LevelSettings(bundled_levels=False))
    assert (library.latest(), library.health(), log.lines) == ({}, Health(), [])


def test_a_full_disk_shows_in_health_until_it_has_room(net, folder, monkeypatch, log):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    server = net.serve("--levels", str(folder))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", full)
        (folder / "new.zip").write_bytes(level_zip())
        net.advance(60)
        assert get(net, server, "/healthz").json()["status"] == "degraded"
        assert "No space left on device" in server.admin("status")
        assert get(net, server, "/levels/raceway.zip").status == 200
    net.advance(8)
    assert get(net, server, "/levels/new.zip").body == level_zip()
    assert get(net, server, "/healthz").json()["status"] == "ok"
    assert len(log.containing("No space left on device")) == 1


def test_copies_go_elsewhere_when_the_state_folder_fails(start, folder, tmp_path):
    (folder / "a.zip").write_bytes(level_zip())
    assert content(start(state=tmp_path / "missing").get("a")) == level_zip()


def test_a_folder_that_vanishes_spares_the_others(net, start, folder, tmp_path, log):
    (other := tmp_path / "other").mkdir()
    (other / "a.zip").write_bytes(level_zip(1))
    library = start(other)
    other.rename(tmp_path / "away")
    (folder / "b.zip").write_bytes(level_zip(2))
    net.advance(20)
    assert list(library.latest()) == ["a", "b"]
    cause = "a folder cannot be read: No such file or directory"
    assert library.health() == Health("degraded", cause)
    assert len(log.containing("Cannot read levels from")) == 1
    (tmp_path / "away" / "a.zip").write_bytes(level_zip(3))
    (tmp_path / "away").rename(other)
    net.advance(5)
    assert (content(library.get("a")), library.health()) == (level_zip(3), Health())


@pytest.mark.parametrize("mended", [True, False], ids=["mended", "deleted"])
def test_a_bad_level_shows_in_health_for_as_long_as_it_lasts(
    net, start, folder, mended
):
    (folder / "bad.zip").write_bytes(b"PK")
    (folder / "good.zip").write_bytes(level_zip())
    library = start()
    assert list(library.latest()) == ["good"]
    cause = "1 level is not published, such as 'bad'"
    assert library.health() == Health("degraded", cause)
    (folder / "bad.zip").unlink()
    if mended:
        (folder / "bad.zip").write_bytes(level_zip())
    net.advance(5)
    assert (library.health(), bool(library.get("bad"))) == (Health(), mended)


def test_a_bug_with_one_level_spares_the_others(net, start, folder, monkeypatch, log):
    library, inspect = start(), _copies.inspect
    monkeypatch.setattr(
        _copies, "inspect", lambda name, *x: 1 / 0 if name == "a" else inspect(name, *x)
    )
    for name in "ab":
        (folder / f"{name}.zip").write_bytes(level_zip())
    net.advance(5)
    assert (list(library.latest()), list(library.problems())) == (["b"], ["a"])
    assert len(log.take_errors()) == 1


def test_a_second_level_of_one_name_leaves_the_first_served(net, start, folder):
    (folder / "a.zip").write_bytes(level_zip(1))
    library = start()
    (folder / "a .zip").write_bytes(level_zip(2))
    net.advance(5)
    assert content(library.get("a")) == level_zip(1)
    assert "it has the same name as" in library.problems()["a"]


def test_a_folder_with_no_levels_is_mentioned_once(net, start, folder, log):
    (folder / "first.map").write_text("####")
    start()
    net.advance(10)
    assert len(log.containing(f"No levels in {folder}")) == 1


def test_many_bad_levels_take_few_lines(start, folder, log):
    for n in range(210):
        (folder / f"{n}.zip").touch()
    assert len(start().problems()) == 210
    assert len(log.lines) == 11 and log.lines[-1] == "200 more levels are not published"


def test_a_copy_that_is_cleaned_away_is_made_again(net, start, folder, state):
    (folder / "a.zip").write_bytes(level_zip())
    library = start()
    level = library.get("a")
    copies(state)[0].unlink()
    net.advance(3)
    library.hold(level)
    assert content(library.get("a")) == level_zip()


def test_a_copy_lasts_as_long_as_its_version_is_used(net, start, folder, state):
    (state / ".gamelobby-level-of-a-killed-server").touch()
    (folder / "a.zip").write_bytes(level_zip(1))
    library = start()
    release, download = library.hold(library.get("a")), library.get("a").open()
    (folder / "a.zip").write_bytes(level_zip(2))
    net.advance(5)
    assert content(library.get("a")) == level_zip(1) and len(copies(state)) == 2
    release()
    release()
    net.advance(2)
    assert content(library.get("a")) == level_zip(2) and len(copies(state)) == 1
    with download:
        assert download.read() == level_zip(1)


@pytest.mark.parametrize("state", ["state", "var/state"])
def test_the_state_folder_is_never_served(net, start, folder, state):
    (folder / state).mkdir(parents=True)
    (folder / state / "bans").touch()
    library = start(state=folder / state)
    assert (library.latest(), library.problems()) == ({}, {})


def test_slow_polls_take_a_tenth_of_the_time(net, folder, state, monkeypatch):
    def slow_read(*arguments):
        polls.append(net.now)

    polls, host = [], net.host()
    library = LevelLibrary(host, LevelSettings(levels=(folder,)), state)
    monkeypatch.setattr(_originals.Folder, "read", slow_read)
    library._reactor = SimpleNamespace(
        seconds=lambda: host.seconds() + len(polls),  # Each poll takes a second.
        getThreadPool=host.getThreadPool,
        callFromThread=host.callFromThread,
    )
    library.startService()
    net.advance(35)
    library.stopService()
    assert polls == pytest.approx([2, 12, 22, 32], abs=0.1)


def test_no_folder_with_the_servers_own_files_is_a_level(net, folder):
    for name in "etc/deep", "canyon", "linked", "hiding/.tls":
        (folder / name).mkdir(parents=True)
        (folder / name / "a").touch()
    (config := folder / "etc/deep/a.toml").write_text("# A secret")
    (folder / "linked" / "b").hardlink_to(config)
    (folder / "hiding" / "a").touch()
    server = net.serve(
        f"--levels={folder}", f"--config={config}", f"--state-dir={folder}/hiding/.tls"
    )
    served = {
        x.name: get(net, server, f"/levels/{x.name}.zip") for x in folder.iterdir()
    }
    assert [name for name, answer in served.items() if answer.status == 200] == [
        "canyon"
    ]
    assert "'b' is one of the server's own files" in server.admin("status")


def test_keys_and_backups_that_the_server_does_not_use_stay_private(net, start, folder):
    (folder / "backups").mkdir()
    net.serve().admin("backup", str(folder / "backups" / "monday"))
    (folder / "nginx.zip").write_bytes(make_zip({"a.pem": self_signed("localhost")}))
    library = start()
    assert not library.latest()
    assert "'monday' holds a server's saved state" in library.problems()["backups"]
    assert "'a.pem' holds a private key" in library.problems()["nginx"]


def test_a_file_that_becomes_a_link_while_it_is_zipped(folder, state, monkeypatch):
    def swap(*arguments):
        found = list(walk(*arguments))
        (folder / "a" / "map").unlink()
        (folder / "a" / "map").symlink_to(state / "secret")
        return found

    (folder / "a").mkdir()
    (folder / "a" / "map").touch()
    (state / "secret").write_text("secret")
    walk = _copies.walk
    monkeypatch.setattr(_copies, "walk", swap)
    with pytest.raises(LevelError, match="it changed while it was being read"):
        load_level(folder / "a")
