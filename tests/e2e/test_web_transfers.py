"""Transfers over real TCP, where the kernel's buffers take part."""

import contextlib
import os
import socket
import ssl
import time
import urllib.request

import pytest

from tests.e2e.process import eventually
from tests.support import level_zip, linux_only


@pytest.fixture
def big_level(tmp_path):
    (tmp_path / "levels").mkdir()
    content = level_zip(1, os.urandom(12_000_000))
    (tmp_path / "levels" / "big.zip").write_bytes(content)
    return f"--levels={tmp_path / 'levels'}", content


def test_large_downloads_follow_one_another_on_a_connection(twistd, keep, big_level):
    server, content = twistd(big_level[0]), big_level[1]
    sock = keep(socket.create_connection(("127.0.0.1", server.ports["http"]), 20))
    request = b"GET /levels/big.zip HTTP/1.1\r\nHost: x\r\nRange: bytes=%d-\r\n\r\n"
    sock.sendall(request % 0 + request % 5_000_001)
    stream = keep(sock.makefile("rb"))
    for start in (0, 5_000_001):
        assert next(iter(stream.readline, b"\r\n")).startswith(b"HTTP/1.1 206")
        list(iter(stream.readline, b"\r\n"))
        assert stream.read(len(content) - start) == content[start:]
    sock.sendall(request % 0)
    stream.read(1)
    stream.close()
    sock.close()
    eventually(lambda: server.metric("downloads_total") == 3)


@linux_only
def test_a_stalled_download_ends_while_a_crawling_one_goes_on(twistd, keep, big_level):
    server = twistd(big_level[0], "--http-stall-timeout=2")
    socks = [keep(socket.socket()) for _ in range(2)]
    for sock in socks:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sock.connect(("127.0.0.1", server.ports["http"]))
        sock.sendall(b"GET /levels/big.zip HTTP/1.1\r\nHost: x\r\n\r\n")
    for _ in range(100):
        assert socks[0].recv(4096)
        time.sleep(0.05)
    assert (server.metric("downloads_total"), server.metric("active_downloads")) == (
        1,
        1,
    )


def test_tls_and_a_unix_socket(twistd, big_level, pem):
    server = twistd(
        big_level[0],
        f"--http-endpoint=ssl:0:interface=127.0.0.1:privateKey={pem}",
        "--http-endpoint=unix:http.sock",
    )
    url = f"https://localhost:{server.ports['http']}/levels/big.zip"
    with urllib.request.urlopen(
        url, context=ssl.create_default_context(cafile=pem)
    ) as response:
        assert response.read() == big_level[1]
    server.expect("Players cannot fetch levels")
    with contextlib.chdir(server.folder), socket.socket(socket.AF_UNIX) as sock:
        sock.connect("http.sock")
        sock.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert sock.recv(12) == b"HTTP/1.0 403"


def test_a_client_that_closes_its_half_still_gets_its_answer(twistd, keep, big_level):
    server = twistd(big_level[0])
    for path, ending in (("/levels/big.zip", big_level[1]), ("/", b"</html>")):
        sock = keep(socket.create_connection(("127.0.0.1", server.ports["http"]), 20))
        sock.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        sock.shutdown(socket.SHUT_WR)
        assert keep(sock.makefile("rb")).read().endswith(ending)
    sock = keep(socket.create_connection(("127.0.0.1", server.ports["http"]), 20))
    sock.sendall(b"GET /api/events HTTP/1.0\r\n\r\n")
    sock.recv(1)
    sock.shutdown(socket.SHUT_WR)
    eventually(lambda: server.metric("http_event_streams") == 0, 5)
