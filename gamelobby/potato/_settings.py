"""The ``[potato]`` table."""

from collections.abc import Mapping
from typing import Any

import attrs

from gamelobby.config import Located, PartSettings, setting, subtable
from gamelobby.potato._wire import DEFAULT_PORT

# The settings for which a world may have defaults of its own.
_WORLD_MAY_SET = ("max_players", "rooms", "rate", "send_rate", "round")
_OR_THE_WORLDS = " A world may have its own default."


class _Default(int):
    """A default, which can be told from the same number that an operator gave."""


@attrs.frozen(kw_only=True)
class PotatoSettings(PartSettings):
    """The game server's settings. Each field is a ``--potato-`` flag."""

    port: int = setting(DEFAULT_PORT, "The UDP port.", low=0, high=65535)
    name: str = setting(
        "gamelobby", "The game's name on lists.", metavar="NAME", live=True
    )
    world: Located = setting(
        Located("racer"),
        "The rules: a plugin's name, or module:attribute.",
        metavar="WORLD",
    )
    level: tuple[str, ...] = setting(
        (),
        "A level in the rotation. By default, all that the world can play.",
        metavar="NAME",
        live=True,
    )
    round: float | None = setting(
        None,
        "Change level after this long with players, if the world has not yet.",
        metavar="S",
        low=0.1,
        live=True,
    )
    rate: float = setting(
        _Default(60), "Steps a second." + _OR_THE_WORLDS, metavar="HZ", high=1000
    )
    send_rate: float | None = setting(
        None,
        "States a second, if there are to be fewer than steps.",
        metavar="HZ",
        high=1000,
        live=True,
    )
    rooms: int = setting(
        _Default(1),
        "The most rooms open at once." + _OR_THE_WORLDS,
        high=4096,
        live=True,
    )
    max_players: int = setting(
        _Default(16), "Seats in one room." + _OR_THE_WORLDS, high=65535, live=True
    )
    max_address_players: int = setting(8, "Seats for each address.", live=True)
    max_address_rooms: int = setting(
        2, "Private rooms for each address.", low=0, live=True
    )
    # CONNECT draws three frames, so fewer would let nobody in.
    unproven_ratio: int = setting(
        3,
        "Frames out for each frame in, until a peer answers PING.",
        low=3,
        high=60,
        live=True,
    )
    timeout: float = setting(
        15, "Drop a player after this much silence.", metavar="S", low=0.1, live=True
    )
    loading_timeout: float = setting(
        120, "The same, while a player is loading.", metavar="S", low=0.1, live=True
    )
    loading_limit: float = setting(
        600, "The longest that loading may take.", metavar="S", low=0.1, live=True
    )
    resume: int = setting(
        60,
        "The longest that a seat is held after a time-out, for a player who asked.",
        metavar="S",
        low=0,
        high=86400,
        live=True,
    )
    no_checksum: bool = setting(False, "Accept any checksum.", live=True)
    #: An instance of the world's own ``settings`` class, if it has one.
    world_settings: Any = subtable("world", "The game's world")


def check_defaults(defaults: object) -> Mapping[str, float]:
    """Return a world's ``defaults``, or raise ``ValueError``."""
    if not isinstance(defaults, Mapping) or set(defaults) - set(_WORLD_MAY_SET):
        raise ValueError(f"its defaults may have only {', '.join(_WORLD_MAY_SET)}")
    for key, value in defaults.items():
        whole = key in ("max_players", "rooms")
        if not (isinstance(value, int if whole else int | float) and value > 0):
            kind = "whole number" if whole else "number"
            raise ValueError(f"its default for {key} must be a positive {kind}")
    return defaults


def with_defaults(
    settings: PotatoSettings, defaults: Mapping[str, float], world_settings: type | None
) -> PotatoSettings:
    """Return *settings*, with a world's defaults for all that was not given."""
    fields = attrs.fields_dict(PotatoSettings)
    changes: dict[str, Any] = {
        key: value
        for key, value in defaults.items()
        if getattr(settings, key) is fields[key].default
    }
    if world_settings and settings.world_settings is None:
        changes["world_settings"] = world_settings()
    return attrs.evolve(settings, **changes)
