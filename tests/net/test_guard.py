import pytest
from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.task import Clock

from gamelobby._guard import BANNED, Guard, GuardSettings, _budget
from gamelobby._guard._budget import Budget
from gamelobby.errors import CommandError
from tests.ogc.test_wire import DATAGRAMS
from tests.potato.raw import Raw
from tests.potato.test_wire import FRAMES
from tests.support import Connection, Socket, fill, game, games, get, metric
from tests.torque.engine import LIST_ALL, Engine, addresses
from tests.torque.test_server import fill_torque
from tests.torque.test_wire import mutated


@pytest.mark.parametrize("host", ["100.1.1.1", "2001:db8::{:x}"])
@pytest.mark.parametrize(("trust", "listed"), [("none", 32), ("100.0.0.0/8", 200)])
def test_the_quota(net, host, trust, listed):
    trust = "2001:db8::/32" if ":" in host and trust != "none" else trust
    server = net.serve("--no-potato", "--trust", trust)
    for n in range(200):
        Socket(net, server, "ogc", host.format(n + 1)).send(game())
    net.advance(1)
    assert len(server.registry.ids()) == listed
    assert ("already has 32" in server.admin("why", host.format(1))) == (listed == 32)


@pytest.mark.parametrize("limit", ["--max-listings=2", "--max-address-listings=2"])
def test_only_a_verified_newcomer_displaces_and_only_the_unverified(net, limit):
    server = net.serve("--no-potato", limit)
    for _ in range(3):
        Socket(net, server, "ogc", "100.1.1.1").ask(game())
    assert server.registry.ids() == [1, 2]
    for expected in ([2, 3], [3, 4], [3, 4]):
        Engine(net, server, "100.1.1.1").beat()
        assert server.registry.ids() == expected


def test_the_master_is_no_reflector(net):
    server = net.serve("--no-potato", "--no-bundled-levels")
    victim, sent = "100.9.9.9", []
    fill_torque(server, 1000, 1000)
    own = Engine(net, server, victim).beat()
    net.intercept = lambda d: (
        d.destination[0] == victim
        and d.destination[1] != own.port
        and sent.append((net.now, len(d.data) + 28))
    )
    for _ in range(100):
        Socket(net, server, "ogc", victim).send(b"LISTALL:")
        Socket(net, server, "torque", victim).send(LIST_ALL)
    for second in range(0, 200, 20):
        fill(server, 250, players=second)
        own.beat(20)
    level, then = 128 * 1024, 0
    for time, size in sent:
        level, then = min(128 * 1024, level + (time - then) * 4096) - size, time
        assert level > -0.001
    assert sum(size for _, size in sent) > 190 * 4096
    assert victim in [each["host"] for each in games(net, server)]
    assert metric(net, server, 'gamelobby_withheld_bytes_total{protocol="torque"}') > 0


def test_lists_over_budget_take_turns_with_removals_first(net):
    server = net.serve("--no-potato", "--list-burst", "2048")
    listed = fill(server, 500)
    browsers = [Socket(net, server, "ogc", "100.9.9.9") for _ in range(4)]
    for browser in browsers:
        browser.send(b"LISTALL:")
    net.advance(20)
    assert min(len(browser.take()) for browser in browsers) > 120
    server.registry.remove(listed[0])
    net.advance(3)
    assert all(b"DELENTRY:1" in browser.take()[:2] for browser in browsers)


def test_a_crowd_behind_one_router_meets_no_limit(net, log):
    server = net.serve()
    fill(
        server, 64, b"BomberClone", name=b"x" * 31, version=b"0.11.9", status=b"runnin"
    )
    browsers = [Socket(net, server, "ogc", "100.9.9.9") for _ in range(8)]
    for _ in range(10):
        for browser in browsers:
            browser.send(b"LISTGAMES:BomberClone")
        net.advance(0.2)
        assert [len(browser.take()) for browser in browsers] == [64] * 8
        net.advance(29.8)
    assert log.containing("Refused") == []


@pytest.mark.parametrize(
    ("asker", "trust", "pages"),
    [
        ("127.0.0.1", "127.0.0.1", 6),
        ("127.0.0.1", "none", 1),
        ("100.9.9.9", "100.9.9.9", 1),
    ],
)
def test_only_trusted_loopback_escapes_the_budget(net, asker, trust, pages):
    server = net.serve("--list-burst=2048", "--trust", trust)
    fill_torque(server, 1188)
    assert len(Socket(net, server, "torque", asker).ask(LIST_ALL)) == pages


def test_the_total_budget_and_a_clock_that_goes_back():
    clock = Clock()
    budget = Budget(clock, GuardSettings(list_total_rate=10_000))
    assert [budget.charge(str(n), 1000) for n in range(50)].count(None) == 10
    clock.rightNow -= 3600
    assert budget.charge("a", 1000)[1] == 0
    clock.advance(0.5)
    assert budget.charge("a", 9000)[1] == 5000


