import ssl
import sys

import pytest
from twisted.internet.defer import CancelledError, Deferred

from gamelobby import __version__
from gamelobby._http import RequestFailed, request
from gamelobby._http._urls import proxy_for
from tests.levels.hosts import Endless, Scripted, reply, tunnel
from tests.support import self_signed

PEM = self_signed("localhost")
UNTRUSTED = "TLS failed: certificate verify failed"


@pytest.fixture
def ask(net):
    def ask(url, method="GET", body=None, **environment):
        host, pieces = net.host(), []
        host.environment = environment
        response = net.run(request(host, method, url, body=body))
        net.run(response.stream(pieces.append))
        return response.code, b"".join(pieces)

    return ask


@pytest.fixture
def secure(net, tmp_path, monkeypatch):
    """Start https://localhost with a certificate, which the system may trust."""

    def start(pem=PEM, trusted=True):
        (tmp_path / "roots.pem").write_bytes(pem if trusted else self_signed("other"))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
        server = Scripted(net, reply(200, b"secret"), port=443, pem=pem)
        net.names["localhost"] = server.address
        return server

    return start


def test_a_request_says_who_asks_and_writes_nothing_in_the_log(net, ask, log):
    server = Scripted(net, reply(200, b"yes"))
    url = f"http://al:p%40ss@{server.address}/é 1?a=%20#top"
    assert ask(url, "POST", b"{}") == (200, b"yes")
    head, body = server.requests[0].split("\r\n\r\n")
    assert body == "{}"
    assert set(head.split("\r\n")) == {
        "POST /%C3%A9%201?a=%20 HTTP/1.1",
        f"Host: {server.address}",
        f"User-Agent: gamelobby/{__version__}",
        "Accept: */*",
        "Accept-Encoding: identity",
        "Authorization: Basic YWw6cEBzcw==",
        "Connection: close",
        "Content-Length: 2",
    }
    assert not log.containing("_HTTP11")


def test_redirects_keep_a_password_to_its_host(net, ask):
    last = Scripted(net, reply(200, b"found"))
    first = Scripted(
        net,
        reply(302, b"", "Location: ../b c"),
        reply(308, b"", f"Location: //{last.address}/d"),
    )
    assert ask(f"http://al:pw@{first.address}/a/x") == (200, b"found")
    assert first.requests[1].startswith("GET /b%20c ")
    assert "Authorization" in first.requests[1]
    assert "Authorization" not in last.requests[0]


def test_a_post_follows_only_redirects_that_keep_its_body(net, ask):
    server = Scripted(
        net, reply(307, b"", "Location: /b"), reply(302, b"", "Location: /")
    )
    assert ask(server.url, "POST", b"news")[0] == 302
    assert [each[-4:] for each in server.requests] == ["news", "news"]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (None, "timed out"),
        (b"", "the connection was closed"),
        (b"SSH-2.0\r\n\r\n", "the answer is not HTTP"),
        (reply(200, b"a", length=2), "the transfer was cut short"),
        (reply(302, b"", "Location: /"), "there were more than 20 redirects"),
        (reply(302, b"", "Location: http://["), "a redirect's URL has a bad scheme.*"),
        (reply(200, b"a", "Content-Encoding: GZIP"), "the server compresses, though.*"),
        # These would be good answers, but for the length of their headers.
        (reply(200, b"", *["A: b"] * 30_000), "the connection was closed"),
        (reply(200, b"", "A: b", *[" b" * 99] * 999), "the connection was closed"),
    ],
    ids=range(9),
)
def test_a_bad_answer_is_named_without_the_url(net, ask, response, cause):
    with pytest.raises(RequestFailed, match=f"^{cause}$"):
        ask(Scripted(net, response).url)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://localhost/", "cannot look up the host"),
        ("http://127.0.0.1/", "connection refused"),
        ("ftp://localhost/", "the URL has a bad scheme"),
        ("http://local host/", "the URL has a bad scheme, host"),
        ("http://localhost:0/", "the URL has a bad scheme, host or port"),
    ],
)
def test_a_missing_server_is_named(ask, url, cause):
    with pytest.raises(RequestFailed, match=cause):
        ask(url)


@pytest.mark.parametrize(
    ("response", "text"),
    [
        (reply(400, b"no \xff"), "no \ufffd"),
        (reply(400, b"a" * 10**6), "a" * 1000),
        (reply(400, b"cut", length=9), "cut"),
        (reply(204), ""),
    ],
    ids=range(4),
)
def test_the_start_of_any_body_can_be_had_as_text(net, response, text):
    response = net.run(request(net.host(), "GET", Scripted(net, response).url))
    assert net.run(response.text()) == text


def test_a_body_that_trickles_is_given_up(net):
    server = Endless(net, reply(200, length=10**6), b"a", every=10)
    response = net.run(request(net.host(), "GET", server.url))
    with pytest.raises(RequestFailed, match="the transfer stalled"):
        net.run(response.stream(len))
    net.advance(1)
    assert net.now < 32 and not server.is_connected


def test_a_text_is_not_waited_for_long(net):
    server = Endless(net, reply(200, length=10**6), bytes(40_000), every=12)
    response = net.run(request(net.host(), "GET", server.url))
    assert len(net.run(response.text(10**6))) == 80_000
    net.advance(1)
    assert net.now < 32 and not server.is_connected


