import json
import re
import subprocess

import pytest

from tests.support import (
    Connection,
    Socket,
    fill,
    game,
    games,
    get,
    listing,
    metric,
    program,
)
from tests.torque.engine import HEARTBEAT, Engine, info


@pytest.fixture
def server(net):
    return net.serve()


def events(connection):
    text = re.sub(rb"\r\n[0-9a-f]+\r\n", b"", connection.received).decode()
    return [
        (k, json.loads(v)) for k, v in re.findall(r"event: (\w+)\ndata: (.*)\n\n", text)
    ]


def test_games(net, server):
    Socket(net, server, "ogc", "100.1.1.1", 9).ask(game())
    Engine(net, server, response=info(players=1, ids=[123456])).beat()
    assert games(net, server, query="?game=TETRIS&protocol=") == [
        {
            "id": 2,
            "protocol": "ogc",
            "game": "Tetris",
            "name": "Alice",
            "version": "1.0",
            "host": "100.1.1.1",
            "port": 9,
            "status": "wait",
            "players": 1,
            "max_players": 8,
            "verified": False,
            "official": False,
            "details": {"nettype": "IPv4"},
        }
    ]
    assert [g["id"] for g in games(net, server, query="?game=potato")] == [1, 3]
    assert [g["id"] for g in games(net, server, query="?protocol=torque")] == [3]
    assert b"123456" not in get(net, server, "/api/games").body


@pytest.mark.parametrize("count", [0, 31, 32, 33, 64, 1000])
def test_every_match_is_sent(net, server, count):
    listed = fill(server, count)
    assert [g["id"] for g in games(net, server, query="?protocol=ogc")] == listed


def test_etag_and_cors(net, server):
    first = get(net, server, "/api/games")
    assert first.headers["Access-Control-Allow-Origin"] == "*"
    assert get(net, server, "/api/games", method="OPTIONS").status == 204
    assert "Access-Control-Allow-Origin" not in get(net, server, "/api/why").headers
    net.advance(60)
    tag = {"If_None_Match": first.headers["ETag"]}
    assert get(net, server, "/api/games", **tag).status == 304
    assert get(net, server, "/api/games", "10.0.0.1", **tag).status == 200
    fill(server, 1)
    assert get(net, server, "/api/games", **tag).status == 200


@pytest.mark.parametrize(
    "path",
    [
        "games?protocol=x",
        "games?gmae=x",
        "games?game=a&game=b",
        "games?%ff=",
        "events?brief=x",
        "history?range=x",
    ],
)
def test_a_bad_parameter_is_a_json_400(net, server, path):
    response = get(net, server, f"/api/{path}")
    assert response.status == 400 and response.json()["error"]


def test_events_are_a_snapshot_and_then_merged_changes(net, server):
    first, second = fill(server, 2)
    stream = Connection(net, server).request("/api/events?game=tetris")
    net.advance(1)
    for players in range(50):
        fill(server, 1, players=players)
    server.registry.remove(second)
    fill(server, 1, b"Other", first=5)
    server.registry.remove(server.registry.publish(listing(host="10.0.0.1"), 9))
    net.advance(200)
    (kind, snapshot), (_, change) = events(stream)
    assert kind == "snapshot" and [g["id"] for g in snapshot["games"]] == [
        first,
        second,
    ]
    assert [g["players"] for g in change["games"]] == [49] and change["removed"] == [
        second
    ]
    assert not stream.closed


def test_a_reader_that_falls_behind_is_dropped(net, server):
    slow, prompt = (Connection(net, server).request("/api/events") for _ in range(2))
    slow.transport.pauseProducing()
    for players in range(15):
        fill(server, 300, players=players)
        net.advance(1)
    assert slow.closed and not prompt.closed
    assert metric(net, server, "gamelobby_http_event_streams") == 1


def test_streams_are_limited(net):
    server = net.serve("--http-max-streams=6")
    hosts = ["100.9.9.9"] * 5 + [None] * 3
    streams = [Connection(net, server, host).request("/api/events") for host in hosts]
    net.advance(1)
    assert [n for n, each in enumerate(streams) if b" 429 " in each.received] == [4]
    assert [n for n, each in enumerate(streams) if each.closed] == [0]


def test_history_thins_with_age_and_survives_a_restart(net, tmp_path):
    def start():
        return net.serve(f"--state-dir={tmp_path}", "--no-potato")

    server = start()
    for n in range(100):
        server.registry.publish(listing(n, game=b"g%d" % max(n, 1), players=2), 10**6)
    net.advance(3601)
    server.stop()
    for away, day, week in ((0, 61, 61), (2 * 86400, 1, 4)):
        net.advance(away)
        server = start()
        net.advance(1)
        for span, count in (("day", day), ("week", week)):
            samples = get(net, server, f"/api/history?range={span}").json()["samples"]
            assert len(samples) == count
        assert (samples[-1]["players"], samples[-1]["servers"]) == (200, 100)
        assert (
            get(net, server, "/api/history?game=G1").json()["samples"][-1]["servers"]
            == 2
        )
        assert get(net, server, "/api/history?game=g99").json()["samples"] == []
        server.stop()


