"""The example clients, on the simulated network. tests/e2e runs them as programs."""

import json
import runpy
from pathlib import Path

import pygame
import pytest
from twisted.internet.defer import Deferred

from gamelobby.errors import Unreachable
from gamelobby.levels import LevelCache
from tests.support import listing

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def test_the_window_chats_gets_ready_and_runs(
    net, keys, written, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.syspath_prepend(EXAMPLES / "tag")
    levels = f"--levels={EXAMPLES / 'tag' / 'levels'}"
    server, heard = net.serve("--potato-world=party:Party", levels), []
    bob = net.join(server, "Bob", on_message=heard.append)
    bob.send(b"/ready")
    net.run(bob.until_playing())
    play = runpy.run_path(EXAMPLES / "tag" / "window.py")["play"]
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


def test_a_quick_join_takes_the_busiest_server_that_answers(net, tmp_path, capsys):
    quick_join = runpy.run_path(EXAMPLES / "quick_join.py")["quick_join"]
    hub, host = net.serve("--no-potato"), net.host()
    how = {"nick": "Ada", "cache": LevelCache(host, tmp_path)}
    with pytest.raises(Unreachable, match="no listed server"):
        net.run(quick_join(host, hub.address, hub.ports["ogc"], b"Potato", **how))
    for players, seats in ((0, 4), (1, 4), (2, 2)):
        server = net.serve(
            f"--ogc-announce={hub.address}",
            f"--potato-max-players={seats}",
            "--potato-rooms=1",
        )
        for _ in range(players):
            net.join(server, f"one of {players}")
    hub.registry.publish(listing(game=b"Potato", players=3, max_players=4), 99)
    net.advance(3)
    player = net.run(quick_join(host, hub.address, hub.ports["ogc"], b"Potato", **how))
    net.advance(1)
    assert list(player.roster.values()) == ["one of 1"]
    assert capsys.readouterr().err == "100.1.0.0:5000: no answer from 100.1.0.0:5000\n"
    net.run(player.quit())
