"""Levels with real processes, real limits and other people's programs."""

import http.client
import os
import resource
import subprocess
from pathlib import Path

import pytest

from gamelobby.levels import load_level
from tests.cli.test_platforms import NOT_UNIX
from tests.e2e.process import BIN, Process, cli, free_port
from tests.support import TRACK, level_zip, make_zip, program

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "maps.tac"


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))


def test_more_levels_than_descriptors_or_early_log_events(twistd, tmp_path):
    (folder := tmp_path / "maps").mkdir()
    for n in range(210):
        (folder / f"map{n}.zip").write_bytes(make_zip({"a.map": b"%d" % n}))
    (config := tmp_path / "a.toml").write_text('levels = ["maps"]')
    assert cli("check", config, preexec_fn=few_descriptors).stdout.endswith("valid\n")

    (folder / "broken.zip").write_bytes(b"PK")
    server = twistd(f"--config={config}", preexec_fn=few_descriptors)
    assert server.get("/levels/map209.zip") == make_zip({"a.map": b"209"})
    assert server.health() == "degraded"
    assert server.log.count("broken.zip' is not published") == 1
    assert server.log.count("cannot play") == 1
    server.stop()
    assert not list(server.folder.rglob(".gamelobby-level-*"))


def test_the_manuals_own_site_serves_levels_and_leaves_no_copies(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "canyon.zip").write_bytes(level_zip())
    (temporary := tmp_path / "tmp").mkdir()
    port = free_port()
    (tmp_path / "maps.tac").write_text(EXAMPLE.read_text().replace("8080", str(port)))
    command = [BIN / "twistd", "-ny", "maps.tac"]
    with Process(tmp_path, command, env=os.environ | {"TMPDIR": temporary}) as site:
        site.expect(f"Site starting on {port}")
        fetched = cli("fetch", f"localhost:{port}", "canyon", f"--cache={tmp_path}")
        assert Path(fetched.stdout.strip()).read_bytes() == level_zip()
        assert len(list(temporary.iterdir())) == 1
    assert not list(temporary.iterdir())


def test_large_ranges_arrive_whole_on_one_connection(twistd, tmp_path):
    (folder := tmp_path / "maps").mkdir()
    (folder / "x.zip").write_bytes(archive := level_zip(1, os.urandom(20_000_000)))
    server = twistd(f"--levels={folder}")
    connection = http.client.HTTPConnection("127.0.0.1", server.ports["http"])
    for start, end in (0, len(archive)), (7, 9_000_001), (5, 100_000), (1, 2):
        headers = {"Range": f"bytes={start}-{end - 1}"}
        connection.request("GET", "/levels/x.zip", headers=headers)
        assert hash(connection.getresponse().read()) == hash(archive[start:end])
    # A visitor who leaves part way is no fault of ours.
    connection.request("GET", "/levels/x.zip")
    connection.getresponse().read(5_000_000)
    connection.close()
    assert server.health() == "ok" and "Traceback" not in server.log


@pytest.mark.parametrize(
    "command",
    ["zip -qr ../x.zip .", "zip -qr -fz ../x.zip .", "bsdtar -a -cf ../x.zip ."],
)
def test_an_archive_made_by_a_real_program(tmp_path, command):
    files = {"track.toml": TRACK, "art/трасса.txt": b"!"}
    (folder := tmp_path / "x").joinpath("art").mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    name, *arguments = command.split()
    run = [program(name), *arguments]
    subprocess.run(run, cwd=folder, check=True, env={"LC_ALL": "C.UTF-8"})
    level = load_level(tmp_path / "x.zip")
    assert {name: level.read(name) for name in level.members} == files


def test_the_library_and_the_cache_need_nothing_of_unix(tmp_path):
    (tmp_path / "x.zip").write_bytes(level_zip(200_000))
    (script := tmp_path / "script.py").write_text("""
from twisted.internet import defer, reactor
from twisted.web.server import Site
from gamelobby.levels import LevelCache, LevelResource

async def main():
    site = Site(LevelResource.for_folder(reactor, "."))
    port = reactor.listenTCP(0, site, interface="127.0.0.1").getHost().port
    level = await LevelCache(reactor, ".cache").fetch(f"http://127.0.0.1:{port}/x.zip")
    print(len(level.read("padding")))

def start():
    defer.ensureDeferred(main()).addErrback(print).addBoth(lambda _: reactor.stop())

reactor.callWhenRunning(start)
reactor.run(installSignalHandlers=False)  # Twisted would choose Unix's handlers.
""")
    command = [*NOT_UNIX, script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("200000\n", "")
