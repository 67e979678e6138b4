"""The admin commands that keep addresses, names and games off the list."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs

from gamelobby._admin._commands import answer_of
from gamelobby._admin._listings import address, describe, describe_all, title, utc
from gamelobby._admin._parts import players_in
from gamelobby._guard import (
    Ban,
    Network,
    Rule,
    Rules,
    is_one_origin,
    matcher,
    name_keys,
    parse_ban,
    parse_network,
    split_host_port,
    to_number,
    within,
)
from gamelobby.config import parse_duration
from gamelobby.errors import CommandError, UsageError
from gamelobby.interfaces import Answer, IPart
from gamelobby.lobby import Lobby
from gamelobby.registry import REMOVED, Listing
from gamelobby.text import name_key, printable, readable

# An answer names this many games and players, and only counts the rest.
_NAMED = 20
_IN_SETTINGS = "in the server's settings"
_HOW_TO_LIFT = "take it out of them, and reload (or restart, if it is a flag)"


def parse_range(text: str, parse: Callable[[str], Network] = parse_ban) -> Network:
    """Read an address or a range as any command prints it, with a port or without."""
    text = text.strip().rstrip(",")
    with suppress(ValueError):
        text, _ = split_host_port(text, 1)
    try:
        return parse(text)
    except ValueError as error:
        raise CommandError(str(error)) from None


def check_spares_proxies(network: Network, proxies: Sequence[Network]) -> None:
    """Raise ``ValueError`` if a ban would shut out a proxy, and so all its visitors."""
    for proxy in proxies:
        if proxy.version == network.version and proxy.overlaps(network):
            raise ValueError(
                f"a ban on {network} would cover the proxy at {proxy} (--http-proxy),"
                " and shut out every visitor of the site"
            )


@attrs.frozen
class Moderation:
    """
    The commands that change the guard's bans and rules.

    They enforce nothing themselves. The registry and the protocols follow the guard,
    and each command reports what went.

    A command's *by* is the moderator who asks, and is empty for the operator.

    :param proxies: Returns the ranges of the site's proxies.
    """

    _lobby: Lobby
    _parts: Mapping[str, IPart]
    _proxies: Callable[[], Sequence[Network]]

    def _range_to_ban(self, address: str, by: str) -> Network:
        network, bans = parse_range(address), self._lobby.guard.bans
        if by and not is_one_origin(network):
            raise CommandError("only the operator can ban a range; give one address")
        _check_may_change(bans.get(network), by)
        if by and network in bans.configured:
            raise CommandError(f"{network} is banned already, {_IN_SETTINGS}")
        try:
            check_spares_proxies(network, self._proxies())
        except ValueError as error:
            raise CommandError(str(error)) from None
        return network

    async def ban(
        self, address: str, reason: str = "", duration: str = "", *, by: str = ""
    ) -> Answer:
        lobby, network = self._lobby, self._range_to_ban(address, by)
        # A second word is taken for the reason, so "ban A B" must not seem to ban both.
        with suppress(ValueError):
            second = parse_network(split_host_port(reason.strip(), 1)[0])
            raise CommandError(f"ban one range at a time; {second} is not a reason")
        # Nor must "ban A 7d" be a ban without end.
        with suppress(ValueError):
            parse_duration(reason)
            if duration or not reason.strip()[-1].isalpha():
                raise CommandError(f"{reason} is not a reason; give a time as --for 7d")
            reason, duration = "", reason
        now = lobby.reactor.seconds()
        try:
            until = now + parse_duration(duration) if duration else None
        except ValueError as error:
            raise CommandError(f"{error}; give it as --for TIME") from None
        reason = printable(reason.strip()) or "no reason given"
        ban = Ban(network, reason, lobby.wall(), until, by)
        removed = await self._hit_by_ban(network)
        lobby.guard.bans.add(ban)
        data = _ban_data(lobby, ban)
        text = f"banned {_ban_text(data)}{_removed_text(removed)}"
        return answer_of(text, banned=data, **removed)

    def unban(self, address: str, *, by: str = "") -> Answer:
        bans, network = self._lobby.guard.bans, parse_range(address, parse_network)
        # An IPv6 address means its /64, unless just that address is banned.
        network = network if bans.get(network) else parse_range(address)
        _check_may_change(bans.get(network), by)
        if bans.get(network) is None:
            if network in bans.configured:
                raise CommandError(f"the ban is {_IN_SETTINGS}; {_HOW_TO_LIFT}")
            raise CommandError(f"there is no ban on just {network}; see status")
        bans.lift(network)
        other = bans.covering(to_number(str(network.network_address)))
        covers = other is not None and other.network.prefixlen <= network.prefixlen
        still = _ban_data(self._lobby, other) if other and covers else None
        rest = f", but it is still under the ban on {_ban_text(still)}" if still else ""
        text = f"unbanned {network}{rest}"
        return answer_of(text, unbanned=str(network), still_banned=still)

    async def hide(self, pattern: str, *, by: str = "") -> Answer:
        rules = self._lobby.guard.hidden_names
        rule = self._rule(rules, pattern, by)
        return _add_rule(rules, "hid", rule, await self._hit_by_pattern(rule.text))

    def unhide(self, pattern: str, *, by: str = "") -> Answer:
        _check_may_change(self._lobby.guard.hidden_names.get(pattern), by)
        return _lift_rule(self._lobby.guard.hidden_names, "unhid", pattern)

    async def preview(self, command: str, argument: str, *, by: str = "") -> Answer:
        if command == "ban":
            network = self._range_to_ban(argument, by)
            text, hit = f"would ban {network}", await self._hit_by_ban(network)
        elif command == "hide":
            pattern = self._rule(self._lobby.guard.hidden_names, argument, by).text
            text, hit = f'would hide "{pattern}"', await self._hit_by_pattern(pattern)
        else:
            raise UsageError("usage: preview ban ADDRESS, or preview hide PATTERN")
        text += f" (games: {len(hit['games'])}, players: {len(hit['players'])})"
        return answer_of(text + _removed_text(hit, "would remove"), **hit)

    async def deny(self, name: str) -> Answer:
        guard, is_hosted = self._lobby.guard, self._lobby.registry.is_hosted
        rule = self._rule(guard.denied_games, name, "")

        def is_denied(id: int, listing: Listing) -> bool:
            keys = name_keys(guard.decode(listing.game))
            return rule.key in keys and not is_hosted(id)

        hit = {"games": await describe_all(self._lobby, is_denied), "players": []}
        return _add_rule(guard.denied_games, "denied", rule, hit)

    def undeny(self, name: str) -> Answer:
        return _lift_rule(self._lobby.guard.denied_games, "undenied", name)

    def _rule(self, rules: Rules, text: str, by: str) -> Rule:
        if not name_key(text):
            raise CommandError("give a name with at least one visible character")
        rule = Rule(readable(" ".join(text.split())), self._lobby.wall(), by)
        _check_may_change(rules.get(rule.text), by)
        return rule

    def remove(self, id: str) -> Answer:
        registry = self._lobby.registry
        number = int(id) if id.isdecimal() and len(id) < 12 else 0
        if (listing := registry.get(number, hidden=True)) is None:
            raise CommandError(f"there is no listing {id}")
        if registry.is_hosted(number):
            raise CommandError(f"listing {id} is a gamelobby server's own game")
        game = describe(self._lobby, number, listing)
        registry.remove(number, REMOVED)
        text = f"removed listing {number}\nit was {title(game)} at {address(game)}"
        return answer_of(text, games=[game])

    async def _hit_by_ban(self, network: Network) -> dict[str, Any]:
        """Return the games and the players that a ban removes."""
        games = await describe_all(self._lobby, lambda id, x: within(x.host, network))
        seated = await players_in(self._parts)
        players = [each for each in seated if within(_host_of(each), network)]
        return {"games": games, "players": players}

    async def _hit_by_pattern(self, pattern: str) -> dict[str, Any]:
        """Return the games and the players that hiding a name removes."""
        lobby, matches = self._lobby, matcher(pattern)
        is_shown, decode = lobby.registry.get, lobby.guard.decode
        games = await describe_all(
            lobby, lambda id, x: is_shown(id) and matches(decode(x.name))
        )
        seated = await players_in(self._parts)
        return {"games": games, "players": [x for x in seated if matches(x["nick"])]}


def _host_of(player: Mapping[str, Any]) -> str:
    """Return a player's IP address, which is empty if a proxy hides it."""
    return str(player["address"]).rpartition(":")[0].strip("[]")


