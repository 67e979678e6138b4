"""Where Redis is, and how to be let in."""

import re
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import attrs
from cryptography import x509
from OpenSSL.crypto import X509
from twisted.internet.ssl import Certificate, trustRootFromCertificates

from gamelobby.config import setting
from gamelobby.errors import ConfigError


@attrs.frozen
class RedisAddress:
    """
    A Redis URL, taken apart.

    :ivar credentials: The arguments of ``AUTH``, if any. The password is the last.
    :ivar user: The user that the URL names, if it does.
    """

    host: str
    port: int
    tls: bool
    database: int
    credentials: tuple[bytes, ...] = attrs.field(repr=False)
    user: bytes = attrs.field(repr=False)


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
                unquote_to_bytes(url.username or ""),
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
    """The settings for sharing one list between several nodes."""

    redis: RedisAddress | None = setting(
        None,
        "Share the list with other nodes, through redis:// or rediss://.",
        metavar="URL",
        parse=_parse_url,
        secret=True,
    )
    redis_password_file: Path | None = setting(
        None, "A file that holds Redis's password, instead of the URL.", metavar="FILE"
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

    def read_address(self) -> RedisAddress:
        """Return where Redis is, with the password from its file if there is one."""
        assert self.redis is not None
        if (path := self.redis_password_file) is None:
            return self.redis
        try:
            password = path.read_text("utf-8-sig").strip().encode()
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", "it is not UTF-8")
            raise ConfigError(
                f"redis-password-file: cannot read {path}: {why}"
            ) from None
        if not password:
            raise ConfigError(f"redis-password-file: {path} is empty")
        credentials = tuple(filter(None, (self.redis.user, password)))
        return attrs.evolve(self.redis, credentials=credentials)

    def read_trust_root(self) -> object:
        """Return the authorities in ``--redis-ca``, or ``None`` for the system's."""
        if self.redis_ca is None:
            return None
        try:
            found = x509.load_pem_x509_certificates(self.redis_ca.read_bytes())
        except (OSError, ValueError):
            why = f"cannot read a certificate from {self.redis_ca}"
            raise ConfigError(why) from None
        return trustRootFromCertificates(
            [Certificate(X509.from_cryptography(each)) for each in found]
        )
