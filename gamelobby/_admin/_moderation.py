"""The admin commands that keep addresses, names and games off the list."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from gamelobby._admin._commands import Command, ask
from gamelobby._admin._listings import address, describe, title
from gamelobby._guard import (
    Ban,
    Network,
    Reason,
    Rule,
    Rules,
    parse_network,
    split_host_port,
    to_number,
)
from gamelobby.config import parse_duration
from gamelobby.errors import CommandError
from gamelobby.interfaces import Answer, IPart
from gamelobby.lobby import Lobby
from gamelobby.registry import REMOVED, Listing
from gamelobby.text import name_key, printable, readable

# An answer names this many games and players, and only counts the rest.
_NAMED = 20
_IN_SETTINGS = "in the server's settings"
_HOW_TO_LIFT = "take it out of them, and reload (or restart, if it is a flag)"


def parse_range(text: str) -> Network:
    """Read an address or a range as any command prints it, with a port or without."""
    text = text.strip().rstrip(",")
    with suppress(ValueError):
        text, _ = split_host_port(text, 1)
    try:
        return parse_network(text)
    except ValueError as error:
        raise CommandError(str(error)) from None


class Moderation:
    """
    The commands that change the guard's bans and rules.

    They enforce nothing themselves. The registry and the protocols follow the guard,
    and each command reports what was different afterwards.
    """

    def __init__(self, lobby: Lobby, parts: Mapping[str, IPart]) -> None:
        self._lobby = lobby
        self._parts = parts

    def commands(self) -> dict[str, Command]:
        """Return the commands by name."""
        return {
            "ban": self._ban,
            "unban": self._unban,
            "hide": self._hide,
            "unhide": self._unhide,
            "deny": self._deny,
            "undeny": self._undeny,
            "remove": self._remove,
        }

    async def _ban(self, cidr: str, reason: str = "", duration: str = "") -> Answer:
        lobby, network = self._lobby, parse_range(cidr)
        # A second word is taken for the reason, so "ban A B" must not seem to ban both.
        with suppress(ValueError):
            second = parse_network(split_host_port(reason.strip(), 1)[0])
            raise CommandError(f"ban one range at a time; {second} is not a reason")
        now = lobby.reactor.seconds()
        try:
            until = now + parse_duration(duration) if duration else None
        except ValueError as error:
            raise CommandError(str(error)) from None
        reason = printable(reason.strip()) or "no reason given"
        ban = Ban(network, reason, lobby.wall(), until)
        removed = await self._removed_by(lambda: lobby.guard.bans.add(ban))
        return Answer(
            {"banned": _ban_data(lobby, ban), **removed},
            lambda data: f"banned {_ban_text(data['banned'])}{_removed_text(data)}",
        )

    def _unban(self, cidr: str) -> Answer:
        bans, network = self._lobby.guard.bans, parse_range(cidr)
        if bans.get(network) is None:
            if network in bans.configured:
                raise CommandError(f"the ban is {_IN_SETTINGS}; {_HOW_TO_LIFT}")
            raise CommandError(
                f"there is no ban on just {network}; status lists the bans"
            )
        bans.lift(network)
        other = bans.covering(to_number(str(network.network_address)))
        covers = other is not None and other.network.prefixlen <= network.prefixlen
        still = _ban_data(self._lobby, other) if other and covers else None
        return Answer({"unbanned": str(network), "still_banned": still}, _unban_text)

    async def _hide(self, pattern: str) -> Answer:
        return await self._add_rule(self._lobby.guard.hidden_names, "hid", pattern)

    def _unhide(self, pattern: str) -> Answer:
        return _lift_rule(self._lobby.guard.hidden_names, "unhid", pattern)

    async def _deny(self, name: str) -> Answer:
        return await self._add_rule(self._lobby.guard.denied_games, "denied", name)

    def _undeny(self, name: str) -> Answer:
        return _lift_rule(self._lobby.guard.denied_games, "undenied", name)

    async def _add_rule(self, rules: Rules, verb: str, text: str) -> Answer:
        if not name_key(text):
            raise CommandError("give a name with at least one visible character")
        rule = Rule(readable(" ".join(text.split())), self._lobby.wall())
        removed = await self._removed_by(lambda: rules.add(rule))
        return Answer(
            {"rule": rule.text, **removed},
            lambda data: (
                f'{verb} "{data["rule"]}"'
                + (_removed_text(data) or "\nnothing on the list matches it now")
            ),
        )

    def _remove(self, id: str) -> Answer:
        registry = self._lobby.registry
        number = int(id) if id.isdecimal() and len(id) < 12 else 0
        if (listing := registry.get(number, hidden=True)) is None:
            raise CommandError(f"there is no listing {id}")
        if registry.is_hosted(number):
            raise CommandError(f"listing {id} is a gamelobby server's own game")
        game = describe(self._lobby, number, listing)
        registry.remove(number, REMOVED)
        text = f"removed listing {number}\nit was {title(game)} at {address(game)}"
        return Answer({"games": [game]}, lambda data: text)

    async def _removed_by(self, change: Callable[[], None]) -> dict[str, Any]:
        """Make a change, and return the games and the players that it took away."""
        lobby, registry = self._lobby, self._lobby.registry
        players = await self._players()
        gone: dict[int, Listing] = {}

        def note(id: int, listing: Listing, reason: Reason | None, local: bool) -> None:
            if reason:
                gone[id] = listing

        # The registry tells nobody when a game goes that was hidden already.
        hidden = {id: registry.get(id, hidden=True) for id in registry.ledger.hidden}
        unsubscribe = registry.subscribe_to_fates(note)
        change()
        unsubscribe()
        for id, listing in hidden.items():
            if listing and not registry.get(id, hidden=True):
                gone[id] = listing
        remaining = await self._players()
        return {
            "games": [describe(lobby, id, gone[id]) for id in sorted(gone)],
            "players": [each for id, each in players.items() if id not in remaining],
        }

    async def _players(self) -> dict[object, Any]:
        """Return the players that the game server's status lists, by id."""
        if "potato" not in self._parts:
            return {}
        status = await ask(self._parts["potato"].commands()["status"])
        return {player["id"]: player for player in status.data.get("players", ())}


