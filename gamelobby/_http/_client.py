"""Making a request: redirects, the time-out, and the cause of a failure."""

import io
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin

import attrs
from OpenSSL import SSL
from service_identity import VerificationError
from twisted.internet import defer, error
from twisted.internet.endpoints import connectProtocol
from twisted.internet.interfaces import IStreamClientEndpoint
from twisted.web import client
from twisted.web.http_headers import Headers
from twisted.web.iweb import IAgentEndpointFactory
from zope.interface import implementer

from gamelobby import __version__
from gamelobby._guard import Scope
from gamelobby._http._endpoints import endpoint_for
from gamelobby._http._response import (
    TIMEOUT_SECONDS,
    Connection,
    Interrupted,
    NotConnected,
    RequestFailed,
    Response,
)
from gamelobby._http._urls import URL, proxy_for
from gamelobby.tools import cooperator

_USUAL_HEADERS = {
    "User-Agent": f"gamelobby/{__version__}",
    "Accept": "*/*",
    "Accept-Encoding": "identity",
}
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
    environment = getattr(reactor, "environment", os.environ)
    location, url = url, ""
    for hop in range(1 + _MAX_REDIRECTS):
        try:
            target = URL.parse(url := urljoin(url, location))
        except ValueError:
            whose = "a redirect's" if hop else "the"
            raise RequestFailed(f"{whose} URL has a bad scheme, host or port") from None
        proxy = proxy_for(target.scheme, target.host, environment)
        endpoint = await endpoint_for(reactor, target, proxy, scope)
        exchange = _Exchange(reactor, target, proxy, endpoint)
        response = await exchange.send(method, headers or {}, body)
        location = response.header("location")
        if response.code not in redirects or not location:
            return response
        response.discard()
    raise RequestFailed(f"there were more than {_MAX_REDIRECTS} redirects")


@implementer(IAgentEndpointFactory, IStreamClientEndpoint)
@attrs.frozen
class _Exchange:
    """
    One request and its response, on a connection of their own.

    It stands in as its agent's endpoint, so that the agent uses that connection.
    """

    _reactor: Any
    _url: URL
    _proxy: URL | None
    _endpoint: Any
    _connection: Connection = attrs.Factory(Connection)

    def endpointForURI(self, uri: object) -> Any:
        return self

    def connect(self, protocolFactory: object) -> Any:
        return connectProtocol(self._endpoint, self._connection)

    async def send(
        self, method: str, extra: Mapping[str, str], body: bytes | None
    ) -> Response:
        reactor, url, proxy = self._reactor, self._url, self._proxy
        fields = {**_USUAL_HEADERS, "Authorization": url.login, **extra}
        agent = client.Agent.usingEndpointFactory(reactor, self)
        if proxy and url.scheme == "http":
            agent = client.ProxyAgent(self, reactor)
            fields["Proxy-Authorization"] = proxy.login
        asking = agent.request(
            method.encode(),
            f"{url.scheme}://{url.server}{url.path}".encode(),
            Headers({name: [value] for name, value in fields.items() if value}),
            client.FileBodyProducer(io.BytesIO(body), cooperator(reactor))
            if body
            else None,
        )
        # A cancelled request fails in a different way at each stage, so the time-out
        # and the caller cancel this Deferred, which fails in one way.
        answer: defer.Deferred[Any] = defer.Deferred()
        asking.chainDeferred(answer)
        try:
            head = await answer.addTimeout(TIMEOUT_SECONDS, reactor)
        except Exception as failure:
            asking.cancel()
            self._connection.close()
            via = f" (the proxy {proxy.host}:{proxy.port})" if proxy else ""
            raise _explained(failure, via) from None
        return Response(reactor, head, self._connection)


def _explained(failure: Exception, via: str) -> Exception:
    """Put one of Twisted's errors in a few words. *via* names the proxy, if any."""
    match failure:
        case client.ResponseFailed() | client.RequestTransmissionFailed():
            match failure.reasons[0].value:
                case VerificationError():
                    return RequestFailed("the certificate is for another host name")
                case SSL.Error(args=[[*_, (_, _, str(reason))]]):
                    return RequestFailed(f"TLS failed: {reason}")
                case error.ConnectionClosed():
                    # A server that has too many connections just closes the newest.
                    return Interrupted(f"the connection was closed{via}")
            return RequestFailed(f"the answer is not HTTP{via}")
        case error.DNSLookupError() | ValueError():
            return NotConnected(f"cannot look up the host{via}")
        case defer.TimeoutError() | error.TimeoutError():
            return RequestFailed(f"timed out{via}")
        case error.ConnectionRefusedError():
            return NotConnected(f"connection refused{via}")
        case error.ConnectError():
            return NotConnected(f"{str(failure).rstrip('.')}{via}")
    return failure
