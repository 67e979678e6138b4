"""One address, or a few, can hurt only themselves, and are told why."""

import gc
import re
import tracemalloc

import pytest
from twisted.application.service import Service

from gamelobby.config import PartSettings
from gamelobby.web._request import Request
from tests.support import Connection, get, level_zip, metric, reasons

GREEDY, HONEST = "100.9.9.9", "100.8.8.8"
BIG = "/levels/big.zip"


@pytest.fixture
def serve(net, tmp_path):
    (tmp_path / "big.zip").write_bytes(level_zip(10**6))
    return lambda *options: net.serve("--no-potato", f"--levels={tmp_path}", *options)


def stall(net, server, host, path=BIG):
    connection = Connection(net, server, host).request(path)
    connection.transport.pauseProducing()
    net.advance(0.1)
    return connection


def test_the_banned_give_way_like_anyone_and_can_still_learn_why(net, serve):
    server = serve("--http-max-connections=2", "--ban=100.7.0.0/16")
    for n in range(20):
        Connection(net, server, f"100.7.0.{n % 5}")
    assert get(net, server, BIG, HONEST).status == 200
    assert reasons(net, server, "100.7.1.1") == ["banned"]


def test_a_trusted_monitor_gets_into_a_full_site_and_stays(net, serve):
    server = serve("--http-max-connections=6", "--trust=10.0.0.1")
    crowd = [stall(net, server, f"100.7.7.{n}") for n in range(6)]
    assert get(net, server, "/metrics", "10.0.0.1").status == 200
    monitors = [stall(net, server, "10.0.0.1") for _ in range(3)]
    for _ in range(10):
        stall(net, server, GREEDY)
    assert crowd[0].closed and not any(each.closed for each in monitors)


def test_an_idle_connection_makes_room_in_its_own_quota(net, serve):
    server = serve("--http-max-address-connections=2")
    busy, idle = stall(net, server, GREEDY), Connection(net, server, GREEDY)
    assert get(net, server, "/healthz", GREEDY).status == 200
    assert idle.closed and not busy.closed


def test_this_machine_has_no_quota_since_it_may_be_many_players(net, serve):
    server = serve("--trust=none")
    assert not any(stall(net, server, "127.0.0.1").closed for _ in range(20))


def test_a_ban_ends_downloads_and_streams(net, serve):
    server = serve()
    held = [stall(net, server, GREEDY, path) for path in (BIG, "/api/events")]
    other = stall(net, server, HONEST)
    server.admin("ban", GREEDY)
    net.advance(1.1)
    assert all(each.closed for each in held) and not other.closed
    assert metric(net, server, "gamelobby_active_downloads") == 1


def test_the_address_with_most_connections_gives_way(net, serve):
    server = serve("--http-max-connections=5")
    modest = stall(net, server, "100.7.7.7")
    greedy = [stall(net, server, GREEDY) for _ in range(4)]
    assert get(net, server, BIG, HONEST).body == level_zip(10**6)
    assert [each.closed for each in greedy] == [True, False, False, False]
    assert not modest.closed
    assert reasons(net, server, GREEDY) == ["nothing-heard", "gave-way"]


def test_an_address_over_its_quotas_is_told_which(net, serve):
    server = serve("--http-max-address-connections=2", "--http-max-address-streams=1")
    first = stall(net, server, GREEDY, "/api/events")
    assert get(net, server, "/api/events", GREEDY).status == 429
    stall(net, server, GREEDY)
    assert stall(net, server, GREEDY).closed
    first.transport.loseConnection()
    net.advance(1)
    assert sorted(reasons(net, server, GREEDY)) == [
        "nothing-heard",
        "too-many-connections",
        "too-many-streams",
    ]


def test_a_false_forwarding_header_earns_no_more_streams(net, serve):
    server = serve()
    streams = [
        Connection(net, server, GREEDY).request(
            "/api/events", X_Forwarded_For=f"100.1.1.{n}"
        )
        for n in range(5)
    ]
    net.advance(1)
    assert [each.received[9:12] for each in streams] == [b"200"] * 4 + [b"429"]


def test_a_stalled_reader_is_not_blamed_for_its_next_request(net, serve):
    server = serve("--http-stall-timeout=30")
    connection = Connection(net, server, GREEDY)
    for _ in range(2000):
        connection.request("/healthz")
    connection.transport.pauseProducing()
    net.advance(40)
    assert connection.closed and reasons(net, server, GREEDY)[1:] == ["slow-reader"]


def test_requests_count_towards_the_busiest_addresses(net, serve):
    server = serve("--http-proxy=10.0.0.1")
    get(net, server, "/wrong", GREEDY)
    get(net, server, "/", GREEDY, "POST")
    get(net, server, "/healthz", "10.0.0.1", X_Forwarded_For=GREEDY)
    assert re.search(rf"{GREEDY}\s+0\s+3\b", server.admin("top"))


@pytest.mark.parametrize("path", ["/api/events", BIG])
def test_a_stalled_answer_keeps_nothing_of_a_long_request(net, serve, path):
    server = serve()

    def held(host, padding):
        connection = Connection(net, server, host)
        tracemalloc.start()
        try:
            connection.request(f"{path}?_={padding}", Cookie=padding)
            connection.transport.pauseProducing()
            net.advance(0.1)
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    held(HONEST, "")  # This fills the caches.
    short = held(HONEST, "")
    assert held(GREEDY, "a" * 7000) - short < 7000


def test_an_abandoned_upload_keeps_no_headers_until_a_collection(net, serve):
    connection = Connection(net, serve(), GREEDY)
    connection.request("/", "POST", Content_Length=9, X_Padding="a" * 15000)
    net.advance(0.1)
    (request,) = [
        each
        for each in gc.get_objects()
        if type(each) is Request and each.getHeader("x-padding")
    ]
    connection.transport.abortConnection()
    net.advance(0.1)
    assert request.getHeader("x-padding") is None


def test_more_connections_buy_no_more_time(net, serve):
    order = []

    class Recorder:
        name, title, settings = "extra", "Extra", PartSettings

        def makeService(self, settings, lobby):
            for name in "ab":
                lobby.add_api(name, lambda name=name: order.append(name) or {})
            return Service()

    server = net.serve("--no-potato", plugins=[Recorder()])
    greedy = [Connection(net, server, GREEDY) for _ in range(16)]
    honest = Connection(net, server, HONEST)
    for _ in range(10):
        for each in greedy:
            each.request("/api/a")
        honest.request("/api/b")
    net.advance(1)
    assert len(order) == 170
    # Taking turns by connection would put the honest visitor's last among the last.
    assert "b" not in order[60:]
