"""The clients against a real server, with what only Unix has hidden from them."""

import json
import os

from tests.cli.test_platforms import NOT_UNIX, run
from tests.e2e.process import BIN, Process, eventually, free_port

GAMELOBBY = [*NOT_UNIX, BIN / "gamelobby"]


def output(*arguments):
    result = run([*GAMELOBBY, *arguments])
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_lists_clients(twistd, tmp_path):
    server, port = twistd("--no-potato"), free_port()
    where = [f"--torque={server.at('torque')}", "--interface=127.0.0.1"]
    announce = [*GAMELOBBY, "announce", "Tribes", "Mine", f"--port={port}", *where]
    with Process(tmp_path, announce) as announcer:
        eventually(lambda: [g for g in server.games() if g["name"] == "Mine"], 60)
        assert "Mine" in output("list", where[0], "--details")
        assert "Mine" in output("list", "--ogc", server.at("ogc"))
        assert "Mine" in output("why", server.at("http"))
        assert announcer.stop() == 0


def test_the_games_clients(twistd, tmp_path):
    server = twistd()
    fetched = output("fetch", server.at("http"), "hairpin", f"--cache={tmp_path / 'a'}")
    assert os.path.isfile(fetched.strip())
    how = [server.at("potato"), f"--cache={tmp_path / 'b'}"]
    env = os.environ | {"SDL_VIDEODRIVER": "dummy"}
    with Process(tmp_path, [*GAMELOBBY, "play", *how], env=env) as window:
        eventually(lambda: server.games()[0]["players"], 60)
        report = json.loads(output("bots", *how, "--count=1", "--seconds=3", "--json"))
        assert (report["joined"], window.stop()) == (1, 130)
    assert "Traceback" not in window.log
