"""Making a request: the way to the server, redirects, and the cause of a failure."""

import io
import os
import re
import string
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import attrs
from OpenSSL import SSL
from service_identity import VerificationError
from twisted.internet import defer, error
from twisted.internet.endpoints import HostnameEndpoint, connectProtocol
from twisted.internet.interfaces import (
    IReactorPluggableNameResolver,
    IStreamClientEndpoint,
)
from twisted.web import client
from twisted.web.http_headers import Headers
from twisted.web.iweb import IAgentEndpointFactory
from zope.interface import implementer

from gamelobby import __version__
from gamelobby._guard import Scope, join_host_port, parse_host, scope_of
from gamelobby._http._errors import BadURL, Interrupted, NotConnected, RequestFailed
from gamelobby._http._proxies import Tunnel, basic_credentials, proxy_for, proxy_refusal
from gamelobby._http._response import TIMEOUT_SECONDS, Connection, Response
from gamelobby._http._tls import with_tls
from gamelobby.tools import cooperator

_USER_AGENT = {"User-Agent": f"gamelobby/{__version__}"}
_USUAL_PORTS = {"http": 80, "https": 443}
_MAX_REDIRECTS = 20
# The other redirects tell a client to drop the body, which would lose a POST.
_REDIRECTS_KEEPING_BODY = (307, 308)
_REDIRECTS = (301, 302, 303, *_REDIRECTS_KEEPING_BODY)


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

    :param scope: The most private kind of address to connect to, other than a proxy's.
    :raises RequestFailed: If there is no response.
    """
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
        exchange = _Exchange(reactor, target, scope)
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
    url: bytes
    credentials: str | None

    @classmethod
    def parse(cls, url: str) -> "_Target":
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        is_host = re.fullmatch(r"[\w.:%-]+", host)
        if parts.scheme not in _USUAL_PORTS or not is_host or parts.port == 0:
            raise ValueError
        usual = _USUAL_PORTS[parts.scheme]
        server = join_host_port(host, port := parts.port or usual).removesuffix(
            f":{usual}"
        )
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        whole = f"{parts.scheme}://{server}{quote(path, safe=string.punctuation)}"
        return cls(parts.scheme, host, port, whole.encode(), basic_credentials(parts))


@implementer(IAgentEndpointFactory, IStreamClientEndpoint)
class _Exchange:
    """
    One request and its response, on a connection of their own.

    It is also the endpoint that its agent uses, whether direct or through a proxy.
    """

    def __init__(self, reactor: Any, target: _Target, scope: Scope) -> None:
        environment = getattr(reactor, "environment", os.environ)
        self._reactor = reactor
        self._target = target
        self._connection = Connection()
        self._proxy = proxy = proxy_for(target.scheme, target.host, environment)
        first = proxy or target
        self._endpoint: Any = HostnameEndpoint(
            reactor if proxy else _Scoped(reactor, scope), first.host, first.port
        )

    def endpointForURI(self, uri: object) -> Any:
        return self

    def connect(self, protocolFactory: object) -> Any:
        return connectProtocol(self._endpoint, self._connection)

    async def send(
        self, method: str, extra: Mapping[str, str], body: bytes | None
    ) -> Response:
        fields = {**_USER_AGENT, "Accept": "*/*", "Accept-Encoding": "identity"}
        if self._target.credentials:
            fields["Authorization"] = self._target.credentials
        agent = await self._agent(fields)
        headers = Headers(
            {name: [value] for name, value in {**fields, **extra}.items()}
        )
        producer = None
        if body is not None:
            producer = client.FileBodyProducer(
                io.BytesIO(body), cooperator(self._reactor)
            )
        # A cancelled request fails in a different way at each stage, so the time-out
        # and the caller cancel this Deferred, which fails in one way.
        answer: defer.Deferred[Any] = defer.Deferred()
        asking = agent.request(method.encode(), self._target.url, headers, producer)
        asking.chainDeferred(answer)
        try:
            head = await answer.addTimeout(TIMEOUT_SECONDS, self._reactor)
        except Exception as failure:
            asking.cancel()
            self._connection.close()
            raise self._explain(failure) from None
        response = Response(self._reactor, head, self._connection)
        if self._proxy and response.code == 407:
            response.discard()
            raise proxy_refusal(response.code)
        return response

    async def _agent(self, fields: dict[str, str]) -> Any:
        """Make the agent. Add to *fields* what a proxy needs to see there."""
        reactor, target, proxy = self._reactor, self._target, self._proxy
        if proxy:
            if proxy.uses_tls:
                self._endpoint = await with_tls(reactor, self._endpoint, proxy.host)
            if target.scheme == "http":
                fields.update(proxy.headers)
                return client.ProxyAgent(self, reactor)
            server = join_host_port(target.host, target.port)
            self._endpoint = Tunnel(self._endpoint, server, _USER_AGENT | proxy.headers)
        if target.scheme == "https":
            self._endpoint = await with_tls(reactor, self._endpoint, target.host)
        return client.Agent.usingEndpointFactory(reactor, self)

    def _explain(self, failure: Exception) -> Exception:
        proxy = self._proxy
        via = f" (the proxy {join_host_port(proxy.host, proxy.port)})" if proxy else ""
        if isinstance(
            failure, client.ResponseFailed | client.RequestTransmissionFailed
        ):
            match failure.reasons[0].value:
                case _ if self._connection.has_long_head:
                    return RequestFailed(f"the answer's headers are too long{via}")
                case VerificationError():
                    return RequestFailed("the certificate is for another host name")
                case SSL.Error(args=[[*_, (_, _, str(reason))]]):
                    return RequestFailed(f"TLS failed: {reason}")
                case error.ConnectionClosed():
                    # A server that has too many connections just closes the newest.
                    return Interrupted(f"the connection was closed{via}")
            return RequestFailed(f"the answer is not HTTP{via}")
        match failure:
            case error.DNSLookupError() | ValueError():
                return NotConnected(f"cannot look up the host{via}")
            case defer.TimeoutError() | error.TimeoutError():
                return RequestFailed(f"timed out{via}")
            case error.ConnectionRefusedError():
                return NotConnected(f"connection refused{via}")
            case error.ConnectError():
                return NotConnected(f"{str(failure).rstrip('.')}{via}")
        return failure


@implementer(IReactorPluggableNameResolver)
@attrs.frozen
class _Scoped:
    """A reactor that connects to no address that is more private than *scope*."""

    reactor: Any
    scope: Scope

    def __getattr__(self, name: str) -> Any:
        return getattr(self.reactor, name)

    def connectTCP(self, host: str, *args: Any, **kwargs: Any) -> Any:
        address = parse_host(host)
        # A connection to the unspecified address reaches this very machine.
        scope = Scope.LOOPBACK if address in ("0.0.0.0", "::") else scope_of(address)
        if scope < self.scope:
            raise RequestFailed(f"{host} is more private than the server that named it")
        return self.reactor.connectTCP(host, *args, **kwargs)
