"""Choosing a proxy from the environment by curl's rules, and tunnelling through it."""

import base64
import ipaddress
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import attrs
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IStreamClientEndpoint
from twisted.internet.protocol import Factory, Protocol, connectionDone
from twisted.python.failure import Failure
from zope.interface import implementer

from gamelobby._http._errors import Interrupted, RequestFailed

# In order of precedence. HTTP_PROXY is left out, since a visitor to a CGI program
# can set it.
_VARIABLES = {
    "http": ("http_proxy", "all_proxy", "ALL_PROXY"),
    "https": ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
}
_USUAL_PORTS = {"http": 1080, "https": 443}
_MAX_REPLY_BYTES = 64 * 1024


@attrs.frozen
class Proxy:
    """An HTTP proxy, as an environment variable names it."""

    host: str
    port: int
    uses_tls: bool
    #: What to send it with each request: the user's name and password, if any.
    headers: dict[str, str] = attrs.field(repr=False)


def basic_credentials(url: SplitResult) -> str | None:
    """Return the user and password in *url* as a header's value, if it has any."""
    if url.username is None:
        return None
    pair = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return f"Basic {base64.b64encode(pair).decode()}"


def proxy_for(scheme: str, host: str, environment: Mapping[str, str]) -> Proxy | None:
    """Return the proxy through which to reach *host*, or ``None`` to go directly."""
    variable = next(filter(environment.get, _VARIABLES[scheme]), None)
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    if variable is None or _is_exempt(host, exempt):
        return None
    value = environment[variable].strip()
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        if url.hostname and url.scheme in _USUAL_PORTS:
            port = url.port or _USUAL_PORTS[url.scheme]
            login = basic_credentials(url)
            headers = {"Proxy-Authorization": login} if login else {}
            return Proxy(url.hostname, port, url.scheme == "https", headers)
    except ValueError:
        pass
    raise RequestFailed(f"{variable} does not name an http or https proxy")


def _is_exempt(host: str, no_proxy: str) -> bool:
    entries = no_proxy.lower().replace(",", " ").split()
    return entries == ["*"] or any(_covers(entry, host) for entry in entries)


def _covers(entry: str, host: str) -> bool:
    """Say whether a domain, address or network in ``no_proxy`` includes *host*."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host.rstrip('.')}".endswith(f".{entry.strip('.')}")
    try:
        return address in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False


def proxy_refusal(code: int) -> RequestFailed:
    """Describe the status with which a proxy turned a request down."""
    if code == 407:
        return RequestFailed("the proxy wants a valid user name and password (407)")
    kind = Interrupted if code in (502, 503, 504) else RequestFailed
    return kind(f"the proxy answered {code}")


@implementer(IStreamClientEndpoint)
@attrs.frozen
class Tunnel:
    """An endpoint that reaches *target*, a ``HOST:PORT``, by a proxy's CONNECT."""

    proxy: Any
    target: str
    headers: Mapping[str, str]

    def connect(self, protocolFactory: Any) -> Deferred[Any]:
        lines = [f"CONNECT {self.target} HTTP/1.1", f"Host: {self.target}"]
        lines += [f"{name}: {value}" for name, value in self.headers.items()]
        greeting = "\r\n".join([*lines, "", ""]).encode()
        factory = Factory.forProtocol(lambda: _Tunnelling(greeting, protocolFactory))
        factory.noisy = False
        connected: Deferred[Any] = self.proxy.connect(factory)
        return connected.addCallback(lambda protocol: protocol.opened)


class _Tunnelling(Protocol):
    """Asks a proxy for a tunnel, and then passes the connection to another protocol."""

    transport: Any

    def __init__(self, greeting: bytes, factory: Any) -> None:
        self.opened: Deferred[Any] = Deferred(
            lambda _: self.transport.abortConnection()
        )
        self._greeting = greeting
        self._factory = factory
        self._reply = b""
        self._inner: Any = None

    def connectionMade(self) -> None:
        self.transport.write(self._greeting)

    def dataReceived(self, data: bytes) -> None:
        if self._inner is not None:
            self._inner.dataReceived(data)
        elif not self.opened.called:
            self._reply += data
            ended = re.search(rb"\n\r?\n", self._reply)
            if ended or len(self._reply) > _MAX_REPLY_BYTES:
                self._take_reply()

    def _take_reply(self) -> None:
        status = re.match(rb"HTTP/1\.\d (\d{3})", self._reply)
        if status and status[1].startswith(b"2"):
            # In TLS the client speaks first, so nothing follows the proxy's reply.
            self._inner = self._factory.buildProtocol(self.transport.getPeer())
            self._inner.makeConnection(self.transport)
            self.opened.callback(self._inner)
            return
        self.transport.abortConnection()
        garbled = RequestFailed("the proxy does not speak HTTP")
        self.opened.errback(proxy_refusal(int(status[1])) if status else garbled)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if self._inner is not None:
            self._inner.connectionLost(reason)
        elif not self.opened.called:
            self.opened.errback(Interrupted("the proxy closed the connection"))
