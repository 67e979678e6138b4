"""Taking a URL apart, and choosing its proxy from the environment by curl's rules."""

import base64
import ipaddress
import re
import string
from collections.abc import Mapping
from typing import Self
from urllib.parse import quote, unquote_to_bytes, urlsplit

import attrs

from gamelobby._guard import join_host_port
from gamelobby._http._response import RequestFailed

# In order of precedence. HTTP_PROXY is left out, since a visitor to a CGI program
# can set it.
_VARIABLES = {
    "http": ("http_proxy", "all_proxy", "ALL_PROXY"),
    "https": ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
}


@attrs.frozen
class URL:
    """An http or https URL, written in ASCII."""

    scheme: str
    host: str
    port: int
    #: The value of the Host header.
    server: str
    #: The path and the query.
    path: str
    #: The user and password, as the value of a header.
    login: str | None = attrs.field(repr=False)

    @classmethod
    def parse(cls, text: str, http_port: int = 80) -> Self:
        """Read a URL, or raise ``ValueError``."""
        parts = urlsplit(text)
        host = (parts.hostname or "").encode("idna").decode()
        usual = {"http": http_port, "https": 443}.get(parts.scheme)
        if not usual or not re.fullmatch(r"[\w.:%-]+", host) or parts.port == 0:
            raise ValueError
        port, login = parts.port or usual, None
        server = join_host_port(host, port).removesuffix(f":{usual}")
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        if parts.username is not None:
            pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            login = f"Basic {base64.b64encode(pair).decode()}"
        path = quote(path, safe=string.punctuation)
        return cls(parts.scheme, host, port, server, path, login)


def proxy_for(scheme: str, host: str, environment: Mapping[str, str]) -> URL | None:
    """Return the proxy through which to reach *host*, or ``None`` to go directly."""
    variable = next(filter(environment.get, _VARIABLES[scheme]), None)
    no_proxy = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    exempt = no_proxy.lower().replace(",", " ").split()
    if not variable or exempt == ["*"] or any(_covers(each, host) for each in exempt):
        return None
    value = environment[variable].strip()
    try:
        return URL.parse(value if "://" in value else f"http://{value}", 1080)
    except ValueError:
        why = f"{variable} does not name an http or https proxy"
        raise RequestFailed(why) from None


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