def _check_may_change(entry: Ban | Rule | None, by: str) -> None:
    """Refuse to let a moderator replace or lift what the operator did."""
    if by and entry and not entry.by:
        raise CommandError("the operator did that, and only the operator can change it")


def _add_rule(rules: Rules, verb: str, rule: Rule, hit: dict[str, Any]) -> Answer:
    rules.add(rule)
    rest = _removed_text(hit) or "\nnothing on the list matches it now"
    return answer_of(f'{verb} "{rule.text}"{rest}', rule=rule.text, **hit)


def _lift_rule(rules: Rules, verb: str, text: str) -> Answer:
    configured = name_key(text) in map(name_key, rules.configured)
    if (rule := rules.get(text)) is None:
        if configured:
            raise CommandError(f"the rule is {_IN_SETTINGS}; {_HOW_TO_LIFT}")
        raise CommandError(f'there is no rule "{text}"; status lists the rules')
    rules.lift(text)
    still = f", but the same rule is {_IN_SETTINGS}" if configured else ""
    text = f'{verb} "{rule.text}"{still}'
    return answer_of(text, rule=rule.text, configured=configured)


def rules_in_force(lobby: Lobby) -> dict[str, Any]:
    """Return the bans and the rules, from the settings and from ``admin``."""

    def both_kinds(rules: Rules) -> list[dict[str, Any]]:
        fixed = [{"rule": x, "configured": True, "by": ""} for x in rules.configured]
        return fixed + [
            {"rule": x.text, "configured": False, "by": x.by} for x in rules
        ]

    bans = lobby.guard.bans
    return {
        "bans": [_ban_data(lobby, ban) for ban in (*bans.configured.values(), *bans)],
        "hidden_names": both_kinds(lobby.guard.hidden_names),
        "denied_games": both_kinds(lobby.guard.denied_games),
    }


