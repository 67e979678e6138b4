"""The client's side of TLS."""

import ssl
import sys
from typing import Any

from twisted.internet.endpoints import wrapClientTLS
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.ssl import (
    Certificate,
    optionsForClientTLS,
    platformTrust,
    trustRootFromCertificates,
)
from twisted.protocols.tls import TLSMemoryBIOFactory, TLSMemoryBIOProtocol

from gamelobby.tools import in_thread


async def with_tls(reactor: Any, endpoint: Any, host: str) -> Any:
    """Wrap an endpoint, so that it accepts only a trusted certificate for *host*."""
    # Reading the system's roots takes longer than a game's tick.
    options = await in_thread(reactor, _options, reactor, host)
    return wrapClientTLS(options, endpoint, reactor)


def _options(clock: Any, host: str) -> Any:
    options = optionsForClientTLS(host, _system_roots())
    # Twisted reads the roots for its first connection, so make a spare one now.
    factory = TLSMemoryBIOFactory(options, True, Factory(), clock)
    options.clientConnectionForTLS(TLSMemoryBIOProtocol(factory, Protocol()))
    return options


def _system_roots() -> Any:
    # The OpenSSL inside pyOpenSSL finds the roots only where Linux keeps them.
    # Python's own ssl module reads Windows's store, and its own file on macOS.
    if sys.platform in ("win32", "darwin"):
        roots = ssl.create_default_context().get_ca_certs(binary_form=True)
        if roots:
            return trustRootFromCertificates(map(Certificate.load, roots))
    return platformTrust()
