"""
Finding out who is behind a connection or a request.

The *remote* is the other end of a connection. The *visitor* is whoever made a
request. They are the same unless the remote is a proxy.
"""

from collections.abc import Sequence

from twisted.web.http_headers import Headers

from gamelobby._guard import (
    UNIDENTIFIED,
    Guard,
    Network,
    Scope,
    Verdict,
    parse_host,
    split_host_port,
    within,
)

_FORWARDING = (b"x-forwarded-for", b"forwarded", b"x-real-ip")
_MAX_HOPS = 16


def is_proxy(host: str | None, proxies: Sequence[Network]) -> bool:
    """Say whether ``--http-proxy`` names an address."""
    return any(within(host, network) for network in proxies)


def is_exempt(verdict: Verdict) -> bool:
    """Say whether quotas are waived. Any number of people may be unidentified."""
    return verdict.trusted or verdict is UNIDENTIFIED


def may_speak_for_others(remote: Verdict, proxies: Sequence[Network]) -> bool:
    """Say whether to believe the address that *remote* gives by the PROXY protocol."""
    is_local = remote is UNIDENTIFIED or remote.scope is Scope.LOOPBACK
    is_known = is_local or remote.trusted or is_proxy(remote.host, proxies)
    return is_known and not remote.ban


def judge(guard: Guard, address: object) -> Verdict:
    """Return the verdict on a Twisted address, which may be a unix socket's."""
    try:
        return guard.verdict(parse_host(getattr(address, "host", "")))
    except ValueError:
        return UNIDENTIFIED


def identify(
    guard: Guard, remote: Verdict, headers: Headers, proxies: Sequence[Network]
) -> Verdict:
    """Return the verdict on the visitor whose request has these *headers*."""
    if remote.ban or not any(map(headers.hasHeader, _FORWARDING)):
        return remote
    if not is_proxy(remote.host, proxies):
        return UNIDENTIFIED
    # Each proxy appends the address that connected to it. So the visitor is the last
    # address that is not a proxy's, and the visitor wrote whatever stands before.
    chain = b",".join(headers.getRawHeaders(b"x-forwarded-for", [])).split(b",")
    for hop in reversed(chain[-_MAX_HOPS:]):
        try:
            host = parse_host(split_host_port(hop.decode().strip(), 1)[0])
        except ValueError:
            return UNIDENTIFIED
        if not is_proxy(host, proxies):
            break
    return guard.verdict(host)
