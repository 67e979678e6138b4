"""OpenMBU's players and hosts, as the model plays them, behind simulated routers."""

import pytest

from tests.support import findings, games, get, metric, metrics
from tests.torque.joins import clicks, is_connected, is_relayed
from tests.torque.parties import QUIET

RELAY = "--torque-relay-ports=28100-28139"


def place(net, kind):
    return net if kind == "public" else net.router(symmetric=kind == "symmetric")


def browse(net, player):
    player.browse()
    net.until(lambda: player.shown)
    return player.shown[0]


def outcome(net, player):
    net.until(lambda: player.outcome)
    return player.outcome


def why(net, server, address):
    return {finding["reason"]: finding for finding in findings(net, server, address)}


@pytest.mark.parametrize("players_side", ["public", "preserving", "symmetric"])
@pytest.mark.parametrize("hosts_side", ["public", "preserving", "symmetric"])
def test_a_player_browses_clicks_and_stays(net, start_game, hosts_side, players_side):
    server = net.serve(*QUIET, RELAY)
    host = start_game(server, place(net, hosts_side), 28000).host()
    player = start_game(server, place(net, players_side))
    net.advance(1)
    player.click(browse(net, player))
    assert outcome(net, player) == "connected"
    relayed = "symmetric" in (hosts_side, players_side)
    assert (player.server[0] == server.address) == relayed
    assert player.took < (3 if relayed else 0.5)
    net.advance(200)
    assert net.now - player.heard_server < 5 and len(host.guests) == 1
    assert (player.accepted, host.joins, host.crashed) == (1, 1, False)


def test_with_no_delay_a_join_takes_a_twentieth_of_a_second(net, start_game):
    net.latency = 0
    server = net.serve(*QUIET)
    start_game(server, net.router(), 28000).host()
    player = start_game(server, net.router())
    net.advance(1)
    player.click(browse(net, player))
    assert outcome(net, player) == "connected" and player.took < 0.06


def test_a_private_game_is_joined_by_its_code_alone(net, start_game):
    server = net.serve(*QUIET)
    host = start_game(server, net.router(), 28000).host(b"424242", private=True)
    player = start_game(server, net.router())
    net.advance(1)
    player.browse()
    player.enter_code(b"424241")
    assert outcome(net, player) == "not found"
    player.enter_code(b"424242")
    assert outcome(net, player) == "connected"
    assert (host.joins, player.shown) == (1, [])


@pytest.mark.parametrize("count", [2, 6])
def test_players_who_click_at_once_all_get_in(net, start_game, count):
    server = net.serve(*QUIET)
    router = net.router()
    host = start_game(server, router, 28000).host()
    players = [start_game(server, net.router()) for _ in range(count)]
    net.advance(1)
    for player in players:
        player.click((router.address, 28000))
    assert {outcome(net, player) for player in players} == {"connected"}
    assert [int(player.took) for player in players] == list(range(count))
    assert host.joins == count


def test_two_relayed_players_are_two_players_to_the_host(net, start_game):
    server = net.serve(*QUIET, RELAY)
    host = start_game(server, net.router(symmetric=True), 28000).host()
    home = net.router(symmetric=True)
    players = [start_game(server, home) for _ in range(2)]
    net.advance(1)
    for player in players:
        player.enter_code(b"123456")
    assert {outcome(net, player) for player in players} == {"connected"}
    assert host.joins == 2


def test_a_player_behind_the_hosts_own_router_is_relayed(net, start_game):
    server, home = net.serve(*QUIET, RELAY), net.router()
    host, player = start_game(server, home, 28000).host(), start_game(server, home)
    net.advance(1)
    player.click(browse(net, player))
    assert (outcome(net, player), host.joins) == ("connected", 1) and player.took < 3


def test_a_file_crosses_the_relay(net, start_game):
    server = net.serve(*QUIET, RELAY)
    host = start_game(server, net.router(symmetric=True), 28000).host()
    player = start_game(server, net.router(symmetric=True))
    net.advance(1)
    player.enter_code(b"123456")
    assert outcome(net, player) == "connected"
    chunks = [n.to_bytes(2) * 640 for n in range(512)]
    host.send_file(*host.guests, chunks)
    net.advance(0.1)
    assert player.files == chunks
    assert metric(net, server, "gamelobby_torque_relayed_bytes_total") > 512 * 1280


