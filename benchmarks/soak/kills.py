"""What a kill -9 loses, while the server takes games and noise."""

import random
import resource
import time

from benchmarks.harness import memory
from benchmarks.soak.misuse import SAMPLES, send_noise
from tests.e2e.process import Twistd

MEMORY_CAP = 256 * 2**20
_MAY_LOSE_SECONDS = 2


def _traffic(crowds, dice, announced, seconds):
    """Note when each honest host announced. Return the datagrams sent."""
    end, sent = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        peer = len(announced)
        crowds["ogc"].say(peer, b"GAME:Soak\t1\t%d\tUDP4:1\t0\t1\twait" % peer)
        announced[str(peer)] = time.monotonic()
        sent += 1 + send_noise(crowds, dice)
        time.sleep(0.01)
    return sent


def soak(run):
    """Print what was lost. Say whether the ids held and the log stayed clean."""
    dice, announced, ids, kills = random.Random(0), {}, {}, run.size(30, 1)
    sent = recent = early = moved = tracebacks = peak = oldest = 0
    # Noise that happens to be a valid GAME must not fill the list.
    options = "--trust=none", "--allow-game=Soak", "--allow-game=Potato"
    server = run.start(Twistd, *options)
    crowds = {name: run.crowd(server.ports[name]) for name in SAMPLES}
    for _ in range(kills):
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP,) * 2)
        sent += _traffic(crowds, dice, announced, dice.uniform(2.5, 7.5))
        peak = max(peak, memory(server.process.pid, "VmHWM"))
        tracebacks += server.log.count("Traceback")
        server.kill()
        killed = time.monotonic()
        server.start()
        listed = {game["name"]: game["id"] for game in server.games("game=soak")}
        moved += sum(ids.setdefault(id, name) != name for name, id in listed.items())
        moved += len(ids) - len(listed)
        for name, when in announced.items():
            if when and name not in listed:
                announced[name], oldest = None, max(oldest, killed - when)
                recent += killed - when <= _MAY_LOSE_SECONDS
                early += killed - when > _MAY_LOSE_SECONDS
    print(f"{sent} datagrams, {len(announced)} honest games, {kills} kills")
    print(f"lost within {_MAY_LOSE_SECONDS} s of a kill: {recent}; earlier: {early}")
    print(f"oldest loss: {oldest:.2f} s; ids changed or reused: {moved}")
    print(f"tracebacks: {tracebacks}; peak memory: {peak / 2**20:.0f} MiB")
    return not (moved or tracebacks)