def test_tables_stay_bounded_under_many_sources(monkeypatch):
    monkeypatch.setattr(_budget, "_ADDRESSES", 9000)
    guard = Guard(Clock(), GuardSettings(list_total_rate=10**9))
    for n in range(10_000):
        source = guard.verdict(f"100.{n >> 16}.{n >> 8 & 255}.{n & 255}")
        guard.budget.charge(source.origin, 1)
        guard.refusals.note(source.origin, "ogc", 1, "", BANNED)
    sizes = (
        guard.verdict.cache_info().currsize,
        len(guard.budget._use),
        len(guard.refusals._notes),
    )
    assert sizes == (8192, 9000, 4096)


def test_a_ban_removes_everything_and_ends_on_time(net):
    server, host = net.serve(), "100.1.1.1"
    announcer, watcher = (
        Socket(net, server, "ogc", host),
        Socket(net, server, "ogc", host),
    )
    announcer.ask(game())
    watcher.ask(b"LISTALL:")
    Engine(net, server, host).beat()
    Raw(net, server, host).play()
    stream = Connection(net, server, host).request("/api/events")
    watcher.take(1)
    server.admin("ban", "100.1.0.0/16", "spam", "1m")
    announcer.ask(game(), wait=1)
    assert [each["players"] for each in games(net, server)] == [0]
    assert watcher.ask(b"LISTALL:") == [] and stream.closed
    assert get(net, server, "/levels/raceway.zip", host).status == 403
    assert "100.1.0.0/16 (spam) until" in server.admin("status")
    net.advance(60)
    announcer.ask(game())
    assert len(games(net, server, host)) == 2


def test_a_socket_that_was_heard_before_follows_a_ban_and_its_end(net):
    server = net.serve()
    browser = Socket(net, server, "torque", "100.1.1.1")
    labels = 'direction="in",outcome="banned",protocol="torque"'
    banned = f"gamelobby_datagrams_total{{{labels}}}"
    assert len(browser.ask(LIST_ALL)) == 1
    server.admin("ban", "100.1.1.1")
    assert browser.ask(LIST_ALL) == [] and metric(net, server, banned) == 1
    server.admin("unban", "100.1.1.1")
    assert len(browser.ask(LIST_ALL)) == 1 and metric(net, server, banned) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["ban", "nonsense"], "not an IP address"),
        (["ban", "1.1.1.1", "", "soon"], "not a time"),
        (["ban", "1.1.1.1", "1.1.1.2"], "one range at a time"),
        (["ban"], "usage: ban ADDRESS"),
        (["unban", "1.1.1.1"], "no ban"),
        (["remove", "9"], "no listing"),
        (["remove", "1"], "own game"),
        (["kick", "9"], "no player"),
        (["dance"], "choose from backup, ban"),
    ],
)
def test_bad_admin_commands(net, words, cause):
    with pytest.raises(CommandError, match=cause):
        net.serve().admin(*words)


def test_refusals_are_logged_as_one_summary(net, log):
    server = net.serve()
    log.lines.clear()
    for _ in range(50):
        Socket(net, server, "ogc", "100.1.1.1").send(b"junk")
    net.advance(200)
    assert log.lines == [
        "Refused in the last minute: 50 ogc malformed."
        " Busiest, though UDP sources can be forged: 100.1.1.1 (50)"
    ]


PUBLIC, LAN, HERE = "100.9.9.9", "192.168.1.9", "127.0.0.1"


@pytest.mark.parametrize(
    ("options", "host", "asker", "shown"),
    [
        ("", "172.17.0.2", PUBLIC, None),
        ("", "172.17.0.2", LAN, "172.17.0.2"),
        ("--map-address=172.17.0.2=203.0.113.5", "172.17.0.2", PUBLIC, "203.0.113.5"),
        ("--map-address=172.17.0.0/16=203.0.113.5", "172.17.0.2", HERE, "172.17.0.2"),
        ("", "127.0.0.2", HERE, "127.0.0.2"),
        ("", "127.0.0.2", LAN, "192.168.1.1"),
        ("--public-address=203.0.113.7", "127.0.0.2", PUBLIC, "203.0.113.7"),
        ("--public-address=203.0.113.7", "127.0.0.2", "192.168.1.1", "192.168.1.1"),
        ("--public-address=203.0.113.7", "127.0.0.2", LAN, "203.0.113.7"),
        ("--public-address=203.0.113.7 --no-hairpin", "127.0.0.2", LAN, "192.168.1.1"),
        (
            "--public-address=203.0.113.7 --no-hairpin",
            "127.0.0.2",
            PUBLIC,
            "203.0.113.7",
        ),
        ("", "::1", PUBLIC, None),
    ],
)
def test_askers_get_addresses_that_they_can_reach(net, options, host, asker, shown):
    server = net.serve("--no-potato", *options.split(), address="192.168.1.1")
    Engine(net, server, host).beat()
    expected = [shown] if shown else []
    entries = Socket(net, server, "ogc", asker).ask(b"LISTALL:")
    assert [entry.split(b"\t")[1].decode() for entry in entries] == expected
    pages = Socket(net, server, "torque", asker).ask(LIST_ALL)
    assert [address for address, _ in addresses(pages)] == expected
    assert [each["host"] for each in games(net, server, asker)] == expected


