"""Sharing through Redis."""

import statistics
import time

from benchmarks.harness import Lateness, installed
from benchmarks.masters import OGC
from benchmarks.potato import racers
from tests.e2e.process import Redis, eventually


def sharing(run):
    if not installed("redis-server"):
        yield "Cluster", "skipped: redis-server is not installed", ""
        return
    redis = run.enter_context(Redis(run.folder(), installed("redis-server")))
    first, second = (run.twistd(f"--redis={redis.url}") for _ in range(2))
    eventually(lambda: first.health() == second.health() == "ok")
    host, watcher = (run.enter_context(each.udp("ogc")) for each in (first, second))
    watcher.send(b"LISTGAMES:Probe")
    delays = []
    for players in range(run.size(50, 2)):
        time.sleep(0.1)
        began = time.monotonic()
        host.send(b"GAME:Probe\t1\tx\tIPv4\t%d\t99\twait" % players)
        assert watcher.recv(999).endswith(b"\t%d\t99" % players)
        delays.append(1000 * (time.monotonic() - began))
    result = f"median {statistics.median(delays):.0f} ms, most {max(delays):.0f} ms"
    yield "From GAME on one node to ENTRY from another", result, "<= 1 s"

    second.stop()
    count = run.size(16_000, 300)
    OGC(run, first, count)
    eventually(lambda: int(redis.say("DBSIZE")[1:]) > count + 1, 120)
    time.sleep(run.size(2, 0))
    newcomer = run.twistd(f"--redis={redis.url}")
    began, lateness = time.monotonic(), Lateness(newcomer)
    racers(run, newcomer)
    eventually(lambda: time.sleep(0.1) or newcomer.health() == "ok", 300)
    seconds = time.monotonic() - began
    assert newcomer.metric('listings{protocol="ogc"}') == count + 1
    usual, worst = lateness.bound(0.99), lateness.bound(1)
    result = f"{seconds:.1f} s; tick p99 {usual:g} ms, most {worst:g} ms"
    yield f"A new node loads {count} listings", result, ""
