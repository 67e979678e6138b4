"""Who is behind a request."""

from collections.abc import Sequence

from twisted.web.http_headers import Headers

from gamelobby.net._address import Network, parse_host, split_host_port, within
from gamelobby.net._guard import STRANGER, Guard, Source

_FORWARDING = (b"x-forwarded-for", b"forwarded", b"x-real-ip")
_MAX_HOPS = 16


def is_proxy(host: str, proxies: Sequence[Network]) -> bool:
    return any(within(host, network) for network in proxies)


def is_exempt(source: Source) -> bool:
    """Whether quotas pass it over. A stranger may be any number of people."""
    return source.trusted or source is STRANGER


def identify(
    guard: Guard, peer: Source, headers: Headers, proxies: Sequence[Network]
) -> Source:
    if peer.ban or not any(map(headers.hasHeader, _FORWARDING)):
        return peer
    if not is_proxy(peer.host, proxies):
        return STRANGER
    # Each proxy appends its own peer, so whatever stands to the left of the
    # last address that is not a proxy's was written by the client.
    chain = b",".join(headers.getRawHeaders(b"x-forwarded-for", [])).split(b",")
    for hop in reversed(chain[-_MAX_HOPS:]):
        try:
            host = parse_host(split_host_port(hop.decode().strip(), 1)[0])
        except ValueError:
            return STRANGER
        if not is_proxy(host, proxies):
            break
    return guard.source(host)