def test_an_unwanted_body_is_cut_off(net):
    server = Endless(net, reply(404, length=10**9), bytes(1000), every=1)
    net.run(request(net.host(), "GET", server.url)).discard()
    net.advance(1)
    assert not server.is_connected


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        ("0.5", 0.5),
        ("Mon, 01 Jan 2001 00:02:00 GMT", None),
        ("nan", None),
        ("-1", None),
    ],
)
def test_retry_after_is_read_as_seconds(net, value, seconds):
    server = Scripted(net, reply(429, b"", f"Retry-After: {value}"))
    response = net.run(request(net.host(), "GET", server.url))
    response.discard()
    assert response.retry_after == seconds


def test_a_certificate_that_the_system_trusts(ask, secure):
    secure()
    assert ask("https://localhost/") == (200, b"secret")


def test_windows_has_its_roots_in_a_store(ask, secure, monkeypatch):
    secure(trusted=False)
    der = ssl.PEM_cert_to_DER_cert(PEM.decode().split("-----BEGIN PRIVATE")[0])
    monkeypatch.setattr(ssl.SSLContext, "get_ca_certs", lambda *_, **__: [der])
    monkeypatch.setattr(ssl, "enum_certificates", lambda store: [], raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert ask("https://localhost/") == (200, b"secret")


@pytest.mark.parametrize(
    ("pem", "trusted", "cause"),
    [
        (PEM, False, UNTRUSTED),
        (self_signed("other"), True, "the certificate is for another host name"),
        (self_signed("localhost", 2001, 2002), True, UNTRUSTED),
        (self_signed("localhost", 2110), True, UNTRUSTED),
    ],
    ids=range(4),
)
def test_a_bad_certificate_is_named_at_once(net, ask, secure, pem, trusted, cause):
    server = secure(pem, trusted)
    with pytest.raises(RequestFailed, match=f"^{cause}$"):
        ask("https://localhost/")
    assert net.now < 1 and not server.requests


def test_a_server_without_tls_is_named(net, ask):
    server = Scripted(net, reply(400), port=443)
    with pytest.raises(RequestFailed, match=r"^TLS failed: "):
        ask(f"https://{server.address}/")


def test_http_goes_to_the_proxy_with_its_whole_url(net, ask):
    proxy = Scripted(net, reply(200, b"relayed"), reply(407), port=1080)
    variable = f"al:pw@{proxy.address}"
    assert ask("http://localhost:81/a", http_proxy=variable) == (200, b"relayed")
    assert proxy.requests[0].startswith("GET http://localhost:81/a HTTP/1.1\r\n")
    assert "Proxy-Authorization: Basic YWw6cHc=\r\n" in proxy.requests[0]
    assert ask("http://localhost:81/a", http_proxy=variable)[0] == 407


@pytest.mark.parametrize("proxy_pem", [None, PEM], ids=["http", "https"])
def test_https_goes_through_a_tunnel(net, ask, secure, proxy_pem):
    server = secure()
    net.names["localhost"], seen = tunnel(net, (server.address, 443), proxy_pem)
    variable = f"{'https' if proxy_pem else 'http'}://al:pw@localhost:3128/"
    assert ask("https://localhost/", HTTPS_PROXY=variable) == (200, b"secret")
    assert seen[0].startswith("CONNECT localhost:443 HTTP/1.1\r\n")
    assert "Proxy-Authorization" in seen[0] and "Proxy-" not in server.requests[0]


@pytest.mark.parametrize(
    ("answer", "port", "cause"),
    [
        (reply(403), 1080, "the proxy answered 403"),
        (b"", 1080, "the proxy answered nothing in HTTP"),
        (b"\5\0\n\n", 1080, "the proxy answered nothing in HTTP"),
        (None, 1080, r"timed out \(the proxy 198\..*:1080\)"),
        (None, 1, r"connection refused \(the proxy 198\..*:1080\)"),
    ],
    ids=range(5),
)
def test_a_proxys_failure_is_laid_at_its_door(net, ask, answer, port, cause):
    proxy = Scripted(net, answer, port=port)
    with pytest.raises(RequestFailed, match=f"^{cause}$"):
        ask("https://localhost/", https_proxy=proxy.address)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("localhost", "", False),
        ("localhost", "*", True),
        ("localhost", "x,*", False),
        ("localhost", "x, LOCALHOST", True),
        ("localhost", "host", False),
        ("localhost.", ".localhost", True),
        ("a.localhost", "localhost", True),
        ("127.0.0.1", "0.1", False),
        ("127.0.0.1", "localhost,127.0.0.0/8", True),
        ("::1", "127.0.0.1,::1", True),
    ],
)
def test_no_proxy(host, no_proxy, direct):
    environment = {"http_proxy": "localhost", "NO_PROXY": no_proxy}
    assert (proxy_for("http", host, environment) is None) == direct


def test_which_variable_names_the_proxy():
    def port(scheme, **environment):
        proxy = proxy_for(scheme, "localhost", environment)
        return proxy and proxy.port

    assert port("http", HTTP_PROXY="localhost:1", https_proxy="localhost:2") is None
    assert port("https", https_proxy="localhost:1", HTTPS_PROXY="localhost:2") == 1
    assert port("https", https_proxy="", ALL_PROXY="localhost:3") == 3
    with pytest.raises(RequestFailed, match=r"^all_proxy does not name an http or"):
        port("http", all_proxy="socks5://al:pw@localhost")


@pytest.mark.parametrize("moment", [0, 0.005, 0.025, 0.045, 0.075, 0.11])
def test_a_request_can_be_cancelled_at_any_stage(net, secure, moment):
    host = net.host()
    host.environment = {
        "https_proxy": f"{tunnel(net, (secure().address, 443))[0]}:3128"
    }
    asking = Deferred.fromCoroutine(request(host, "GET", "https://localhost/"))
    net.advance(moment)
    asking.cancel()
    with pytest.raises(CancelledError):
        net.run(asking)
