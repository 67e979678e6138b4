import itertools
import socket
from contextlib import ExitStack
from datetime import datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.e2e.process import Twistd


@pytest.fixture
def keep():
    """Close a socket, or stop a process, when the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def twistd(tmp_path):
    servers, numbers = [], itertools.count()

    def start(*options, **how):
        servers.append(Twistd(tmp_path / f"server{next(numbers)}", *options, **how))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
    for server in servers:
        assert "Traceback" not in server.log, server.log


@pytest.fixture
def ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    return "::1"


@pytest.fixture
def pem(tmp_path):
    """A self-signed certificate for localhost and its key, in one file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    dates = datetime(2020, 1, 1), datetime(2120, 1, 1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
        .sign(key, hashes.SHA256())
    )
    form, path = serialization.Encoding.PEM, tmp_path / "localhost.pem"
    secret = key.private_bytes(
        form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(form) + secret)
    return path
