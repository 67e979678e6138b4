"""What protocols add to the site, and what every route has in common."""

from io import BytesIO
from types import SimpleNamespace

import pytest
from twisted.application.service import Service
from twisted.internet.error import ConnectionDone
from twisted.internet.protocol import Protocol
from twisted.protocols.basic import FileSender
from twisted.python.failure import Failure
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET

from gamelobby.config import PartSettings
from gamelobby.errors import ConfigError
from tests.support import Connection, get, metric

HOST = "100.9.9.9"
BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


class Plugin(SimpleNamespace):
    name, title, settings = "extra", "Extra", PartSettings
    routes = apis = ()

    def makeService(self, settings, lobby):
        for name, resource in dict(self.routes).items():
            lobby.add_route(name, resource)
        for name, answer in dict(self.apis).items():
            lobby.add_api(name, answer)
        return Service()


class Hello(Resource):
    def render_GET(self, request):
        return b"hello"


class Broken(Resource):
    def getChild(self, path, request):
        raise KeyError("bug")


def test_a_protocols_resource_is_served_behind_bans_and_safe_headers(net):
    tree = Resource()
    tree.putChild(b"motd", Hello())
    server = net.serve(plugins=[Plugin(routes={"extra": tree})])
    response = get(net, server, "/extra/motd", HOST)
    assert (response.status, response.body) == (200, b"hello")
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert response.headers["Server"] == "gamelobby"
    server.admin("ban", HOST)
    assert get(net, server, "/extra/motd", HOST).status == 403


def test_a_protocols_json_is_shared_and_fresh(net):
    state = {"rooms": 1}
    server = net.serve(plugins=[Plugin(apis={"extra": lambda: state})])
    response = get(net, server, "/api/extra")
    assert response.json() == {"rooms": 1}
    assert response.headers["Access-Control-Allow-Origin"] == "*"
    state["rooms"] = 2
    assert get(net, server, "/api/extra").json() == {"rooms": 2}
    assert get(net, server, "/api/extra", method="POST").status == 405


def test_a_protocols_bug_is_a_500_and_is_logged_once(net, log):
    plugin = Plugin(routes={"extra": Broken()}, apis={"extra": lambda: {"a": b""}})
    server = net.serve(plugins=[plugin])
    for path in ["/extra/x", "/api/extra"] * 2:
        assert get(net, server, path).json() == {"error": "internal error"}
    assert [type(each) for each in log.take_errors()] == [KeyError, TypeError]


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({"routes": {"why": Resource()}}, "wants /why, which is the site's own"),
        ({"routes": {"api": Resource()}}, "wants /api, "),
        ({"apis": {"games": dict}}, "wants /api/games, "),
        ({"routes": {"/x": Resource()}}, "'/x' must not contain a slash"),
    ],
)
def test_a_name_that_cannot_be_served_stops_start_up(net, wishes, message):
    with pytest.raises(ConfigError, match=message):
        net.serve(plugins=[Plugin(**wishes)])


def test_errors_are_pages_for_browsers_and_json_for_others(net):
    server = net.serve()
    server.admin("ban", HOST)
    for path, host, status in (("/wrong", None, 404), ("/", HOST, 403)):
        page = get(net, server, path, host, **BROWSER)
        assert (page.status, page.headers.get_content_type()) == (status, "text/html")
        assert b"<a " in page.body and page.headers["Vary"] == "Accept"
        assert get(net, server, path, host, Accept="*/*").json()["error"]
    assert get(net, server, "/api/wrong", **BROWSER).json() == {"error": "not found"}


class Echo(Resource):
    def render(self, request):
        request.setHeader(b"content-security-policy", b"default-src 'self'")
        host = getattr(request.getClientAddress(), "host", "unknown").encode()
        return b" ".join([request.method, host, request.content.read()])


def test_a_route_gets_any_method_a_body_and_its_own_headers(net):
    server = net.serve("--no-potato", plugins=[Plugin(routes={"extra": Echo()})])
    connection = Connection(net, server, HOST)
    connection.request("/extra", "PUT", Content_Length=16384, Connection="close")
    connection.transport.write(b"x" * 16384)
    response = connection.response()
    assert response.body == b"PUT 100.9.9.9 " + b"x" * 16384
    assert response.headers.get_all("Content-Security-Policy") == ["default-src 'self'"]


@pytest.mark.parametrize(
    ("remote", "address"),
    [("10.0.0.1", b"2001:db8::1"), (HOST, b"100.9.9.9"), ("127.0.0.1", b"unknown")],
)
def test_a_route_gets_the_visitors_address_only_from_a_named_proxy(
    net, remote, address
):
    plugin = Plugin(routes={"extra": Echo()})
    server = net.serve("--no-potato", "--http-proxy=10.0.0.1", plugins=[plugin])
    response = get(net, server, "/extra", remote, X_Forwarded_For="2001:db8::1")
    assert response.body.split() == [b"GET", address]


def test_a_route_may_use_a_pull_producer(net):
    content = b"0123456789" * 30_000

    class Pulled(Resource):
        def render(self, request):
            sent = FileSender().beginFileTransfer(BytesIO(content), request)
            sent.addCallback(lambda _: request.finish())
            return NOT_DONE_YET

    server = net.serve("--no-potato", plugins=[Plugin(routes={"extra": Pulled()})])
    assert get(net, server, "/extra").body == content


def test_a_connection_that_a_route_takes_over_is_no_longer_the_sites(net):
    class Upgrade(Resource):
        def render(self, request):
            channel, transport = request.channel, request.channel.transport
            transport.write(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
            channel.connectionLost(Failure(ConnectionDone()))
            transport.protocol = Protocol()
            transport.protocol.dataReceived = transport.write
            return NOT_DONE_YET

    server = net.serve("--no-potato", plugins=[Plugin(routes={"extra": Upgrade()})])
    connection = Connection(net, server, HOST).request("/extra")
    net.advance(200)
    server.admin("ban", HOST)
    assert metric(net, server, "gamelobby_http_connections") == 0
    server.stop()
    connection.transport.write(b"still here")
    net.advance(2)
    assert connection.received.endswith(b"Protocols\r\n\r\nstill here")


@pytest.mark.parametrize("size", [1, 10**6])
@pytest.mark.parametrize("body", [b"", b"body"])
def test_requests_are_read_no_faster_than_they_are_answered(net, size, body):
    class Slow(Resource):
        def render(self, request):
            request.write(bytes(size))
            call = request.site.reactor.callLater(0.05, request.finish)
            request.notifyFinish().addErrback(lambda _: call.cancel())
            return NOT_DONE_YET

    server = net.serve("--no-potato", plugins=[Plugin(routes={"extra": Slow()})])
    connection, net.bandwidth = Connection(net, server), 1_000_000
    head = b"PUT /extra HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body)
    connection.transport.write((head + body) * 10_000)
    net.advance(3)
    assert not connection.closed and connection.received.count(b" 200 OK") > 1
    channel = connection.transport.other.protocol
    assert 0 < sum(map(len, [channel._unread, *channel._dataBuffer])) <= 40_000
