"""What ``gamelobby admin`` can ask of the server."""

import inspect
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from twisted.internet.defer import maybeDeferred
from twisted.logger import Logger

from gamelobby._lobby import Lobby
from gamelobby._text import diagnosis_text, printable
from gamelobby.errors import CommandError
from gamelobby.interfaces import IPart
from gamelobby.net._address import parse_host, parse_network
from gamelobby.net._bans import Ban
from gamelobby.registry._listing import identity
from gamelobby.registry._reasons import REMOVED
from gamelobby.web._status import health
from gamelobby.web._why import diagnose

_log = Logger()

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_BAN_SECONDS = 100 * 365 * 86400


def _parsed(parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text.strip())
    except ValueError as error:
        raise CommandError(str(error)) from None


def _duration(text: str) -> float:
    unit = _UNITS.get(text[-1:].lower())
    try:
        seconds = float(text[:-1]) * unit if unit else float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _MAX_BAN_SECONDS:
        raise ValueError(f"{text!r} is not a time such as 90, 30m, 12h or 7d")
    return seconds


class Commands:
    def __init__(
        self,
        lobby: Lobby,
        parts: Mapping[str, IPart],
        reload: Callable[[], Awaitable[str]],
    ) -> None:
        self._lobby = lobby
        self._parts = parts
        self._own: dict[str, Callable[..., Any]] = {
            "status": self._status,
            "ban": self._ban,
            "unban": self._unban,
            "remove": self._remove,
            "why": self._why,
            "reload": reload,
        }

    async def run(self, name: str, *arguments: str) -> str:
        commands = {
            k: v for part in self._parts.values() for k, v in part.commands().items()
        }
        commands |= self._own
        if name not in commands:
            raise CommandError(
                f"unknown command; choose from {', '.join(sorted(commands))}"
            )
        signature = inspect.signature(commands[name])
        try:
            signature.bind(*arguments)
        except TypeError:
            parameters = signature.parameters.values()
            needed = (x.name.upper() for x in parameters if x.default is x.empty)
            raise CommandError(" ".join(["usage:", name, *needed])) from None
        answer: str = await maybeDeferred(commands[name], *arguments)
        if name not in ("status", "why", "reload"):
            _log.info("Admin: {answer}", answer=printable(answer))
        return answer

    def _status(self) -> str:
        lobby, report = self._lobby, health(self._parts)
        counts = ", ".join(
            f"{n} {name}" for name, n in sorted(lobby.registry.counts.items())
        )
        lines = [f"status: {report['status']}", f"listings: {len(lobby.registry)}"]
        lines[-1] += f" ({counts})" if counts else ""
        for name, part in self._parts.items():
            state = report["parts"][name]
            lines.append(f"{name}: {state['status']} {state['detail']}".strip())
            if more := part.commands().get("status"):
                lines += [f"  {line}" for line in more().splitlines()]
        lines += [f"banned: {self._describe(ban)}" for ban in lobby.guard.bans]
        return "\n".join(lines)

    def _describe(self, ban: Ban) -> str:
        if ban.until is None:
            return f"{ban.network} ({ban.reason})"
        end = datetime.fromtimestamp(self._lobby.unix_time(ban.until), UTC)
        return f"{ban.network} ({ban.reason}) until {end:%Y-%m-%d %H:%M:%S} UTC"

    def _ban(self, cidr: str, reason: str = "", duration: str = "") -> str:
        with suppress(ValueError):
            second = parse_network(reason.strip())
            raise CommandError(f"ban one range at a time; {second} is not a reason")
        lobby, until = self._lobby, None
        if duration:
            until = lobby.reactor.seconds() + _parsed(_duration, duration)
        reason = printable(reason.strip()) or "no reason given"
        ban = Ban(_parsed(parse_network, cidr), reason, lobby.wall(), until)
        lobby.guard.bans.add(ban)
        return f"banned {self._describe(ban)}"

    def _unban(self, cidr: str) -> str:
        bans, network = self._lobby.guard.bans, _parsed(parse_network, cidr)
        if bans.get(network) is None:
            raise CommandError(
                f"there is no ban on just {network}; status lists the bans"
            )
        bans.lift(network)
        return f"unbanned {network}"

    def _remove(self, id: str) -> str:
        registry = self._lobby.registry
        listing = registry.get(int(id)) if id.isdecimal() and len(id) < 12 else None
        if listing is None:
            raise CommandError(f"there is no listing {id}")
        entry = registry.entry(identity(listing))
        if entry and entry.claims[0].hosted:
            raise CommandError(f"listing {id} is a gamelobby server's own game")
        registry.remove(int(id), REMOVED)
        return f"removed listing {id}"

    def _why(self, address: str) -> str:
        source = self._lobby.guard.source(_parsed(parse_host, address))
        return diagnosis_text(diagnose(self._lobby, source))