def traffic(datagrams):
    return st.lists(datagrams | st.binary(), max_size=15)


def test_no_datagram_harms_a_neighbour_or_fills_the_log(net, log):
    server = net.serve("--no-http", "--potato-rate=10")
    Socket(net, server, "ogc", "100.1.1.1").ask(game())
    Engine(net, server, "100.1.1.1").beat(2)  # Its port is checked after a second.
    player = Raw(net, server, "100.1.1.1").play()
    before = [server.registry.get(id) for id in (2, 3)]
    log.lines.clear()
    for protocol in ("ogc", "torque", "potato"):
        Socket(net, server, protocol, "100.1.1.1").send(bytes(65507))  # The largest.

    # One server meets every example, since starting one takes longer than all else.
    @given(ogc=traffic(DATAGRAMS), torque=traffic(mutated()), potato=traffic(FRAMES))
    def check(**datagrams):
        for protocol in datagrams:
            stranger = Socket(net, server, protocol, "100.1.1.1")
            for datagram in datagrams[protocol]:
                stranger.ask(datagram, wait=0.002)
        assert [server.registry.get(id) for id in (2, 3)] == before
        assert 0x40 in [frame[0] for frame in player.take(0.2)] and log.lines == []

    check()


def test_a_reload_takes_trust_from_an_address_already_seen(net, tmp_path):
    file = tmp_path / "g.toml"
    file.write_text('trust = ["100.1.1.1"]')
    server = net.serve(f"--config={file}")
    assert get(net, server, "/metrics", "100.1.1.1").status == 200
    file.write_text('trust = ["none"]')
    server.admin("reload")
    assert get(net, server, "/metrics", "100.1.1.1").status == 403


def test_refusals_are_logged_at_a_stop_too(net, log):
    server = net.serve()
    Socket(net, server, "ogc").ask(b"junk")
    server.stop()
    assert log.containing("Refused in the last minute: 1 ogc malformed")


def test_the_busiest_address_is_found_among_forged_ones_in_bounded_memory():
    busiest = Guard(Clock(), GuardSettings()).busiest
    for n in range(50_000):
        busiest.datagrams["flooder" if n % 100 == 0 else str(n)] += 1
    busiest.next_minute()
    busiest.requests["flooder"] += 1
    assert busiest.top(1) == [("flooder", 500, 1)] and len(busiest.top(10**6)) <= 2048


def test_a_ban_in_the_file_comes_and_goes_with_a_reload(net, tmp_path):
    (file := tmp_path / "g.toml").write_text('ban = ["100.1.0.0/16"]')
    server = net.serve(f"--config={file}")
    server.admin("ban", "100.1.0.0/16")
    server.admin("unban", "100.1.0.0/16")
    assert get(net, server, "/api/games", "100.1.1.1").status == 403
    file.write_text("")
    server.admin("reload")
    assert get(net, server, "/api/games", "100.1.1.1").status == 200


@pytest.mark.parametrize(
    ("option", "doubt"),
    [("--allow-game=A, B", "is one name"), ("--trust=0.0.0.0/0", "exempts everyone")],
)
def test_a_doubtful_setting_is_noted(net, log, option, doubt):
    net.serve(option)
    assert len(log.containing(doubt)) == 1


def test_a_flood_of_valid_requests_is_named_in_the_summary(net, log):
    server = net.serve()
    flooder = Socket(net, server, "ogc", "100.1.1.1")
    for count, named in ((100, False), (20_001, True)):
        for _ in range(count):
            flooder.send(b"LISTQUIT:")
        net.advance(60)
        assert bool(log.containing(f"100.1.1.1 ({count})")) == named


def test_a_private_address_of_ours_is_not_given_to_the_public(net):
    server = net.serve(address="10.0.0.5")
    guard = server._assembly.lobby.guard
    assert games(net, server, LAN)[0]["host"] == "10.0.0.5"
    assert guard.private_address is None
    assert Socket(net, server, "ogc", PUBLIC).ask(b"LISTALL:") == []
    assert guard.private_address == "10.0.0.5"


@pytest.mark.parametrize(
    ("typed", "banned"),
    [
        ("2001:db8::7", "2001:db8::/64"),
        ("2001:db8::7/128", "2001:db8::7/128"),
        ("::1", "::1/128"),
        ("100.1.1.1", "100.1.1.1/32"),
    ],
)
def test_a_ban_in_the_settings_covers_what_counts_as_one_address(net, typed, banned):
    bans = net.serve(f"--ban={typed}")._assembly.lobby.guard.bans
    assert list(map(str, bans.configured)) == [banned]
