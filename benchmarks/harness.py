"""Servers on one core, load on another, and what the servers spend."""

import multiprocessing
import os
import re
import resource
import shutil
import signal
import socket
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.e2e.process import Twistd

_IP_PKTINFO = 8
# Requests queued at once. They fit in a default socket buffer.
BURST = 128
ROOT = Path(__file__).parents[1]
# Only the harness's own address is trusted, so the crowd pays for every check. The
# limits are raised so that none of them refuses it.
_ROOMY = [
    "--trust=127.0.0.1",
    "--max-listings=200000",
    *(f"--list-{limit}={10**12}" for limit in ("burst", "rate", "total-rate")),
]
# The address of the crowd's peer 0, which is 127.16.0.1.
_FIRST_ADDRESS = 0x7F100001


class Run(ExitStack):
    """One benchmark's processes, sockets and folders, which all end with it."""

    def __init__(self, quick, dpmaster=None, server_core=None):
        super().__init__()
        self.quick, self.dpmaster, self._core = quick, dpmaster, server_core
        self._folder = self.enter_context(tempfile.TemporaryDirectory())
        os.chmod(self._folder, 0o755)  # For nginx's worker.

    def part(self):
        """Return a run like this one, whose processes end sooner."""
        return Run(self.quick, self.dpmaster, self._core)

    def size(self, full, quick):
        return quick if self.quick else full

    def folder(self):
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        folder.chmod(0o755)
        return folder

    def start(self, kind, *arguments, **how):
        def pin():
            if self._core is not None:
                os.sched_setaffinity(0, [self._core])

        return self.enter_context(
            kind(self.folder(), *arguments, preexec_fn=pin, **how)
        )

    def twistd(self, *options, **how):
        """Start the server, with its store and metrics, for a crowd of strangers."""
        how.setdefault("env", os.environ | {"PYTHONPATH": str(ROOT)})
        return self.start(Twistd, *_ROOMY, *options, **how)

    def crowd(self, port):
        return self.enter_context(Crowd(port))

    def compare(self, bursts=100, settle=0, **contenders):
        """
        Return each contender's CPU seconds for one operation.

        A contender is a process id, and a function that does one burst of operations
        and says how many. They take turns at single bursts, so that all meet the same
        drift in the machine's speed. The result is the median of several rounds.

        :param bursts: How many turns each has in a round.
        :param settle: A pause at the end of a round, in which a store can write.
        """
        costs = {name: [] for name in contenders}
        for _ in range(self.size(7, 1)):
            before = {name: cpu(pid) for name, (pid, _) in contenders.items()}
            done = Counter()
            for _ in range(self.size(bursts, 1)):
                for name, (_, work) in contenders.items():
                    done[name] += work()
            time.sleep(self.size(settle, 0))
            for name, (pid, _) in contenders.items():
                costs[name].append((cpu(pid) - before[name]) / done[name])
        return {name: statistics.median(each) for name, each in costs.items()}


def installed(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")


def cpu(pid):
    """Return a process's user and system seconds, over all its threads."""
    return time.clock_gettime(~pid << 3 | 2)


def memory(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024


def address_of(peer):
    """Return the loopback address of one of a crowd's peers."""
    return socket.inet_ntoa((_FIRST_ADDRESS + peer).to_bytes(4))


def allow_many_sockets():
    """Raise the limit on open files, for this process and those that it starts."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


@contextmanager
def stopped(pid):
    """Keep a process from running for a while."""
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def micro(seconds):
    return f"{seconds * 1e6:.1f} us"


@contextmanager
def background(work, *arguments, nice=0):
    """Run a loop, which must end by itself, in a process of its own."""
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + nice)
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
        info = (_FIRST_ADDRESS + peer << 32).to_bytes(12)
        self.sendmsg(
            [datagram], [(socket.IPPROTO_IP, _IP_PKTINFO, info)], 0, self.server
        )

    def pending(self):
        """Yield the peer and the datagram, for all that the server's port has sent."""
        with suppress(BlockingIOError):
            while True:
                datagram, extra, _, source = self.recvmsg(2048, 32, socket.MSG_DONTWAIT)
                if source == self.server:
                    yield int.from_bytes(extra[0][2][8:]) - _FIRST_ADDRESS, datagram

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
        with stopped(pid):
            for peer, datagram in messages:
                self.say(peer, datagram)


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
