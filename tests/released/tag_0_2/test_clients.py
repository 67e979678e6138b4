import json
import os
import runpy
import shutil
import subprocess
import sys

from twisted.internet.defer import Deferred

from tests.cli import conftest
from tests.e2e.process import Twistd

pygame, keys, written = conftest.pygame, conftest.keys, conftest.written


def test_the_first_client_runs_as_a_program(tmp_path):
    folder = shutil.copytree(".", tmp_path / "tag")
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    with Twistd(folder, "--potato-world=tag:Tag", "--levels=levels") as server:
        command = [sys.executable, "client.py", *server.at("potato").split(":")]
        output = subprocess.check_output(command, env=env, text=True, timeout=60)
    assert output.startswith('yard {"you": ') and '"you": 0' not in output


def test_the_window_plays(net, keys, written, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    server, heard = net.serve("--potato-world=party:Party", "--levels=levels"), []
    bob = net.join(server, "Bob", on_message=heard.append)
    bob.send(b"/ready")
    net.run(bob.until_playing())
    play = runpy.run_path("window.py")["play"]
    game = Deferred.fromCoroutine(
        play(net.host(), server.address, 28080, "Ada", "", None)
    )
    net.advance(0.2)
    for line in ("olá!", "/ready!"):
        pygame.event.post(pygame.event.Event(pygame.TEXTINPUT, text=line))
        for key in (pygame.K_BACKSPACE, pygame.K_RETURN):
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
    keys[pygame.K_LEFT] = True
    net.advance(1)
    assert heard[-3:] == ["<Ada> olá".encode(), b"* Ada is ready", b"* Go!"]
    assert {"Bob", "<Ada> olá", "* Go!"} <= set(written)
    assert 14 < json.loads(bob.state)["places"][1][1] < 17
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    net.run(game)
    net.until(lambda: heard[-1] == b"* Ada has left", timeout=1)
