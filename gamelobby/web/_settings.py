"""The ``[http]`` table."""

from pathlib import Path

import attrs

from gamelobby._guard import Network, parse_network
from gamelobby.config import PartSettings, setting


@attrs.frozen(kw_only=True)
class HTTPSettings(PartSettings):
    """Where the site listens, whom it believes, and its limits."""

    port: int | None = setting(
        None,
        "The TCP port. By default, the number of the game's port.",
        low=0,
        high=65535,
    )
    tls_port: int | None = setting(
        None, "A TCP port for HTTPS, on the same interfaces.", low=0, high=65535
    )
    cert: Path | None = setting(
        None,
        "The certificate with its chain, as PEM. A renewal is noticed.",
        metavar="FILE",
        live=True,
    )
    key: Path | None = setting(
        None,
        "Its private key, if that is not in the same file.",
        metavar="FILE",
        live=True,
    )
    endpoint: tuple[str, ...] = setting(
        (),
        "A Twisted endpoint to listen on instead: a unix socket, systemd or haproxy.",
        metavar="ENDPOINT",
    )
    proxy: tuple[Network, ...] = setting(
        (),
        "A proxy whose X-Forwarded-For or PROXY header is believed.",
        metavar="CIDR",
        parse=parse_network,
        live=True,
    )
    max_connections: int = setting(
        1024, "Connections in all; one with TLS counts as three.", live=True
    )
    max_address_connections: int = setting(
        16, "Connections for each address.", live=True
    )
    max_streams: int = setting(256, "Event streams in all.", live=True)
    max_address_streams: int = setting(4, "Event streams for each address.", live=True)
    header_timeout: float = setting(
        10, "The time allowed for a request's headers.", metavar="S", low=0.1, live=True
    )
    stall_timeout: float = setting(
        60,
        "End a response that has not moved for this long.",
        metavar="S",
        low=0.1,
        live=True,
    )
