import pytest

from gamelobby.torque import Filter, _prober
from gamelobby.torque import _wire as wire
from gamelobby.torque._messages import ListRequest
from tests.support import Socket, fill, games, get, metric, reasons
from tests.torque.engine import (
    BYTES,
    CAPTURES,
    HEARTBEAT,
    LIST_ALL,
    Engine,
    addresses,
    answer,
    info,
)


@pytest.fixture
def server(net):
    return net.serve("--no-potato")


@pytest.fixture
def browser(net, server):
    return Socket(net, server, "torque", "127.0.0.1")


def fill_torque(server, count, first=0, response=None):
    data = (response or BYTES["t3d4.info_response"])[6:]
    return fill(
        server, count, b"Potato", first, protocol="torque", data=data, verified=True
    )


@pytest.mark.parametrize("engine", ["t3d39", "t3d4", "mbu"])
def test_engines_get_the_answers_that_they_accepted(net, server, browser, engine):
    request = BYTES[f"{engine}.list_request"]
    assert browser.ask(request) == [
        answer(request, BYTES[f"{engine}.list_response_empty_total0"])
    ]
    for host, kind in (("127.1.0.1", ""), ("127.1.0.2", "_two_players_one_id")):
        Engine(net, server, host, 29000, BYTES[f"{engine}.info_response{kind}"]).beat()
    assert browser.ask(request) == [answer(request, BYTES[f"{engine}.list_response"])]


def test_only_the_right_key_from_the_right_socket_lists_a_server(net, server):
    host, neighbour = (Socket(net, server, "torque", "100.1.1.1") for _ in range(2))
    (request,) = host.ask(HEARTBEAT)
    (other,) = neighbour.ask(HEARTBEAT)
    assert request[:2] == b"\x0a\0" and len(request) == 6 and request != other
    host.ask(answer(other, info()))
    neighbour.ask(answer(request, info()))
    assert server.registry.ids() == []
    assert host.ask(HEARTBEAT) == [request]
    host.ask(answer(request, info()))
    assert server.registry.ids() == [1]
    host.ask(answer(request, info(players=9)))
    assert server.registry.get(1).players == 0


def test_an_unanswered_request_is_sent_three_times(net, server):
    requests = Socket(net, server, "torque").ask(HEARTBEAT, wait=400)
    assert requests == [requests[0]] * 3
    assert server.registry.ids() == []


def test_polls_update_a_server_but_only_heartbeats_keep_it(net, server):
    engine = Engine(net, server).beat()
    engine.answers[10] = info(players=5)
    net.advance(299)
    assert server.registry.get(1).players == 5
    net.advance(1.5)
    assert server.registry.ids() == []
    engine.take(60)
    assert engine.take(200) == []


def test_three_unanswered_polls_drop_a_server(net):
    server = net.serve("--no-potato", "--torque-expiry", "9999")
    engine = Engine(net, server).beat()
    answers, engine.answers = engine.answers, {}
    net.advance(170)
    engine.answers = answers
    net.advance(20)
    engine.answers = {}
    net.advance(170)
    assert server.registry.ids() == [1]
    net.advance(10)
    assert server.registry.ids() == []


def test_name_and_mission_reach_the_other_lists(net, server):
    engine = Engine(net, server, "100.1.1.1", 28000)
    engine.answers[14] = BYTES["t3d4.ping_response_plain"]
    engine.answers[18] = BYTES["t3d4.game_info_response_plain"]
    assert [d[:2] for d in engine.beat().take()] == [b"\x0a\0", b"\x0e\2", b"\x12\2"]
    engine.ask(BYTES["t3d4.ping_response_plain"].replace(b"Torque", b"Forged"))
    assert Socket(net, server, "ogc").ask(b"LISTGAMES:potato") == [
        b"ENTRY:1\t100.1.1.1\t28000\tPotato\t4003\tUDP4"
        b"\tTorque 3D Server\tStrong\t0\t64"
    ]
    assert games(net, server)[0]["status"] == "Stronghold"


def test_torque_lists_hold_torque_servers_only(server, browser):
    fill(server, 1, b"Potato")
    assert browser.ask(LIST_ALL) == [bytes.fromhex("08000700010000000000")]


