"""Making a request: the way to the server, redirects, and the cause of a failure."""

import io
import ipaddress
import os
import re
import string
from collections.abc import Mapping
from http.cookiejar import CookieJar
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import attrs
from OpenSSL import SSL
from service_identity import VerificationError
from twisted.internet import defer, error
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import HostnameEndpoint, wrapClientTLS
from twisted.internet.interfaces import (
    IReactorPluggableNameResolver,
    IStreamClientEndpoint,
)
from twisted.python.failure import Failure
from twisted.web import client
from twisted.web.http_headers import Headers
from twisted.web.iweb import IAgentEndpointFactory
from zope.interface import implementer

from gamelobby import __version__
from gamelobby._guard import Scope, join_host_port, scope_of
from gamelobby._http._errors import BadURL, Interrupted, NotConnected, RequestFailed
from gamelobby._http._proxies import Tunnel, basic_credentials, proxy_for, proxy_refusal
from gamelobby._http._response import PATIENCE, Response
from gamelobby._http._tls import Handshake
from gamelobby.tools import cooperator, dns_outage, in_thread

_USER_AGENT = {"User-Agent": f"gamelobby/{__version__}"}
_USUAL_PORTS = {"http": 80, "https": 443}
_MAX_REDIRECTS = 20
# The other redirects tell a client to drop the body, which would lose a POST.
_REDIRECTS_KEEPING_BODY = (307, 308)
_REDIRECTS = (301, 302, 303, *_REDIRECTS_KEEPING_BODY)

_NO_RESPONSE = (
    client.RequestTransmissionFailed,
    client.ResponseFailed,
    defer.TimeoutError,
    error.ConnectError,
    error.DNSLookupError,
)


async def request(
    reactor: Any,
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    *,
    scope: Scope = Scope.LOOPBACK,
) -> Response:
    """
    Return the response, whatever its status, once its headers are in.

    Redirects are followed. Proxies come from ``reactor.environment`` if there is
    one, as on the testing kit's hosts, and otherwise from the process's environment.

    :raises RequestFailed: If there is no response.
    """
    cookies = CookieJar()
    redirects = _REDIRECTS if body is None else _REDIRECTS_KEEPING_BODY
    location, url = url, ""
    for hop in range(1 + _MAX_REDIRECTS):
        try:
            url = urljoin(url, location)
            target = _Target.parse(url)
        except ValueError:
            why = "URL has a bad scheme, host or port"
            if hop:
                raise RequestFailed(f"a redirect's {why}") from None
            raise BadURL(f"the {why}") from None
        exchange = _Exchange(reactor, target, cookies, scope)
        response = await exchange.send(method, headers or {}, body)
        location = response.header("location")
        if response.code not in redirects or not location:
            return response
        response.discard()
    raise RequestFailed(f"there were more than {_MAX_REDIRECTS} redirects")


@attrs.frozen
class _Target:
    """A URL, taken apart and written in ASCII."""

    scheme: str
    host: str
    port: int
    path: str
    credentials: str | None

    @classmethod
    def parse(cls, url: str) -> "_Target":
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        is_host = re.fullmatch(r"[\w.:%-]+", host)
        if parts.scheme not in _USUAL_PORTS or not is_host or parts.port == 0:
            raise ValueError
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return cls(
            parts.scheme,
            host,
            parts.port or _USUAL_PORTS[parts.scheme],
            quote(path, safe=string.punctuation),
            basic_credentials(parts),
        )

    @property
    def url(self) -> bytes:
        server = join_host_port(self.host, self.port)
        server = server.removesuffix(f":{_USUAL_PORTS[self.scheme]}")
        return f"{self.scheme}://{server}{self.path}".encode()


