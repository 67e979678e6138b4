"""The HTML templates, and the headers that go with them."""

from collections.abc import Sequence
from functools import cache

import jinja2

from gamelobby._guard import join_host_port
from gamelobby.text import printable
from gamelobby.web._handlers import content_policy
from gamelobby.web._page import _chart
from gamelobby.web._request import Request


def start_html(request: Request, embedders: Sequence[str] = ()) -> None:
    """Set the headers of a page, which only *embedders* may put in a frame."""
    request.setHeader(b"content-security-policy", content_policy(embedders))
    request.setHeader(b"content-type", b"text/html; charset=utf-8")
    # What a page shows depends on the visitor's address.
    request.setHeader(b"cache-control", b"no-store")


def _ago(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int(seconds // length)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


@cache
def templates() -> dict[str, jinja2.Template]:
    """
    Compile all the templates at once, so that no request waits for the disk.

    Whatever a template prints is escaped and made printable.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gamelobby.web._page"),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(thousands="{:,}".format, ago=_ago)
    environment.globals.update(address=join_host_port, plot=_chart, root="")
    return {x: environment.get_template(x) for x in environment.list_templates()}