@pytest.mark.parametrize(
    ("servers", "pages"),
    [(0, 1), (1, 1), (198, 1), (199, 2), (256, 2), (4096, 21)],
)
def test_pages(server, browser, servers, pages):
    fill_torque(server, servers)
    received = browser.ask(LIST_ALL)
    assert [page[6:8] for page in received] == [
        bytes([n, pages if servers else 0]) for n in range(pages)
    ]
    assert max(map(len, received)) <= 1200
    assert len(addresses(received)) == len(set(addresses(received))) == servers


@pytest.mark.parametrize("engine", ["t3d39", "t3d4"])
def test_a_lost_page_comes_from_the_original_list(net, server, browser, engine):
    fill_torque(server, 100, 1000, info(b"Other"))
    listed = fill_torque(server, 500)
    original = browser.ask(BYTES[f"{engine}.list_request"])
    for id in listed[:50]:
        server.registry.remove(id)
    again = BYTES[f"{engine}.page_rerequest"]
    assert browser.ask(again) == [answer(again, original[1])]
    assert browser.ask(again[:4] + b"\2" + again[5:]) == []
    assert browser.ask(again[:6] + b"\3" + again[7:]) == []
    assert Socket(net, server, "torque", "127.0.0.1").ask(again) == []
    net.advance(20)
    assert browser.ask(again) == []


def test_ipv6_servers_go_only_to_engines_that_can_read_them(net, server, browser):
    for host in ("127.1.0.1", "::1"):
        Engine(net, server, host, 29000).beat()
    assert browser.ask(BYTES["t3d4.list_request"]) == [
        BYTES["t3d4.extended_response_v4_v6"]
    ]
    assert addresses(browser.ask(LIST_ALL)) == [("127.1.0.1", 29000)]


def test_game_types(net, server, browser):
    for game in (b"Potato", b"Tomato", b"POTATO"):
        Engine(net, server, response=info(game, b"Deathmatch")).beat()
    request = BYTES["t3d4.game_types_request"]
    assert browser.ask(request) == [answer(request, BYTES["t3d4.game_types_response"])]
    for n in range(300):
        fill_torque(server, 1, n, info(b"%0200d" % n, b"%d" % n))
    assert len(browser.ask(request)[0]) <= 1200


def test_a_private_game_is_on_no_list(net, server, browser):
    watcher = Socket(net, server, "ogc")
    watcher.ask(b"LISTALL:")
    engine = Engine(net, server, response=BYTES["mbu.info_response"]).beat()
    engine.answers[10] = BYTES["mbu.info_response_private_invite"]
    engine.beat()
    assert watcher.take()[1:] == [b"DELENTRY:1"]
    assert addresses(browser.ask(LIST_ALL)) == []
    assert browser.ask(BYTES["t3d4.game_types_request"])[0][6:] == b"\0\0"
    assert games(net, server) == []
    why = get(net, server, "/api/why", engine.host).body
    assert b"private-game" in why and b"ABC123" not in why


def test_without_nat_its_messages_are_ignored_and_not_held_against_anyone(net):
    server = net.serve("--no-potato", "--torque-no-nat")
    browser = Socket(net, server, "torque")
    nat = [
        b
        for n, b in BYTES.items()
        if b[0] >= 46 and "->master" in CAPTURES[n]["direction"]
    ]
    assert [browser.ask(datagram) for datagram in nat] == [[]] * 7
    sample = (
        'gamelobby_datagrams_total{direction="in",outcome="ignored",protocol="torque"}'
    )
    assert metric(net, server, sample) == 7


def test_without_verification_a_heartbeat_is_enough(net):
    server = net.serve("--no-potato", "--torque-no-verify")
    host, browser = (Socket(net, server, "torque") for _ in range(2))
    host.ask(HEARTBEAT, wait=299)
    assert addresses(browser.ask(BYTES["t3d4.list_request_all_fields"])) == [
        (host.host, host.port)
    ]
    assert games(net, server)[0]["verified"] is False
    net.advance(1)
    assert server.registry.ids() == []
    Engine(net, server).beat()
    assert addresses(browser.ask(BYTES["t3d4.list_request_all_fields"])) == []


def ask_in(session, browser, rest=b""):
    return browser.ask(b"\6\0\0\0" + session.to_bytes(2, "little") + rest, 0.021)


def test_the_sessions_kept_for_asking_again_are_bounded(net, monkeypatch):
    monkeypatch.setattr("gamelobby.torque._server._SESSIONS", 3)
    server = net.serve("--no-potato")
    fill_torque(server, 199)
    browser = Socket(net, server, "torque")
    assert [len(ask_in(session, browser)) for session in range(4)] == [2] * 4
    again = [ask_in(session, browser, b"\1" + bytes(17)) for session in range(4)]
    assert list(map(len, again)) == [0, 1, 1, 1]


