"""Where Redis is."""

import re
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import attrs

from gamelobby.config import setting
from gamelobby.errors import ConfigError


@attrs.frozen
class RedisAddress:
    host: str
    port: int
    tls: bool
    database: int
    credentials: tuple[bytes, ...] = attrs.field(repr=False)


def _parse_url(text: str) -> RedisAddress:
    try:
        url = urlsplit(text)
        if url.scheme in ("redis", "rediss") and url.hostname and not url.query:
            words = (url.username, url.password) if url.password else (url.username,)
            return RedisAddress(
                url.hostname,
                url.port or 6379,
                url.scheme == "rediss",
                int(url.path.strip("/") or 0),
                tuple(unquote_to_bytes(word) for word in words if word),
            )
    except ValueError:
        pass  # Its message might quote the password.
    raise ValueError("expected redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]")


def _parse_prefix(text: str) -> str:
    if not re.fullmatch(r"[\w.:-]+", text, re.ASCII):
        raise ValueError("use only letters, digits and _ . : -")
    return text


@attrs.frozen(kw_only=True)
class ClusterSettings:
    redis: RedisAddress | None = setting(
        None,
        "Share the list with other nodes, through redis:// or rediss://.",
        metavar="URL",
        parse=_parse_url,
    )
    redis_prefix: str = setting(
        "gamelobby", "The start of every key.", metavar="TEXT", parse=_parse_prefix
    )
    redis_ca: Path | None = setting(
        None,
        "The PEM certificates to trust for rediss://, instead of the system's.",
        metavar="FILE",
    )

    def __attrs_post_init__(self) -> None:
        if self.redis_ca and self.redis and not self.redis.tls:
            raise ConfigError("redis-ca: it needs rediss://, as redis:// has no TLS")
