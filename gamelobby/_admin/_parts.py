"""What the parts of the server say of themselves."""

from collections.abc import Mapping
from typing import Any

from gamelobby._admin._commands import ask
from gamelobby.interfaces import Answer, IPart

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


async def statuses(parts: Mapping[str, IPart]) -> dict[str, Answer]:
    """Return what each part adds to ``status``, by the part's name."""
    offers = {name: part.commands().get("status") for name, part in parts.items()}
    return {name: await ask(command) for name, command in offers.items() if command}


async def players_in(parts: Mapping[str, IPart]) -> list[Mapping[str, Any]]:
    """Return the players of every part whose status has a list of them."""
    found = [answer.data.get("players") for answer in (await statuses(parts)).values()]
    return [player for each in found if isinstance(each, list) for player in each]
