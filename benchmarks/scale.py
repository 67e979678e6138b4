"""Ten times the listings, and none at all."""

import time

from benchmarks.harness import BURST, Lateness, cpu, memory, micro
from benchmarks.lists import CALM
from benchmarks.masters import OGC, Torque
from benchmarks.potato import racers
from tests.e2e.process import Twistd, eventually
from tests.potato.raw import CONNECT, frame

_LISTED = 'listings{protocol="ogc"}'


def _row(work, sizes, costs):
    small, large = costs
    result = f"{micro(small)}, {micro(large)}: {large / small:.2f}x"
    return f"{work} at {sizes[0]} and {sizes[1]} listings", result, "<= 1.5x"


def _filled(run, kind, count):
    """Return the hosts, and the bytes that each added to the server."""
    server = run.twistd(*CALM)
    before = memory(server.process.pid)
    hosts = kind(run, server, count)
    time.sleep(run.size(2, 0))
    return hosts, (memory(server.process.pid) - before) / count


def _expiry(run, count):
    lifetime = run.size(15, 2)
    server = run.twistd(f"--ogc-expiry={lifetime}")
    began = time.monotonic()
    OGC(run, server, count)
    assert run.quick or server.metric(_LISTED) == count
    filling = time.monotonic() - began
    time.sleep(max(0, lifetime - filling - 0.1))
    before = cpu(server.process.pid)
    time.sleep(filling + run.size(1.5, 0.2))
    cost = (cpu(server.process.pid) - before) / count
    assert run.quick or server.metric(_LISTED) == 0
    return cost


def costs(run):
    sizes = run.size((1_600, 16_000), (200, 400))
    (small, _), (large, each) = (_filled(run, OGC, count) for count in sizes)
    for work, method in (
        ("OGC update", "update"),
        ("List of one 32-server game", "small_lists"),
    ):
        contenders = {str(x.count): (x.pid, getattr(x, method)) for x in (small, large)}
        yield _row(work, sizes, run.compare(settle=1, **contenders).values())
    large.check()
    yield _row("Expiry", sizes, [_expiry(run, count) for count in sizes])
    yield "Memory for each OGC listing", f"{each:.0f} bytes", "<= 1536"
    (small, _), (large, each) = (_filled(run, Torque, count) for count in sizes)
    contenders = {str(x.count): (x.pid, x.reregister) for x in (small, large)}
    yield _row(
        "Torque re-registration", sizes, run.compare(settle=1, **contenders).values()
    )
    yield "Memory for each Torque listing", f"{each:.0f} bytes", "<= 1536"


def pauses(run):
    count, lifetime = run.size(16_000, 400), run.size(15, 0.5)
    server = run.twistd(f"--ogc-expiry={lifetime}")
    racers(run, server, 1)
    lateness = Lateness(server)
    hosts = OGC(run, server, count)
    for _ in range(count // 64):
        hosts.update()
    eventually(lambda: time.sleep(0.5) or server.metric(_LISTED) == 0, 60)
    work = f"Longest pause as {count} listings come, change and go"
    yield work, f"within {lateness.bound(1):g} ms", "<= 50 ms"


def many_sources(run):
    server, count = run.start(Twistd, "--trust=none"), run.size(10**6, 512)
    pid, ports, peaks = server.process.pid, server.ports, []
    noise = [
        (run.crowd(ports["ogc"]), b"GAME:Noise\t1\tx\tIPv4\t0\t1\twait"),
        (run.crowd(ports["ogc"]), b"LISTALL:"),
        (run.crowd(ports["torque"]), Torque.HEARTBEAT),
        (run.crowd(ports["torque"]), Torque.EVERYONE),
        (run.crowd(ports["potato"]), frame(CONNECT, b"x")),
    ]
    for number, start in enumerate(range(0, count, BURST)):
        crowd, datagram = noise[number % len(noise)]
        crowd.burst(pid, [(peer, datagram) for peer in range(start, start + BURST)])
        crowd.wait_until_read()
        if start <= count // 2 < start + BURST:
            peaks.append(memory(pid) / 2**20)
    result = f"{peaks[0]:.0f} and {memory(pid) / 2**20:.0f} MiB"
    yield f"Memory after {count // 2} and {count} strangers", result, "bounded"


def idle(run):
    pid, seconds = run.twistd().process.pid, run.size(20, 0.2)
    time.sleep(run.size(2, 0))
    before = cpu(pid)
    time.sleep(seconds)
    yield "Idle", f"{(cpu(pid) - before) / seconds:.2%} of a core", "< 1%"
