"""Finding and running the commands of ``gamelobby admin``."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from twisted.internet.defer import maybeDeferred
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from gamelobby.errors import CommandError, ConfigError, UsageError
from gamelobby.interfaces import Answer, IPart
from gamelobby.tools import BoundedLog

Command = Callable[..., Any]

_log = Logger("gamelobby.admin")

# These commands change nothing, or write their own line.
_UNLOGGED = {
    *("status", "list", "recent", "refusals", "top", "why", "preview"),
    *("reload", "invite"),
}
# The parameters that the command line fills from a flag.
_FLAGS = {"reason": "--reason", "duration": "--for"}
LOG_LINE = "Admin: {answer} (command: {command})"
_LOGGED_CHARACTERS = 1000
# The log has room for a script that loads a list of bans, but not for a runaway one.
_LINES_A_MINUTE = 1000


def answer_of(text: str, /, **data: Any) -> Answer:
    """Return an answer whose text is already laid out."""
    return Answer(data, lambda data: text)


async def ask(command: Command, /, *arguments: str, **options: str) -> Answer:
    """Call a command, and return an Answer even if the command returns plain text."""
    result = await maybeDeferred(command, *arguments, **options) or ""
    return result if isinstance(result, Answer) else answer_of(result, text=result)


def text_of(answer: Answer) -> str:
    """Lay an answer out for people."""
    return answer.render(answer.data)


class Commands:
    """
    The table of admin commands: the server's own, and those of each part.

    A command also has a full name, such as ``lobby.ban``. A part's ``status`` has
    only that, since the server's own includes it.

    :ivar log: The log of the commands that changed something.
    :raises ConfigError: If two commands have one name.
    """

    def __init__(
        self,
        clock: IReactorTime,
        own: Mapping[str, Command],
        parts: Mapping[str, IPart],
    ) -> None:
        self._commands: dict[str, Command] = {}
        self._full_names: dict[str, str] = {}
        offers = {name: part.commands() for name, part in parts.items()}
        for owner, commands in {"lobby": own, **offers}.items():
            for name, command in commands.items():
                self._commands[full_name := f"{owner}.{name}"] = command
                first = self._full_names.setdefault(name, full_name)
                if first != full_name and name != "status":
                    why = f"the admin commands {first} and {full_name} have one name"
                    raise ConfigError(why)
        # This log is not the lobby's, so that strangers cannot crowd its lines out.
        self.log = BoundedLog(clock, _log, _LINES_A_MINUTE, _LINES_A_MINUTE)

    async def answer(
        self, name: str, /, *arguments: str, by: str = "", **options: str
    ) -> Answer:
        """
        Run a command, and log what it did.

        :param by: The moderator who asks, if it is not the operator. A command that
            has a parameter of this name is told.
        :param options: Values for the command's parameters of those names.
        :raises CommandError: If the command is unknown, misused or refused.
        """
        full_name = self._full_names.get(name, name)
        if (command := self._commands.get(full_name)) is None:
            known = ", ".join(sorted(self._full_names))
            raise CommandError(f"unknown command; choose from {known}")
        signature = inspect.signature(command)
        if by and "by" in signature.parameters:
            options["by"] = by
        try:
            signature.bind(*arguments, **options)
        except TypeError:
            raise UsageError(f"usage: {_usage(name, signature)}") from None
        answer = await ask(command, *arguments, **options)
        if full_name.partition(".")[2] not in _UNLOGGED:
            flags = [f"{_FLAGS[x]} {options[x]}" for x in _FLAGS if x in options]
            typed = " ".join([name, *arguments, *flags]).strip()
            self.log.info(
                None,
                LOG_LINE.replace("Admin", "Moderator {by}") if by else LOG_LINE,
                by=by,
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
