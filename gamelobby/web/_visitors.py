"""
Finding out who is behind a connection or a request.

The *remote* is the other end of a connection. The *visitor* is whoever made a
request. They are the same unless the remote is a proxy.
"""

from collections.abc import Hashable, Sequence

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


class Visitors:
    """
    The site's rules on whom to believe, and whom to limit.

    :ivar proxies: The ranges that ``--http-proxy`` names.
    """

    def __init__(self, guard: Guard, proxies: Sequence[Network]) -> None:
        self.proxies = proxies
        self._guard = guard

    def judge(self, host: str | None) -> Verdict:
        """Return the verdict on what should be an IP address."""
        try:
            return self._guard.visitor(parse_host(host or ""))
        except ValueError:
            return UNIDENTIFIED

    def has_quota(self, who: Verdict) -> bool:
        """Say whether the limits for one address apply. This machine may be a proxy."""
        is_many = who.host in (None, "127.0.0.1", "::1") or self._is_proxy(who)
        return not (who.trusted or is_many)

    def owner(self, who: Verdict, own: Hashable) -> Hashable:
        """
        Return the owner under which to put something of *who*'s in a fair table.

        The trusted and the named proxies get *own*, which nothing else has. So they
        never hold more than a stranger, and are not the ones who give way.
        """
        return own if who.trusted or self._is_proxy(who) else who.origin

    def identify(
        self, remote: Verdict, peer: str | None, headers: Headers
    ) -> tuple[Verdict, Verdict]:
        """
        Return a request's visitor, and whom the bans and limits apply to.

        The second is the remote if the visitor is unknown, so that a false header
        gains nothing.

        :param peer: The transport's peer, which a PROXY header may have changed.
        """
        remote, named = self.judge(remote.host), self.judge(peer)
        if named.host != remote.host:
            if remote.ban or not self._may_relay(remote):
                return UNIDENTIFIED, remote
            remote = named
        if remote.ban or not any(map(headers.hasHeader, _FORWARDING)):
            return remote, remote
        visitor = self._forwarded(headers) if self._is_proxy(remote) else UNIDENTIFIED
        is_own_header = visitor is UNIDENTIFIED and not self._may_relay(remote)
        return visitor, remote if is_own_header else visitor

    def _forwarded(self, headers: Headers) -> Verdict:
        # Each proxy appends the address that connected to it. So the visitor is the
        # last address that is not a proxy's, and wrote whatever stands before.
        chain = b",".join(headers.getRawHeaders(b"x-forwarded-for", [])).split(b",")
        for hop in reversed(chain[-_MAX_HOPS:]):
            if not self._is_proxy(visitor := self._judge_header(hop)):
                break
        # A proxy that sets only X-Real-IP passes on the visitor's own X-Forwarded-For.
        # So a claim to be trusted or local needs both to agree.
        if (visitor.trusted or visitor.scope is not Scope.PUBLIC) and not visitor.ban:
            for value in headers.getRawHeaders(b"x-real-ip", []):
                if (real := self._judge_header(value)).host != visitor.host:
                    return visitor if self._is_proxy(real) else UNIDENTIFIED
        return visitor

    def _judge_header(self, value: bytes) -> Verdict:
        try:
            return self.judge(split_host_port(value.decode().strip(), 1)[0])
        except ValueError:
            return UNIDENTIFIED

    def _is_proxy(self, who: Verdict) -> bool:
        return any(within(who.host, network) for network in self.proxies)

    def _may_relay(self, who: Verdict) -> bool:
        is_local = who is UNIDENTIFIED or who.scope is Scope.LOOPBACK
        return is_local or who.trusted or self._is_proxy(who)
