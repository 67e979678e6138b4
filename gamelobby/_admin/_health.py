"""The health of the whole server, from that of its parts."""

from collections.abc import Mapping
from typing import Any

from gamelobby.interfaces import IPart

_WORST_FIRST = ("down", "degraded", "ok")


def health(parts: Mapping[str, IPart]) -> dict[str, Any]:
    """Return the answer of ``/healthz``. The whole is as well as its worst part."""
    states = {name: part.health() for name, part in parts.items()}
    return {
        "status": min((each.state for each in states.values()), key=_WORST_FIRST.index),
        "parts": {
            n: {"status": h.state, "detail": h.detail} for n, h in states.items()
        },
    }
