"""Real racers with sessions, in rooms of 8: beside Colyseus, and under other load."""

import math
import socket
import statistics
import struct
import time
from contextlib import ExitStack

from benchmarks import colyseus, downloads, relay
from benchmarks.harness import background, cpu, memory, stopped
from benchmarks.lists import CALM
from benchmarks.masters import Torque
from benchmarks.potato import HANDLED, flood
from gamelobby.potato import _session_wire as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._channel import Channel
from gamelobby.potato.racer import Controls
from tests.e2e.process import eventually

_INPUT_RATE = 60
# The players send in this many groups, which are spread over a step.
_GROUPS = 8
_SO_TIMESTAMPNS = 35
_RELAYED = "torque_relayed_datagrams_total"
_LIST_PAGES = 'datagrams_total{direction="out",outcome="sent",protocol="torque"}'


class Racers:
    """A server, and *count* players in its rooms, each with a session's channel."""

    def __init__(self, run, count, send_rate, *options):
        self.count, self.sent = count, 0
        self.server = run.twistd(
            f"--potato-rooms={count // 8}",
            "--potato-max-players=8",
            f"--potato-send-rate={send_rate}",
            "--potato-level=raceway",
            *options,
        )
        self.pid = self.server.process.pid
        self._crowd = run.crowd(self.server.ports["potato"])
        self._channels = []
        for player in range(count):
            self._join(player)

    def _join(self, player):
        self._crowd.say(player, wire.encode(wire.Connect(f"p{player}", "session")))
        while True:
            peer, datagram = self._crowd.hear()
            if peer != player:
                self._take(peer, datagram)
            elif isinstance(message := wire.decode(datagram), wire.Ping):
                self._crowd.say(player, wire.pong(datagram))
            else:
                assert message.session, "the player was given no session"
                token = bytes.fromhex(message.session)
                self._channels.append(Channel(session.FROM_CLIENT, token))
                return

    def send(self, player, controls):
        channel, snapshot = self._channels[player], b"\1" + controls
        for datagram in channel.datagrams(time.monotonic(), snapshot):
            self._crowd.say(player, datagram)
            self.sent += 1

    def receive(self):
        """Read all that has come, and return the number of states in it."""
        return sum(self._take(*heard) for heard in self._crowd.pending())

    def _take(self, player, datagram):
        if datagram[0] != session.FROM_SERVER:
            return False  # ACCEPT is repeated until the session has been used.
        channel = self._channels[player]
        state = channel.receive(datagram, time.monotonic())
        while channel.unread and (record := channel.next_record()):
            if isinstance(record, session.NewRound):
                channel.round = record.round
                channel.queue(session.encode_record(session.Loaded(record.round)))
        return state is not None


def race(racers, seconds):
    """
    Have everyone send a new input 60 times a second. Return the states heard.

    The cars weave at full throttle, on the road and off it. Both servers get the
    same inputs, since only our states are cheap enough to read here.
    """
    began, states = time.monotonic(), 0
    for turn in range(round(seconds * _INPUT_RATE) * _GROUPS):
        step, group = divmod(turn, _GROUPS)
        step += int(began * _INPUT_RATE)
        controls = Controls(step, 1, 0.3 + 0.5 * math.sin(step / 50 + group)).encode()
        for player in range(group, racers.count, _GROUPS):
            racers.send(player, controls)
        due = began + (turn + 1) / _GROUPS / _INPUT_RATE
        time.sleep(max(0, due - time.monotonic()))
        states += racers.receive()
    return states


def _round(racers, seconds):
    """Return the share of a core that a server takes, and its states each second."""
    race(racers, seconds / 4)  # It has been stopped, and must first catch up.
    began, before = time.monotonic(), cpu(racers.pid)
    states = race(racers, seconds)
    elapsed = time.monotonic() - began
    return (cpu(racers.pid) - before) / elapsed, states / racers.count / elapsed


def against_colyseus(run):
    for count, send_rate in run.size([(256, 60), (512, 30)], [(16, 30)]):
        with run.part() as part:
            yield from _against_colyseus(part, count, send_rate)


