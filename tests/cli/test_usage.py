"""A mistake on the command line gets one line and a status, before anything is sent."""

import re
import subprocess
import sys
import types

import pygame
import pytest

from gamelobby.cli import main


@pytest.fixture
def failure(monkeypatch, capsys):
    monkeypatch.setenv("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # As play would, for good.

    def failure(*arguments):
        monkeypatch.setattr(sys, "argv", ["gamelobby", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        output = capsys.readouterr()
        assert (output.out, output.err.count("\n")) == ("", 1)
        return exit.value.code, output.err

    return failure


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("lst", 2, "Did you mean"),
        ("list --torque localhost --timeout=5MB", 2, "not a time"),
        ("list", 2, "either --ogc or --torque"),
        ("list --ogc localhost:port", 2, "HOST:PORT"),
        ("list --ogc localhost --dedicated", 2, "by game only"),
        ("announce G n --torque localhost --port=1 --game-version=1.2", 2, "number"),
        ("fetch localhost ../x", 1, "cannot be a level's name"),
        ("fetch localhost", 2, "NAME"),
        ("fetch localhost x --output=", 2, "--output is empty"),
        ("why http://localhost:99999", 2, "out of range"),
        ("bots localhost --room=K7QX2M --new-room", 2, "either --room or --new-room"),
        ("bots localhost --room=", 2, "--room is empty"),
        ("play --option password", 2, "'password' is not KEY=VALUE"),
    ],
)
def test_a_mistake(failure, line, status, cause):
    code, said = failure(*line.split())
    assert code == status and cause in said


@pytest.mark.parametrize(
    ("installed", "cause"),
    [(None, "install the play extra"), (types.ModuleType("pygame"), "not pygame")],
)
def test_play_without_pygame_ce(failure, monkeypatch, installed, cause):
    monkeypatch.setitem(sys.modules, "pygame", installed)
    code, said = failure("play")
    assert code == 1 and cause in said


def test_play_without_a_display(failure, keys, monkeypatch):
    pygame.display.init()
    monkeypatch.delenv("SDL_VIDEODRIVER")
    line = "gamelobby: cannot open a window: there is no display\n"
    assert failure("play") == (1, line)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--version", "twisted|gamelobby.cli._operate"),
        ("admin status", "twisted"),
        ("list --help", "gamelobby.(potato|levels|lobby)|twisted.internet.reactor"),
        ("fetch --help", "gamelobby.(ogc|torque|lobby)"),
        ("bots --help", "gamelobby.(ogc|torque|lobby)"),
    ],
)
def test_a_command_imports_only_what_it_needs(tmp_path, line, unwanted):
    script = """
import atexit, sys, gamelobby.cli
atexit.register(lambda: print("MODULES", *sys.modules))
gamelobby.cli.main()
"""
    command = [sys.executable, "-c", script, *line.split()]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True
    ).stdout
    modules = output.split("MODULES")[1].split()
    assert [name for name in modules if re.fullmatch(unwanted, name)] == []
