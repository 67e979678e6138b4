"""What RFC 9110 and RFC 9112 say of requests, checked with literal bytes."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import Connection, fill, findings, get

HOST = "100.9.9.9"
CLOSE = b"\r\nConnection: close\r\n\r\n"


@pytest.fixture
def server(net):
    return net.serve("--no-potato", "--http-proxy=10.0.0.1")


def send(net, server, data):
    connection = Connection(net, server, HOST)
    connection.transport.write(data)
    return connection


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (b"GET http://localhost/healthz HTTP/1.1", 200),
        (b"GET HTTPS://localhost:8443/api/games?game=x HTTP/1.1\r\nHost: other", 200),
        (b"GET http://localhost HTTP/1.1", 200),
        (b"GET http://localhost?q=a/b HTTP/1.1", 200),
        (b"GET http://localhost/wrong HTTP/1.1", 404),
        (b"GET /healthz HTTP/1.1\r\nContent-Length: 00", 200),
        (b"GET /healthz HTTP/1.1\r\nRange: bytes=0-1", 200),
    ],
)
def test_unusual_requests_are_served(net, server, start, status):
    assert send(net, server, start + CLOSE).response().status == status


@pytest.mark.parametrize(
    ("start", "status", "why"),
    [
        (b"POST / HTTP/1.1\r\nContent-Length: 16385", 413, "over 16384 bytes"),
        (b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked", 411, "no Content-Length"),
        (b"GET / HTTP/1.1\r\nContent-Length: " + b"9" * 5000, 431, "too large"),
        (b"GET / HTTP/1.1\r\n" + b"A" * 101 + b": b", 431, "too large"),
        (b"GET / HTTP/1.1\r\nA: b" + b"\r\n c" * 101, 431, "too large"),
        (b"GET /" + b"a" * 8000 + b" HTTP/1.1", 414, "its URL is too long"),
        (b"GET /?" + b"a&" * 70 + b" HTTP/1.1", 414, "its URL is too long"),
        (b"GET / HTTP/1.1" + b"\r\nA: b" * 101, 431, "its headers are too large"),
        (b"GET / HTTP/1.1\r\nA: " + b"b" * 50_000, 431, "its headers are too large"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_a_bad_head_is_refused_explained_and_the_last(net, server, start, status, why):
    connection = send(net, server, start + b"\r\n\r\nGET / HTTP/1.1\r\n\r\n")
    response = connection.response()
    assert response.status == status and why in response.json()["error"]
    assert response.headers["Connection"] == "close"
    assert len(re.findall(rb"HTTP/1.1 \d", connection.received)) == 1
    _, finding = findings(net, server, HOST)
    assert finding["reason"] == "bad-request" and why in finding["outcome"]


def test_https_on_the_plain_port_is_refused_at_once_and_explained(net, server):
    connection = Connection(net, server, "100.9.9.9")
    connection.transport.write(bytes.fromhex("16 0301 0200 01 0001fc 0303"))
    net.advance(1)
    assert connection.closed and connection.response().status == 400
    _, finding = findings(net, server, "100.9.9.9")
    assert "because it is HTTPS, on a port for plain HTTP" in finding["outcome"]


@pytest.mark.parametrize(
    "path", ["/", "/api/games", "/api/events", "/api/levels", "/healthz", "/wrong"]
)
def test_head_has_no_body_and_leaves_the_connection_usable(net, server, path):
    connection = Connection(net, server).request(path, "HEAD")
    connection.request("/healthz", Connection="close").response("HEAD")
    assert connection.received.split(b"\r\n\r\n")[1].startswith(b"HTTP/1.1 200 OK")


def test_a_304_repeats_the_caching_headers_and_claims_no_length(net, server):
    full = get(net, server, "/api/games")
    tag = full.headers["ETag"]
    for held in (tag, f'"other", {tag}', tag.removeprefix("W/"), "*"):
        brief = get(net, server, "/api/games", If_None_Match=held)
        assert (brief.status, brief.headers["ETag"]) == (304, tag)
        assert brief.headers["Cache-Control"] == "private, no-cache"
        assert brief.headers["Access-Control-Allow-Origin"] == "*"
        assert "Content-Length" not in brief.headers


@pytest.mark.parametrize(
    ("path", "if_match", "status"),
    [
        ("/static/style.css", "{}", 200),
        ("/static/style.css", "W/{}", 412),
        ("/api/games", "{}", 412),
        ("/api/games", "*", 200),
        ("/api/levels", '"none"', 412),
        ("/api/levels", "*", 200),
        ("/wrong", '"none"', 404),
    ],
)
def test_if_match_compares_strongly(net, server, path, if_match, status):
    wanted = if_match.format(get(net, server, path).headers["ETag"])
    assert get(net, server, path, If_Match=wanted).status == status


def test_pipelined_requests_are_answered_in_order_however_they_are_cut(net, server):
    fill(server, 300)
    paths = [b"/api/games", b"/wrong", b"/levels/x.zip", b"/healthz"] * 3
    data = b"".join(b"GET %b HTTP/1.1\r\n\r\n" % path for path in paths)
    connection = Connection(net, server)
    for start in range(0, len(data), 7):
        connection.transport.write(data[start : start + 7])
        net.advance(0.01)
    net.advance(2)
    statuses = re.findall(rb"HTTP/1.1 (\d+)", connection.received)
    assert statuses == [b"200", b"404", b"404", b"200"] * 3


_PARTS = b"GET |HEAD |/|/api/events|/levels/|?|%|&|http://| HTTP/1.1|\r\n|\n|:| |\xff"


@settings(max_examples=100)
@given(st.lists(st.sampled_from(_PARTS.split(b"|")), max_size=8).map(b"".join))
def test_any_head_gets_an_answer_and_none_is_our_fault(net, server, middle):
    connection = send(net, server, b"GET /" + middle + b" HTTP/1.1" + CLOSE)
    net.advance(0.3)
    assert re.match(rb"HTTP/1.1 [24]", connection.received)
    connection.transport.loseConnection()


@pytest.mark.parametrize(
    "start",
    [b"GET /a b HTTP/1.1", b"\xff\0", b"GET / HTTP/1.1\r\nContent-Length: -1"],
)
def test_a_malformed_head_is_refused_and_the_last(net, server, start):
    connection = send(net, server, start + b"\r\n\r\nGET / HTTP/1.1\r\n\r\n")
    net.advance(1)
    assert connection.closed
    assert re.findall(rb"HTTP/1.1 (\d+)", connection.received) == [b"400"]


def test_a_refused_body_is_not_asked_for(net, server):
    headers = {"Expect": "100-continue", "Content_Length": 10**9}
    connection = Connection(net, server).request("/", "POST", **headers)
    assert connection.response().status == 413 and b" 100 " not in connection.received
