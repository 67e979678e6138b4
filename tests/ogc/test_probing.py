"""Asking BomberClone's hosts whether they are there."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby.errors import MalformedDatagram
from gamelobby.ogc import _probe_wire as wire
from tests.ogc.captures import SENT
from tests.support import Socket, findings, game, games, reasons

REQUEST = bytes.fromhex("01 00 0000 4200 c70a0000") + bytes(55) + b"\xff"


def answer(request, name=b"Alice's Game"):
    """Fill in a request as the game does."""
    texts = name[:32].ljust(32, b"\0") + b"0.11.9".ljust(20, b"\0")
    return request[:10] + b"\1\x10" + texts + request[64:]


class Host(Socket):
    def __init__(self, net, server, announcement=SENT["game_wait"], address=None):
        super().__init__(net, server, "ogc", address)
        self.name = announcement.split(b"\t")[2]
        self.flags = 2 * (b"IPv6" in announcement)
        self.answering = True
        self.send(announcement)
        net.advance(0.1)

    def datagramReceived(self, datagram, addr):
        super().datagramReceived(datagram, addr)
        if self.answering and datagram[:2] == bytes([1, self.flags]):
            self.send(answer(datagram, self.name))


@pytest.fixture
def options(tmp_path):
    return "--no-potato", "--no-torque", "--ogc-expiry=240", f"--state-dir={tmp_path}"


@pytest.fixture
def server(net, options):
    return net.serve(*options)


def verified(net, server):
    return [each["verified"] for each in games(net, server)]


def test_the_bytes_are_the_games_own():
    assert wire.request(0xAC7, ipv6=False) == REQUEST
    assert wire.request(0xAC7, ipv6=True) == b"\1\2" + REQUEST[2:]
    assert wire.decode(answer(REQUEST)) == wire.ProbeAnswer(0xAC7, b"Alice's Game")


@given(st.binary(max_size=80).filter(lambda rest: len(rest) != 65))
def test_another_length_or_an_echo_is_no_answer(rest):
    for datagram in (b"\1" + rest, REQUEST):
        with pytest.raises(MalformedDatagram):
            wire.decode(datagram)


@pytest.mark.parametrize("name", [name for name in SENT if name.startswith("game_")])
def test_every_captured_game_is_verified(net, server, name):
    Host(net, server, SENT[name])
    assert verified(net, server) == [True]


def test_a_name_that_overruns_its_field_is_verified(net, server):
    Host(net, server, game(b"x" * 47, b"BomberClone"))
    assert verified(net, server) == [True]


def test_a_host_stays_while_it_answers_and_its_updates_stay_verified(net, server):
    host, browser = Host(net, server), Socket(net, server, "ogc")
    browser.ask(SENT["listgames"])
    assert browser.take(500) == []
    host.ask(SENT["game_running"])
    (listed,) = games(net, server)
    assert (listed["id"], listed["status"], listed["verified"]) == (1, "running", True)
    assert reasons(net, server, host.host) == ["listed"]


def test_a_silent_host_is_withheld_and_comes_back_as_it_was(net, server):
    host, browser = Host(net, server), Socket(net, server, "ogc")
    host.ask(SENT["game_running"])
    browser.ask(SENT["listgames"])
    host.answering = False
    assert browser.take(100) == [] and browser.take(15) == [b"DELENTRY:1"]
    (finding,) = findings(net, server, host.host)
    assert finding["reason"] == "withheld" and "within 4 minutes" in finding["advice"]
    net.advance(80)
    host.answering = True
    net.advance(30)
    assert [each["status"] for each in games(net, server)] == ["running"]
    assert reasons(net, server, host.host) == ["listed"]


def test_a_host_that_stays_silent_is_given_up(net, server):
    host = Host(net, server)
    host.answering = False
    assert len(host.take(240)) == 12 and host.take(60) == []


@pytest.mark.parametrize("seconds", [0, 120], ids=["listed", "withheld"])
@pytest.mark.parametrize("how", ["quit", "ban"])
def test_a_game_that_has_gone_is_asked_no_more(net, server, seconds, how):
    host = Host(net, server)
    host.answering = False
    net.advance(seconds)
    host.send(b"QUIT:") if how == "quit" else server.admin("ban", host.host)
    host.take(0.1)
    host.answering = True
    assert host.take(100) == [] == server.registry.ids()


def test_an_answer_does_not_undo_the_operators_removal(net, server):
    host = Host(net, server)
    host.answering = False
    probe = host.take(15)[-1]
    server.registry.remove(1)
    assert host.ask(answer(probe), wait=100) == [] == server.registry.ids()


def test_only_the_right_number_socket_and_name_count(net, server):
    host, neighbour = (Socket(net, server, "ogc", "100.1.1.1") for _ in range(2))
    (probe,) = host.ask(SENT["game_wait"])
    host.send(answer(REQUEST))
    host.send(answer(probe, b"Another game"))
    neighbour.send(answer(probe))
    assert verified(net, server) == [False]
    host.ask(answer(probe))
    assert verified(net, server) == [True]
    for _ in range(8):
        host.ask(answer(probe), wait=15)
    assert verified(net, server) == []


def test_a_host_that_never_answers_keeps_its_time(net, server):
    host = Socket(net, server, "ogc")
    assert len(host.ask(SENT["game_wait"], wait=230)) == 3
    assert verified(net, server) == [False]
    assert reasons(net, server, host.host) == ["probes-unanswered", "listed"]
    net.advance(10)
    assert verified(net, server) == []


def test_other_games_and_other_ports_are_not_asked(net, server):
    for announcement in (game(), game(title=b"BomberClone", nettype=b"UDP4:9")):
        assert Socket(net, server, "ogc").ask(announcement, wait=60) == []


def test_forged_games_draw_few_probes(net, server):
    victim = Socket(net, server, "ogc")
    for _ in range(100):
        victim.send(SENT["game_wait"])
    assert len(victim.take(10)) == 3
    for number in range(200):
        victim.send(game(b"%d" % number, b"BomberClone"))
        victim.send(b"QUIT:")
        net.advance(0.1)
    assert len(victim.take(10)) <= 24 + 30 / 5


def test_forged_games_displace_no_true_host(net, options, monkeypatch):
    monkeypatch.setattr("gamelobby.ogc._prober._MAX_HOSTS", 2)
    server = net.serve(*options)
    Host(net, server)
    for _ in range(5):
        Socket(net, server, "ogc").send(SENT["game_wait"])
    net.advance(250)
    assert verified(net, server) == [True]


@pytest.mark.parametrize("downtime", [10, 300])
def test_hosts_are_asked_across_a_restart(net, server, options, downtime):
    live, killed, withheld = (Host(net, server) for _ in range(3))
    live.ask(SENT["game_running"])
    withheld.answering = False
    net.advance(120)
    server.stop()
    killed.answering = False
    net.advance(downtime)
    server = net.serve(*options, address=server.address)
    net.advance(115)
    (listed,) = games(net, server)
    assert (listed["host"], listed["status"]) == (live.host, "running")
    assert reasons(net, server, withheld.host) == ["withheld"]
    withheld.answering = True
    net.advance(30)
    assert verified(net, server) == [True, True]
