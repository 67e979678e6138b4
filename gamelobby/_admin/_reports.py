"""The admin commands that only look: ``status``, ``list``, ``why`` and the like."""

from collections.abc import Iterator, Mapping
from typing import Any

from gamelobby import __version__
from gamelobby._admin._commands import answer_of, text_of
from gamelobby._admin._diagnosis import diagnose, diagnosis_text
from gamelobby._admin._listings import address, describe_all, title, utc
from gamelobby._admin._moderation import parse_range, rules_in_force, rules_text
from gamelobby._admin._parts import health, statuses
from gamelobby._admin._recent import RecentGames
from gamelobby._guard import (
    HOSTED,
    UNIDENTIFIED,
    Scope,
    is_one_origin,
    parse_network,
    scope_of,
)
from gamelobby.errors import CommandError
from gamelobby.interfaces import Answer, IPart
from gamelobby.lobby import Lobby
from gamelobby.text import name_key, table
from gamelobby.tools import cooperator, in_thread

_BUSIEST = 20
_REFUSED = 50
_ABOUT_TOP = """\
These are the last one to two minutes. The source of a datagram can be
forged, so an address here may be a victim."""


async def status(lobby: Lobby, parts: Mapping[str, IPart]) -> Answer:
    registry, report = lobby.registry, health(parts)
    more = await statuses(parts)
    for name, answer in more.items():
        report["parts"][name]["more"] = answer.data
    data = {
        **report,
        "version": __version__,
        "listings": len(registry),
        "protocols": {name: n for name, n in sorted(registry.counts.items()) if n},
        "advice": list(_advice(lobby)),
        "moderators": [each.name for each in lobby.guard.invitations],
        **rules_in_force(lobby),
    }
    return Answer(data, lambda data: "\n".join(_status_lines(data, more)))


def _advice(lobby: Lobby) -> Iterator[str]:
    guard, registry = lobby.guard, lobby.registry
    hosts = [each.partition("%")[0] for each in lobby.interfaces]
    is_private = hosts and all(scope_of(each) is Scope.PRIVATE for each in hosts)
    ours = guard.private_address or (hosts[0] if is_private else None)
    has_games = registry.ids_at(HOSTED) or registry.ids_at("127.0.0.1")
    if ours and has_games and not guard.view(UNIDENTIFIED, ours).show(HOSTED):
        yield (
            f"this server has only the private address {ours}, so its own games are"
            " left out for public askers; set --public-address"
        )


async def list_(lobby: Lobby, game: str = "") -> Answer:
    wanted, decode = name_key(game), lobby.guard.decode
    games = await describe_all(
        lobby, lambda id, x: not wanted or name_key(decode(x.game)) == wanted
    )
    text = await in_thread(lobby.reactor, _list_text, games)
    return answer_of(text, games=games)


def recent(games: RecentGames) -> Answer:
    return Answer({"games": games.for_moderators()}, _recent_text)


async def refusals(lobby: Lobby) -> Answer:
    log = lobby.guard.refusals
    addresses: list[dict[str, Any]] = []

    def gather() -> Iterator[None]:
        for origin in list(log.origins()):
            is_refused = any(note.reason.refusal for note in log.notes(origin))
            if is_refused and origin not in (HOSTED, UNIDENTIFIED.origin):
                found = diagnose(lobby, lobby.guard.verdict(origin.split("/")[0]))
                if problems := [x for x in found["findings"] if x["problem"]]:
                    addresses.append({"address": origin, "findings": problems})
            if len(addresses) == _REFUSED:
                return
            yield

    await cooperator(lobby.reactor).coiterate(gather())
    text = "\n".join(map(diagnosis_text, addresses))
    return answer_of(text or "nothing was refused lately", addresses=addresses)


def top(lobby: Lobby) -> Answer:
    keys = ("address", "datagrams", "requests", "listings")
    ids_at = lobby.registry.ids_at
    rows = [
        (load.address, load.datagrams, load.requests, len(ids_at(load.address)))
        for load in lobby.guard.busiest.top(_BUSIEST)
    ]
    lines = [*table([[key.upper() for key in keys], *rows]), _ABOUT_TOP]
    return answer_of(
        "\n".join(lines) if rows else "nothing has arrived in the last minute",
        addresses=[dict(zip(keys, row, strict=True)) for row in rows],
    )


def why(lobby: Lobby, address: str) -> Answer:
    network = parse_range(address, parse_network)
    if not is_one_origin(network):
        raise CommandError(f"{network} is a range; give one address, or a /64")
    verdict = lobby.guard.verdict(str(network.network_address))
    return Answer(diagnose(lobby, verdict), diagnosis_text)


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
    yield from (f"advice: {advice}" for advice in data["advice"])
    yield from (f"moderator: {name}" for name in data["moderators"])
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
    return "\n".join(table(rows))


def _recent_text(data: Mapping[str, Any]) -> str:
    if not data["games"]:
        return "no game was listed in the last seven days"
    rows = [("LAST SEEN", "ADDRESS", "MOST PLAYERS", "NOTES", "NAME (GAME)")]
    for game in data["games"]:
        seen = "now" if game["listed"] else utc(game["last_seen"])
        notes = "hidden" if game["hidden"] else "-"
        rows.append((seen, address(game), game["most_players"], notes, title(game)))
    return "\n".join(table(rows))