def _lift_rule(rules: Rules, verb: str, text: str) -> Answer:
    configured = name_key(text) in map(name_key, rules.configured)
    if (rule := rules.get(text)) is None:
        if configured:
            raise CommandError(f"the rule is {_IN_SETTINGS}; {_HOW_TO_LIFT}")
        raise CommandError(f'there is no rule "{text}"; status lists the rules')
    rules.lift(text)
    still = f", but the same rule is {_IN_SETTINGS}" if configured else ""
    return Answer(
        {"rule": rule.text, "configured": configured},
        lambda data: f'{verb} "{data["rule"]}"{still}',
    )


def rules_in_force(lobby: Lobby) -> dict[str, Any]:
    """Return the bans and the rules, from the settings and from ``admin``."""

    def both_kinds(rules: Rules) -> list[dict[str, Any]]:
        return [
            *({"rule": text, "configured": True} for text in rules.configured),
            *({"rule": rule.text, "configured": False} for rule in rules),
        ]

    bans = lobby.guard.bans
    return {
        "bans": [_ban_data(lobby, ban) for ban in (*bans.configured.values(), *bans)],
        "hidden_names": both_kinds(lobby.guard.hidden_names),
        "denied_games": both_kinds(lobby.guard.denied_games),
    }


def rules_text(data: Mapping[str, Any]) -> Iterator[str]:
    """Yield a line for each entry of :func:`rules_in_force`."""
    yield from (f"banned: {_ban_text(ban)}" for ban in data["bans"])
    for label, key in (("hidden", "hidden_names"), ("denied", "denied_games")):
        for rule in data[key]:
            source = f" ({_IN_SETTINGS})" if rule["configured"] else ""
            yield f'{label}: "{rule["rule"]}"{source}'


def _ban_data(lobby: Lobby, ban: Ban) -> dict[str, Any]:
    return {
        "range": str(ban.network),
        "reason": ban.reason,
        "until": None if ban.until is None else int(lobby.unix_time(ban.until)),
        "configured": lobby.guard.bans.configured.get(ban.network) is ban,
    }


def _ban_text(ban: Mapping[str, Any]) -> str:
    text = f"{ban['range']} ({ban['reason']})"
    if ban["until"] is None:
        return text
    end = datetime.fromtimestamp(ban["until"], UTC)
    return f"{text} until {end:%Y-%m-%d %H:%M:%S} UTC"


def _unban_text(data: Mapping[str, Any]) -> str:
    still = data["still_banned"]
    rest = f", but it is still under the ban on {_ban_text(still)}" if still else ""
    return f"unbanned {data['unbanned']}{rest}"


def _removed_text(data: Mapping[str, Any]) -> str:
    """Return a line break and a line for each game or player that was removed."""
    games, players = data["games"], data["players"]
    lines = [
        *(f"listing {g['id']}: {title(g)} at {address(g)}" for g in games[:_NAMED]),
        *(f"player {each['id']}: {each['nick']}" for each in players[:_NAMED]),
    ]
    if rest := len(games) + len(players) - len(lines):
        lines.append(f"{rest} more")
    return "".join(f"\nremoved {line}" for line in lines)
