"""The command and the kit on other kinds of machine, as far as this one can pretend."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.e2e.process import BIN, Process

ROOT = Path(__file__).parents[2]
NOT_UNIX = [sys.executable, Path(__file__).with_name("not_unix.py")]


@pytest.fixture
def listener():
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        sock.settimeout(20)
        yield sock


def after(preparation, *arguments):
    """Return the command line for ``gamelobby`` in a Python that was changed first."""
    script = textwrap.dedent(preparation) + "\nimport gamelobby.cli as c; c.main()"
    return [sys.executable, "-c", script, *arguments]


def test_announce_outlasts_a_stepped_clock_and_signs_off_at_ctrl_break(
    listener, tmp_path
):
    preparation = """
        import os, signal, time
        true_time = time.time
        time.time = lambda: true_time() - 3600 * os.path.exists("set-back")
        signal.SIGBREAK = signal.SIGUSR1
    """
    at = f"--ogc=127.0.0.1:{listener.getsockname()[1]}"
    arguments = ("announce", "G", "n", at, "--port=1", "--interval=0.02")
    with Process(tmp_path, after(preparation, *arguments)) as announcer:
        for count in range(30):
            assert listener.recv(99).startswith(b"GAME:G")
            if count == 2:
                (tmp_path / "set-back").touch()
        announcer.process.send_signal(signal.SIGUSR1)
        assert announcer.process.wait(20) == 0
    while listener.recv(99) != b"QUIT:":
        pass


def test_a_legacy_code_page_shows_what_it_can(listener):
    at = f"--ogc=127.0.0.1:{listener.getsockname()[1]}"
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    with subprocess.Popen(
        after("", "list", at), env=env, stdout=subprocess.PIPE
    ) as run:
        entry = "ENTRY:1\t127.0.0.1\t1\tG\t1\tUDP4\tCafé 東京\twait\t0\t2"
        listener.sendto(entry.encode(), listener.recvfrom(99)[1])
        assert b" Caf\xe9 ?? " in run.stdout.read()
    assert run.returncode == 0


def run(command, **how):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **how)


@pytest.mark.parametrize(
    "path", ["etc/gamelobby.toml", "gamelobby/potato/racer/levels/hairpin"]
)
def test_check_needs_nothing_of_unix(path):
    result = run([*NOT_UNIX, BIN / "gamelobby", "check", ROOT / path])
    assert (result.returncode, result.stderr) == (0, "") and "valid" in result.stdout


def test_the_kit_needs_nothing_of_unix(tmp_path):
    folder = shutil.copytree(ROOT / "docs/examples/coins", tmp_path / "coins")
    # The tests of an author who has installed only pytest load no plugins.
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    # pytest would ask Unix for the user's id, to name its usual temporary folder.
    command = [*NOT_UNIX, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'temp'}"]
    result = run(command, cwd=folder, env=env)
    assert "2 passed" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize(
    "command", [["serve", "--interface=127.0.0.1"], ["admin", "status"]]
)
def test_a_servers_commands_say_that_they_need_posix(command, tmp_path):
    result = run([*NOT_UNIX, BIN / "gamelobby", *command], cwd=tmp_path)
    line = f"gamelobby: {command[0]} needs a POSIX system, such as Linux\n"
    assert (result.returncode, result.stderr) == (1, line)
