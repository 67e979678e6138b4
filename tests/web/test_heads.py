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
        (b"OPTIONS * HTTP/1.1", 204),
        (b"\r\n\r\nGET /healthz HTTP/1.1", 200),
        (b"GET /healthz HTTP/1.2", 200),
        (b"GET /healthz HTTP/1.1\r\nContent-Length: 00", 200),
        (b"GET /healthz HTTP/1.1\r\nRange: bytes=0-1", 200),
    ],
)
def test_unusual_requests_are_served(net, server, start, status):
    assert send(net, server, start + CLOSE).response().status == status


@pytest.mark.parametrize(
    ("start", "status", "why"),
    [
        (b"GET * HTTP/1.1", 400, "its URL is malformed"),
        (b"GET http://user@localhost/ HTTP/1.1", 400, "its URL is malformed"),
        (b"CONNECT localhost:80 HTTP/1.1", 400, "its URL is malformed"),
        (b"GET /a b HTTP/1.1", 400, "its first line is malformed"),
        (b"GET / HTTP/2.0", 505, "it is not HTTP/1"),
        (b"GET / HTTP/1.1\r\nHost : a", 400, "a header is malformed"),
        (b"GET / HTTP/1.1\r\nA: b\r\n folded", 400, "a header is malformed"),
        (b"GET / HTTP/1.1\r\nA: b\nContent-Length: 5", 400, "a header is malformed"),
        (b"GET / HTTP/1.1\r\nHost: a\r\nHost: b", 400, "it has two Host headers"),
        (b"GET / HTTP/1.1\r\nContent-Length: -1", 400, "is not a number"),
        (b"GET / HTTP/1.1\r\nContent-Length: 18", 413, "it has a body"),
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
    (finding,) = findings(net, server, HOST)
    assert finding["reason"] == "bad-request" and why in finding["outcome"]


def test_https_on_the_plain_port_is_refused_at_once_and_explained(net, server):
    connection = Connection(net, server, "100.9.9.9")
    connection.transport.write(bytes.fromhex("16 0301 0200 01 0001fc 0303"))
    net.advance(1)
    assert connection.closed and connection.response().status == 400
    (finding,) = findings(net, server, "100.9.9.9")
    assert "because it is HTTPS, on a port for plain HTTP" in finding["outcome"]


def test_a_bad_head_is_answered_in_the_form_that_was_asked_for(net, server):
    cookie = {"Accept": "text/html", "Cookie": "a" * 20_000}
    page = get(net, server, "/", **cookie)
    assert (page.status, page.headers.get_content_type()) == (431, "text/html")
    connection = Connection(net, server).request("/", "HEAD", **cookie)
    assert connection.response("HEAD").status == 431
    assert connection.received.endswith(b"\r\n\r\n")


def test_a_body_through_a_proxy_counts_against_the_visitor(net, server):
    get(net, server, "/", "10.0.0.1", "POST", Content_Length=5, X_Forwarded_For=HOST)
    (finding,) = findings(net, server, HOST)
    assert finding["reason"] == "bad-request"


@pytest.mark.parametrize("value", ["close", "TE, Close", "keep-alive,close"])
def test_close_is_found_in_a_list(net, server, value):
    connection = Connection(net, server).request("/healthz", Connection=value)
    net.advance(1)
    assert connection.closed and b" 200 " in connection.received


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
