"""The certificate's files, and an operator's mistakes with them."""

from datetime import datetime
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import Encoding
from twisted.internet.endpoints import TCP4ClientEndpoint
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.ssl import CertificateOptions
from twisted.protocols.tls import TLSMemoryBIOFactory

from gamelobby.errors import ConfigError
from tests.support import get
from tests.web.certificates import Issued

ISSUER = Issued("issuer")
LEAF = Issued("localhost", ISSUER)


@pytest.fixture
def serve(net, tmp_path):
    def start(cert, key):
        options = ["--no-potato", "--http-tls-port=8443"]
        for name, content in (("cert", cert), ("key", key)):
            if content is not None:
                (tmp_path / f"{name}.pem").write_bytes(content)
                options.append(f"--http-{name}={tmp_path / name}.pem")
        return net.serve(*options)

    return start


def http_health(net, server):
    return get(net, server, "/healthz").json()["parts"]["http"]


def as_on_windows(pem):
    return b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n")


@pytest.mark.parametrize(
    ("cert", "key"),
    [
        (LEAF.pem + ISSUER.pem, LEAF.key()),
        (LEAF.key() + LEAF.pem + ISSUER.pem, None),
        (as_on_windows(LEAF.pem + ISSUER.pem), as_on_windows(LEAF.key())),
        (b"subject=CN = localhost\n" + LEAF.pem + b"\n\n", LEAF.key().strip()),
    ],
    ids=["two files", "one file", "windows", "with notes"],
)
def test_files_as_people_save_them_are_read(net, serve, cert, key):
    assert http_health(net, serve(cert, key))["status"] == "ok"


@pytest.mark.parametrize(
    ("cert", "key", "message"),
    [
        (None, LEAF.key(), "http-tls-port needs http-cert"),
        (LEAF.pem, None, "cert.pem holds no private key"),
        (LEAF.key(), LEAF.pem, "cert.pem holds no certificate"),
        (LEAF.pem, ISSUER.key(), "key.pem is not that of the first certificate"),
        (ISSUER.pem + LEAF.pem, LEAF.key(), "is not that of the first certificate"),
        (LEAF.pem, LEAF.key(b"secret"), "key.pem must not have a passphrase"),
    ],
    ids=["no cert", "no key", "swapped", "wrong key", "wrong order", "passphrase"],
)
def test_a_mistake_in_the_files_is_named(serve, cert, key, message):
    with pytest.raises(ConfigError, match=message):
        serve(cert, key)


def test_a_mistake_in_the_options_is_named(net, tmp_path):
    cert = f"--http-cert={tmp_path}/missing.pem"
    with pytest.raises(ConfigError, match="need http-tls-port"):
        net.serve(cert)
    with pytest.raises(ConfigError, match=r"cannot read .*missing\.pem: No such file"):
        net.serve(cert, "--http-tls-port=8443")


def presented(net, server):
    host, client = net.host(), Protocol()
    factory = Factory.forProtocol(lambda: client)
    secured = TLSMemoryBIOFactory(CertificateOptions(), True, factory, host)
    net.run(TCP4ClientEndpoint(host, server.address, 8443).connect(secured))
    net.advance(0.5)
    certificate = client.transport.getHandle().get_peer_certificate(
        as_cryptography=True
    )
    client.transport.transport.abortConnection()
    return certificate.public_bytes(Encoding.PEM)


NEW = Issued("localhost", ISSUER)
EARLY = Issued("localhost", ISSUER, begins=datetime(2119, 1, 1))
LATE = Issued("localhost", ISSUER, expires=datetime(1970, 1, 1, 0, 0, 1))


@pytest.mark.parametrize(
    ("cert", "key", "why"),
    [
        (NEW.pem + ISSUER.pem, LEAF.key(), "is not that of the first certificate"),
        (NEW.pem + ISSUER.pem[:-30], NEW.key(), "is cut short"),
        (NEW.pem, NEW.key(), "is cut short"),
        (EARLY.pem + ISSUER.pem, EARLY.key(), "is not valid yet"),
        (LATE.pem + ISSUER.pem, LATE.key(), "has expired"),
        (LEAF.pem + ISSUER.pem, b"junk", "holds no private key"),
    ],
    ids=["old key", "cut", "no issuer", "early", "late", "broken key"],
)
def test_a_bad_renewal_leaves_the_old_certificate_until_it_is_mended(
    net, serve, tmp_path, log, cert, key, why
):
    def install(cert, key):
        (tmp_path / "cert.pem").write_bytes(cert)
        (tmp_path / "key.pem").write_bytes(key)
        net.advance(30)
        return presented(net, server), http_health(net, server)["status"]

    server = serve(LEAF.pem + ISSUER.pem, LEAF.key())
    assert install(cert, key) == (LEAF.pem, "degraded")
    (warning,) = log.containing("Kept the old certificate")
    assert why in warning
    assert install(NEW.pem + ISSUER.pem, NEW.key()) == (NEW.pem, "ok")


def test_a_key_that_only_root_may_read_is_trouble_once_it_is_renewed(
    net, serve, tmp_path, monkeypatch
):
    def read_bytes(path, real=Path.read_bytes):
        if path.name == "key.pem":
            raise PermissionError(13, "Permission denied")
        return real(path)

    server = serve(LEAF.pem, LEAF.key())
    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    net.advance(30)
    assert http_health(net, server)["status"] == "ok"
    (tmp_path / "cert.pem").write_bytes(NEW.pem)
    net.advance(30)
    assert http_health(net, server)["status"] == "degraded"


def test_an_expired_certificate_shows_in_health(net, serve):
    leaf = Issued("localhost", ISSUER, expires=datetime(1970, 1, 1, 0, 1))
    server = serve(leaf.pem, leaf.key())
    net.advance(61)
    assert http_health(net, server) == {
        "status": "degraded",
        "detail": "the certificate has expired",
    }
