"""HTTPS, with a certificate that can be renewed while the server runs."""

from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from OpenSSL import SSL
from twisted.internet.interfaces import IOpenSSLServerConnectionCreator
from twisted.internet.ssl import CertificateOptions
from twisted.logger import Logger
from twisted.protocols.tls import TLSMemoryBIOFactory, TLSMemoryBIOProtocol
from zope.interface import implementer

from gamelobby.errors import ConfigError
from gamelobby.interfaces import Health
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._site import LimitedSite

_log = Logger()


@implementer(IOpenSSLServerConnectionCreator)
class Certificate:
    """
    The site's certificate, chain and key, as they last were when they were good.

    They are first read before twistd gives up its privileges.

    :raises ConfigError: If they are not good then.
    """

    def __init__(self, settings: HTTPSettings) -> None:
        self._load(settings)
        self._renewal_failed = False

    def serverConnectionForTLS(self, tlsProtocol: Any) -> SSL.Connection:
        return self._options.serverConnectionForTLS(tlsProtocol)

    def reload(self, settings: HTTPSettings) -> None:
        """Read the files again. If they are not good, warn, and keep what we have."""
        try:
            self._load(settings)
        except ConfigError as error:
            _log.warn("Kept the old certificate: {error}", error=str(error))
            # Files that only root may read are a choice, and not a failed renewal.
            self._renewal_failed = not isinstance(error.__cause__, PermissionError)
        else:
            self._renewal_failed = False

    def health(self, now: float) -> Health:
        """Return the certificate's state at the Unix time *now*."""
        if now > self._expires:
            return Health("degraded", "the certificate has expired")
        if self._renewal_failed:
            return Health("degraded", "the certificate could not be renewed")
        return Health()

    def _load(self, settings: HTTPSettings) -> None:
        if settings.cert is None:
            raise ConfigError("http-tls-port needs http-cert")
        cert_file, key_file = settings.cert, settings.key or settings.cert
        (leaf, *issuers), key = _read_chain(cert_file), _read_key(key_file)
        if leaf.public_key() != key.public_key():
            raise ConfigError(
                f"the key in {key_file} is not that of the first certificate in"
                f" {cert_file}"
            )
        try:
            options = CertificateOptions(key, leaf, extraCertChain=issuers)
            # Otherwise each connection keeps 34 KiB of buffers, in use or not.
            options.getContext().set_mode(SSL.MODE_RELEASE_BUFFERS)
        except (SSL.Error, TypeError) as error:
            raise ConfigError(f"OpenSSL will not use {cert_file}: {error}") from None
        self._options = options
        self._expires = leaf.not_valid_after_utc.timestamp()


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from error


def _read_chain(file: Path) -> list[Any]:
    try:
        return x509.load_pem_x509_certificates(_read(file))
    except ValueError:
        raise ConfigError(f"{file} holds no certificate in PEM form") from None


def _read_key(file: Path) -> Any:
    try:
        # The key is the operator's own, and the test of its primes that is skipped
        # here would hold the game's tick for a large part of a second.
        return load_pem_private_key(
            _read(file), password=None, unsafe_skip_rsa_key_validation=True
        )
    except TypeError:
        raise ConfigError(f"the key in {file} must not have a passphrase") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ConfigError(f"{file} holds no private key in PEM form") from None


class _TLSInTurns(TLSMemoryBIOProtocol):
    """TLS that decrypts in its connection's turns, since handshakes are costly."""

    transport: Any
    wrappedProtocol: Any
    _unread = b""

    def dataReceived(self, bytes: bytes) -> None:
        self._unread += bytes
        self.transport.pauseProducing()
        self.wrappedProtocol.in_turn(self._decrypt)

    def _decrypt(self) -> None:
        data, self._unread = self._unread, b""
        if self.connected:
            self.transport.resumeProducing()
            TLSMemoryBIOProtocol.dataReceived(self, data)


def secured(site: LimitedSite, certificate: Certificate) -> TLSMemoryBIOFactory:
    """Return a factory that serves *site* over TLS."""
    factory = TLSMemoryBIOFactory(certificate, False, site, site.reactor)
    factory.protocol = _TLSInTurns
    return factory
