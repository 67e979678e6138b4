"""
IP addresses and ranges.

The ipaddress module reads what operators type. It is too slow for every
datagram, so addresses from the network are handled as plain integers.
"""

import ipaddress
import re
import socket
from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from typing import Generic, TypeVar

V = TypeVar("V")
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
# A host and a port.
Socket = tuple[str, int]

# Set in every IPv6 address's number, so that no range spans both families.
_IPV6 = 1 << 128

#: The host of a game that runs in this process, and so at any of its addresses.
HOSTED = ""

WILDCARDS = ("", "0.0.0.0", "::")


def unmapped(host: str) -> str:
    """Spell an address from a socket in the one way that lists and bans use."""
    if ":" not in host:
        return host
    host = host.partition("%")[0]
    return host.removeprefix("::ffff:") if "." in host else host


def to_number(host: str) -> int:
    """Return an IP address as the integer by which :class:`Ranges` finds it."""
    if ":" in host:
        return int.from_bytes(socket.inet_pton(socket.AF_INET6, host)) | _IPV6
    return int.from_bytes(socket.inet_pton(socket.AF_INET, host))


def origin_of(host: str) -> str:
    """Return what limits count as one address: an IPv4 address or an IPv6 /64."""
    if ":" not in host:
        return host
    prefix = socket.inet_pton(socket.AF_INET6, host)[:8]
    return socket.inet_ntop(socket.AF_INET6, prefix + bytes(8)) + "/64"


def is_one_origin(network: Network) -> bool:
    """Say whether a range lies within what :func:`origin_of` counts as one address."""
    return network.prefixlen >= (32 if network.version == 4 else 64)


def parse_host(text: str) -> str:
    """Return an IP address in its one spelling, or raise ``ValueError``."""
    try:
        address = ipaddress.ip_address(text.strip("[]"))
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address") from None
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    return unmapped(socket.inet_ntop(family, address.packed))


def is_canonical(host: str) -> bool:
    """Say whether *host* is spelt as :func:`parse_host` would spell it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        packed = socket.inet_pton(family, host)
    except (OSError, ValueError):
        return False
    return unmapped(socket.inet_ntop(family, packed)) == host


def parse_interface(text: str) -> str:
    """Read an address to listen on. A link-local one keeps its zone, as in %eth0."""
    host, percent, zone = text.strip("[]").partition("%")
    return parse_host(text) + (percent + zone if ":" in host else "")


def parse_network(text: str) -> Network:
    """Read an IP address or a CIDR range, or raise ``ValueError``."""
    try:
        network = ipaddress.ip_network(re.sub("%[^/]*", "", text), strict=False)
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address or range") from None
    first = network.network_address
    if isinstance(first, ipaddress.IPv6Address) and first.ipv4_mapped is not None:
        return ipaddress.IPv4Network((first.ipv4_mapped, network.prefixlen - 96))
    return network


def parse_ban(text: str) -> Network:
    """Read a range to ban. A lone IPv6 address is its /64, as in :func:`origin_of`."""
    network = parse_network(text)
    if "/" in text or is_loopback(host := str(network.network_address)):
        return network
    return parse_network(origin_of(host))


def split_host_port(text: str, default_port: int) -> tuple[str, int]:
    """Read ``host``, ``host:port``, ``v6``, ``[v6]`` or ``[v6]:port``."""
    host, colon, port = text.rpartition(":")
    if not colon or text.endswith("]") or (":" in host and not host.endswith("]")):
        host, port = text, str(default_port)
    host = host.removeprefix("[").removesuffix("]")
    if not (host and port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise ValueError(f"{text!r} is not HOST or HOST:PORT")
    return host, int(port)


def join_host_port(host: str, port: int) -> str:
    """Write ``host:port``, with brackets around an IPv6 address."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Ranges(Generic[V]):
    """
    A table from ranges to values. ``host in ranges`` says whether one holds a host.

    A look-up probes each prefix length in use, however many ranges there are.
    """

    def __init__(self, items: Iterable[tuple[Network, V]] = ()) -> None:
        # By IP version, by the bits that follow the prefix, and then by the prefix.
        self._tables: dict[int, dict[int, dict[int, tuple[Network, V]]]]
        self._tables = {4: {}, 6: {}}
        for network, value in items:
            self.add(network, value)

    def __iter__(self) -> Iterator[Network]:
        for table in self._tables.values():
            for ranges in table.values():
                yield from (network for network, _ in ranges.values())

    def __len__(self) -> int:
        return sum(len(x) for table in self._tables.values() for x in table.values())

    def __contains__(self, host: str | None) -> bool:
        return self.find(to_number(host)) is not None if host else False

    def add(self, network: Network, value: V) -> None:
        shift, prefix = _prefix(network)
        table = self._tables[network.version]
        if shift not in table:
            self._tables[network.version] = dict(sorted({**table, shift: {}}.items()))
        self._tables[network.version][shift][prefix] = network, value

    def discard(self, network: Network) -> None:
        shift, prefix = _prefix(network)
        self._tables[network.version].get(shift, {}).pop(prefix, None)

    def find(self, number: int) -> V | None:
        """Return the value of the narrowest range that holds an address."""
        for shift, values in self._tables[6 if number >= _IPV6 else 4].items():
            if number >> shift in values:
                return values[number >> shift][1]
        return None


def _prefix(network: Network) -> tuple[int, int]:
    """Return how many bits follow a range's prefix, and the prefix."""
    shift = network.max_prefixlen - network.prefixlen
    first = int(network.network_address) | (_IPV6 if network.version == 6 else 0)
    return shift, first >> shift


def within(host: str | None, network: Network) -> bool:
    """Say whether *host* is in *network*. An empty or missing host is not."""
    if not host:
        return False
    shift, prefix = _prefix(network)
    return to_number(host) >> shift == prefix


class Scope(IntEnum):
    """From how far away an address can be reached."""

    LOOPBACK = auto()
    PRIVATE = auto()
    PUBLIC = auto()


LOOPBACK = (parse_network("127.0.0.0/8"), parse_network("::1"))

# Narrower than ipaddress's is_private, which also takes in documentation and
# benchmarking ranges.
_PRIVATE = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "fc00::/7",
    "fe80::/10",
)
_SCOPES = Ranges(
    [(network, Scope.LOOPBACK) for network in LOOPBACK]
    + [(parse_network(text), Scope.PRIVATE) for text in _PRIVATE]
)


def scope_of(host: str) -> Scope:
    """Return the scope of an IP address."""
    return _SCOPES.find(to_number(host)) or Scope.PUBLIC


def is_loopback(host: str) -> bool:
    """Say whether *host* is a loopback address."""
    return host == "::1" or host.startswith("127.")
