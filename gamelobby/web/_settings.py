"""The ``[http]`` table."""

import attrs

from gamelobby.config import PartSettings, setting
from gamelobby.net._address import Network, parse_network


@attrs.frozen(kw_only=True)
class HTTPSettings(PartSettings):
    port: int | None = setting(
        None, "The TCP port. By default, the Potato port's number.", low=0, high=65535
    )
    endpoint: tuple[str, ...] = setting(
        (),
        "A Twisted endpoint to listen on instead, for TLS, a unix socket or systemd.",
        metavar="ENDPOINT",
    )
    proxy: tuple[Network, ...] = setting(
        (),
        "A proxy whose X-Forwarded-For is believed.",
        metavar="CIDR",
        parse=parse_network,
        live=True,
    )
    max_connections: int = setting(1024, "Connections in all.", live=True)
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
