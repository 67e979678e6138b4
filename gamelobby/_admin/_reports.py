"""The admin commands that only look: ``status``, ``list``, ``top`` and ``why``."""

from collections.abc import Iterator, Mapping
from typing import Any

from gamelobby import __version__
from gamelobby._admin._commands import Command, ask, text_of
from gamelobby._admin._diagnosis import diagnose, diagnosis_text
from gamelobby._admin._health import health
from gamelobby._admin._listings import address, describe, title
from gamelobby._admin._moderation import parse_range, rules_in_force, rules_text
from gamelobby._guard import is_one_origin
from gamelobby.errors import CommandError
from gamelobby.interfaces import Answer, IPart
from gamelobby.lobby import Lobby
from gamelobby.text import name_key
from gamelobby.tools import cooperator, in_thread

_BUSIEST = 20


class Reports:
    """The commands that tell the operator what the server holds and hears."""

    def __init__(self, lobby: Lobby, parts: Mapping[str, IPart]) -> None:
        self._lobby = lobby
        self._parts = parts

    def commands(self) -> dict[str, Command]:
        """Return the commands by name."""
        return {
            "status": self._status,
            "list": self._list,
            "top": self._top,
            "why": self._why,
        }

    async def _status(self) -> Answer:
        registry, report = self._lobby.registry, health(self._parts)
        more = {}
        for name, part in self._parts.items():
            if command := part.commands().get("status"):
                more[name] = await ask(command)
                report["parts"][name]["more"] = more[name].data
        data = {
            **report,
            "version": __version__,
            "listings": len(registry),
            "protocols": {name: n for name, n in sorted(registry.counts.items()) if n},
            **rules_in_force(self._lobby),
        }
        return Answer(data, lambda data: "\n".join(_status_lines(data, more)))

    async def _list(self, game: str = "") -> Answer:
        lobby, registry, wanted = self._lobby, self._lobby.registry, name_key(game)
        games: list[dict[str, Any]] = []

        def gather() -> Iterator[None]:
            for id in sorted(registry.all_ids()):
                yield
                if (listing := registry.get(id, hidden=True)) is None:
                    continue
                if wanted and name_key(lobby.guard.decode(listing.game)) != wanted:
                    continue
                games.append(
                    describe(lobby, id, listing)
                    | {"private": listing.hidden, "hidden_by": registry.hidden_by(id)}
                )

        # A full list takes too long for one turn of the reactor.
        await cooperator(lobby.reactor).coiterate(gather())
        text = await in_thread(lobby.reactor, _list_text, games)
        return Answer({"games": games}, lambda data: text)

    def _top(self) -> Answer:
        guard = self._lobby.guard
        addresses = [
            {
                "address": load.address,
                "datagrams": load.datagrams,
                "requests": load.requests,
                "listings": len(self._lobby.registry.ids_at(load.address)),
            }
            for load in guard.busiest.top(_BUSIEST)
        ]
        return Answer({"addresses": addresses}, _top_text)

    def _why(self, address: str) -> Answer:
        network = parse_range(address)
        if not is_one_origin(network):
            raise CommandError(f"{network} is a range; give one address, or a /64")
        verdict = self._lobby.guard.verdict(str(network.network_address))
        return Answer(diagnose(self._lobby, verdict), diagnosis_text)


def _status_lines(data: Mapping[str, Any], more: Mapping[str, Answer]) -> Iterator[str]:
    kinds = dict(data["protocols"])
    if hidden := data["listings"] - sum(kinds.values()):
        kinds["hidden"] = hidden
    counts = ", ".join(f"{n} {name}" for name, n in kinds.items())
    yield f"status: {data['status']}"
    yield f"listings: {data['listings']}" + (f" ({counts})" if counts else "")
    yield f"version: {data['version']}"
    for name, state in data["parts"].items():
        yield f"{name}: {state['status']} {state['detail']}".strip()
        if name in more:
            yield from (f"  {line}" for line in text_of(more[name]).splitlines())
    yield from rules_text(data)


def _list_text(games: list[dict[str, Any]]) -> str:
    if not games:
        return "no game is listed"
    rows = [("ID", "PROTOCOL", "ADDRESS", "PLAYERS", "NOTES", "NAME (GAME)")]
    for game in games:
        notes = [note for note in ("official", "verified", "private") if game[note]]
        notes += ["hidden"] if game["hidden_by"] else []
        players = f"{game['players']}/{game['max_players']}"
        where = str(game["id"]), game["protocol"], address(game)
        rows.append((*where, players, ",".join(notes) or "-", title(game)))
    return _table(rows)


def _top_text(data: Mapping[str, Any]) -> str:
    if not data["addresses"]:
        return "nothing has arrived in the last minute"
    keys = ("address", "datagrams", "requests", "listings")
    rows = [tuple(str(each[key]) for key in keys) for each in data["addresses"]]
    return (
        _table([tuple(key.upper() for key in keys), *rows])
        + "\nThese are the last one to two minutes. The source of a datagram can be"
        + "\nforged, so an address here may be a victim."
    )


def _table(rows: list[Any]) -> str:
    """Align columns of ASCII. Strangers' text goes last, where it can shift none."""
    *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    layout = "".join(f"%-{width}s  " for width in widths) + "%s"
    return "\n".join(layout % row for row in rows)
