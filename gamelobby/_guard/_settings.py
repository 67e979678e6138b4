"""Who is trusted, what may be listed, and how much may be sent."""

from collections.abc import Iterator

import attrs

from gamelobby._guard._addresses import (
    LOOPBACK,
    WILDCARDS,
    Network,
    Socket,
    parse_ban,
    parse_host,
    parse_network,
    split_host_port,
)
from gamelobby.config import setting
from gamelobby.errors import ConfigError
from gamelobby.text import name_key, parse_encoding


def _parse_trust(text: str) -> Network | None:
    return None if text.lower() == "none" else parse_network(text)


def _parse_reachable(text: str) -> str:
    host = parse_host(text)
    if host in WILDCARDS:
        raise ValueError(f"nobody can reach {host}")
    return host


def _parse_mapping(text: str) -> tuple[Network, str]:
    inner, equals, outer = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} is not INNER=OUTER")
    return parse_network(inner.strip()), _parse_reachable(outer.strip())


def _parse_name(text: str) -> str:
    if not name_key(text):
        raise ValueError(f"{text!r} has no visible character")
    return text


def _parse_official(text: str) -> Socket:
    try:
        host, port = split_host_port(text, 0)
        return parse_host(host), port
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address and a port") from None


@attrs.frozen(kw_only=True)
class GuardSettings:
    """The settings about addresses, names and limits, which all protocols share."""

    trust: tuple[Network, ...] = setting(
        LOOPBACK,
        "A range that is exempt from quotas, counts as proven and may read"
        " /metrics, or 'none'. Replaces the default, which is loopback over UDP and"
        " nobody over HTTP.",
        metavar="CIDR",
        parse=_parse_trust,
        live=True,
    )
    allow_game: tuple[str, ...] = setting(
        (), "List only these games, rather than any.", metavar="NAME", live=True
    )
    deny_game: tuple[str, ...] = setting(
        (), "Never list this game.", metavar="NAME", parse=_parse_name, live=True
    )
    hide_name: tuple[str, ...] = setting(
        (),
        "Keep names that match this off every list, and refuse such nicks. In it,"
        " * is any text and ? is any one character.",
        metavar="PATTERN",
        parse=_parse_name,
        live=True,
    )
    ban: tuple[Network, ...] = setting(
        (), "Shut this range out.", metavar="CIDR", parse=parse_ban, live=True
    )
    official: tuple[Socket, ...] = setting(
        (),
        "Mark the game at this IP address and port, put it first and keep its place.",
        metavar="HOST:PORT",
        parse=_parse_official,
        live=True,
    )
    text_encoding: str = setting(
        "utf-8",
        "The encoding of the names that games announce.",
        metavar="NAME",
        parse=parse_encoding,
    )
    public_address: tuple[str, ...] = setting(
        (),
        "Where other machines reach the games on this one; one for each family.",
        metavar="ADDR",
        parse=_parse_reachable,
    )
    no_hairpin: bool = setting(
        False,
        "Give askers on the LAN the address that they contacted, for a router that"
        " does not let them reach the public address.",
    )
    map_address: tuple[tuple[Network, str], ...] = setting(
        (),
        "Show games at a private address or range to outsiders as OUTER.",
        metavar="INNER=OUTER",
        parse=_parse_mapping,
    )
    max_listings: int = setting(16384, "Listings in all.", live=True)
    max_address_listings: int = setting(32, "Listings for each address.", live=True)
    list_burst: int = setting(
        128 * 1024,
        "List bytes that one address may be sent at once.",
        metavar="BYTES",
        low=2048,
        live=True,
    )
    list_rate: int = setting(
        4 * 1024, "List bytes a second for each address.", metavar="BYTES", live=True
    )
    list_total_rate: int = setting(
        2 * 1024 * 1024,
        "List bytes a second in all.",
        metavar="BYTES",
        low=2048,
        live=True,
    )

    def __attrs_post_init__(self) -> None:
        if len({":" in a for a in self.public_address}) < len(self.public_address):
            raise ConfigError("public-address: give at most one for each family")

    @property
    def trust_is_default(self) -> bool:
        """Whether ``--trust`` was left out, as against given with the same ranges."""
        return self.trust is LOOPBACK

    def doubts(self) -> Iterator[str]:
        """Yield a sentence for each value that is valid, but probably a mistake."""
        for key, names in (
            ("allow-game", self.allow_game),
            ("deny-game", self.deny_game),
        ):
            for name in names:
                if "," in name:
                    yield f'{key} "{name}" is one name; give each game separately'
        for pattern in self.hide_name:
            if "[[]" in pattern:
                yield f'hide-name "{pattern}" has [[], where a bracket is just ['
        for network in self.trust:
            if network.prefixlen == 0:
                yield f"trust {network} exempts everyone from the limits for an address"
