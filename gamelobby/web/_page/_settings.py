"""The ``[site]`` table."""

import re
from urllib.parse import urlsplit

import attrs

from gamelobby.config import setting

# What a Content-Security-Policy can name: a host, perhaps with its subdomains.
_HOST_AND_PORT = re.compile(r"(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?")


def _parse_embedder(text: str) -> str:
    """Return a web origin in the form that ``frame-ancestors`` takes."""
    if text == "*":
        return text
    url = urlsplit(text.lower())
    if url.scheme not in ("http", "https") or not url.netloc:
        raise ValueError(f"{text!r} does not start with https:// or http://")
    if url.path.strip("/") or url.query or url.fragment:
        raise ValueError(f"{text!r} names a page; give {url.scheme}://{url.netloc}")
    if not _HOST_AND_PORT.fullmatch(url.netloc):
        raise ValueError(
            f"{text!r} is not a host name in ASCII, with or without a port"
        )
    return f"{url.scheme}://{url.netloc}"


def _parse_url(text: str) -> str:
    """Return the site's URL, with no slash at its end."""
    url = urlsplit(text.strip())
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError(f"{text!r} does not start with https:// or http://")
    if url.query or url.fragment or url.username or url.port == 0:
        raise ValueError(f"{text!r} may have only a host, a port and a path")
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"


@attrs.frozen(kw_only=True)
class SiteSettings:
    """What makes the pages a community's own."""

    url: str | None = setting(
        None,
        "Where visitors reach the site, such as https://example.org/servers.",
        metavar="URL",
        parse=_parse_url,
    )
    title: str = setting(
        "gamelobby", "The name at the top of each page.", metavar="TEXT", live=True
    )
    message: str | None = setting(
        None, "A notice above the list, as plain text.", metavar="TEXT", live=True
    )
    contact: str | None = setting(
        None,
        "How to reach the operator: a URL, an email address or plain text.",
        metavar="TEXT",
        live=True,
    )
    embed: tuple[str, ...] = setting(
        (),
        "A site that may show /embed in a frame, such as https://example.org.",
        metavar="ORIGIN",
        parse=_parse_embedder,
        live=True,
    )
