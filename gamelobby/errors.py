"""What gamelobby raises. Each message is one line that a person can act on."""

__all__ = [
    "CommandError",
    "ConfigError",
    "Disconnected",
    "GamelobbyError",
    "LevelError",
    "MalformedDatagram",
    "Refused",
    "Unreachable",
    "UsageError",
]


class GamelobbyError(Exception):
    """The base of the errors below. None of them means a bug in gamelobby."""


class ConfigError(GamelobbyError):
    """The operator asked for something that cannot be done."""


class CommandError(GamelobbyError):
    """An admin command was refused."""


class UsageError(CommandError):
    """An admin command was given the wrong arguments."""


class MalformedDatagram(GamelobbyError):
    """A peer broke its protocol. The message never quotes the peer."""


class LevelError(GamelobbyError):
    """A level is missing, damaged, unsafe or unplayable."""


class Unreachable(GamelobbyError):
    """A host is unknown, refuses us or does not answer."""


class Refused(GamelobbyError):
    """A room's ``admit`` raises this to turn a guest away. The guest gets the text."""


class Disconnected(GamelobbyError):
    """A game server sent a player away."""