def test_without_a_relay_the_player_times_out_and_both_learn_why(net, start_game):
    server, routers = net.serve(*QUIET), [net.router(symmetric=True) for _ in range(2)]
    start_game(server, routers[0], 28000).host()
    player = start_game(server, routers[1])
    net.advance(1)
    player.click(browse(net, player))
    began = net.now
    assert outcome(net, player) == "timed out" and 29 < net.now - began < 33
    net.advance(30)
    for router, reason in zip(
        routers, ("guest-without-relay", "no-relay"), strict=True
    ):
        advice = why(net, server, router.address)[reason]["advice"]
        assert "--torque-relay-ports" in advice
    assert "got none; set --torque-relay-ports" in server.admin("status")


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("latency", [0.08, 0.5])
def test_without_loss_only_those_who_cannot_punch_are_relayed(symmetric, latency):
    for player, host in clicks(0, 3, symmetric=symmetric, latency=latency, loss=0):
        assert is_connected(player) and host.joins == 1
        assert is_relayed(player) == symmetric
        assert player.took < 3 or latency > 0.08


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_nearly_all_who_are_introduced_get_in_despite_loss(symmetric, seed):
    """The others' request or its answer was lost, and neither can be repeated."""
    pairs = clicks(seed, 25, symmetric=symmetric, latency=0.08, loss=0.2)
    introduced = [player for player, _ in pairs if player.outcome]
    assert sum(map(is_connected, introduced)) >= 0.85 * len(introduced) > 0
    assert not any(host.crashed or player.accepted > 1 for player, host in pairs)


def lose_first(net, is_meant, count=1):
    lost = []
    net.intercept = lambda d: len(lost) < count and is_meant(d) and not lost.append(d)
    return lost


@pytest.mark.parametrize(
    ("players_side", "kind", "count", "seconds"),
    [
        *(("preserving", kind, 1, 0.7) for kind in (10, 12, 48, 50)),
        ("preserving", 42, 1, 9),
        ("preserving", 76, 2, 0.5),
        ("symmetric", 40, 2, 3),
        ("symmetric", 68, 1, 3),
        ("symmetric", 1, 2, 3),
        ("symmetric", 42, 1, 6),
    ],
)
def test_a_join_outlasts_each_loss(net, start_game, players_side, kind, count, seconds):
    server = net.serve(*QUIET, RELAY)
    host = start_game(server, net.router(), 28000).host()
    player = start_game(server, place(net, players_side))
    net.advance(8)
    lost = lose_first(net, lambda datagram: datagram.data[0] == kind, count)
    player.enter_code(b"123456")
    assert outcome(net, player) == "connected" and player.took < seconds
    net.advance(30)
    assert (len(lost), player.accepted, host.joins) == (count, 1, 1)


def test_a_player_who_found_no_relay_standing_by_asks_for_one(net, start_game):
    server = net.serve(*QUIET, RELAY)
    start_game(server, net.router(symmetric=True), 28000).host()
    player = start_game(server, net.router())
    net.advance(1)
    blocked_until = net.now + 12
    ports = range(28100, 28140)
    net.intercept = lambda d: net.now < blocked_until and d.destination[1] in ports
    player.click((server.registry.get(1).host, server.registry.get(1).port))
    assert outcome(net, player) == "connected" and 14 < player.took < 17


@pytest.mark.parametrize("seconds", [2, 45, 100])
def test_a_click_after_the_host_has_left_is_refused(net, start_game, seconds):
    server, router = net.serve(*QUIET, RELAY), net.router()
    host = start_game(server, router, 28000).host()
    player = start_game(server, net.router())
    net.advance(1)
    host.close()
    net.advance(seconds)
    player.click((router.address, 28000))
    net.advance(3.1)
    assert player.outcome == "unknown"


def test_a_host_behind_nat_shows_though_both_are_far_away(net, start_game):
    net.latency = 0.21
    server = net.serve(*QUIET)
    start_game(server, net.router(), 28000).host()
    net.advance(1)
    assert browse(net, start_game(server, net.router()))


@pytest.fixture
def relayed_game(net, start_game, tmp_path):
    """Return a master's options, the master, a host, and a player who is relayed."""
    options = (*QUIET, RELAY, f"--state-dir={tmp_path / 'state'}")
    server = net.serve(*options)
    host = start_game(server, net.router(symmetric=True), 28000).host()
    player = start_game(server, net.router(symmetric=True))
    net.advance(1)
    player.enter_code(b"123456")
    assert outcome(net, player) == "connected"
    return options, server, host, player


def test_a_relayed_game_goes_on_across_restarts(net, relayed_game):
    options, server, host, player = relayed_game
    for _ in range(2):
        server.stop()
        net.advance(50)
        server = net.serve(*options, address=server.address)
        net.advance(5)
        assert net.now - player.heard_server < 5
        assert [net.now - heard < 5 for heard in host.guests.values()] == [True]


@pytest.mark.parametrize("change", ["ban", "range", "ended"])
def test_a_relay_that_is_no_longer_right_is_not_restored(net, relayed_game, change):
    options, server, _, player = relayed_game
    if change == "ended":
        player.close()
        net.advance(40)
    server.stop()
    further = {"ban": ["--ban=198.18.0.0/24"], "range": ["--torque-relay-ports=9-99"]}
    server = net.serve(*options, *further.get(change, ()), address=server.address)
    assert "relays: 0 of" in server.admin("status")


