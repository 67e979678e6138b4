"""The client's side of TLS: whom it trusts, and why it refused a certificate."""

import ssl
import sys
from datetime import UTC, datetime
from typing import Any

from OpenSSL import SSL
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.ssl import (
    Certificate,
    optionsForClientTLS,
    platformTrust,
    trustRootFromCertificates,
)
from twisted.protocols.tls import TLSMemoryBIOFactory, TLSMemoryBIOProtocol
from zope.interface import implementer


def _system_roots() -> Any:
    # The OpenSSL inside pyOpenSSL finds the roots only where Linux keeps them.
    # Python's own ssl module reads Windows's store, and its own file on macOS.
    if sys.platform in ("win32", "darwin"):
        roots = ssl.create_default_context().get_ca_certs(binary_form=True)
        if roots:
            return trustRootFromCertificates(map(Certificate.load, roots))
    return platformTrust()


@implementer(IOpenSSLClientConnectionCreator)
class Handshake:
    """
    Twisted's TLS options for one connection to *host*, and an account of its failure.

    Make it on a thread: reading the system's roots takes longer than a game's tick.
    """

    def __init__(self, clock: Any, host: str) -> None:
        self._options: Any = optionsForClientTLS(host, _system_roots())
        # Twisted reads the roots for its first connection, so make a spare one now.
        factory = TLSMemoryBIOFactory(self._options, True, Factory(), clock)
        self.clientConnectionForTLS(TLSMemoryBIOProtocol(factory, Protocol()))

    def clientConnectionForTLS(self, tlsProtocol: Any) -> Any:
        self._connection: SSL.Connection = self._options.clientConnectionForTLS(
            tlsProtocol
        )
        return self._connection

    def explain(self, error: SSL.Error) -> str:
        """
        Say why the handshake failed.

        OpenSSL's error does not say what is wrong with a certificate, so the dates in
        the chain are checked here.
        """
        if "certificate verify failed" not in str(error):
            match error.args:
                case [[*_, (_, _, str(reason))]]:
                    return f"TLS failed: {reason}"
            return "TLS failed"
        now = datetime.now(UTC)
        for each in self._connection.get_peer_cert_chain() or ():
            certificate = each.to_cryptography()
            start = certificate.not_valid_before_utc
            end = certificate.not_valid_after_utc
            if now > end:
                return f"the certificate expired on {end:%Y-%m-%d}"
            if now < start:
                return f"the certificate is not valid until {start:%Y-%m-%d}"
        return "the certificate is not signed by an authority that this system trusts"