def test_each_cause_has_its_own_reason_shown_only_to_that_address(net):
    server = net.serve(
        "--allow-game=Tetris", "--max-address-listings=1", "--ogc-expiry=60"
    )
    server.admin("ban", "100.1.1.3", "spam")
    cases = {
        "100.1.1.0": ("expired", "ogc", [game()]),
        "100.1.1.1": ("unanswered", "torque", [HEARTBEAT]),
        "100.1.1.2": ("quota", "ogc", [game(b"a"), game(b"b")]),
        "100.1.1.3": ("banned", "ogc", [game()]),
        "100.1.1.4": ("game-not-allowed", "ogc", [game(title=b"Doom")]),
        "100.1.1.5": ("malformed", "ogc", [b"GAME:Tetris"]),
        "192.168.1.6": ("private-address", "ogc", [game()]),
        "100.1.1.7": ("listed", "ogc", [b"GAME:", game()]),
        "100.1.1.8": ("nothing-heard", "ogc", []),
    }
    for host, (reason, protocol, datagrams) in cases.items():
        socket = Socket(net, server, protocol, host, 28000)
        for datagram in datagrams:
            socket.ask(datagram, wait=61 if reason == "expired" else 1)
    sent, advice = [], set()
    net.intercept = sent.append
    for host, (reason, _, _) in cases.items():
        finding, *rest = get(net, server, "/api/why", host).json()["findings"]
        assert (finding["reason"], len(rest)) == (reason, reason == "quota")
        assert finding["advice"] in server.admin("why", host)
        assert get(net, server, "/why", host).status == 200
        advice.add(finding["advice"])
    assert len(advice) == len(cases) and sent == []
    assert server.admin("why", "100.1.1.1").splitlines()[1] == (
        "- torque heartbeat from port 28000 at 00:01:01 UTC:"
        " not listed, because three info requests went unanswered."
    )


def test_metrics_count_and_pass_promtool(net):
    server = net.serve("--trust=127.0.0.1")
    stranger = Socket(net, server, "ogc")
    for datagram in (game(b"evil", b"evil", players=5), b"evil", b"LISTALL:"):
        stranger.ask(datagram)
    net.run(net.join(server, "evil").until_playing())
    expected = {
        'listings{protocol="ogc"}': 1,
        "listed_players": 6,
        "ogc_watchers": 1,
        "potato_players": 1,
        "downloads_total": 1,
        'datagram_bytes_total{direction="in",outcome="malformed",protocol="ogc"}': 4,
        'refusals_total{protocol="ogc",reason="malformed"}': 1,
    }
    assert {
        name: metric(net, server, f"gamelobby_{name}") for name in expected
    } == expected
    text = get(net, server, "/metrics", "127.0.0.1").body
    assert b"evil" not in text and b"tick_lateness_seconds_bucket" in text
    assert all(line.startswith((b"#", b"gamelobby_")) for line in text.splitlines())
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)


def test_a_listing_that_leaves_the_selection_is_removed(net, server):
    (id,) = fill(server, 1)
    stream = Connection(net, server).request("/api/events?game=tetris")
    net.advance(1)
    for players in (1, 2):
        fill(server, 1, b"Other", players=players)
    net.advance(1)
    assert events(stream)[-1] == ("change", {"games": [], "removed": [id]})


def test_a_listed_server_is_no_longer_said_to_be_waiting(net, server):
    for _ in range(70):
        Engine(net, server, "127.0.0.1").beat()
    findings = get(net, server, "/api/why", "127.0.0.1").json()["findings"]
    assert [each["reason"] for each in findings] == ["listed"] * 64


def reasons(net, server, host):
    findings = get(net, server, "/api/why", host).json()["findings"]
    return sorted((each["reason"], each["port"]) for each in findings)


@pytest.mark.parametrize("options", [[], ["--torque-no-verify", "--allow-game=MBU"]])
def test_each_silent_server_is_told_which_port_to_forward(net, options):
    server = net.serve(*options)
    for port in (28000, 28001):
        Socket(net, server, "torque", "100.1.1.1", port).send(HEARTBEAT)
    net.advance(10)
    expected = [("unanswered", 28000), ("unanswered", 28001)]
    assert reasons(net, server, "100.1.1.1") == expected


def test_heartbeats_from_many_ports_bury_no_other_reason(net, server):
    Socket(net, server, "ogc", "100.1.1.1", 11000).ask(b"GAME:")
    for port in range(28000, 28030):
        Socket(net, server, "torque", "100.1.1.1", port).send(HEARTBEAT)
    net.advance(10)
    assert ("malformed", 11000) in reasons(net, server, "100.1.1.1")


def test_a_refusal_outlasts_news_of_another_game_on_its_port(net):
    server = net.serve("--max-address-listings=1")
    host = Socket(net, server, "ogc", "100.1.1.1", 11000)
    for datagram in (game(b"a"), game(b"b"), game(b"a", players=2)):
        host.ask(datagram)
    assert reasons(net, server, host.host) == [("listed", 11000), ("quota", 11000)]


def test_a_game_dropped_by_a_ban_that_has_ended_is_explained(net, server):
    host = Socket(net, server, "ogc", "100.1.1.1", 11000)
    server.admin("ban", host.host, "spam", "5")
    host.ask(game(), wait=6)
    assert reasons(net, server, host.host) == [("was-banned", 11000)]
    host.ask(game())
    assert reasons(net, server, host.host) == [("listed", 11000)]


def test_visitors_whom_a_proxy_hides_do_not_share_one_quota_of_streams(net):
    server = net.serve("--http-max-streams=6")
    streams = [
        Connection(net, server, "127.0.0.1").request(
            "/api/events", X_Forwarded_For=f"100.1.1.{n}"
        )
        for n in range(7)
    ]
    net.advance(1)
    assert [each.received[9:12] for each in streams] == [b"200"] * 6 + [b"429"]
