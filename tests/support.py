"""Raw sockets on the simulated network, and other things that many tests need."""

import http.client
import io
import json
import os
import shutil
import sys
import zipfile
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client import generate_latest
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.protocol import DatagramProtocol, Protocol

from gamelobby.registry import Listing
from tests.net.routers import Network

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

TRACK = b"laps = 1\npoints = [[100, 100], [500, 100], [300, 400]]\n"


@contextmanager
def simulated(*args, **kwargs):
    """A Network that must be left with no timer running."""
    with Network(*args, **kwargs) as network:
        yield network
    network.advance(0.5)
    assert not (left := network.host().getDelayedCalls()), [str(c) for c in left]


def program(name):
    """Find a system program. Without it, skip; but in CI, fail."""
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/games", "/usr/sbin"])
    if found := shutil.which(name, path=path):
        return found
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"{name} is not installed")


def self_signed(host, first=2020, last=2120):
    """Return a certificate that is valid between two years, and its key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    dates = datetime(first, 1, 1), datetime(last, 1, 1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
        .sign(key, hashes.SHA256())
    )
    form = serialization.Encoding.PEM
    secret = key.private_bytes(
        form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(form) + secret


def make_zip(members, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            info = zipfile.ZipInfo(name) if isinstance(name, str) else name
            archive.writestr(info, content, method)
    return buffer.getvalue()


def level_zip(padding=0, mark=b"x"):
    return make_zip({"track.toml": TRACK, "padding": mark * padding})


class Socket(DatagramProtocol):
    """A UDP socket that talks to one of a simulated server's ports."""

    noisy = False

    def __init__(self, net, server, protocol, address=None, port=0):
        self.net = net
        self.to = (server.address, server.ports[protocol])
        self.inbox = []
        host = net.host(address)
        self.host, self.port = host.address, host.listenUDP(port, self).getHost().port

    def datagramReceived(self, datagram, addr):
        self.inbox.append(datagram)

    def send(self, datagram):
        self.transport.write(datagram, self.to)

    def take(self, wait=0):
        self.net.advance(wait)
        received, self.inbox = self.inbox, []
        return received

    def ask(self, datagram, wait=0.1):
        self.send(datagram)
        return self.take(wait)


class Connection(Protocol):
    """A TCP connection to a simulated server's HTTP port."""

    def __init__(self, net, server, address=None, port=28080):
        self.net = net
        self.received = b""
        self.closed = False
        endpoint = TCP4ClientEndpoint(net.host(address), server.address, port)
        net.run(connectProtocol(endpoint, self))

    def dataReceived(self, data):
        self.received += data

    def connectionLost(self, reason):
        self.closed = True

    def request(self, path, method="GET", **headers):
        lines = [f"{method} {path} HTTP/1.1", "Host: test"]
        lines += [f"{k.replace('_', '-')}: {v}" for k, v in headers.items()]
        self.transport.write("\r\n".join([*lines, "", ""]).encode())
        return self

    def response(self, method="GET"):
        self.net.until(lambda: self.closed, timeout=1000)
        source = SimpleNamespace(makefile=lambda mode: io.BytesIO(self.received))
        with http.client.HTTPResponse(source, method=method) as response:
            response.begin()
            body = response.read()
        return SimpleNamespace(
            status=response.status,
            headers=response.headers,
            body=body,
            json=lambda: json.loads(body),
        )


def get(net, server, path, address=None, method="GET", **headers):
    connection = Connection(net, server, address)
    return connection.request(path, method, Connection="close", **headers).response(
        method
    )


def games(net, server, address=None, query=""):
    return get(net, server, f"/api/games{query}", address).json()["games"]


def findings(net, server, address):
    """Return what /api/why tells the host at an address."""
    return get(net, server, "/api/why", address).json()["findings"]


def reasons(net, server, address):
    return [finding["reason"] for finding in findings(net, server, address)]


def metrics(server):
    """What /metrics would give a trusted address."""
    return generate_latest(server._assembly.parts["http"].monitoring).decode()


def metric(net, server, sample):
    text = metrics(server)
    (value,) = (x.split()[-1] for x in text.splitlines() if x.startswith(sample + " "))
    return float(value)


def game(name=b"Alice", title=b"Tetris", nettype=b"IPv4", players=1, status=b"wait"):
    return b"GAME:%b\t1.0\t%b\t%b\t%d\t8\t%b" % (title, name, nettype, players, status)


def fill(server, count, title=b"Tetris", first=0, **fields):
    """List many games at once, each at a public address of its own."""
    return [
        server.registry.publish(listing(n, game=title, **fields), 1800)
        for n in range(first, first + count)
    ]


def listing(n=0, **fields):
    usual = {"protocol": "ogc", "host": f"100.1.{n // 256}.{n % 256}", "port": 5000}
    return Listing(**{**usual, "game": b"Tetris", "name": b"game %d" % n, **fields})
