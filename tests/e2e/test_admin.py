"""``gamelobby admin``, the log and the webhook, with real processes."""

import json
import os
import signal
import socket
import threading
from contextlib import chdir, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from gamelobby import __version__
from gamelobby.cli import main
from tests.e2e.process import BIN, FREE_PORTS, Process, Redis, eventually
from tests.support import game, program


class Receiver(HTTPServer):
    """A webhook on loopback, which keeps what it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.bodies.append(json.loads(body))
            self.send_response_only(204)
            self.end_headers()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/secret"
        self.bodies = []
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def raw(folder, request):
    """Send bytes to the admin socket, as a script might, and return the reply."""
    with chdir(folder), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect("admin.sock")
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as stream:
            return json.loads(stream.readline())


def tell(folder, *words):
    """Run a command without the cost of starting a client."""
    return raw(folder, json.dumps([*words, {}]).encode() + b"\n")["answer"]


def client(folder, *words):
    """Run ``gamelobby admin`` in this process. Return its status, output and errors."""
    with (
        chdir(folder),
        patch("sys.argv", ["gamelobby", "admin", *words]),
        CliRunner().isolation() as (output, errors, _),
    ):
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *(x.getvalue().decode() for x in (output, errors))


def test_json_exit_statuses_and_the_socket(twistd, keep):
    server = twistd()
    keep(server.udp("ogc")).send(game("東京".encode()))
    server.expect("Listed: ogc")
    _, output, _ = client(server.folder, "list", "tetris", "--json")
    assert [each["name"] for each in json.loads(output)["games"]] == ["東京"]
    os.mkfifo(server.folder / "pipe")
    (server.folder / "link").symlink_to("output")
    for words, status, cause in [
        (["top", "--for=1h"], 2, "usage: top"),
        (["nonsense", "--json"], 1, "unknown command"),
        (["backup", "gamelobby-state/state.sqlite"], 1, "the state file itself"),
        (["backup", "missing/copy"], 1, "cannot write missing/copy"),
        (["backup", "."], 1, "not a plain file"),
        (["backup", "missing/"], 1, "not a plain file"),
        (["backup", "pipe"], 1, "not a plain file"),
        (["backup", "link"], 1, "not a plain file"),
        (["status", "--state-dir=elsewhere"], 3, "cannot reach a server"),
    ]:
        *result, error = client(server.folder, *words)
        assert result == [status, ""], words
        assert cause in error and error.count("\n") == 1
    assert "backed up" not in server.log

    state = server.folder / "gamelobby-state"
    assert raw(state, b'["ban", "100.1.1.1", "spam", "", {}]\n["top", {}]\n') == {
        "answer": "banned 100.1.1.1/32 (spam)"
    }
    for junk in (
        b"\xff",
        b"[]",
        b"[1, {}]",
        b'["top"]',
        b'[{"json": 1}]',
        b"[" * 9999,
        b"a" * 20000,
    ):
        assert "expected a JSON list" in raw(state, junk + b"\n")["error"]
    assert "usage" in raw(state, b'["top", {"name": "a", "self": "b"}]\n')


def test_a_reload_with_a_bad_key_fails_with_the_cause(twistd, pem):
    server = twistd("--http-tls-port=0", f"--http-cert={pem}")
    pem.write_text(pem.read_text().partition("-----BEGIN PRIVATE")[0])
    status, output, error = client(server.folder, "reload")
    assert (status, output) == (1, "") and "holds no private key" in error


def test_no_backup_replaces_a_good_one_while_the_state_is_damaged(twistd):
    server = twistd()
    assert client(server.folder, "backup", "good")[0] == 0
    good = (server.folder / "good").read_bytes()
    server.stop()
    (server.folder / "gamelobby-state/state.sqlite").write_text("junk" * 999)
    server.start()
    status, _, error = client(server.folder, "backup", "good")
    assert status == 1 and "damaged" in error
    assert (server.folder / "good").read_bytes() == good


def answers(folder):
    with suppress(OSError):
        return tell(folder, "status")


def test_junk_just_before_sigterm_is_logged(twistd, keep):
    server = twistd()
    host = keep(server.udp("ogc"))
    host.send(b"junk")
    host.send(game())
    server.expect("Listed: ogc")
    server.stop()
    assert f"gamelobby {__version__}" in server.log
    assert "1 ogc malformed" in server.log and "forged: 127.0.0.1 (2)" in server.log


@pytest.mark.parametrize(
    "launcher", [["twistd", "-n", "--pidfile="], ["twist", "--log-format=json"]]
)
def test_the_log_obeys_its_level_and_a_reload_changes_that(tmp_path, keep, launcher):
    (tmp_path / "a.toml").write_text('log-level = "WARNING"\ntrust = ["0.0.0.0/0"]')
    options = ["--config=a.toml", "--interface=127.0.0.1", *FREE_PORTS]
    command = [BIN / launcher[0], *launcher[1:], "gamelobby", *options]
    server = keep(Process(tmp_path, command))
    state = tmp_path / "gamelobby-state"
    eventually(lambda: answers(state), 60)
    tell(state, "hide", "quiet")
    assert server.log.count("\n") == 1 and "trust" in server.log
    (tmp_path / "a.toml").write_text("")
    tell(state, "reload")
    tell(state, "hide", "loud")
    server.expect("hide loud")


def test_drain_takes_a_time_and_returns_once_the_process_has_ended(twistd, keep):
    server = twistd()
    bots = [BIN / "gamelobby", "bots", server.at("potato"), "--count=1", "--cache=."]
    keep(Process(server.folder / "bots", [*bots, "--seconds=100"]))
    server.expect("joined")
    assert client(server.folder, "drain", "--for=soon")[0] == 1
    done = server.admin("drain", "--for=1", "--json")
    assert (done.returncode, server.process.poll()) == (0, 0)
    assert isinstance(json.loads(done.stdout), dict)


def test_one_node_of_a_cluster_posts_and_none_logs_the_url(twistd, keep, tmp_path):
    redis, hook = keep(Redis(tmp_path, program("redis-server"))), keep(Receiver())
    options = f"--redis={redis.url}", f"--webhook={hook.url}", "--log-level=debug"
    nodes = [twistd(*options) for _ in range(2)]
    eventually(lambda: all(node.health() == "ok" for node in nodes))
    host = keep(socket.socket(type=socket.SOCK_DGRAM))
    # While Redis is paused, neither node can learn of the game from the other.
    redis.process.send_signal(signal.SIGSTOP)
    for n, node in enumerate(nodes):
        for name in (b"both", b"only %d" % n):
            host.sendto(game(name), ("127.0.0.1", node.ports["ogc"]))
        node.expect(f"only {n}")
    redis.process.send_signal(signal.SIGCONT)

    def told():
        return sorted(each["name"] for body in hook.bodies for each in body["games"])

    eventually(lambda: {"only 0", "only 1"} <= set(told()), 60)
    assert told() == ["both", "only 0", "only 1"]
    assert not any("secret" in node.log for node in nodes)
