"""The way back to a peer. Linux's own socket features are all in this file."""

import errno
import socket
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from gamelobby.net._address import is_loopback, unmapped

LINUX = sys.platform == "linux"

# From <linux/in.h> and <linux/udp.h>; Python 3.11 has neither name.
_IP_PKTINFO = 8
_UDP_SEGMENT = 103
# The kernel's limits on one segmented send.
_MAX_SEGMENTS = 64
_MAX_SEGMENTED_BYTES = 65000

WILDCARDS = ("", "0.0.0.0", "::")

# As the socket gave it: IPv6 adds a flow label and a scope.
SocketAddress = tuple[Any, ...]
_Option = tuple[int, int, bytes]


class Run(tuple[bytes, ...]):
    """Bodies that go out together. They are measured once, however often they go."""

    size: int
    # What the kernel could cut them by: only the last may be shorter. Or 0.
    stride: int

    def __new__(cls, bodies: Iterable[bytes]) -> "Run":
        run = super().__new__(cls, bodies)
        *sizes, last = map(len, run or [b""])
        even = sizes and sizes.count(sizes[0]) == len(sizes) and 0 < last <= sizes[0]
        run.size, run.stride = sum(sizes) + last, sizes[0] if even else 0
        return run


class Route:
    """Sends with a plain function, from whichever address the system picks."""

    def __init__(self, send: Callable[[bytes, Any], object], local: str) -> None:
        self._send = send
        self.local = "" if local in WILDCARDS else unmapped(local)

    def contacted_by(self, host: str) -> str:
        """Return our address as *host* knows it, or the best guess."""
        return self.local or _source_for(host)

    def write(self, datagram: bytes, address: SocketAddress) -> bool:
        """Send, and say whether the system took it. A full buffer is mere loss."""
        try:
            self._send(datagram, address)
        except OSError:
            return False
        return True

    def write_all(self, header: bytes, bodies: Run, address: SocketAddress) -> int:
        """Send each body behind *header*. Return how many the system took."""
        sent = 0
        for body in bodies:
            sent += self.write(header + body, address)
        return sent


@lru_cache(1024)
def _source_for(host: str) -> str:
    ipv6 = ":" in host
    if is_loopback(host):
        return "::1" if ipv6 else "127.0.0.1"
    family = socket.AF_INET6 if ipv6 else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((host, 9))  # Only consults the routing table.
            return unmapped(probe.getsockname()[0])
    except OSError:
        return ""


class LinuxRoute(Route):
    """Sends from one chosen address, and sends a run of pages in one call."""

    def __init__(self, sock: socket.socket, local: str) -> None:
        super().__init__(sock.sendto, local)
        self._sendmsg = sock.sendmsg
        self._can_segment = _knows_segments(sock)
        self._source: list[_Option] = []
        if self.local and sock.getsockname()[0] in WILDCARDS:
            packed = socket.inet_pton(sock.family, self.local)
            if sock.family == socket.AF_INET:
                info = bytes(4) + packed + bytes(4)
                self._source = [(socket.IPPROTO_IP, _IP_PKTINFO, info)]
            else:
                info = packed + bytes(4)
                self._source = [(socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, info)]

    def write(self, datagram: bytes, address: SocketAddress) -> bool:
        try:
            if self._source:
                self._sendmsg((datagram,), self._source, 0, address)
            else:
                self._send(datagram, address)
        except OSError:
            return False
        return True

    def write_all(self, header: bytes, bodies: Run, address: SocketAddress) -> int:
        if not (bodies.stride and self._can_segment):
            return Route.write_all(self, header, bodies, address)
        step, option = _segmenting(len(header) + bodies.stride)
        options, sent = [option, *self._source], 0
        for start in range(0, len(bodies), step):
            run = bodies[start : start + step]
            try:
                self._sendmsg((header, header.join(run)), options, 0, address)
                sent += len(run)
            except OSError as error:
                # A small MTU refuses this path; EIO, a device without offload.
                self._can_segment = error.errno != errno.EIO
                sent += Route.write_all(self, header, Run(run), address)
        return sent


@lru_cache(16)
def _segmenting(size: int) -> tuple[int, _Option]:
    """Return how many datagrams of *size* one call can take, and its option."""
    option = (socket.IPPROTO_UDP, _UDP_SEGMENT, size.to_bytes(2, sys.byteorder))
    return min(_MAX_SEGMENTS, _MAX_SEGMENTED_BYTES // size or 1), option


def _knows_segments(sock: socket.socket) -> bool:
    """A kernel before 4.18 would ignore the option and send one huge datagram."""
    try:
        sock.getsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT)
    except OSError:
        return False
    return True


def route_from(sock: socket.socket, local: str) -> Route:
    """Make the route that leaves from *local*, as far as this system can."""
    if LINUX:
        return LinuxRoute(sock, local)
    return Route(sock.sendto, sock.getsockname()[0])


def ask_for_destinations(sock: socket.socket) -> bool:
    """Have a wildcard socket report where each datagram was sent, if it can."""
    if not LINUX or sock.getsockname()[0] not in WILDCARDS:
        return False
    if sock.family == socket.AF_INET:
        sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    else:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    return True


def destination(info: bytes) -> str:
    """Read the address to answer from in a datagram's packet info."""
    if len(info) == 12:
        # ipi_spec_dst, which is one of our addresses even for a broadcast.
        return socket.inet_ntop(socket.AF_INET, info[4:8])
    multicast = info[0] == 0xFF
    return "" if multicast else socket.inet_ntop(socket.AF_INET6, info[:16])
