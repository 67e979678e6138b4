"""The ``[potato]`` table."""

import attrs

from gamelobby.config import PartSettings, setting
from gamelobby.potato._wire import DEFAULT_PORT


@attrs.frozen(kw_only=True)
class PotatoSettings(PartSettings):
    port: int = setting(DEFAULT_PORT, "The UDP port.", low=0, high=65535)
    name: str = setting(
        "gamelobby", "The game's name on lists.", metavar="NAME", live=True
    )
    world: str = setting(
        "racer", "The rules: a plugin's name, or module:attribute.", metavar="WORLD"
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
    rate: float = setting(60, "Steps and states a second.", metavar="HZ", high=1000)
    max_players: int = setting(16, "Seats.", high=65535, live=True)
    max_address_players: int = setting(4, "Seats for each address.", live=True)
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
    no_checksum: bool = setting(False, "Accept any checksum.", live=True)
