"""The way to a server: directly or through a proxy, and with TLS or without."""

import re
import ssl
import sys
from typing import Any

import attrs
from twisted.internet import ssl as tls
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import HostnameEndpoint, connectProtocol, wrapClientTLS
from twisted.internet.interfaces import IReactorPluggableNameResolver
from twisted.internet.protocol import Factory, Protocol, connectionDone
from twisted.protocols.tls import TLSMemoryBIOFactory, TLSMemoryBIOProtocol
from twisted.python.failure import Failure
from zope.interface import implementer

from gamelobby._guard import Scope, join_host_port, parse_host, scope_of
from gamelobby._http._response import MAX_HEAD_BYTES, Interrupted, RequestFailed
from gamelobby._http._urls import URL
from gamelobby.tools import in_thread


async def endpoint_for(reactor: Any, url: URL, proxy: URL | None, scope: Scope) -> Any:
    """Return what connects to *url*'s server or, for plain HTTP, to its proxy."""
    first, dialler = (proxy, reactor) if proxy else (url, _Scoped(reactor, scope))
    endpoint: Any = HostnameEndpoint(dialler, first.host, first.port)
    if first.scheme == "https":
        endpoint = await _with_tls(reactor, endpoint, first.host)
    if proxy and url.scheme == "https":
        tunnel = _Tunnel(endpoint, join_host_port(url.host, url.port), proxy.login)
        endpoint = await _with_tls(reactor, tunnel, url.host)
    return endpoint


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


async def _with_tls(reactor: Any, endpoint: Any, host: str) -> Any:
    """Wrap an endpoint, so that it accepts only a trusted certificate for *host*."""
    # Reading the system's roots takes longer than a game's tick.
    options = await in_thread(reactor, _tls_options, reactor, host)
    return wrapClientTLS(options, endpoint, reactor)


def _tls_options(clock: Any, host: str) -> Any:
    roots = tls.platformTrust()
    # The OpenSSL inside pyOpenSSL finds the roots only where Linux keeps them.
    # Python's own ssl module reads Windows's store, and its own file on macOS.
    if sys.platform in ("win32", "darwin"):
        found = ssl.create_default_context().get_ca_certs(binary_form=True)
        if found:
            roots = tls.trustRootFromCertificates(map(tls.Certificate.load, found))
    options = tls.optionsForClientTLS(host, roots)
    # Twisted reads the roots for its first connection, so make a spare one now.
    factory = TLSMemoryBIOFactory(options, True, Factory(), clock)
    options.clientConnectionForTLS(TLSMemoryBIOProtocol(factory, Protocol()))
    return options


class _Tunnel(Protocol):
    """
    An endpoint for one connection to *server*, a ``HOST:PORT``, through a proxy.

    It is also the protocol that sends CONNECT, and then passes on all that arrives.
    """

    transport: Any

    def __init__(self, proxy: Any, server: str, login: str | None) -> None:
        lines = [f"CONNECT {server} HTTP/1.1", f"Host: {server}"]
        lines += [f"Proxy-Authorization: {login}"] if login else []
        self._greeting = "\r\n".join([*lines, "", ""]).encode()
        self._proxy = proxy
        self._reply = b""
        self._inner: Any = None
        self._opened = Deferred[Any](lambda _: self.transport.abortConnection())

    def connect(self, protocolFactory: Any) -> Any:
        self.factory = protocolFactory
        return connectProtocol(self._proxy, self).addCallback(lambda _: self._opened)

    def connectionMade(self) -> None:
        self.transport.write(self._greeting)

    def dataReceived(self, data: bytes) -> None:
        if self._inner is not None:
            self._inner.dataReceived(data)
            return
        self._reply += data
        is_whole = re.search(rb"\n\r?\n", self._reply)
        if is_whole and re.match(rb"HTTP/1\.\d 2", self._reply):
            # In TLS the client speaks first, so nothing follows the proxy's reply.
            self._inner = self.factory.buildProtocol(self.transport.getPeer())
            self._inner.makeConnection(self.transport)
            self._opened.callback(self._inner)
        elif is_whole or len(self._reply) > MAX_HEAD_BYTES:
            self.transport.abortConnection()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if self._inner is not None:
            self._inner.connectionLost(reason)
        elif not self._opened.called:
            status = re.match(rb"HTTP/1\.\d (\d{3})", self._reply)
            code = status[1].decode() if status else "nothing in HTTP"
            kind = RequestFailed if code.startswith("4") else Interrupted
            self._opened.errback(kind(f"the proxy answered {code}"))
