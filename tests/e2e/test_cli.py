import json
import os
import pty
import signal
import socket
import subprocess
import termios

import pytest

from tests.e2e.process import BIN, Process, Twistd, cli, eventually, free_port
from tests.e2e.test_admin import client
from tests.support import game


@pytest.fixture
def background(keep, tmp_path_factory):
    return lambda *arguments, **how: keep(
        Process(tmp_path_factory.mktemp("cli"), [BIN / "gamelobby", *arguments], **how)
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One server for the tests that need no empty list. Its folder's path is long."""
    with Twistd(tmp_path_factory.mktemp("cli") / ("long" * 30)) as server:
        yield server
    assert "Traceback" not in server.log, server.log


def one_line(result, status, cause):
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr and result.stderr.count("\n") == 1, result.stderr


def test_announce_list_and_watch_on_ogc(twistd, background):
    at = twistd("--no-potato").at("ogc")
    watcher = background("list", "--ogc", at, "--watch")
    watcher.expect("No games")
    host = background(
        "announce", "Tetris", "Café", "--ogc", at, "--port=5000", "--players=2"
    )
    watcher.expect(r"\+  1  127.0.0.1:5000  Tetris  Café")
    (listed,) = json.loads(cli("list", "tetris", "--ogc", at, "--json").stdout)["games"]
    assert [listed[key] for key in ("host", "port", "name", "players")] == [
        "127.0.0.1",
        5000,
        "Café",
        2,
    ]
    assert host.stop() == 0
    watcher.expect("-  1  ")
    assert watcher.stop() == 0


def test_announce_list_and_query_on_torque(twistd, background, ipv6):
    server, port = twistd("--no-potato", interfaces=["127.0.0.1", ipv6]), free_port()
    at = f"[::1]:{server.ports['torque']}"
    background(
        "announce",
        "Tribes",
        "Mine",
        "--torque",
        at,
        f"--port={port}",
        "--status=Canyon",
    )
    eventually(lambda: [g for g in server.games() if g["name"] == "Mine"])
    by_name = f"localhost:{server.ports['torque']}"
    listed = json.loads(cli("list", "--torque", by_name, "--json").stdout)
    assert listed == {"games": [{"host": "::1", "port": port}]}
    assert cli("list", "--torque", at, "--details").stdout.split()[-5:] == [
        "Tribes",
        "Mine",
        "0",
        "0/16",
        "Canyon",
    ]
    assert cli("list", "--torque", at, "--min-players=1").stdout == ""
    assert (
        json.loads(cli("query", f"[::1]:{port}", "--json").stdout)["mission"]
        == "Canyon"
    )


def test_names_cannot_affect_the_terminal(server, keep):
    keep(server.udp("ogc")).send(game("\x1b[2J\x9b\u202e\a".encode() + b"\xff"))
    for result in (
        cli("list", "--ogc", server.at("ogc")),
        cli("why", server.at("http")),
    ):
        assert "[2J" in result.stdout and result.stdout.replace("\n", "").isprintable()


def test_failures_are_one_line_with_a_status(keep, tmp_path):
    silent = keep(socket.socket(type=socket.SOCK_DGRAM))
    silent.bind(("127.0.0.1", 0))
    closed = f"127.0.0.1:{free_port()}"
    # This cannot be a name, so no name server is asked.
    unknown = "x" * 70
    busy = [f"--port={silent.getsockname()[1]}", "--interface=127.0.0.1"]
    torque = ["announce", "G", "n", "--torque", closed, *busy]
    for arguments, status, cause in [
        (["list", "--ogc", unknown], 3, "unknown host"),
        (["list", "--ogc", closed], 3, "nothing is listening"),
        (["fetch", closed, "x", "--cache", tmp_path], 3, "connection refused"),
        (torque, 1, "cannot use UDP"),
        (["why", f"http://{closed}"], 3, "connection refused"),
    ]:
        one_line(cli(*arguments), status, cause)


@pytest.mark.parametrize("command", ["query", "bots"])
def test_ctrl_c(keep, background, command):
    silent = keep(socket.socket(type=socket.SOCK_DGRAM))
    silent.bind(("127.0.0.1", 0))
    silent.settimeout(20)
    waiting = background(command, f"127.0.0.1:{silent.getsockname()[1]}")
    silent.recv(999)
    waiting.process.send_signal(signal.SIGINT)
    assert (waiting.process.wait(10), waiting.log) == (130, "gamelobby: interrupted\n")


def test_fetch_shows_progress_only_on_a_terminal(server, tmp_path):
    result = cli(
        "fetch",
        server.at("http"),
        "RaceWay.ZIP",
        "--cache",
        tmp_path / "a",
        "-o",
        tmp_path,
    )
    assert (result.stdout, result.stderr) == (f"{tmp_path / 'RaceWay.zip'}\n", "")
    assert (tmp_path / "RaceWay.zip").read_bytes() == server.get("/levels/raceway.zip")
    one_line(cli("fetch", server.at("http"), "nope", "--cache", tmp_path), 1, "404")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    url = f"http://{server.at('http')}/levels/hairpin.zip"
    subprocess.run(
        [BIN / "gamelobby", "fetch", url, "--cache", tmp_path],
        stderr=theirs,
        check=True,
    )
    assert b"100%" in os.read(ours, 9999)
    os.close(ours)
    os.close(theirs)


def test_play_ends_with_the_servers_reason(server, background, tmp_path):
    env = os.environ | {"SDL_VIDEODRIVER": "dummy"}
    window = background(
        "play", server.at("potato"), "--nick=Me", "--cache", tmp_path, env=env
    )
    window.expect("Room")
    assert client(server.folder, "kick", "Me")[0] == 0
    assert window.process.wait(20) == 1
    assert window.log.splitlines()[1:] == ["gamelobby: kicked by the operator"]


def test_admin_works_in_a_deep_folder(server):
    banned = server.admin("ban", "127.0.0.9", "--reason=spam", "--for=2h")
    assert banned.stdout.startswith("banned 127.0.0.9/32 (spam) until")
    one_line(server.admin("remove", "99"), 1, "no listing 99")


def test_an_announcement_outlasts_the_servers_absence(background, keep):
    at = f"--ogc=127.0.0.1:{(port := free_port())}"
    host = background("announce", "Tetris", "x", at, "--port=1", "--interval=0.2")
    host.expect("nothing is listening .*; still trying")
    returned = keep(socket.socket(type=socket.SOCK_DGRAM))
    returned.bind(("127.0.0.1", port))
    returned.settimeout(20)
    assert returned.recv(999).startswith(b"GAME:Tetris")
    assert host.stop() == 0 and host.log.count("\n") == 2
