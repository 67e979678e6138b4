"""OpenMBU's relay beside a forwarder in C, and how many clicks get in."""

import itertools
import socket
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import Crowd, address_of, allow_many_sockets, installed, micro
from benchmarks.lists import CALM
from tests.e2e.process import Process
from tests.torque.engine import HEARTBEAT, answer, info
from tests.torque.joins import clicks, is_connected, is_relayed
from tests.torque.openmbu import packed, unpacked

# A server needs these to be kept busy. They raise the limits, which are still checked.
OPTIONS = [
    "--torque-relay-ports=20000-22047",
    "--torque-relay-silence=9999",
    *(f"--torque-relay-{limit}={10**9}" for limit in ("rate", "total-rate")),
]
# A game sends this many datagrams a second through its relay, both ways together.
_GAME_RATE = 64
_DATAGRAM = b"\1" * 200
# These peers are clear of those that the other benchmarks use.
_FIRST_PEER = 500_000


class Parties:
    """The hosts and players of some relays, who all send and receive on one socket."""

    def __init__(self, crowd):
        self._crowd = crowd
        self._sides = []
        self._turn = itertools.cycle(self._sides)

    def join_by_master(self, count):
        """Have *count* hosts list a game, and a player join each as OpenMBU does."""
        crowd = self._crowd
        master = crowd.server
        for host in range(_FIRST_PEER, _FIRST_PEER + 2 * count, 2):
            crowd.say(host, HEARTBEAT)
            player, name = host + 1, packed((address_of(host), crowd.getsockname()[1]))
            crowd.say(host, answer(self._hear(host, 10), info(b"Relayed")))
            crowd.say(player, b"\x2e" + name)
            crowd.say(host, answer(self._hear(host, 10), info(b"Relayed")))
            self._hear(player, 52)
            crowd.say(player, b"\x42" + name)
            told = {peer: self._hear(peer, 68) for peer in (player, host)}
            for peer, message in told.items():
                self._greet(peer, unpacked(message[7:]), message[6:7])
            crowd.server = unpacked(told[player][7:])
            self._hear(player, 72)
            crowd.say(player, b"\x1a\0\0\0\0")
            crowd.server = unpacked(told[host][7:])
            self._hear(host, 26)
            crowd.server = master
        return self

    def join_at(self, ports):
        """Greet the ports of the forwarder in C."""
        for peer, port in enumerate(ports, _FIRST_PEER):
            self._greet(peer, ("127.0.0.1", port), b"\0")
        time.sleep(0.1)
        return self

    def _hear(self, peer, kind):
        while True:
            heard_by, datagram = self._crowd.hear()
            if (heard_by, datagram[0]) == (peer, kind):
                return datagram

    def _greet(self, peer, relay, hello):
        self._crowd.server = relay
        self._crowd.say(peer, hello)
        self._sides.append((peer, relay))

    def play(self, rate, seconds):
        """
        Send *rate* datagrams a second, evenly, from each side in turn. Return how many
        were sent, and how many came through.
        """
        crowd, began, sent, heard = self._crowd, time.monotonic(), 0, 0
        while (elapsed := time.monotonic() - began) < seconds:
            if sent < elapsed * rate:
                peer, crowd.server = next(self._turn)
                crowd.say(peer, _DATAGRAM)
                sent += 1
            if sent % 32 == 0:
                heard += self._drain()
        while heard < sent and time.monotonic() < began + seconds + 1:
            heard += self._drain()
        return sent, heard

    def _drain(self):
        heard = 0
        with suppress(BlockingIOError):
            while True:
                heard += self._crowd.recv(2048, socket.MSG_DONTWAIT) == _DATAGRAM
        return heard


def keep_busy(port, rate, seconds):
    """
    Send *rate* datagrams a second through the relays of the master at *port*, with as
    many games as that takes. The master must have been started with ``OPTIONS``.
    """
    with Crowd(port) as crowd:
        parties = Parties(crowd).join_by_master(max(1, rate // _GAME_RATE))
        _, heard = parties.play(rate, seconds)
    assert heard, "the relays carried nothing"


def joins(run):
    """The model of the engine plays both ends, on a simulated network."""
    for symmetric, routers in ((False, "ordinary routers"), (True, "symmetric NAT")):
        for loss, target in ((0, "100%"), (0.05, ">= 88%"), (0.2, ">= 55%")):
            players = [
                player
                for seed in range(run.size(60 if loss else 1, 1))
                for player, _ in clicks(
                    seed, run.size(50, 10), symmetric=symmetric, latency=0.08, loss=loss
                )
            ]
            got_in = list(filter(is_connected, players))
            yield (
                f"Clicks behind {routers}, 80 ms, {loss:.0%} loss",
                f"{len(got_in) / len(players):.1%} in,"
                f" {sum(map(is_relayed, got_in)) / len(players):.0%} relayed,"
                f" median {statistics.median(each.took for each in got_in):.1f} s",
                target,
            )


def against_c(run):
    if not installed("cc"):
        yield "Relay", "skipped: there is no C compiler", ""
        return
    program, source = run.folder() / "forward", Path(__file__).with_name("forward.c")
    subprocess.run(["cc", "-O2", "-o", program, source], check=True)
    allow_many_sockets()
    busy = run.size(30_000, 640)
    for rate, count in ((busy, busy // _GAME_RATE), (busy, 8), (1000, 16)):
        with run.part() as part:
            result = _compare(part, program, rate, count)
        target = "<= 50% of a core" if rate == busy else ""
        yield f"Relaying {rate} datagrams a second for {count} players", result, target


def _compare(run, program, rate, count):
    server, forwarder = (
        run.twistd(*CALM, *OPTIONS),
        run.start(Process, [program, count]),
    )
    ports = map(int, forwarder.expect(r"([\d ]+)ready")[1].split())
    ours = Parties(run.crowd(server.ports["torque"])).join_by_master(count)
    theirs = Parties(run.crowd(0)).join_at(ports)
    seconds, rates = run.size(0.25, 0.05), []

    def player(parties):
        def work():
            sent, heard = parties.play(rate, seconds)
            assert heard >= 0.99 * sent, f"only {heard} of {sent} came through"
            rates.append(sent / seconds)
            return heard

        return work

    costs = run.compare(
        bursts=3,
        ours=(server.process.pid, player(ours)),
        c=(forwarder.process.pid, player(theirs)),
    )
    result = f"{micro(costs['ours'])}, {costs['ours'] * rate:.0%} of a core"
    result += f"; C {micro(costs['c'])}"
    if (offered := sum(rates) / len(rates)) < 0.95 * rate:
        result += f" (only {offered:.0f} were offered)"
    return result
