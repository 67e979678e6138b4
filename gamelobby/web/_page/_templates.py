"""The HTML templates, and the headers that go with them."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from gamelobby._guard import join_host_port
from gamelobby.text import printable
from gamelobby.web._handlers import content_policy
from gamelobby.web._page import _chart
from gamelobby.web._request import Body, Request

# Pieces of a template that are rendered between two chances for the reactor to run.
_PIECES_IN_STEP = 200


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


class Templates:
    """
    The templates, which are all read at once so that no request waits for the disk.

    Whatever a template prints is escaped and made printable.
    """

    def __init__(self) -> None:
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
        self._templates = {
            name: environment.get_template(name)
            for name in environment.list_templates()
        }

    def render(self, name: str, **context: Any) -> bytes:
        """Render a short page in one go."""
        return self._templates[name].render(context).encode()

    def stream(self, name: str, **context: Any) -> Body:
        """Render a page a little at a time, and no sooner than it is sent."""
        pieces = self._templates[name].generate(context)
        # No variable keeps the text, since a slow reader can leave this waiting long.
        for first in pieces:
            yield "".join([first, *itertools.islice(pieces, _PIECES_IN_STEP)]).encode()


@cache
def shared_templates() -> Templates:
    """Return this process's templates, so that a test's servers compile them once."""
    return Templates()
