"""Finding and running the commands of ``gamelobby admin``."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any

from twisted.internet.defer import maybeDeferred
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from gamelobby.errors import CommandError, UsageError
from gamelobby.interfaces import Answer, IPart
from gamelobby.tools import BoundedLog

Command = Callable[..., Any]

_log = Logger("gamelobby.admin")

# What stands before the dot in the full names of the server's own commands.
_OWN = "lobby"
# These short names always mean the server's own commands.
_RESERVED = ("ban", "reload", "remove", "status", "unban", "why")
# These commands change nothing, or write their own line.
_UNLOGGED = {f"{_OWN}.{name}" for name in ("list", "reload", "top", "why")}
# The parameters that the command line fills from a flag.
_FLAGS = {"reason": "--reason", "duration": "--for"}
_LOGGED_CHARACTERS = 1000
# The log has room for a script that loads a list of bans, but not for a runaway one.
_LINES_A_MINUTE = 1000


async def ask(command: Command, *arguments: str, **options: str) -> Answer:
    """Call a command, and return an Answer even if the command returns plain text."""
    result = await maybeDeferred(command, *arguments, **options)
    if isinstance(result, Answer):
        return result
    return Answer({"text": result or ""}, itemgetter("text"))


def text_of(answer: Answer) -> str:
    """Lay an answer out for people."""
    return answer.render(answer.data)


class Commands:
    """
    The table of admin commands: the server's own, and those of each part.

    Every command has a full name, such as ``potato.kick``. Its short name leads to
    the last part that offers it, so a plugin's command keeps working when a later
    release brings one of the same name.

    :ivar log: The log of the commands that changed something.
    """

    def __init__(
        self,
        clock: IReactorTime,
        own: Mapping[str, Command],
        parts: Mapping[str, IPart],
    ) -> None:
        self._own = own
        self._parts = parts
        # This log is not the lobby's, so that strangers cannot crowd its lines out.
        self.log = BoundedLog(clock, _log, _LINES_A_MINUTE, _LINES_A_MINUTE)

    def _offers(self) -> dict[str, dict[str, Command]]:
        """Return each short name's commands by full name. The last one has the name."""
        offers = {name: {f"{_OWN}.{name}": own} for name, own in self._own.items()}
        for owner, part in self._parts.items():
            for name, command in part.commands().items():
                new, old = {f"{owner}.{name}": command}, offers.get(name, {})
                offers[name] = new | old if name in _RESERVED else old | new
        return offers

    def clashes(self) -> Iterator[str]:
        """Yield a sentence for each short name that several commands want."""
        for name, (*others, holder) in self._offers().items():
            if others and name != "status":
                yield (
                    f"The admin command {name} means {holder};"
                    f" give the full name for {' or '.join(others)}"
                )

    def _find(self, name: str) -> tuple[str, Command]:
        offers = self._offers()
        if name in offers:
            return offers[name].popitem()
        if command := offers.get(name.partition(".")[2], {}).get(name):
            return name, command
        raise CommandError(f"unknown command; choose from {', '.join(sorted(offers))}")

    async def answer(self, name: str, /, *arguments: str, **options: str) -> Answer:
        """
        Run a command, and log what it did.

        :param options: Values for the command's parameters of those names.
        :raises CommandError: If the command is unknown, misused or refused.
        """
        full_name, command = self._find(name)
        signature = inspect.signature(command)
        # The client sends this with any command named backup, even a plugin's.
        if full_name != f"{_OWN}.backup":
            options.pop("staging", None)
        try:
            signature.bind(*arguments, **options)
        except TypeError:
            raise UsageError(f"usage: {_usage(name, signature)}") from None
        answer = await ask(command, *arguments, **options)
        if full_name not in _UNLOGGED and not full_name.endswith(".status"):
            flags = [
                f"{_FLAGS[key]} {options[key]}" for key in _FLAGS if key in options
            ]
            typed = " ".join([name, *arguments, *flags]).strip()
            self.log.info(
                None,
                "Admin: {answer} (command: {command})",
                answer="; ".join(text_of(answer).splitlines())[:_LOGGED_CHARACTERS],
                command=typed[:_LOGGED_CHARACTERS],
            )
        return answer


def _usage(name: str, signature: inspect.Signature) -> str:
    words = [name]
    for each in signature.parameters.values():
        if each.name in _FLAGS and each.default is not each.empty:
            words.append(f"[{_FLAGS[each.name]} {each.name.upper()}]")
        elif each.kind is each.VAR_POSITIONAL:
            words.append(f"[{each.name.upper()}...]")
        elif each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            needed = each.default is each.empty
            words.append(each.name.upper() if needed else f"[{each.name.upper()}]")
    return " ".join(words)
