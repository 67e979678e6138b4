"""The ``[ogc]`` table."""

import attrs

from gamelobby.config import PartSettings, setting
from gamelobby.net import split_host_port
from gamelobby.ogc._wire import DEFAULT_PORT

# BomberClone writes past the end of a table from its 65th entry on.
_KNOWN_CAPS = {b"bomberclone": 64}


def _parse_cap(text: str) -> tuple[bytes, int]:
    game, _, count = text.rpartition("=")
    if not game.strip() or not count.strip().isdecimal() or not int(count):
        raise ValueError(f"{text!r} is not GAME=N")
    return game.strip().encode().lower(), int(count)


@attrs.frozen(kw_only=True)
class OGCSettings(PartSettings):
    """The settings of an :class:`OGCServer`."""

    port: int = setting(DEFAULT_PORT, "The UDP port.", low=0, high=65535)
    expiry: float = setting(
        1800,
        "Drop a game after this long without a GAME or an answer to a probe.",
        metavar="S",
        low=0.01,
        live=True,
    )
    watch: float = setting(
        600,
        "Send updates for this long after a request.",
        metavar="S",
        low=0.01,
        live=True,
    )
    announce: tuple[tuple[str, int], ...] = setting(
        (),
        "Also list the games that this process hosts on another OGC server.",
        metavar="HOST:PORT",
        parse=lambda text: split_host_port(text, DEFAULT_PORT),
    )
    cap: tuple[tuple[bytes, int], ...] = setting(
        (),
        "The most entries that a game's browser can hold. BomberClone=64 is built in.",
        metavar="GAME=N",
        parse=_parse_cap,
    )
    max_watchers: int = setting(4096, "Watchers in all.", live=True)
    max_address_watchers: int = setting(8, "Watchers for each address.", live=True)

    @property
    def wanted(self) -> bool:
        return self.enabled or bool(self.announce)

    def cap_for(self, game: bytes) -> int | None:
        """Return how many entries a game's browser can hold, if that is limited."""
        return (_KNOWN_CAPS | dict(self.cap)).get(game)
