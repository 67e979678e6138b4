"""Servers on one core, load on another, and what the servers spend."""

import multiprocessing
import os
import re
import shutil
import signal
import socket
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.e2e.process import Twistd

_IP_PKTINFO = 8
# Requests queued at once. They fit in a default socket buffer.
BURST = 128


class Run(ExitStack):
    def __init__(self, quick, dpmaster=None, server_core=0):
        super().__init__()
        self.quick, self.dpmaster, self._core = quick, dpmaster, server_core
        self._folder = self.enter_context(tempfile.TemporaryDirectory())
        os.chmod(self._folder, 0o755)  # For nginx's worker.

    def size(self, full, quick):
        return quick if self.quick else full

    def folder(self):
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        folder.chmod(0o755)
        return folder

    def start(self, kind, *arguments, **how):
        def pin():
            os.sched_setaffinity(0, [self._core])

        return self.enter_context(
            kind(self.folder(), *arguments, preexec_fn=pin, **how)
        )

    def twistd(self, *options):
        """As operators run it: on every interface, with its store and metrics."""
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        return self.start(
            Twistd, "--max-listings=200000", *options, interfaces=(), env=env
        )

    def crowd(self, port):
        return self.enter_context(Crowd(port))

    def compare(self, seconds=1, settle=0, **contenders):
        """
        Return each one's median CPU seconds for an operation. A contender is a
        process id, and a function that does a few operations and says how many.
        """
        costs = {name: [] for name in contenders}
        for _ in range(self.size(5, 1)):
            for name, (pid, work) in contenders.items():
                before, done = cpu(pid), 0
                end = time.monotonic() + self.size(seconds, 0.02)
                while not done or time.monotonic() < end:
                    done += work()
                # What the store has yet to write is part of the cost.
                time.sleep(self.size(settle, 0))
                costs[name].append((cpu(pid) - before) / done)
        return {name: statistics.median(each) for name, each in costs.items()}


def installed(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")


def cpu(pid):
    """Return a process's user and system seconds, over all its threads."""
    return time.clock_gettime(~pid << 3 | 2)


def memory(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024


def micro(seconds):
    return f"{seconds * 1e6:.1f} us"


@contextmanager
def background(work, *arguments):
    """Run a loop, which must end by itself, in a process of its own."""
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    try:
        yield
        assert process.exitcode in (None, 0), f"{work.__name__} failed"
    finally:
        process.kill()
        process.join()


class Crowd(socket.socket):
    """One socket that plays any number of peers, each with a loopback address."""

    def __init__(self, port):
        super().__init__(type=socket.SOCK_DGRAM)
        self.server = ("127.0.0.1", port)
        self.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)

    def say(self, peer, datagram):
        info = (0x7F100001 + peer << 32).to_bytes(12)
        self.sendmsg(
            [datagram], [(socket.IPPROTO_IP, _IP_PKTINFO, info)], 0, self.server
        )

    def pending(self):
        """Yield the peer and the datagram, for all that has arrived."""
        with suppress(BlockingIOError):
            while True:
                datagram, extra, _, _ = self.recvmsg(2048, 32, socket.MSG_DONTWAIT)
                yield int.from_bytes(extra[0][2][8:]) - 0x7F100001, datagram

    def hear(self):
        """Spin for a datagram: the server would be charged for waking a sleeper."""
        end = time.monotonic() + 10
        while not (heard := next(self.pending(), None)):
            assert time.monotonic() < end, "a reply is missing"
        return heard

    def wait_until_read(self):
        """For requests that get no reply, watch the server's socket empty."""
        mark = f":{self.server[1]:04X} 00000000:0000 07 [0-9A-F]+:00000000"
        tables = (Path("/proc/net/udp").read_text() for _ in range(10**6))
        assert any(re.search(mark, table) for table in tables)

    def burst(self, pid, messages):
        """
        Queue requests while the server is stopped. Every server then works
        through a backlog, however fast it is beside this Python client.
        """
        os.kill(pid, signal.SIGSTOP)
        try:
            for peer, datagram in messages:
                self.say(peer, datagram)
        finally:
            os.kill(pid, signal.SIGCONT)


class Lateness:
    """How late a server's ticks have been since this was made, by its own histogram."""

    def __init__(self, server):
        self._server = server
        self._before = self._buckets()

    def _buckets(self):
        pattern = r'tick_lateness_seconds_bucket\{le="(.*)"\} (.*)'
        found = re.findall(pattern, self._server.get("/metrics").decode())
        return {float(bound): float(count) for bound, count in found}

    def bound(self, share):
        """Return the milliseconds within which that share of the ticks began."""
        counts = {b: n - self._before[b] for b, n in self._buckets().items()}
        assert max(counts.values()), "the server did not tick"
        return 1000 * min(
            b for b, n in counts.items() if n >= share * max(counts.values())
        )