def test_one_address_cannot_take_anothers_lost_page(net, monkeypatch):
    monkeypatch.setattr("gamelobby.torque._server._SESSIONS", 128)
    server = net.serve("--no-potato")
    fill_torque(server, 199)
    honest, greedy = (Socket(net, server, "torque") for _ in range(2))
    greedy.ask(LIST_ALL)
    _, second = honest.ask(LIST_ALL)
    for n in range(200):  # Short lists of many kinds, and then long ones.
        filter = Filter(version=n + 1)
        greedy.send(wire.encode(ListRequest(0, n << 16, filter)))
    for session in range(200):
        ask_in(session, greedy)
    assert honest.ask(LIST_ALL + b"\1" + bytes(17)) == [second]
    net.advance(2)
    assert honest.ask(LIST_ALL + b"\1" + bytes(17)) == []
    assert b"page-gone" in get(net, server, "/api/why", honest.host).body


def test_a_flood_of_heartbeats_pushes_out_only_its_own(net, monkeypatch):
    monkeypatch.setattr(_prober, "_MAX_CANDIDATES", 100)
    server = net.serve("--no-potato")
    honest = Socket(net, server, "torque")
    (request,) = honest.ask(HEARTBEAT)
    net.intercept = lambda datagram: datagram.destination[0] == "100.6.6.6"
    for _ in range(110):
        Socket(net, server, "torque", "100.6.6.6").send(HEARTBEAT)
    net.advance(0.1)
    honest.ask(answer(request, info()))
    assert server.registry.get(1).host == honest.host
    assert b"too-many-heartbeats" in get(net, server, "/api/why", "100.6.6.6").body


def test_a_server_that_a_wide_flood_pushes_out_is_not_left_verifying(net, monkeypatch):
    monkeypatch.setattr(_prober, "_MAX_CANDIDATES", 3)
    server = net.serve("--no-potato")
    first, *others = (Socket(net, server, "torque") for _ in range(4))
    for host in (first, *others):
        host.ask(HEARTBEAT)
    assert reasons(net, server, first.host) == ["too-many-newcomers"]


def test_a_first_request_may_name_page_0(net, server, browser):
    engine = Engine(net, server).beat()
    request = BYTES["t3d4.list_request"]
    assert addresses(browser.ask(request[:6] + b"\0" + request[7:])) == [
        (engine.host, engine.port)
    ]
    other_game = request[:6] + b"\0" + request[7:].replace(b"Potato", b"Tomato")
    assert browser.ask(other_game) == [answer(request, b"\x08" + bytes(9))]


def test_official_servers_are_on_the_first_page(net, tmp_path):
    file = tmp_path / "g.toml"
    file.write_text("")
    server = net.serve("--no-potato", "--list-burst=2048", f"--config={file}")
    last = server.registry.get(fill_torque(server, 500)[-1])
    (page,) = Socket(net, server, "torque").ask(LIST_ALL)
    assert (last.host, last.port) not in addresses([page])
    file.write_text(f'official = ["{last.host}:{last.port}"]')
    server.admin("reload")
    (page,) = Socket(net, server, "torque").ask(LIST_ALL)
    assert addresses([page])[0] == (last.host, last.port)


def test_long_game_types_do_not_crowd_out_the_others(server, browser):
    for n in range(32):
        fill_torque(server, 1, n, info(b"%0198d" % n))
    fill_torque(server, 1, 32, info(b"Potato"))
    assert b"\6Potato" in browser.ask(BYTES["t3d4.game_types_request"])[0]


def test_the_mission_type_is_read_in_the_operators_encoding(net):
    server = net.serve("--no-potato", "--text-encoding=latin-1")
    Engine(net, server, response=info(mission=b"Espa\xf1ol")).beat()
    assert games(net, server)[0]["details"]["mission_type"] == "Español"


@pytest.mark.parametrize(("expiry", "notes"), [(60, 1), (120, 1), (130, 0)])
def test_an_expiry_that_races_the_heartbeats_gets_a_note(net, log, expiry, notes):
    net.serve("--no-potato", f"--torque-expiry={expiry}")
    assert len(log.containing(f"torque.expiry {expiry} drops servers")) == notes