def test_a_full_game_keeps_its_last_name_and_tells_its_mission(net, start_game):
    server = net.serve(*QUIET)
    known, unknown = (start_game(server, port=28000) for _ in range(2))
    known.host()
    net.advance(1)
    known.full = unknown.full = True
    known.guests = {("198.19.0.1", 1): float("inf")}
    unknown.host(b"654321")
    net.advance(100)
    assert [(g["name"], g["status"], g["players"]) for g in games(net, server)] == [
        ("Alice", "Sprawl", 2),
        ("", "Sprawl", 1),
    ]


def test_codes_return_with_the_next_poll_after_a_restart(net, start_game, tmp_path):
    options = (*QUIET, f"--state-dir={tmp_path}")
    server = net.serve(*options)
    start_game(server, net.router(), 28000).host(b"424242", private=True)
    net.advance(1)
    server.stop()
    assert not any(
        b"424242" in x.read_bytes() for x in tmp_path.rglob("*") if x.is_file()
    )
    server = net.serve(*options, address=server.address)
    player = start_game(server, net.router())
    net.advance(10)
    player.enter_code(b"424242")
    assert outcome(net, player) == "connected"


def test_the_operator_sees_it_all_but_the_code(net, start_game, log):
    server = net.serve(*QUIET, RELAY)
    router = net.router(symmetric=True)
    start_game(server, router, 28000).host(b"424242")
    player = start_game(server, net.router())
    net.advance(1)
    browse(net, player)
    player.enter_code(b"424242")
    assert outcome(net, player) == "connected"
    status = server.admin("status")
    assert "introductions: 1 made, 0 unknown, 0 refused" in status
    assert "relays: 1 of 20; 1 granted, 0 refused; " in status
    for sample, value in {
        'proxy_queries_total{outcome="answered"}': 2,
        'invite_lookups_total{outcome="found"}': 1,
        'introductions_total{outcome="made"}': 1,
        'relay_requests_total{outcome="granted"}': 1,
        "relays": 1,
    }.items():
        assert metric(net, server, f"gamelobby_torque_{sample}") == value
    assert log.containing("Relay opened from ")
    shown = [
        status,
        *log.lines,
        metrics(server),
    ]
    for path in ("/", "/api/games", "/api/why", "/why"):
        shown.append(get(net, server, path, router.address).body.decode())
    assert not any("424242" in text for text in shown)


# The port check


def reachable(net, server):
    return [game["details"].get("reachable") for game in games(net, server)]


def test_a_host_behind_nat_is_marked_until_its_port_is_forwarded(net, start_game):
    server, router = net.serve(*QUIET), net.router()
    start_game(server, port=28000).host()
    machine = router.host()
    start_game(server, machine, 28000).host()
    checks = []
    net.intercept = lambda d: (
        d.source[0] == server.address
        and d.source[1] != server.ports["torque"]
        and d.destination[0] == router.address
        and checks.append(net.now)
    )
    net.advance(6)
    assert sorted(reachable(net, server), key=str) == [None, True]
    net.advance(2)
    assert set(reachable(net, server)) == {True, False}
    (finding,) = why(net, server, router.address).values()
    assert finding["reason"] == "listed-unreachable"
    assert "Torque3D players will not see this server, while Open" in finding["advice"]
    assert "28000" in finding["advice"] and "master's own" not in finding["advice"]
    router.forward(28000, machine)
    net.advance(590)
    assert len(checks) == 3
    net.advance(50)
    assert reachable(net, server) == [True, True]
    assert list(why(net, server, router.address)) == ["listed"]


def test_until_some_host_passes_the_check_our_own_firewall_is_suspect(net, start_game):
    server, router = net.serve(*QUIET, "--torque-no-nat"), net.router()
    start_game(server, router, 28000).host()
    net.advance(8)
    advice = why(net, server, router.address)["listed-unreachable"]["advice"]
    assert "master's own firewall" in advice and "OpenMBU" not in advice


def test_the_mark_outlasts_changes_but_not_its_setting(net, start_game, tmp_path):
    file = tmp_path / "g.toml"
    file.write_text("")
    server = net.serve(*QUIET, f"--config={file}")
    host = start_game(server, net.router(), 28000).host()
    net.advance(8)
    host.guests = {("198.19.0.1", 1): float("inf")}
    net.advance(10)
    assert reachable(net, server) == [False]
    file.write_text("[torque]\nno-port-check = true")
    server.admin("reload")
    net.advance(40)
    assert reachable(net, server) == [None]
