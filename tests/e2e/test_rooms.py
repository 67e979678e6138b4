"""Rooms, sessions and drain, through the real twistd and real sockets."""

import json
import signal
import socket
import subprocess
import sys

from benchmarks.harness import Run
from benchmarks.players import WebSocketPlayers, serve
from gamelobby.potato.racer import Controls, State
from tests.e2e.process import BIN, Process, Redis, Twistd, cli, eventually
from tests.support import program

WORLD = """
from gamelobby import potato

class Quiz:
    name = game = "quiz"
    def open(self, room): return Host(room)

class Host(potato.RoomHandler):
    def start(self, loaded): return Question()
    def message(self, player, data): self.room.match.finished = True
    def end(self, match): self.room.broadcast(b"result" * 1000)

class Question:
    finished = False
    def join(self, player, nick): pass
    def leave(self, player): pass
    def control(self, player, data, count): pass
    def step(self, seconds): pass
    def view(self, player): return bytes(4096)
"""
CLIENT = """
import os, sys
from twisted.internet.task import deferLater, react
from gamelobby import errors, levels, potato

async def main(reactor, port):
    player = await potato.join(
        reactor, "127.0.0.1", int(port), nick="ada",
        cache=levels.LevelCache(reactor, "cache"),
        on_message=lambda data: print("message", len(data)),
    )
    await player.until_playing()
    print("state", len(player.state), "in", player.room, flush=True)
    while not os.path.exists("answer"):
        await deferLater(reactor, 0.05)
    player.send(b"42")
    try:
        await player.until_over()
    except errors.Disconnected as reason:
        print(reason)

react(main, sys.argv[1:])
"""


def test_a_drain_lets_the_round_end_and_then_the_process(tmp_path):
    (game := tmp_path / "game").mkdir()
    (game / "quiz.py").write_text(WORLD)
    (game / "quiz.toml").write_text('[potato]\nworld = "quiz:Quiz"\nrate = 20')
    with Twistd(tmp_path / "server", f"--config={game}/quiz.toml") as server:
        command = [sys.executable, "-c", CLIENT, server.ports["potato"]]
        with Process(tmp_path / "client", command) as client:
            code = client.expect(r"state 4096 in (\w+)\n")[1]
            assert json.loads(server.get("/api/rooms"))["rooms"][0]["code"] == code
            drain = [BIN / "gamelobby", "admin", "drain", "--for", "1m"]
            with subprocess.Popen(drain, cwd=server.folder) as admin:
                eventually(lambda: server.games() == [])
                assert admin.poll() is None
                (client.folder / "answer").touch()
                assert admin.wait(30) == 0
            assert server.process.wait(10) == client.process.wait(10) == 0
            assert client.log.endswith("message 6000\nthe server is shutting down\n")
    assert "Traceback" not in server.log


def test_a_program_that_is_interrupted_leaves(twistd, tmp_path):
    server = twistd()
    command = [sys.executable, "-c", CLIENT, server.ports["potato"]]
    with Process(tmp_path / "client", command) as client:
        client.expect("state")
        client.process.send_signal(signal.SIGINT)
        server.expect("ada, left room .*: quit")


def test_two_nodes_on_real_redis(twistd, keep, tmp_path):
    redis = keep(Redis(tmp_path / "redis", program("redis-server")))
    a, b = (twistd(f"--redis={redis.url}", "--no-ogc", "--no-torque") for _ in "ab")
    eventually(lambda: len(a.games()) == len(b.games()) == 2)

    def bots(server, *options):
        at = f"127.0.0.1:{server.ports['potato']}"
        return ["bots", at, f"--cache={tmp_path}/cache", *options]

    def join(server, *options):
        result = cli(*bots(server, "--seconds=1.5", "--json", *options))
        assert result.stderr == ""
        return json.loads(result.stdout)

    host = keep(Process(tmp_path / "host", [BIN / "gamelobby", *bots(a, "--new-room")]))
    code = host.expect(r"Room (\w+)")[1]
    eventually(lambda: sum(game["players"] for game in b.games()) == 4)
    assert join(b, "--room", code)["rooms"] == [code]

    keep(
        Process(
            tmp_path / "drain",
            [
                BIN / "gamelobby",
                "admin",
                "--state-dir",
                a.folder / "gamelobby-state",
                "drain",
            ],
        )
    )
    a.expect("Draining")
    assert join(a, "--count=12")["joined"] == 12
    assert b.log.count(", joined room") == 12


def test_a_crowd_of_websockets_is_heard_and_its_cuts_are_noticed():
    with Run(quick=True) as run:
        server = serve(run, 64, "--potato-rate=20")
        crowd = WebSocketPlayers(run, server, 64)
        last = crowd.browsers.sockets[-1]

        def speed():
            crowd.send(63, Controls(1, 1, 0).encode())
            heard = crowd.browsers.messages(0.05)
            states = [data for sock, data in heard if sock is last and data[0] == 1]
            return states and State.decode(states[-1][9:]).cars[0].speed

        eventually(lambda: crowd.receive(0.1) >= 64)
        eventually(speed)
        last.shutdown(socket.SHUT_RDWR)
        eventually(lambda: server.metric("potato_away_players") == 1, 5)
        assert "Traceback" not in server.log
