"""How honest users fare beside each kind of misuse, on a full list."""

import itertools
import time
from collections import Counter

from benchmarks.downloads import make_level
from benchmarks.harness import BURST, allow_many_sockets, background, memory
from benchmarks.soak.honest import User
from benchmarks.soak.kills import MEMORY_CAP
from benchmarks.soak.misuse import BANNED_RANGE, KINDS
from tests.e2e.process import Twistd

_LONGEST_MISUSE_SECONDS = 600


def _fill(run, server, count):
    """List games whose names are as long as OGC allows."""
    crowd, game = (
        run.crowd(server.ports["ogc"]),
        b"GAME:Filler\t1\t%b\tIPv4\t1\t8\twait",
    )
    for start in range(0, count, BURST):
        for peer in range(start, start + BURST):
            crowd.say(peer, game % (b"%d " % peer).ljust(255, b"x"))
        crowd.wait_until_read()


def _misuse(kinds, ports):
    allow_many_sockets()
    running = [kind(ports) for kind in kinds]
    end = time.monotonic() + _LONGEST_MISUSE_SECONDS
    while time.monotonic() < end:
        for each in running:
            next(each)
        # A mix goes at a quarter of the pace, or it would be more than a core can read.
        time.sleep(0.01 if len(running) == 1 else 0.04)


def soak(run):
    """Print the share that succeeded. Say whether memory and the log were in order."""
    folder, users = make_level(run, 8 * 10**6), run.size(10, 1)
    level = (folder / "big.zip").read_bytes()
    server = run.start(
        Twistd,
        "--trust=127.0.0.1",
        f"--ban={BANNED_RANGE}",
        f"--levels={folder}",
        # Forged games from a million addresses would fill any list that takes all.
        *(f"--allow-game={x}" for x in ("Filler", "BomberClone", "Honest", "Potato")),
    )
    _fill(run, server, filled := run.size(15_872, BURST))
    peers, totals = itertools.count(filled), Counter()
    trials = {name: [kind] for name, kind in KINDS.items()}
    trials["All of them, at a quarter of the pace"] = list(KINDS.values())
    print(f"{'Beside':45}", *(f"{task:>10}" for task in User.TASKS), "  peak memory")
    for name, kinds in trials.items():
        done = Counter()
        with background(_misuse, kinds, server.ports):
            time.sleep(run.size(4, 0.2))
            for peer in itertools.islice(peers, users):
                user = User(run, server, peer, level)
                done.update(task for task in User.TASKS if getattr(user, task)())
                time.sleep(run.size(0.3, 0))
        totals += done
        peak = memory(server.process.pid, "VmHWM")
        shares = (f"{done[task] / users:10.0%}" for task in User.TASKS)
        print(f"{name:45}", *shares, f"{peak / 2**20:9.0f} MiB", flush=True)
    tracebacks, tried = server.log.count("Traceback"), len(trials) * users
    print(f"{totals.total()} of {tried * len(User.TASKS)} succeeded")
    print(f"tracebacks: {tracebacks}")
    return peak < MEMORY_CAP and not tracebacks
