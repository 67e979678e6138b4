"""The way back to a peer. Linux's own socket features are all in this file."""

import errno
import socket
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from gamelobby._guard import WILDCARDS, is_loopback, unmapped

LINUX = sys.platform == "linux"

# These are from <linux/in.h> and <linux/udp.h>; Python 3.11 has neither name.
_IP_PKTINFO = 8
_UDP_SEGMENT = 103
# The kernel's limits on one segmented send.
_MAX_SEGMENTS = 64
_MAX_SEGMENTED_BYTES = 65000

_Option = tuple[int, int, bytes]


class DatagramBatch(tuple[bytes, ...]):
    """
    Bodies of datagrams that go out together, such as the pages of a list.

    A batch is measured once, so one that is kept is cheap to send again.
    """

    #: The bytes of all the bodies.
    size: int
    #: Their common length if only the last is shorter, and otherwise 0.
    stride: int

    def __new__(cls, bodies: Iterable[bytes]) -> "DatagramBatch":
        batch = super().__new__(cls, bodies)
        *sizes, last = map(len, batch or [b""])
        even = sizes and sizes.count(sizes[0]) == len(sizes) and 0 < last <= sizes[0]
        batch.size, batch.stride = sum(sizes) + last, sizes[0] if even else 0
        return batch


class ReplyAddress(tuple[Any, ...]):
    """
    A socket address that remembers the path on which its datagram arrived.

    It is what ``datagramReceived`` gets, so ``transport.write(reply, addr)`` answers
    from the address that was contacted. Each path has a subclass of its own, which
    keeps an address as small, and as quick to make, as a plain tuple.
    """

    __slots__ = ()
    path: ClassVar["ReplyPath"]


class ReplyPath:
    """
    A socket, and the local address from which it sends.

    :ivar local: That address. It is empty if the system picks one.
    :ivar send: Sends one datagram to an address, or raises ``OSError``.
    """

    def __init__(self, send: Callable[[bytes, Any], object], local: str) -> None:
        self.send = send
        self.local = "" if local in WILDCARDS else unmapped(local)

    @cached_property
    def address(self) -> type[ReplyAddress]:
        """The class that makes a plain address into one on this path."""
        return type("ReplyAddress", (ReplyAddress,), {"__slots__": (), "path": self})

    def send_batch(self, header: bytes, bodies: DatagramBatch, address: Any) -> int:
        """Send each body behind *header*. Return how many the system took."""
        sent = 0
        for body in bodies:
            try:
                self.send(header + body, address)
            except OSError:
                continue  # A full buffer is mere loss.
            sent += 1
        return sent


class _LinuxPath(ReplyPath):
    """A path that can choose its source on a wildcard socket, and send in bulk."""

    def __init__(self, sock: socket.socket, local: str) -> None:
        super().__init__(sock.sendto, local)
        self._sendmsg = sock.sendmsg
        self._can_segment = _knows_segments(sock)
        self._source: list[_Option] = []
        if self.local and sock.getsockname()[0] in WILDCARDS:
            self._source = [_source_option(sock.family, self.local)]
            self.send = self._send_from_source

    def _send_from_source(self, datagram: bytes, address: Any) -> None:
        self._sendmsg((datagram,), self._source, 0, address)

    def send_batch(self, header: bytes, bodies: DatagramBatch, address: Any) -> int:
        if not (bodies.stride and self._can_segment):
            return super().send_batch(header, bodies, address)
        step, option = _segmenting(len(header) + bodies.stride)
        options, sent = [option, *self._source], 0
        for start in range(0, len(bodies), step):
            some = bodies[start : start + step]
            try:
                self._sendmsg((header, header.join(some)), options, 0, address)
                sent += len(some)
            except OSError as error:
                # A small MTU refuses only this call. EIO means that the device
                # cannot segment at all.
                self._can_segment = error.errno != errno.EIO
                sent += super().send_batch(header, DatagramBatch(some), address)
        return sent


def _source_option(family: socket.AddressFamily, local: str) -> _Option:
    packed = socket.inet_pton(family, local)
    if family == socket.AF_INET:
        return socket.IPPROTO_IP, _IP_PKTINFO, bytes(4) + packed + bytes(4)
    return socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, packed + bytes(4)


@lru_cache(16)
def _segmenting(size: int) -> tuple[int, _Option]:
    """Return how many datagrams of *size* one call can take, and its option."""
    option = (socket.IPPROTO_UDP, _UDP_SEGMENT, size.to_bytes(2, sys.byteorder))
    return min(_MAX_SEGMENTS, _MAX_SEGMENTED_BYTES // size or 1), option


def _knows_segments(sock: socket.socket) -> bool:
    """Say whether the kernel can segment. Before 4.18 it sends one huge datagram."""
    try:
        sock.getsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT)
    except OSError:
        return False
    return True


def path_from(sock: socket.socket, local: str) -> ReplyPath:
    """Make the path that leaves from *local*, as far as this system can."""
    if LINUX:
        return _LinuxPath(sock, local)
    return ReplyPath(sock.sendto, sock.getsockname()[0])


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
        # This field, ipi_spec_dst, is one of our addresses even for a broadcast.
        return socket.inet_ntop(socket.AF_INET, info[4:8])
    multicast = info[0] == 0xFF
    return "" if multicast else socket.inet_ntop(socket.AF_INET6, info[:16])


@lru_cache(1024)
def source_for(host: str) -> str:
    """Return the address from which this machine would send to *host*, if any."""
    ipv6 = ":" in host
    if is_loopback(host):
        return "::1" if ipv6 else "127.0.0.1"
    family = socket.AF_INET6 if ipv6 else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((host, 9))  # This only consults the routing table.
            return unmapped(probe.getsockname()[0])
    except OSError:
        return ""
