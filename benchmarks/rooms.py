"""Real players in rooms of 8: beside Colyseus, and under other load."""

import math
import socket
import statistics
import struct
import time
from contextlib import ExitStack

from benchmarks import colyseus, downloads, relay
from benchmarks.harness import allow_many_sockets, background, cpu, memory, stopped
from benchmarks.lists import CALM
from benchmarks.masters import Torque
from benchmarks.players import SessionPlayers, WebSocketPlayers, serve
from benchmarks.potato import HANDLED, flood
from gamelobby.potato import _wire as wire
from gamelobby.potato.racer import Controls
from tests.e2e.process import eventually

# The players send in this many groups, which are spread over a step.
_GROUPS = 8
_SO_TIMESTAMPNS = 35
_RELAYED = "torque_relayed_datagrams_total"
_LIST_PAGES = 'datagrams_total{direction="out",outcome="sent",protocol="torque"}'


def _steering(step, group):
    """The cars weave at full throttle, on the road and off it."""
    return Controls(step, 1, 0.3 + 0.5 * math.sin(step / 50 + group)).encode()


def _walking(step, group):
    return b'{"x":%d,"y":%d}' % (step % 3 - 1, group % 3 - 1)


# For each game: its options, its inputs, and how many of those a player sends a second.
_GAMES = {
    "race": (["--potato-level=raceway"], _steering, 60),
    "swarm": (
        ["--potato-world=benchmarks.world:Swarm", "--potato-rate=20"],
        _walking,
        20,
    ),
}


def play(crowds, seconds, game="race"):
    """Have everyone send new inputs, alike for any server. Return the states heard."""
    _, make_input, rate = _GAMES[game]
    began, states = time.monotonic(), 0
    for turn in range(round(seconds * rate) * _GROUPS):
        step, group = divmod(turn, _GROUPS)
        controls = make_input(step + int(began * rate), group)
        for crowd in crowds:
            for player in range(group, crowd.count, _GROUPS):
                crowd.send(player, controls)
        time.sleep(max(0, began + (turn + 1) / _GROUPS / rate - time.monotonic()))
        states += sum(crowd.receive() for crowd in crowds)
    return states


def _round(players, game, seconds):
    """Return the share of a core, and a player's states and bytes each second."""

    def bytes_read():
        return players.browsers.bytes_read if hasattr(players, "browsers") else 0

    play([players], seconds / 4, game)  # It has been stopped, and must first catch up.
    began, cpu_before, bytes_before = time.monotonic(), cpu(players.pid), bytes_read()
    states = play([players], seconds, game)
    elapsed = time.monotonic() - began
    each = players.count * elapsed
    load = (cpu(players.pid) - cpu_before) / elapsed
    return load, states / each, (bytes_read() - bytes_before) / each


def over_udp(run):
    for count, send_rate in run.size([(256, 60), (512, 30)], [(16, 30)]):
        with run.part() as part:
            yield from _compare(part, SessionPlayers, "race", count, send_rate, "0.8x")


def over_websocket(run):
    yield from _compare(run, WebSocketPlayers, "race", run.size(256, 16), 30, "1x")


def plain_data(run):
    yield from _compare(run, WebSocketPlayers, "swarm", run.size(128, 16), 20, "1x")


def _compare(run, kind, game, count, send_rate, target):
    allow_many_sockets()
    work, missing = (
        f"{count} in a {game}, {send_rate} states a second",
        colyseus.missing(),
    )
    theirs = [] if missing else [colyseus.ColyseusPlayers(run, game, count, send_rate)]
    server = serve(run, count, f"--potato-send-rate={send_rate}", *_GAMES[game][0])
    ours = kind(run, server, count)
    handled_before = server.metric(HANDLED)
    rounds = {each: [] for each in (*theirs, ours)}
    # The first rounds are for the countdown, and for Node's compiler.
    warming, counted = run.size(3, 0), run.size(9, 1)
    for _ in range(warming + counted):
        for each in rounds:
            with ExitStack() as stack:
                for other in rounds.keys() - {each}:
                    stack.enter_context(stopped(other.pid))
                rounds[each].append(_round(each, game, run.size(2, 0.5)))
    loads = {}
    for each, results in rounds.items():
        loads[each], rates, sizes = zip(*results[warming:], strict=True)
        lost = max(0, 1 - statistics.mean(rates) / send_rate)
        if sent := getattr(each, "sent", 0):
            lost = max(lost, 1 - (server.metric(HANDLED) - handled_before) / sent)
        size = statistics.mean(sizes) / statistics.mean(rates) if any(sizes) else 0
        result = (
            f"{statistics.median(loads[each]):.0%} of a core, {lost:.1%} lost,"
            f" {memory(each.pid, 'VmHWM') / 2**20:.0f} MiB"
        ) + (f", {size:.0f} B a state" if size else "")
        if each is ours:
            yield work, result, "< 1% lost, < 100 MiB"
        else:
            yield f"{work}, on Colyseus", result, ""
    if missing:
        yield "Beside Colyseus", f"skipped: {missing}", ""
    else:
        ratios = (a / b for a, b in zip(loads[ours], loads[theirs[0]], strict=True))
        cost = f"{statistics.median(ratios):.2f}x the cost"
        yield "Beside Colyseus", cost, f"<= {target}"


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
    options = ["--potato-send-rate=30", "--potato-level=raceway", f"--levels={folder}"]
    server, half = serve(run, count, *options, *CALM, *relay.OPTIONS), count // 2
    allow_many_sockets()
    racers = [
        SessionPlayers(run, server, half),
        WebSocketPlayers(run, server, half, first_peer=half),
    ]
    ports, work = server.ports, f"PING with {count} racers, half on WebSocket"
    run.enter_context(background(play, racers, limit))
    Torque(run, server, run.size(4000, 200))
    time.sleep(run.size(8, 0))
    yield work, _percentile(_round_trips(ports["potato"], seconds)), ""

    # The loads share the players' core, and must not starve them.
    rate = run.size(10_000, 64)
    run.enter_context(background(relay.keep_busy, ports["torque"], rate, limit, nice=5))
    # Joining relays a few datagrams too, and must be over before the flood drops any.
    eventually(lambda: server.metric(_RELAYED) > rate, 60)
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
    result = f"{inputs:.0f} UDP inputs, {pages:.0f} pages, {relayed:.0f} relayed"
    yield "What the server carried each second meanwhile", result, ""


def _percentile(waits):
    return f"p95 {sorted(waits)[int(len(waits) * 0.95)] * 1e3:.1f} ms"
