import hashlib
import io
import os
import zipfile
from urllib.parse import quote

import pytest

from gamelobby.errors import ConfigError
from tests.support import TRACK, Connection, get, level_zip, make_zip


@pytest.fixture
def start(net, tmp_path):
    return lambda *options: net.serve("--levels", str(tmp_path), *options)


def names(net, server):
    return [level["name"] for level in get(net, server, "/api/levels").json()["levels"]]


def test_awkward_names_download(net, start, tmp_path):
    (tmp_path / "raceway.ZIP").write_bytes(level_zip(1))
    (tmp_path / "Race Way #2.zip").write_bytes(level_zip(2))
    (tmp_path / "notes.txt").write_text("not a level")
    server = start("--potato-level", "RaceWay", "--potato-level", "race way #2")
    assert get(net, server, "/api/levels").json()["levels"][1] == {
        "name": "Race Way #2",
        "size": len(level_zip(2)),
        "sha256": hashlib.sha256(level_zip(2)).hexdigest(),
        "url": "/levels/Race%20Way%20%232.zip",
    }
    player = net.join(server, "bob")
    net.until(lambda: player.level)
    assert player.level.path.read_bytes() == level_zip(1)
    server.admin("level", "RACE WAY #2")
    net.until(lambda: player.level and player.level.name == "Race Way #2")


def test_mistakes_are_named_at_start_up(start, tmp_path):
    with pytest.raises(
        ConfigError, match="no level 'nope': choose from hairpin, raceway"
    ):
        start("--potato-level", "nope")
    with pytest.raises(ConfigError, match=r"cannot read levels from .*nope"):
        start("--levels", str(tmp_path / "nope"))
    (tmp_path / "a.zip").write_bytes(make_zip({"../x": b""}))
    with pytest.raises(ConfigError, match=r"member '\.\./x'"):
        start("--potato-level", "a")
    (tmp_path / "A").mkdir()
    with pytest.raises(ConfigError, match=r"a\.zip' .*: it has the same name as A"):
        start()


def test_changes_are_noticed_and_half_a_file_never_is(net, start, tmp_path, log):
    server, path = start(), tmp_path / "new.zip"
    path.write_bytes(level_zip(9, b"a"))
    net.advance(5)
    assert get(net, server, "/levels/NEW.ZIP").body == level_zip(9, b"a")
    dates = path.stat()
    for content, served in (
        (level_zip(9, b"b")[:99], b"a"),
        (level_zip(9, b"b"), b"b"),
    ):
        path.write_bytes(content)
        os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
        net.advance(10)
        assert get(net, server, "/levels/new.zip").body == level_zip(9, served)
    assert len(log.containing("not published")) == 1
    path.unlink()
    net.advance(5)
    assert names(net, server) == ["hairpin", "raceway"]


def test_a_download_in_progress_keeps_its_version(net, start, tmp_path):
    (tmp_path / "big.zip").write_bytes(level_zip(10**6, b"a"))
    server, net.bandwidth = start(), 50_000
    download = Connection(net, server).request("/levels/big.zip", Connection="close")
    net.advance(2)
    (tmp_path / "big.zip").write_bytes(level_zip(10**6, b"b"))
    assert download.response().body == level_zip(10**6, b"a")


def test_a_folder_always_gives_the_same_zip(net, start, tmp_path):
    for name, order in (("one", 1), ("two", -1)):
        (tmp_path / name / "art").mkdir(parents=True)
        for file in ["track.toml", "art/a", "b"][::order]:
            (tmp_path / name / file).write_bytes(TRACK)
    os.utime(tmp_path / "two" / "b", (0, 0))
    (tmp_path / "two" / "b").chmod(0o700)
    (tmp_path / "two" / ".env").write_text("secret")
    server = start()
    assert (
        get(net, server, "/levels/one.zip").body
        == get(net, server, "/levels/two.zip").body
    )


def test_links_and_pipes_are_not_published(net, start, tmp_path, tmp_path_factory, log):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "secret.zip").write_bytes(level_zip())
    (tmp_path / "file.zip").symlink_to(outside / "secret.zip")
    (tmp_path / "folder").symlink_to(outside)
    (tmp_path / "holder").mkdir()
    (tmp_path / "holder" / "inside").symlink_to(outside / "secret.zip")
    os.mkfifo(tmp_path / "pipe.zip")
    assert names(net, start()) == ["hairpin", "raceway"]
    assert len(log.containing("symbolic link or a special file")) == 4


def test_names_from_macos_and_japan_are_ordinary(net, tmp_path):
    folder = tmp_path / "レース\u30001"
    folder.mkdir()
    for name in ("Screenshot 9.41\u202fAM.png", "Icon\r"):
        (folder / name).touch()
    server = net.serve("--levels", str(tmp_path))
    archive = get(net, server, f"/levels/{quote(folder.name)}.zip").body
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        assert opened.namelist() == ["Screenshot 9.41\u202fAM.png"]