def _against_colyseus(run, count, send_rate):
    work, missing = f"{count} racers, {send_rate} states a second", colyseus.missing()
    contenders = [] if missing else [colyseus.ColyseusRacers(run, count, send_rate)]
    contenders.append(ours := Racers(run, count, send_rate))
    unheard = ours.server.metric(HANDLED) - ours.sent
    rounds = {each: [] for each in contenders}
    # The first rounds are for the countdown, and for Node's compiler.
    warming, counted = run.size(3, 0), run.size(9, 1)
    for _ in range(warming + counted):
        for each in contenders:
            with ExitStack() as stack:
                for other in set(contenders) - {each}:
                    stack.enter_context(stopped(other.pid))
                rounds[each].append(_round(each, run.size(2, 0.5)))
    unheard += ours.sent - ours.server.metric(HANDLED)
    loads = {each: [load for load, _ in rounds[each][warming:]] for each in contenders}
    for each in contenders:
        rate = statistics.mean(rate for _, rate in rounds[each][warming:])
        lost = max(0, 1 - rate / send_rate, unheard / ours.sent if each is ours else 0)
        result = (
            f"{statistics.median(loads[each]):.0%} of a core, {lost:.1%} lost,"
            f" {memory(each.pid, 'VmHWM') / 2**20:.0f} MiB"
        )
        if each is ours:
            yield work, result, "< 1% lost, < 100 MiB"
        else:
            yield f"{work}, on Colyseus", result, ""
    if missing:
        yield "Beside Colyseus", f"skipped: {missing}", ""
    else:
        ratios = (a / b for a, b in zip(loads[ours], loads[contenders[0]], strict=True))
        yield "Beside Colyseus", f"{statistics.median(ratios):.2f}x the cost", "<= 1x"


def _round_trips(port, seconds):
    """PING, and return the waits. The kernel times each PONG, so ours do not count."""
    waits, end = [], time.monotonic() + seconds
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        sock.connect(("127.0.0.1", port))
        sock.settimeout(1)
        while time.monotonic() < end:
            ping = wire.encode(wire.Ping(b"%d" % len(waits)))
            sent = time.clock_gettime(time.CLOCK_REALTIME)
            sock.send(ping)
            try:
                whole, nanoseconds = struct.unpack("qq", sock.recvmsg(999, 64)[1][0][2])
                waits.append(whole + nanoseconds / 1e9 - sent)
            except TimeoutError:
                waits.append(math.inf)
            time.sleep(0.007)
    return waits


def ping_under_load(run):
    count, seconds, limit = run.size(512, 16), run.size(15, 0.5), 300
    folder = downloads.make_level(run, run.size(50, 1) * 10**6)
    racers = Racers(run, count, 30, *CALM, *relay.OPTIONS, f"--levels={folder}")
    server, work = racers.server, f"PING with {count} racers"
    ports = server.ports
    run.enter_context(background(race, racers, limit))
    Torque(run, server, run.size(4000, 200))
    time.sleep(run.size(8, 0))
    yield work, _percentile(_round_trips(ports["potato"], seconds)), ""

    # The loads share the players' core, and must not starve them.
    rate = run.size(10_000, 64)
    run.enter_context(background(relay.keep_busy, ports["torque"], rate, limit, nice=5))
    eventually(lambda: server.metric(_RELAYED), 60)
    for load in (
        (flood, ports["torque"], Torque.EVERYONE, limit),
        (downloads.download, ports["http"], 64, limit),
    ):
        run.enter_context(background(*load, nice=10))
    time.sleep(run.size(3, 0))
    counters = (HANDLED, _LIST_PAGES, _RELAYED)
    before = [server.metric(each) for each in counters]
    waits = _round_trips(ports["potato"], seconds)
    inputs, pages, relayed = (
        (server.metric(each) - old) / seconds
        for each, old in zip(counters, before, strict=True)
    )
    yield f"{work}, lists, 64 downloads and relays", _percentile(waits), "<= 5 ms"
    result = f"{inputs:.0f} inputs, {pages:.0f} pages, {relayed:.0f} relayed"
    yield "What the server carried each second meanwhile", result, ""


def _percentile(waits):
    return f"p95 {sorted(waits)[int(len(waits) * 0.95)] * 1e3:.1f} ms"
