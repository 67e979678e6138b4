"""Who is trusted, what may be listed, and how much may be sent."""

import attrs

from gamelobby.config import setting
from gamelobby.errors import ConfigError
from gamelobby.net._address import LOOPBACK, Network, parse_host, parse_network


def _parse_trust(text: str) -> Network | None:
    return None if text.lower() == "none" else parse_network(text)


def _parse_reachable(text: str) -> str:
    host = parse_host(text)
    if host in ("0.0.0.0", "::"):
        raise ValueError(f"nobody can reach {host}")
    return host


def _parse_mapping(text: str) -> tuple[Network, str]:
    inner, equals, outer = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} is not INNER=OUTER")
    return parse_network(inner.strip()), _parse_reachable(outer.strip())


@attrs.frozen(kw_only=True)
class GuardSettings:
    trust: tuple[Network, ...] = setting(
        LOOPBACK,
        "A range that is exempt from quotas, counts as proven and may read"
        " /metrics, or 'none'. Replaces the default, which is loopback.",
        metavar="CIDR",
        parse=_parse_trust,
        live=True,
    )
    allow_game: tuple[str, ...] = setting(
        (), "List only these games, rather than any.", metavar="NAME", live=True
    )
    public_address: tuple[str, ...] = setting(
        (),
        "Where other machines reach the games on this one; one for each family.",
        metavar="ADDR",
        parse=_parse_reachable,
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
