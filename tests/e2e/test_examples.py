"""The code in the docs, run as the docs say."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.process import eventually


@pytest.fixture
def examples(tmp_path):
    source = Path(__file__).parents[2] / "docs" / "examples"
    return shutil.copytree(source, tmp_path / "examples")


def python(*arguments, cwd):
    env = os.environ | {"XDG_CACHE_HOME": str(cwd / "cache")}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=cwd, env=env, text=True, timeout=60)


def test_the_tutorial(twistd, examples, tmp_path):
    folder = (examples / "tag").rename(tmp_path / "server0")
    assert "1 passed" in python("-m", "pytest", cwd=folder)
    server = twistd("--potato-world", "tag:Tag", "--levels", "levels")
    assert [(game["game"], game["status"]) for game in server.games()] == [
        ("Tag", "yard")
    ]
    output = python("client.py", "127.0.0.1", server.ports["potato"], cwd=folder)
    assert output.startswith('yard {"you": ') and '"you": 0' not in output


def test_the_list_clients(twistd, examples):
    ports = twistd().ports
    output = python(
        "lists.py", "127.0.0.1", ports["ogc"], ports["torque"], cwd=examples
    )
    assert output == "b'Friday'\nb'Saturday'\n"


def test_a_fourth_protocol(twistd, examples, keep):
    env = os.environ | {"PYTHONPATH": str(examples / "beacon")}
    server = twistd("--beacon-port=0", env=env)
    peer, browser = keep(server.udp("beacon")), keep(server.udp("ogc"))
    for datagram in (b"junk", b"HERE Chess Friday club", b"WHO chess"):
        peer.send(datagram)
    assert peer.recv(99) == b"127.0.0.1 %d" % peer.getsockname()[1]
    browser.send(b"LISTGAMES:Chess")
    assert b"\tFriday club\t" in browser.recv(999)
    assert server.metric('refusals_total{protocol="beacon",reason="malformed"}') == 1
    server.stop()
    server.start()
    assert (
        eventually(lambda: server.games("protocol=beacon"))[0]["name"] == "Friday club"
    )
