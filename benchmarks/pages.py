"""What a visitor's repeat of a long answer costs, beside the first."""

import http.client
import itertools
import statistics
import time
from contextlib import closing

from benchmarks.harness import BURST, address_of, cpu
from benchmarks.masters import OGC


def visit(port, peer, path):
    """Fetch a path from a stranger's address, and return the body."""
    connection = http.client.HTTPConnection(
        "127.0.0.1", port, timeout=30, source_address=(address_of(peer), 0)
    )
    with closing(connection):
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status != 200:
            raise http.client.HTTPException(f"{path} gave {response.status}")
        return response.read()


def repeats(run):
    count, server, peers = run.size(16384, 300), run.twistd(), itertools.count()
    hosts = OGC(run, server, count - 1)

    def timed(path):
        before = cpu(hosts.pid)
        body = visit(server.ports["http"], next(peers), path)
        return cpu(hosts.pid) - before, body

    for name, path in (("/api/games", "/api/games"), ("The page", "/?sort=name")):
        firsts, seconds, bodies = [], [], set()
        for _ in range(run.size(7, 1)):
            # Every listing changes, so that nothing of the last answer can be used.
            for _ in range(0, count, BURST):
                hosts.update()
            time.sleep(run.size(2.5, 0))
            (first, body), (second, _) = timed(path), timed(path)
            assert body not in bodies and b"Game 1" in body
            bodies.add(body)
            firsts.append(first)
            seconds.append(second)
        first, second = map(statistics.median, (firsts, seconds))
        result = f"{second * 1e3:.1f} ms, {second / first:.1%} of {first * 1e3:.0f} ms"
        yield f"{name} again, at {count} listings", result, "<= 10%"