def rules_text(data: Mapping[str, Any]) -> Iterator[str]:
    """Yield a line for each entry of :func:`rules_in_force`."""
    yield from (f"banned: {_ban_text(ban)}{_by_text(ban)}" for ban in data["bans"])
    for label, key in (("hidden", "hidden_names"), ("denied", "denied_games")):
        for rule in data[key]:
            source = f" ({_IN_SETTINGS})" if rule["configured"] else ""
            yield f'{label}: "{rule["rule"]}"{source}{_by_text(rule)}'


def _by_text(entry: Mapping[str, Any]) -> str:
    return f", by {entry['by']}" if entry["by"] else ""


def _ban_data(lobby: Lobby, ban: Ban) -> dict[str, Any]:
    return {
        "range": str(ban.network),
        "reason": ban.reason,
        "until": None if ban.until is None else int(lobby.unix_time(ban.until)),
        "by": ban.by,
        "configured": lobby.guard.bans.configured.get(ban.network) is ban,
    }


def _ban_text(ban: Mapping[str, Any]) -> str:
    text = f"{ban['range']} ({ban['reason']})"
    return text if ban["until"] is None else f"{text} until {utc(ban['until'])}"


def _removed_text(hit: Mapping[str, Any], verb: str = "removed") -> str:
    """Return a line break and a line for each game or player that was removed."""
    games, players = hit["games"], hit["players"]
    lines = [
        *(f"listing {g['id']}: {title(g)} at {address(g)}" for g in games[:_NAMED]),
        *(f"player {each['id']}: {each['nick']}" for each in players[:_NAMED]),
    ]
    if rest := len(games) + len(players) - len(lines):
        lines.append(f"{rest} more")
    return "".join(f"\n{verb} {line}" for line in lines)
