"""A reactor clock that does not step when the wall clock does."""

import time
from collections.abc import Callable
from typing import Any


def steady_clock(reactor: Any) -> Callable[[], float]:
    """
    Make the reactor's time monotonic, and return its own clock for Unix time.

    Twisted keeps its timers by the wall clock. If that were set back an hour, the
    game would stand still for an hour; if forward, every listing would go. To undo
    this, assign the result to ``reactor.seconds``.
    """
    wall: Callable[[], float] = reactor.seconds
    start, monotonic = wall() - time.monotonic(), time.monotonic
    reactor.seconds = lambda: start + monotonic()
    return wall
