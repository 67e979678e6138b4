"""Clients, the operator and a faulty world, all acting at random."""

import random
from collections import Counter

import pytest

from tests.potato.arena import Arena, Doorman, Handler
from tests.potato.raw import CONNECT, CONTROLLER, PING, QUIT, READY, Raw, frame, pong
from tests.support import metric, simulated

HOOKS = ["admit", "enter", "exit", "start", "end", "close"]
EXTRAS = [b"", b"", b"", b":room=*", b":secure=1", b":room=CODE"]


def act(dice, server, world, raw):
    room = dice.choice(server.rooms or [None])
    match dice.randrange(16):
        case 0 | 1 | 2 | 3:
            extra = dice.choice(EXTRAS)
            extra = extra.replace(b"CODE", room.code.encode() if room else b"")
            raw.send(frame(CONNECT, b"x", b"password=sesame", extra))
        case 4 | 5 | 6:
            raw.send(frame(READY, b"x"))
        case 7 | 8 | 9:
            for ping in [each for each in raw.take() if each[0] == PING][-1:]:
                raw.send(pong(ping))
        case 10:
            raw.send(frame(dice.choice([QUIT, CONTROLLER])))
        case 11 if room:
            room.locked = dice.random() < 0.3
        case 12 if room:
            room.match.finished = True
        case 13 if room and room.guests:
            room.kick(dice.choice(list(room.guests)))
        case 14:
            server.admin("level", "hairpin")
        case 15:
            world.broken = set(dice.sample(HOOKS, dice.random() < 0.2))


@pytest.mark.parametrize("seed", range(6))
def test_the_books_balance(log, seed):
    dice, world = random.Random(seed), Arena(Doorman if seed % 4 == 0 else Handler)
    with simulated(seed, duplication=0.1, reordering=0.1) as net:
        limits = [f"--potato-rooms={seed % 3 + 1}", "--potato-max-players=2"]
        times = ["--potato-rate=10", "--potato-timeout=3", "--potato-loading-timeout=4"]
        server = net.serve(*limits, *times, world=world)
        raws = [Raw(net, server, f"100.1.1.{n % 3}", answers=False) for n in range(10)]
        for _ in range(600):
            act(dice, server, world, dice.choice(raws))
            net.advance(0.02)
            assert len(server.rooms) <= seed % 3 + 1
            for room in server.rooms:
                assert set(room.match.players) <= set(room.guests)
                assert len(room.guests) <= 2
        world.broken = set()
        net.advance(15)
        assert (server.rooms, server.registry.get(1).players) == ([], 0)
        assert metric(net, server, "gamelobby_potato_players") == 0
        assert all(str(error).startswith("broken") for error in log.take_errors())
        net.errors.clear()
    for handler in world.handlers:
        calls = Counter(call.split()[0] for call in handler.calls)
        assert (calls["enter"], calls["close"]) == (calls["exit"], 1)
        assert handler.calls[-1] == "close" and calls["start"] - calls["end"] in (0, 1)
