"""
python -m benchmarks.soak [--kills N] [--seconds S]

Valid and mutated datagrams from many loopback addresses, with the guard on, a
cap on memory, and a kill -9 after every few seconds. It reports what was lost.
"""

import argparse
import random
import resource
import sys
import time

from benchmarks.harness import Run, memory
from tests.ogc.captures import SENT
from tests.potato.raw import CONNECT, CONTROLLER, PING, READY, frame
from tests.torque.engine import BYTES

MEMORY_CAP = 256 * 2**20
MAY_LOSE_SECONDS = 2
SAMPLES = {
    "ogc": list(SENT.values()),
    "torque": list(BYTES.values()),
    "potato": [frame(command, b"x") for command in (PING, CONNECT, READY, CONTROLLER)],
}
# Honest hosts come first; the noise is spread over a million addresses after them.
NOISE = range(100_000, 1_100_000)


def mutate(dice, datagram):
    data = bytearray(datagram)
    for _ in range(dice.choice([0, 0, 1, 4])):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.randrange(3)] = dice.randbytes(dice.randrange(3))
    return bytes(data)


def traffic(crowds, dice, announced, seconds):
    """Note when each honest host announced. Return the datagrams sent."""
    end, sent = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        peer = len(announced)
        crowds["ogc"].say(peer, b"GAME:Soak\t1\t%d\tUDP4:1\t0\t1\twait" % peer)
        announced[str(peer)] = time.monotonic()
        for name, crowd in crowds.items():
            for _ in range(30):
                crowd.say(dice.choice(NOISE), mutate(dice, dice.choice(SAMPLES[name])))
            list(crowd.pending())
        sent += 91
        time.sleep(0.01)
    return sent


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=5, help="between kills, about")
    options = parser.parse_args()
    dice, announced, ids = random.Random(0), {}, {}
    sent = recent = early = moved = tracebacks = peak = oldest = 0
    with Run(quick=False) as run:
        # Noise that happens to be a valid GAME must not fill the list.
        server = run.twistd("--trust=none", "--allow-game=Soak", "--allow-game=Potato")
        crowds = {name: run.crowd(server.ports[name]) for name in SAMPLES}
        for _ in range(options.kills):
            resource.prlimit(
                server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP,) * 2
            )
            sent += traffic(
                crowds, dice, announced, options.seconds * dice.uniform(0.5, 1.5)
            )
            peak = max(peak, memory(server.process.pid, "VmHWM"))
            tracebacks += server.log.count("Traceback")
            server.kill()
            killed = time.monotonic()
            server.start()
            listed = {game["name"]: game["id"] for game in server.games("game=soak")}
            moved += sum(
                ids.setdefault(id, name) != name for name, id in listed.items()
            )
            moved += len(ids) - len(listed)
            for name, when in announced.items():
                if when and name not in listed:
                    announced[name], oldest = None, max(oldest, killed - when)
                    recent += killed - when <= MAY_LOSE_SECONDS
                    early += killed - when > MAY_LOSE_SECONDS
    print(f"{sent} datagrams, {len(announced)} honest games, {options.kills} kills")
    print(f"lost within {MAY_LOSE_SECONDS} s of a kill: {recent}; earlier: {early}")
    print(f"oldest loss: {oldest:.2f} s; ids changed or reused: {moved}")
    print(f"tracebacks: {tracebacks}; peak memory: {peak / 2**20:.0f} MiB")
    sys.exit(bool(moved or tracebacks))


main()
