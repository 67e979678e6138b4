import json
import os
import signal
import socket
import stat
import subprocess
import sys
import time
from itertools import cycle

import pytest

from tests.e2e.process import BIN, FREE_PORTS, cli, eventually
from tests.potato.raw import CONNECT, GAMESTATE, QUIT, READY, frame
from tests.support import game, linux_only
from tests.torque.engine import BYTES, HEARTBEAT, LIST_ALL, addresses, answer

LAUNCHERS = [["twistd", "-n", "--pidfile="], ["twistd"], ["twist"]]


def launch(folder, launcher, *options):
    command = [BIN / launcher[0], *launcher[1:], "gamelobby", "--interface=127.0.0.1"]
    return subprocess.run(
        [*command, *FREE_PORTS, *options],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=60,
    )


def play(sock):
    sock.send(frame(CONNECT, b"bob"))
    sock.send(frame(READY, b"bob"))
    eventually(lambda: sock.recv(999)[0] == GAMESTATE)


def test_twistd_shows_our_help(tmp_path):
    assert "The usual settings:" in launch(tmp_path, ["twistd"], "--help").stdout


def test_an_operators_mistake_is_one_line(tmp_path, keep):
    (tmp_path / "bad.toml").write_text("[ogc]\nprot = 1")
    tcp = keep(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    udp = keep(socket.socket(type=socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", 0))
    mistakes = {
        "--config=bad.toml": "ogc.prot",
        f"--torque-port={udp.getsockname()[1]}": "torque cannot listen on UDP",
        f"--http-port={tcp}": f"TCP 127.0.0.1:{tcp}: Address already in use",
        "--state-dir=bad.toml": "state folder",
        f"--state-dir={'x' * 100}": "too long for the admin socket",
    }
    for launcher, (option, cause) in zip(cycle(LAUNCHERS), mistakes.items()):
        result = launch(tmp_path, launcher, option)
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in result.stderr and result.stderr.count("\n") == 1, result.stderr


def test_a_daemon_runs_and_keeps_its_state_folder_to_itself(tmp_path):
    assert launch(tmp_path, ["twistd"]).returncode == 0
    pidfile = tmp_path / "twistd.pid"
    try:
        second = launch(tmp_path, LAUNCHERS[0])
        assert second.returncode == 1 and "another server is using" in second.stderr
        assert (
            stat.S_IMODE((tmp_path / "gamelobby-state/admin.sock").stat().st_mode)
            == 0o600
        )
    finally:
        os.kill(int(pidfile.read_text()), signal.SIGTERM)
        eventually(lambda: not pidfile.exists())
    assert "Traceback" not in (tmp_path / "twistd.log").read_text()


@pytest.mark.parametrize(
    "launcher", [["twist", "--log-format=text", "gamelobby"], ["gamelobby", "serve"]]
)
def test_players_are_told_of_a_shutdown(twistd, keep, launcher):
    server = twistd(launcher=[BIN / launcher[0], *launcher[1:]])
    play(player := keep(server.udp("potato")))
    server.stop()
    *_, last = iter(
        lambda: player.recv(999), frame(QUIT, b"the server is shutting down")
    )
    assert last[0] == GAMESTATE


def test_the_folders_of_the_log_and_the_secrets_are_no_levels(tmp_path, monkeypatch):
    for name in ("logs", "secrets", "yard"):
        (tmp_path / "all" / name).mkdir(parents=True)
        (tmp_path / "all" / name / "file").write_text("text")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "all/secrets"))
    launcher = ["twistd", "--logfile=all/logs/file"]
    assert launch(tmp_path, launcher, "--levels=all").returncode == 0
    try:
        status = cli("admin", "status", cwd=tmp_path).stdout
    finally:
        os.kill(int((tmp_path / "twistd.pid").read_text()), signal.SIGTERM)
        eventually(lambda: not (tmp_path / "twistd.pid").exists())
    assert "3 levels published" in status, "yard, and the racer's two"


@linux_only
def test_everything_leaves_from_the_address_contacted_even_after_a_kill(twistd, keep):
    server = twistd("--torque-poll=4", interfaces=())
    # A connected socket hears nothing from any other address.
    host, watcher, engine, player = (
        keep(server.udp(name, to="127.0.0.2"))
        for name in ("ogc", "ogc", "torque", "potato")
    )
    watcher.send(b"LISTALL:")
    assert watcher.recv(999).startswith(b"ENTRY:1\t127.0.0.2\t")
    host.send(game())
    assert watcher.recv(999).startswith(b"ENTRY:2\t127.0.0.1\t")
    engine.send(HEARTBEAT)
    engine.send(answer(engine.recv(999), BYTES["t3d4.info_response"]))
    assert watcher.recv(999).startswith(b"ENTRY:3\t")
    before = server.games()
    time.sleep(2)
    server.kill()
    server.start()
    assert server.games() == before
    host.send(b"QUIT:")
    assert watcher.recv(999) == b"DELENTRY:2"
    browser = keep(server.udp("torque", to="127.0.0.3"))
    browser.send(LIST_ALL)
    assert addresses([browser.recv(999)]) == [engine.getsockname()]
    assert [engine.recv(999)[0] for _ in range(3)] == [14, 18, 10]
    play(player)


def test_ipv4_and_ipv6_share_one_list(twistd, keep, ipv6):
    server = twistd(interfaces=())
    keep(server.udp("ogc")).send(game())
    eventually(lambda: server.games("game=tetris"))
    browser = keep(server.udp("ogc", ipv6, ipv6))
    browser.send(b"LISTALL:")
    assert [browser.recv(999).split(b"\t")[1] for _ in range(2)] == [
        b"::1",
        b"127.0.0.1",
    ]


def test_a_default_socket_buffer_loses_none_of_a_thousand(twistd, keep):
    server = twistd("--no-potato")
    host, browser = keep(server.udp("ogc")), keep(server.udp("ogc"))
    for n in range(1000):
        host.send(game(b"%d" % n))
        if n % 100 == 99:
            eventually(lambda count=n + 1: len(server.games()) == count)
    browser.send(b"LISTALL:")
    assert len({browser.recv(999) for _ in range(1000)}) == 1000


def test_sighup_reloads_and_a_bad_file_changes_nothing(twistd, keep, tmp_path):
    config = tmp_path / "g.toml"
    config.write_text("")
    server = twistd(f"--config={config}")
    for text, said in (
        ('[potato]\nname = "New"\nrate = 9', "needed for potato.rate"),
        ("[", "kept"),
    ):
        config.write_text(text)
        server.process.send_signal(signal.SIGHUP)
        server.expect(said)
        assert server.games()[0]["name"] == "New"
    result = server.admin("reload")
    assert result.returncode == 1 and "g.toml" in result.stderr


def test_a_step_of_the_system_clock_changes_nothing(twistd, keep):
    script = """
import os, time
real = time.time
has = os.path.exists
time.time = lambda: real() + 7200 * has("on") - 10800 * has("back")
from gamelobby.cli import main
main()
"""
    server = twistd(launcher=[sys.executable, "-c", script, "serve"])
    keep(server.udp("ogc")).send(game())
    play(player := keep(server.udp("potato")))
    for step in ("on", "back"):
        (server.folder / step).touch()
        assert QUIT not in [player.recv(999)[0] for _ in range(60)]
        assert len(server.games()) == 2


def test_a_disk_that_takes_no_more_is_degraded_and_not_fatal(twistd, keep):
    server = twistd()
    # A folder in the journal's place fails every write, even for root.
    obstacle = server.folder / "gamelobby-state" / "state.sqlite-journal"
    eventually(lambda: not subprocess.run(["mkdir", obstacle]).returncode)
    keep(server.udp("ogc")).send(game())
    eventually(lambda: server.health() == "degraded")
    assert json.loads(server.get("/api/games?game=tetris"))["games"]
    obstacle.rmdir()
    eventually(lambda: server.health() == "ok")
