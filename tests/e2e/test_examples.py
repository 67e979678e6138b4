"""The code in the docs, run as the docs say."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.process import Process, eventually


@pytest.fixture
def examples(tmp_path):
    source = Path(__file__).parents[2] / "docs" / "examples"
    return shutil.copytree(source, tmp_path / "examples")


def python(*arguments, cwd):
    env = os.environ | {"XDG_CACHE_HOME": str(cwd / "cache")}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # A reader has installed only pytest.
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=cwd, env=env, text=True, timeout=60)


def test_the_tutorial(twistd, examples, tmp_path):
    folder = (examples / "tag").rename(tmp_path / "server0")
    assert "3 passed" in python("-m", "pytest", cwd=folder)
    server = twistd("--potato-world", "tag:Tag", "--levels", "levels")
    assert [(game["game"], game["status"]) for game in server.games()] == [
        ("Tag", "yard")
    ]
    output = python("client.py", "127.0.0.1", server.ports["potato"], cwd=folder)
    assert output.startswith('yard {"you": ') and '"you": 0' not in output


def test_the_tutorials_second_part(twistd, examples, tmp_path, keep):
    folder = (examples / "tag").rename(tmp_path / "server0")
    options = "--potato-world party:Party --levels levels --potato-rooms 4"
    server = twistd(*options.split(), "--world-password", "swordfish")
    env = os.environ | {"SDL_VIDEODRIVER": "dummy", "XDG_CACHE_HOME": str(tmp_path)}

    def window(nick, *options):
        at = ["localhost", server.ports["potato"]]
        command = [sys.executable, folder / "window.py", *at, nick, *options]
        return keep(Process(tmp_path / nick, command, env=env))

    ada, eve = window("Ada", "--password=swordfish", "--room=new"), window("Eve")
    assert eve.process.wait(60) == 1 and eve.log.endswith("wrong password\n")
    eventually(lambda: server.games()[0]["players"], 60)
    server.admin("kick", "Ada")
    assert ada.process.wait(60) == 1 and ada.log.endswith("kicked by the operator\n")


def test_a_quick_join(twistd, examples):
    at = ["localhost", twistd().ports["ogc"]]
    output = python("quick_join.py", *at, "Potato", cwd=examples)
    assert output.startswith("Ada is playing raceway in room ")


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
