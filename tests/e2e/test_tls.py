"""HTTPS and the PROXY protocol, over real sockets."""

import json
import os
import re
import socket
import ssl
import struct

import pytest

from tests.e2e.process import eventually
from tests.support import level_zip
from tests.web.certificates import Issued

ROOT = Issued("root")
INTERMEDIATE = Issued("intermediate", ROOT)


def install(folder):
    """Write a new certificate as certbot would, and return it in DER form."""
    leaf = Issued("localhost", INTERMEDIATE)
    (folder / "fullchain.pem").write_bytes(leaf.pem + INTERMEDIATE.pem)
    (folder / "privkey.pem").write_bytes(leaf.key())
    return ssl.PEM_cert_to_DER_cert(leaf.pem.decode())


@pytest.fixture
def https(twistd, tmp_path):
    def start(*options, **how):
        server = twistd(
            "--http-tls-port=0",
            f"--http-cert={tmp_path / 'fullchain.pem'}",
            f"--http-key={tmp_path / 'privkey.pem'}",
            *options,
            **how,
        )
        for scheme in ("http", "https"):
            server.ports[scheme] = int(server.expect(rf"{scheme}://\S+:(\d+)/")[1])
        return server

    return start


def connect(server, host="127.0.0.1", source=None):
    """Shake hands as a client that knows only the root."""
    context = ssl.create_default_context(cadata=ROOT.pem.decode())
    address = (host, server.ports["https"])
    with socket.create_connection(address, 20, source and (source, 0)) as sock:
        return context.wrap_socket(sock, server_hostname="localhost")


def fetch(sock, path, before=b""):
    """Return the status and the body, and close the socket."""
    with sock, sock.makefile("rb") as stream:
        sock.sendall(before + b"GET %b HTTP/1.0\r\n\r\n" % path.encode())
        head, _, body = stream.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), body


def test_the_chain_is_sent_and_a_reload_renews_it(https, tmp_path, keep):
    (levels := tmp_path / "levels").mkdir()
    (levels / "big.zip").write_bytes(content := level_zip(1, os.urandom(3_000_000)))
    first = install(tmp_path)
    server = https(f"--levels={levels}", "--http-header-timeout=100")
    early = keep(connect(server))
    assert early.getpeercert(True) == first

    second = install(tmp_path)
    assert server.admin("reload").returncode == 0
    assert keep(connect(server)).getpeercert(True) == second
    assert fetch(early, "/levels/big.zip") == (200, content)

    (tmp_path / "fullchain.pem").write_bytes(b"")
    refused = server.admin("reload")
    assert refused.returncode and "holds no certificate" in refused.stderr
    assert keep(connect(server)).getpeercert(True) == second


def test_https_listens_on_the_given_interfaces_only(https, tmp_path, ipv6):
    install(tmp_path)
    server = https(interfaces=("127.0.0.1", ipv6))
    for host in ("127.0.0.1", ipv6):
        assert (
            json.loads(fetch(connect(server, host), "/api/why")[1])["address"] == host
        )
    with pytest.raises(ConnectionRefusedError):
        connect(server, "127.0.0.2")


def test_tls_counts_as_three_and_junk_frees_its_place(https, tmp_path, keep):
    install(tmp_path)
    server = https("--trust=127.0.0.1", "--http-max-connections=6")
    with socket.create_connection(("127.0.0.1", server.ports["https"]), 20) as plain:
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert not plain.recv(99).startswith(b"HTTP")
    eventually(lambda: server.metric("http_connections") == 1)
    for source in ("127.0.0.2", "127.0.0.3"):
        stream = keep(connect(server, source=source))
        stream.sendall(b"GET /api/events HTTP/1.0\r\n\r\n")
        assert stream.recv(12) == b"HTTP/1.0 200"
    keep(connect(server, source="127.0.0.4"))
    assert "connections were in use" in server.admin("why", "127.0.0.2").stdout


def test_haproxy_names_the_real_client(twistd):
    server = twistd(
        "--http-endpoint=haproxy:tcp:0:interface=127.0.0.1", "--ban=192.0.2.66"
    )

    def via(header, path):
        sock = socket.create_connection(("127.0.0.1", server.ports["http"]), 20)
        return fetch(sock, path, header)

    version_1 = b"PROXY TCP4 %b 127.0.0.1 5000 80\r\n"
    version_2 = b"\r\n\r\n\0\r\nQUIT\n" + struct.pack(
        "!BBH16s16sHH",
        *(0x21, 0x21, 36),
        *(socket.inet_pton(socket.AF_INET6, x) for x in ("2001:db8::7", "::1")),
        *(5000, 80),
    )
    for header, address in (
        (version_1 % b"192.0.2.7", "192.0.2.7"),
        (version_2, "2001:db8::7"),
    ):
        assert json.loads(via(header, "/api/why")[1])["address"] == address
        assert via(header, "/metrics")[0] == 403
    assert via(version_1 % b"192.0.2.66", "/")[0] == 403
    metrics = via(version_1 % b"127.0.0.1", "/metrics")[1]
    assert re.search(rb'gamelobby_build_info{version="\d', metrics)
