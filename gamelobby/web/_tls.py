"""HTTPS, with a certificate that can be renewed while the server runs."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from OpenSSL import SSL
from twisted.application.service import Service
from twisted.internet.interfaces import IOpenSSLServerConnectionCreator, IReactorTime
from twisted.internet.ssl import CertificateOptions
from twisted.logger import Logger
from twisted.protocols.tls import TLSMemoryBIOFactory, TLSMemoryBIOProtocol
from zope.interface import implementer

from gamelobby.errors import ConfigError
from gamelobby.interfaces import Health
from gamelobby.tools import Periodic
from gamelobby.web._connection import Steps
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._site import Site

_log = Logger()

_CHECK_SECONDS = 10


@implementer(IOpenSSLServerConnectionCreator)
class Certificate(Service):
    """
    The site's certificate, chain and key, as they last were when they were good.

    The files are first read before twistd gives up its privileges, and then every
    ten seconds.

    :param wall: Returns Unix time.
    :raises ConfigError: If they cannot be used at first. Bad dates then only show in
        :meth:`health`, since the lists should run even so.
    """

    def __init__(
        self, clock: IReactorTime, wall: Callable[[], float], settings: HTTPSettings
    ) -> None:
        self.settings = settings
        self._wall = wall
        self._timer = Periodic(clock, _CHECK_SECONDS, self._check)
        self._problem = ""
        self._chain: list[x509.Certificate] = []
        self._use(*map(_read, self._paths()))

    def startService(self) -> None:
        Service.startService(self)
        self._timer.start()

    def stopService(self) -> None:
        Service.stopService(self)
        self._timer.stop()

    def serverConnectionForTLS(self, tlsProtocol: Any) -> SSL.Connection:
        return self._options.serverConnectionForTLS(tlsProtocol)

    def health(self) -> Health:
        if fault := self._fault_in_dates(self._chain):
            return Health("degraded", f"the certificate {fault}")
        if self._problem:
            return Health("degraded", "the certificate could not be renewed")
        return Health()

    def renew(self) -> None:
        """Read the files again. If they are bad, raise ``ConfigError``."""
        chain_pem = self._pems[0]
        try:
            cert_file, key_file = self._paths()
            chain_pem = _read(cert_file)
            if (pems := (chain_pem, _read(key_file))) != self._pems:
                self._use(*pems)
                _log.info("Renewed the certificate")
        except ConfigError as error:
            # Files that only root may read are a choice, until one is seen to change.
            is_private = isinstance(error.__cause__, PermissionError)
            is_choice = is_private and chain_pem == self._pems[0]
            if not is_choice and str(error) != self._problem:
                self._problem = str(error)
                _log.warn("Kept the old certificate: {error}", error=self._problem)
            raise ConfigError(f"kept the old certificate: {error}") from None
        self._problem = ""

    def _check(self) -> None:
        with suppress(ConfigError):
            self.renew()

    def _paths(self) -> tuple[Path, Path]:
        if self.settings.cert is None:
            raise ConfigError("http-tls-port needs http-cert")
        return self.settings.cert, self.settings.key or self.settings.cert

    def _use(self, chain_pem: bytes, key_pem: bytes) -> None:
        cert_file, key_file = self._paths()
        chain, key = _parse_chain(chain_pem, cert_file), _parse_key(key_pem, key_file)
        leaf, *issuers = chain
        if leaf.public_key() != key.public_key():
            raise ConfigError(
                f"the key in {key_file} is not that of the first certificate in"
                f" {cert_file}"
            )
        if self._chain and (fault := self._fault_in_dates(chain)):
            raise ConfigError(f"the certificate in {cert_file} {fault}")
        if len(self._chain) > 1 and not issuers and leaf.issuer != leaf.subject:
            raise ConfigError(f"{cert_file} is cut short: it lacks the issuers")
        try:
            options = CertificateOptions(key, leaf, extraCertChain=issuers)
            # Otherwise each connection keeps 34 KiB of buffers, in use or not.
            options.getContext().set_mode(SSL.MODE_RELEASE_BUFFERS)
        except (SSL.Error, TypeError) as error:
            raise ConfigError(f"OpenSSL will not use {cert_file}: {error}") from None
        self._options, self._chain, self._pems = options, chain, (chain_pem, key_pem)

    def _fault_in_dates(self, chain: list[x509.Certificate]) -> str:
        # Further up, clients may know another way to a root than an expired link.
        for each in chain[:2]:
            if self._wall() < each.not_valid_before_utc.timestamp():
                return "is not valid yet"
            if self._wall() > each.not_valid_after_utc.timestamp():
                return "has expired"
        return ""


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from error


def _parse_chain(pem: bytes, file: Path) -> list[Any]:
    # The parser would pass over a last certificate that has no end.
    if pem.count(b"-----BEGIN CERTIFICATE") > pem.count(b"-----END CERTIFICATE-----"):
        raise ConfigError(f"{file} is cut short")
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise ConfigError(f"{file} holds no certificate in PEM form") from None


def _parse_key(pem: bytes, file: Path) -> Any:
    try:
        # The key is the operator's own, and the test of its primes that is skipped
        # here would hold the game's tick for a large part of a second.
        return load_pem_private_key(
            pem, password=None, unsafe_skip_rsa_key_validation=True
        )
    except TypeError:
        raise ConfigError(f"the key in {file} must not have a passphrase") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ConfigError(f"{file} holds no private key in PEM form") from None


class _TLS(TLSMemoryBIOProtocol):
    """TLS that shakes hands in the site's slices of time, since signing is slow."""

    transport: Any
    wrappedProtocol: Any

    def dataReceived(self, bytes: bytes) -> None:
        if self.getHandle().get_finished():
            TLSMemoryBIOProtocol.dataReceived(self, bytes)
        else:
            self.transport.pauseProducing()
            self.wrappedProtocol.run(self._shake_hands(bytes))

    def _shake_hands(self, data: bytes) -> Steps:
        self.transport.resumeProducing()
        TLSMemoryBIOProtocol.dataReceived(self, data)
        yield None


def secured(site: Site, certificate: Certificate) -> TLSMemoryBIOFactory:
    """Return a factory that serves *site* over TLS."""
    factory = TLSMemoryBIOFactory(certificate, False, site, site.reactor)
    factory.protocol = _TLS
    return factory
