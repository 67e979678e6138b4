from types import SimpleNamespace

import pytest
from twisted.protocols.haproxy import proxyEndpoint

from gamelobby.testing._host import _Sockets
from tests.support import Connection, fill, games, get, level_zip

HOST = "100.9.9.9"


@pytest.fixture
def server(net, tmp_path):
    (tmp_path / "big.zip").write_bytes(level_zip(10**6))
    return net.serve(
        "--levels", str(tmp_path), "--http-proxy", "10.0.0.1", "--trust=10.0.0.0/8"
    )


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "BREW"])
def test_nothing_can_be_written(net, server, method):
    assert get(net, server, "/api/games", method=method).status == 405


def test_headers_must_arrive_in_time_for_each_request(net, server):
    connection = Connection(net, server).request("/healthz").request("/healthz")
    net.advance(0.5)
    assert connection.received.count(b"200 OK") == 2
    connection.transport.write(b"GET / HTTP/1.1\r\n")
    for _ in range(10):
        assert not connection.closed
        connection.transport.write(b"Slow: yes\r\n")
        net.advance(1)
    net.advance(1)
    assert connection.closed


def test_a_stalled_download_ends_and_a_slow_one_does_not(net, server):
    net.bandwidth = 4000
    stalled = Connection(net, server).request("/levels/big.zip")
    slow = Connection(net, server).request("/levels/big.zip", Connection="close")
    stalled.transport.pauseProducing()
    net.advance(59)
    assert not stalled.closed
    net.advance(25)
    assert stalled.closed
    assert slow.response().body == level_zip(10**6)


def test_a_proxys_clients_are_limited_one_by_one(net, server):
    net.bandwidth = 100_000
    clients = [HOST] * 17 + ["100.8.8.8"]
    connections = [
        Connection(net, server, "10.0.0.1").request(
            "/levels/big.zip", X_Forwarded_For=client
        )
        for client in clients
    ]
    net.advance(0.5)
    assert [each.received[9:12] for each in connections] == [b"200"] * 16 + [
        b"429",
        b"200",
    ]


@pytest.mark.parametrize(
    ("peer", "headers", "address", "trusted"),
    [
        ("10.0.0.1", {}, "10.0.0.1", True),
        ("10.0.0.1", {"X_Forwarded_For": HOST}, HOST, False),
        ("10.0.0.1", {"X_Forwarded_For": f"10.0.0.2, {HOST}, 10.0.0.1"}, HOST, False),
        ("10.0.0.1", {"X_Forwarded_For": "[2001:db8::1]:80"}, "2001:db8::1", False),
        ("10.0.0.1", {"X_Forwarded_For": "10.0.0.2"}, "10.0.0.2", True),
        ("10.0.0.1", {"X_Forwarded_For": "unknown"}, "", False),
        ("10.0.0.1", {"Forwarded": "for=10.0.0.2"}, "", False),
        ("10.0.0.2", {"X_Forwarded_For": "10.0.0.3"}, "", False),
        (HOST, {"X_Real_IP": "10.0.0.3"}, "", False),
        ("10.0.0.1", {"X_Forwarded_For": "10.0.0.2", "X_Real_IP": HOST}, "", False),
        ("10.0.0.1", {"X_Forwarded_For": HOST, "X_Real_IP": "10.0.0.2"}, HOST, False),
    ],
)
def test_who_is_believed(net, server, peer, headers, address, trusted):
    assert get(net, server, "/api/why", peer, **headers).json()["address"] == address
    assert get(net, server, "/metrics", peer, **headers).status == (
        200 if trusted else 403
    )


def test_a_forwarding_header_neither_lifts_a_ban_nor_reveals_private_games(net, server):
    fill(server, 1, host="192.168.0.5")
    assert len(games(net, server, "10.0.0.2", "?game=tetris")) == 1
    hidden = get(
        net, server, "/api/games?game=tetris", "10.0.0.2", X_Forwarded_For="10.0.0.3"
    )
    assert hidden.json() == {"games": []}
    server.admin("ban", HOST)
    assert get(net, server, "/", HOST, X_Forwarded_For="1.1.1.1").status == 403
    assert get(net, server, "/", "10.0.0.1", X_Forwarded_For=HOST).status == 403


@pytest.mark.parametrize(
    ("remote", "address"), [("10.0.0.1", HOST), ("10.0.0.2", HOST), ("100.7.7.7", "")]
)
def test_whose_proxy_header_is_believed(net, monkeypatch, remote, address):
    # The kit has no endpoints, so its one port is wrapped as haproxy: would wrap it.
    listen = _Sockets.tcp

    def listen_for_haproxy(sockets, name, port, factory):
        return proxyEndpoint(
            SimpleNamespace(listen=lambda wrapped: listen(sockets, name, port, wrapped))
        ).listen(factory)

    monkeypatch.setattr(_Sockets, "tcp", listen_for_haproxy)
    server = net.serve("--http-proxy=10.0.0.1", "--trust=10.0.0.2")
    connection = Connection(net, server, remote)
    connection.transport.write(f"PROXY TCP4 {HOST} 10.0.0.9 5000 80\r\n".encode())
    response = connection.request("/api/why", Connection="close").response()
    assert response.json()["address"] == address


@pytest.mark.parametrize(
    ("options", "status"), [([], 403), (["--trust=127.0.0.1"], 200)]
)
def test_this_machine_is_trusted_only_if_named_and_sees_local_games_anyway(
    net, options, status
):
    server = net.serve("--no-potato", "--http-proxy=10.0.0.1", *options)
    fill(server, 1, host="127.0.0.1")
    assert get(net, server, "/metrics", "127.0.0.1").status == status
    assert (
        get(net, server, "/metrics", "10.0.0.1", X_Forwarded_For="127.0.0.1").status
        == status
    )
    forged = {"X_Real_IP": HOST, "X_Forwarded_For": "127.0.0.1"}
    assert get(net, server, "/metrics", "10.0.0.1", **forged).status == 403
    assert [each["host"] for each in games(net, server, "127.0.0.1")] == ["127.0.0.1"]
