"""The game: PING, a crowd, and the tick under other people's load."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import downloads
from benchmarks.harness import BURST, Crowd, Lateness, background, cpu, installed, micro
from benchmarks.lists import CALM
from benchmarks.masters import OGC, Torque
from tests.e2e.process import Process, eventually, free_port
from tests.potato.raw import (
    CONNECT,
    CONTROLLER,
    GAMESTATE,
    PING,
    PONG,
    READY,
    frame,
    pong,
)

HANDLED = 'datagrams_total{direction="in",outcome="handled",protocol="potato"}'
# Players who send together. Input is spread over the tick in groups of this size.
_GROUP = 64


def ping(run):
    def pinger(pid, port, reply):
        crowd, request = run.crowd(port), frame(PING, b"bench")

        def work():
            crowd.burst(pid, [(peer, request) for peer in range(BURST)])
            for _ in range(BURST):
                assert crowd.hear()[1] == reply
            return BURST

        return pid, work

    if not installed("cc"):
        yield "Potato PING", "skipped: there is no C compiler", ""
        return
    echo, port, server = run.folder() / "echo", free_port(), run.twistd()
    subprocess.run(
        ["cc", "-O2", "-o", echo, Path(__file__).with_name("echo.c")], check=True
    )
    (baseline := run.start(Process, [echo, port])).expect("ready")
    bare = run.start(Process, [sys.executable, Path(__file__).with_name("echo.py")])
    bare_port = int(bare.expect(r"ready on (\d+)\n")[1])
    costs = run.compare(
        ours=pinger(server.process.pid, server.ports["potato"], frame(PONG, b"bench")),
        bare=pinger(bare.process.pid, bare_port, frame(PING, b"bench")),
        echo=pinger(baseline.process.pid, port, frame(PING, b"bench")),
    )
    for name, work, target in (
        ("ours", "Potato PING", ">= 35%"),
        ("bare", "Its two system calls alone, from Python", ""),
    ):
        share = f"{costs['echo'] / costs[name]:.0%} of C's {micro(costs['echo'])}"
        yield work, f"{micro(costs[name])}, {share}", target


class Players:
    """Clients that know only the published protocol."""

    def __init__(self, port, count):
        self.crowd = Crowd(port)
        self._inputs = [
            frame(CONTROLLER, b"\0\0\x7f" + bytes([n % 251])) for n in range(count)
        ]
        self._arrived = 0
        # Whether anything but GAMESTATE has come.
        self.other_news = False

    def play(self, seconds):
        """Send at 60 Hz. Return the inputs sent, the states heard and the time."""
        groups = range(0, len(self._inputs), _GROUP)
        began, sent, heard = time.monotonic(), 0, 0
        for turn in range(int(seconds * 60) * len(groups)):
            start = groups[turn % len(groups)]
            for peer, datagram in enumerate(
                self._inputs[start : start + _GROUP], start
            ):
                if peer == self._arrived:
                    self.crowd.say(peer, frame(CONNECT, b"p"))
                    self.crowd.say(peer, frame(READY, b"p"))
                    self._arrived += 1
                self.crowd.say(peer, datagram)
                sent += 1
            for peer, datagram in self.crowd.pending():
                if datagram[0] == PING:
                    self.crowd.say(peer, pong(datagram))
                heard += datagram[0] == GAMESTATE
                self.other_news = self.other_news or datagram[0] != GAMESTATE
            time.sleep(max(0, began + (turn + 1) / len(groups) / 60 - time.monotonic()))
        return sent, heard, time.monotonic() - began


def race(port, count, seconds):
    """Keep some cars driving, through changes of level."""
    players = Players(port, count)
    for _ in range(int(seconds * 4)):
        players.play(0.25)
        for peer in range(count if players.other_news else 0):
            players.crowd.say(peer, frame(READY, b"p"))
        players.play(0.1)
        players.other_news = False


def racers(run, server, count=16):
    """Keep the tick running until the benchmark ends."""
    run.enter_context(background(race, server.ports["potato"], count, 900))
    eventually(lambda: server.metric("potato_players") == count)


def crowd(run):
    for count in run.size((512, 1024), (64,)):
        yield _crowd(run, count)


def _crowd(run, count):
    server = run.twistd(
        "--potato-world=benchmarks.world:Trivial", f"--potato-max-players={count}"
    )
    players = Players(server.ports["potato"], count)
    run.enter_context(players.crowd)
    # Each is told of all the others, a million JOINs in all, before the count starts.
    for _ in range(200):
        players.other_news = False
        players.play(run.size(1, 0.2))
        if not players.other_news:
            break
    assert server.metric("potato_players") == count and not players.other_news
    losses, loads = zip(
        *(_round(run, server, players, count) for _ in range(run.size(5, 1))),
        strict=True,
    )
    server.stop()
    lost = f"lost {statistics.median(losses):.1%} (at worst {max(losses):.1%})"
    result = f"{lost}; {statistics.median(loads):.0%} of a core"
    return f"{count} players at 60 Hz", result, "< 1% lost at 1024"


def _round(run, server, players, count):
    """Return the share of inputs or of states lost, whichever is more, and the load."""
    time.sleep(0.05)
    handled, before = server.metric(HANDLED), cpu(server.process.pid)
    list(players.crowd.pending())
    sent, heard, seconds = players.play(run.size(5, 0.3))
    load = (cpu(server.process.pid) - before) / seconds
    time.sleep(0.05)
    inputs = 1 - (server.metric(HANDLED) - handled) / sent
    return max(0, inputs, 1 - heard / (count * 60 * seconds)), load


def flood(port, datagram, seconds):
    """Send one datagram from many addresses, as fast as this process can."""
    crowd, end = Crowd(port), time.monotonic() + seconds
    while time.monotonic() < end:
        for peer in range(BURST):
            crowd.say(peer, datagram)


def _poll(server, count, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert server.get("/api/games").count(b'"id"') == count


def _browse(server, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert server.get("/?sort=name&page=99").count(b'class="copy"')


def tick_under_load(run):
    seconds, listings, size = (
        run.size(10, 0.2),
        run.size(16384, 600),
        run.size(50, 1) * 10**6,
    )
    server = run.twistd(*CALM, f"--levels={downloads.make_level(run, size)}")
    torque = Torque(run, server, listings // 4)
    OGC(run, server, listings - torque.count - 1)
    racers(run, server)
    ports, limit = server.ports, seconds + 5
    loads = {
        "nothing else": (time.sleep, limit),
        "a flood of list queries": (flood, ports["torque"], Torque.EVERYONE, limit),
        "a flood of junk": (flood, ports["ogc"], b"junk" * 16, limit),
        "a flood of empty datagrams": (flood, ports["torque"], b"", limit),
        "64 downloads": (downloads.download, ports["http"], 64, limit),
        f"/api/games at {listings} listings": (_poll, server, listings, limit),
        f"the page at {listings} listings": (_browse, server, limit),
    }
    for name, load in loads.items():
        time.sleep(run.size(1.5, 0))
        with background(*load):
            lateness = Lateness(server)
            time.sleep(seconds)
            result = f"p99 within {lateness.bound(0.99):g} ms"
        yield (
            f"Tick with 16 racers and {name}",
            result,
            "" if "nothing" in name else "<= 5 ms",
        )