@implementer(IAgentEndpointFactory, IStreamClientEndpoint)
class _Exchange:
    """
    One request and its response, on a connection of their own.

    It is also the endpoint that its agent uses, whether direct or through a proxy.
    """

    def __init__(
        self, reactor: Any, target: _Target, cookies: CookieJar, scope: Scope
    ) -> None:
        environment = getattr(reactor, "environment", os.environ)
        self._reactor = reactor
        self._target = target
        self._cookies = cookies
        self._scope = scope
        self._proxy = proxy_for(target.scheme, target.host, environment)
        self._endpoint: Any = None
        self._handshake: Handshake | None = None

    def endpointForURI(self, uri: object) -> Any:
        return self

    def connect(self, protocolFactory: Any) -> Any:
        protocolFactory.noisy = False  # It would log two lines for each request.
        return self._endpoint.connect(protocolFactory)

    async def send(
        self, method: str, extra: Mapping[str, str], body: bytes | None
    ) -> Response:
        fields = {**_USER_AGENT, "Accept": "*/*", "Accept-Encoding": "identity"}
        if self._target.credentials:
            fields["Authorization"] = self._target.credentials
        agent = client.CookieAgent(await self._agent(fields), self._cookies)
        headers = Headers(
            {name: [value] for name, value in {**fields, **extra}.items()}
        )
        producer = None
        if body is not None:
            producer = client.FileBodyProducer(
                io.BytesIO(body), cooperator(self._reactor)
            )
        asking = agent.request(method.encode(), self._target.url, headers, producer)
        try:
            answer = await _cancellable(asking).addTimeout(PATIENCE, self._reactor)
        except _NO_RESPONSE as failure:
            raise await self._explain(failure) from None
        response = Response(self._reactor, answer)
        if self._proxy and response.code == 407:
            response.discard()
            raise proxy_refusal(response.code)
        return response

    async def _agent(self, fields: dict[str, str]) -> Any:
        """Make the agent. Add to *fields* what a proxy needs to see there."""
        target, proxy = self._target, self._proxy
        first = proxy or target
        # The patience for the whole request runs out before that for connecting.
        reactor = self._reactor if proxy else _Scoped(self._reactor, self._scope)
        self._endpoint = HostnameEndpoint(
            reactor, first.host, first.port, timeout=2 * PATIENCE
        )
        if proxy:
            if proxy.uses_tls:
                await self._add_tls(proxy.host)
            if target.scheme == "http":
                fields.update(proxy.headers)
                return client.ProxyAgent(self, self._reactor)
            server = join_host_port(target.host, target.port)
            self._endpoint = Tunnel(self._endpoint, server, _USER_AGENT | proxy.headers)
        if target.scheme == "https":
            await self._add_tls(target.host)
        return client.Agent.usingEndpointFactory(self._reactor, self)

    async def _add_tls(self, host: str) -> None:
        self._handshake = await in_thread(self._reactor, Handshake, self._reactor, host)
        self._endpoint = wrapClientTLS(self._handshake, self._endpoint, self._reactor)

    async def _explain(self, failure: BaseException) -> RequestFailed:
        proxy = self._proxy
        via = f" (the proxy {join_host_port(proxy.host, proxy.port)})" if proxy else ""
        match failure:
            case client.ResponseFailed() | client.RequestTransmissionFailed():
                return await self._explain(failure.reasons[0].value)
            case error.DNSLookupError():
                outage = await dns_outage(self._reactor, (proxy or self._target).host)
                why = f"cannot look up the host: {outage}" if outage else "unknown host"
                return NotConnected(f"{why}{via}")
            case error.ConnectionRefusedError():
                return NotConnected(f"connection refused{via}")
            case error.ConnectError():
                return NotConnected(f"{str(failure).rstrip('.')}{via}")
            case defer.TimeoutError():
                return RequestFailed(f"timed out{via}")
            case VerificationError():
                return RequestFailed("the certificate is for another host name")
            case SSL.Error() if self._handshake:
                return RequestFailed(self._handshake.explain(failure))
            case error.ConnectionClosed():
                # A server that has too many connections just closes the newest.
                return Interrupted(f"the connection was closed{via}")
            case _:
                return RequestFailed(f"the answer is not HTTP{via}")


@implementer(IReactorPluggableNameResolver)
class _Scoped:
    """A reactor that connects to no address that is more private than *scope*."""

    def __init__(self, reactor: Any, scope: Scope) -> None:
        self._reactor = reactor
        self._scope = scope

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reactor, name)

    def connectTCP(self, host: str, *args: Any, **kwargs: Any) -> Any:
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        # A connection to 0.0.0.0 or :: reaches this very machine.
        scope = Scope.LOOPBACK if address.is_unspecified else scope_of(str(address))
        if scope < self._scope:
            raise RequestFailed(f"{host} is more private than the server that named it")
        return self._reactor.connectTCP(host, *args, **kwargs)


def _cancellable(asking: Deferred[Any]) -> Deferred[Any]:
    """
    Wrap an agent's request, so that cancelling it raises ``CancelledError``. Left to
    itself, it fails in a different way at each stage.
    """

    def cancel(answer: Deferred[Any]) -> None:
        answer.errback(Failure(defer.CancelledError()))
        asking.cancel()

    def pass_on(result: object) -> None:
        if not answer.called:
            answer.callback(result)

    answer: Deferred[Any] = Deferred(cancel)
    asking.addBoth(pass_on)
    return answer
