"""The relay: who gets one, what it carries, and when it closes."""

import pytest
from twisted.internet.protocol import DatagramProtocol

from gamelobby.errors import ConfigError
from tests.support import findings, get, metric, reasons
from tests.torque.openmbu import packed, unpacked
from tests.torque.parties import QUIET, Asker, Host

READY = bytes.fromhex("480000000000")
PUNCH, PUNCH_ANSWER, CHALLENGE = b"\x28", b"\x2a\0\0\0\0", b"\x1a\0\0\0\0"
IN_GAME = b"\1\0\x10\0"


def serve(net, *options, ports="28100-28139"):
    return net.serve(*QUIET, f"--torque-relay-ports={ports}", *options)


def relays(net, server):
    return metric(net, server, "gamelobby_torque_relays")


class Pair:
    """An asker and a host, which greet a relay from new ports, as NATs may."""

    def __init__(self, net, server, host=None, address=None, asker=None):
        self.net, self.server = net, server
        self.host = host or Host(net, server, code=b"")
        self.asker = asker or Asker(net, server, address)
        self.asker.join(self.host, wait=1.1)
        self.near, self.far = (
            Asker(net, server, x.host) for x in (self.asker, self.host)
        )
        self.granted = self.request()

    def request(self):
        self.host.take()
        told = self.asker.ask(b"\x42" + packed(self.host.socket)) + self.host.take()
        for each in told:
            assert each[:6] == b"\x44" + bytes(5)
            (self.near, self.far)[each[6]].to = unpacked(each[7:])
        return bool(told)

    def open(self):
        self.far.send(b"\1")
        assert self.near.ask(b"\0") == [READY]
        self.near.send(CHALLENGE)
        assert self.far.take(0.05) == [CHALLENGE] * 2 and self.carries()
        return self

    def carries(self):
        for side in (self.near, self.far):
            side.send(IN_GAME)
        return self.near.take(0.05) + self.far.take() == [IN_GAME] * 2

    def flood(self, count, size=996):
        """Send from the host's side, and return how many arrive."""
        for _ in range(count):
            self.far.send(b"\1" * size)
        return len(self.near.take(0.03))


def test_each_side_has_a_random_port_that_the_other_never_sees(net):
    server, sources = serve(net), set()
    pairs = [Pair(net, server) for _ in range(5)]
    net.intercept = lambda d: (
        d.destination == pairs[0].near.socket and sources.add(d.source)
    )
    pairs[0].open()
    assert sources == {pairs[0].near.to}
    ports = [side.to[1] for pair in pairs for side in (pair.near, pair.far)]
    assert len(set(ports)) == 10 and set(ports) < set(range(28100, 28140))
    assert sorted(ports) != list(range(min(ports), min(ports) + 10))


def test_it_is_granted_only_soon_after_an_introduction_of_that_pair(net):
    server = serve(net)
    host, other, asker = Host(net, server), Host(net, server), Asker(net, server)
    asker.join(host, wait=1)
    assert asker.ask(b"\x42" + packed(other.socket)) == []
    assert Asker(net, server, asker.host).ask(b"\x42" + packed(host.socket)) == []
    net.advance(60)
    assert asker.ask(b"\x42" + packed(host.socket)) == []
    assert "not-introduced" in reasons(net, server, asker.host)


def test_an_introduction_is_good_for_one_relay(net):
    pair = Pair(net, serve(net))
    net.advance(21)
    assert pair.granted and not pair.request()


def test_a_refused_request_does_not_show_whether_a_private_game_is_there(net):
    server = serve(net)
    host = Host(net, server, private=True)
    for port in (host.port, host.port + 1):
        asker = Asker(net, server)
        assert asker.ask(b"\x42" + packed((host.host, port))) == []
        assert reasons(net, server, asker.host) == ["not-introduced"]


def test_only_the_right_byte_from_the_right_address_is_a_hello(net):
    server = serve(net)
    pair, stranger = Pair(net, server), Asker(net, server)
    pair.far.send(b"\1")
    stranger.to = pair.near.to
    assert stranger.ask(b"\0") == []
    for wrong in (b"\1", b"\0\0", b"", b"\x1a\0\0\0\0"):
        assert pair.near.ask(wrong) == []
    assert pair.near.ask(b"\0") == [READY] and pair.far.take() == []


def test_a_listed_host_cannot_be_made_to_connect(net):
    server = serve(net)
    victim = Host(net, server, code=b"")
    pair = Pair(net, server, address=victim.host)
    pair.far.send(b"\1")
    victim.transport.write(b"\0", pair.near.to)
    assert victim.take(0.1) == []
    pair.open()


def test_once_open_it_carries_the_two_sockets_and_nobody_else(net):
    server = serve(net)
    pair = Pair(net, server).open()
    for side, hello in ((pair.near, b"\0"), (pair.far, b"\1")):
        neighbour = Asker(net, server, side.host)
        neighbour.to = side.to
        assert neighbour.ask(hello) + neighbour.ask(b"\1\0\x10\0") == []
        assert side.ask(hello) + side.ask(bytes(1501)) == []
    pair.far.transport.write(b"\1\0\x10\0", pair.near.to)
    net.advance(3)
    assert not pair.request() and pair.carries()
    for outcome, count in (("stranger", 5), ("malformed", 4)):
        sample = f'gamelobby_torque_relay_drops_total{{outcome="{outcome}"}}'
        assert metric(net, server, sample) == count


def test_a_repeated_request_keeps_the_ports_and_the_hellos(net):
    pair = Pair(net, serve(net))
    port = pair.near.to
    pair.far.send(b"\1")
    assert not pair.request()
    net.advance(3)
    assert pair.request() and pair.near.to == port
    assert pair.near.ask(b"\0") + pair.near.ask(b"\0") == [READY]
    net.advance(3)  # Say that it was lost.
    assert not pair.request() and pair.near.take() == [READY]


def test_a_late_hello_and_a_repeated_request_draw_one_order_to_connect(net):
    pair = Pair(net, serve(net))
    pair.far.ask(b"\1", wait=2.8)
    assert pair.near.ask(b"\0") == [READY]
    pair.request()
    assert pair.near.take(1) == []


def test_without_hellos_it_closes_after_20_s_and_says_why(net):
    server = serve(net)
    pair = Pair(net, server)
    net.advance(17)
    assert pair.request()
    net.advance(3)
    assert b"firewall" in get(net, server, "/api/why", pair.asker.host).body


@pytest.mark.parametrize(
    ("side", "hello", "missing"), [("near", b"\0", "the host"), ("far", b"\1", "you")]
)
def test_after_one_hello_the_masters_firewall_is_not_blamed(net, side, hello, missing):
    server = serve(net)
    pair = Pair(net, server)
    getattr(pair, side).ask(hello, wait=21)
    (finding,) = findings(net, server, pair.asker.host)
    assert finding["outcome"].endswith(f"nothing reached it from {missing}")
    assert "master's firewall" not in finding["advice"]


@pytest.mark.parametrize("talker", ["near", "far"])
def test_it_closes_when_either_side_has_been_silent_for_30_s(net, talker):
    server = serve(net)
    pair = Pair(net, server).open()
    counts = []
    for _ in range(8):
        getattr(pair, talker).ask(b"\1\0\x10\0", wait=4)
        counts.append(relays(net, server))
    assert counts == [1] * 7 + [0]


def test_it_does_not_last_for_ever(net, monkeypatch):
    monkeypatch.setattr("gamelobby.torque.nat._relays._LIFETIME_SECONDS", 50)
    pair = Pair(net, serve(net)).open()
    assert [net.advance(20) or pair.carries() for _ in range(3)] == [True, True, False]


def test_a_player_who_has_left_may_join_again_from_the_same_port(net):
    server = serve(net)
    old = Pair(net, server).open()
    net.advance(15)
    new = Pair(net, server, old.host, asker=old.asker).open()
    assert new.far.to != old.far.to and relays(net, server) == 1


def test_a_port_rests_for_75_s_before_the_same_host_sees_it_again(net):
    server = serve(net, "--torque-relay-silence=1", ports="28100-28101")
    host = Host(net, server)
    first = Pair(net, server, host).open()
    net.advance(3)
    assert Pair(net, server, host).open().far.to != first.far.to
    net.advance(3)
    assert not Pair(net, server, host).granted
    assert Pair(net, server).open()
    net.advance(67)
    assert Pair(net, server, host).open().far.to == first.far.to


@pytest.mark.parametrize("party", ["asker", "host"])
def test_a_ban_ends_it(net, party):
    server = serve(net)
    pair, other = Pair(net, server).open(), Pair(net, server).open()
    server.admin("ban", getattr(pair, party).host)
    assert not pair.carries() and other.carries() and relays(net, server) == 1


def test_a_ban_from_a_reload_ends_it(net, tmp_path):
    file = tmp_path / "g.toml"
    file.write_text("")
    server = serve(net, f"--config={file}")
    pair = Pair(net, server).open()
    file.write_text(f'ban = ["{pair.asker.host}"]')
    server.admin("reload")
    assert not pair.carries() and relays(net, server) == 0


# Standing by


class Standby:
    """An asker that has been introduced, and the relay that it was told of."""

    def __init__(self, net, server, host=None, address=None):
        self.host = host or Host(net, server, code=b"")
        self.asker = Asker(net, server, address)
        (told,) = self.asker.join(self.host)
        self.near = Asker(net, server, self.asker.host)
        self.offered = told[6] == 3
        if self.offered:
            assert told[7:13] == packed(self.host.socket) and told[13:19] == told[19:]
            self.near.to = unpacked(told[13:])

    def greet(self):
        """Punch towards the relay, and have the host say hello when it is asked."""
        self.near.ask(PUNCH, wait=0.5)
        (notice,) = (each for each in self.host.take() if each[0] == 68)
        self.host.transport.write(b"\1", unpacked(notice[7:]))
        return self


def test_a_relay_that_stands_by_punches_then_offers_itself_then_goes(net, log):
    server = serve(net)
    near = Standby(net, server).greet().near
    assert near.take(0.9) == []
    assert near.take(6.5) == [PUNCH] * 13
    assert near.take(60) == [PUNCH_ANSWER] * 6
    assert near.ask(CHALLENGE) == [] == log.containing("Relay ")


def test_a_relay_that_is_chosen_answers_until_the_handshake_begins(net):
    server = serve(net)
    standby = Standby(net, server).greet()
    assert standby.near.take(1) == [PUNCH]
    assert standby.near.ask(PUNCH_ANSWER + b"\0", wait=1) == [PUNCH_ANSWER] * 3
    assert standby.near.ask(CHALLENGE, wait=20) == []
    assert standby.host.take()[-2:] == [CHALLENGE] * 2 and relays(net, server) == 1


def test_the_host_is_asked_for_its_hello_only_once_the_asker_has_punched(net):
    standby = Standby(net, serve(net))
    assert {each[0] for each in standby.host.take(3)} == {48}
    standby.near.send(PUNCH)
    assert [each[0] for each in standby.host.take(1)] == [68, 68]


def test_standing_by_never_costs_a_game(net):
    server = serve(net, ports="28100-28107")
    playing = [Pair(net, server, address="100.6.6.6").open() for _ in range(4)]
    assert not Standby(net, server).offered
    assert all(pair.carries() for pair in playing)


@pytest.mark.parametrize("victims_address", [False, True])
def test_forged_requests_cannot_use_up_the_relays(net, victims_address):
    server = serve(net, ports="28100-28107")
    address = "100.1.1.1" if victims_address else None

    def forge():
        for _ in range(10):
            Pair(net, server, address=address)

    forge()
    honest = Standby(net, server, address="100.1.1.1").greet()
    for _ in range(10):
        Standby(net, server, address=address)
    honest.near.ask(CHALLENGE)
    assert relays(net, server) == 1
    forge()
    assert Pair(net, server, address="100.1.1.1").open()


# Limits


def test_there_are_512_at_most(net):
    assert "relays: 0 of 512;" in serve(net, ports="2000-9999").admin("status")


def test_an_address_gets_eight(net):
    server = serve(net)
    for _ in range(8):
        Pair(net, server, address="100.6.6.6").open()
    assert not Pair(net, server, address="100.6.6.6").granted
    assert "raise --torque-max-address-relays" in server.admin("status")
    assert "relay-quota" in reasons(net, server, "100.6.6.6")
    assert Pair(net, server).granted


@pytest.mark.parametrize(
    ("ports", "each_host", "reason"),
    [("28100-28105", 16, "relays-full"), ("28100-28139", 3, "host-relays-full")],
)
def test_when_full_the_greediest_address_makes_room(net, ports, each_host, reason):
    server = serve(net, f"--torque-max-host-relays={each_host}", ports=ports)
    host = Host(net, server)
    greedy = [Pair(net, server, host, "100.6.6.6").open() for _ in range(3)]
    others = [Pair(net, server, host).open() for _ in range(2)]
    late = Pair(net, server, host)
    assert not late.granted and reason in reasons(net, server, late.asker.host)
    assert [pair.carries() for pair in greedy + others] == [1, 0, 0, 1, 1]


def test_one_hosts_address_cannot_take_them_all(net):
    server = serve(net, ports="28100-28105")
    host = Host(net, server)
    for _ in range(3):
        Pair(net, server, host).open()
    assert Pair(net, server).open()


def test_requests_without_hellos_close_one_game_at_most(net):
    server = serve(net, ports="28100-28107")
    host = Host(net, server)
    playing = [Pair(net, server, host, "100.1.1.1").open() for _ in range(4)]
    forged = [Pair(net, server) for _ in range(5)]
    assert sum(pair.granted for pair in forged) > 1
    assert [pair.carries() for pair in playing] == [True] * 3 + [False]


def test_each_way_has_a_burst_and_a_rate(net):
    server = serve(net, "--torque-relay-burst=65536", "--torque-relay-rate=16384")
    pair = Pair(net, server).open()
    assert 60 <= pair.flood(100) <= 68
    pair.near.send(bytes(1000))
    assert len(pair.far.take(1)) == 1
    assert 12 <= pair.flood(100) <= 20
    assert "relay-over-rate" in reasons(net, server, pair.host.host)


def test_a_side_that_sends_nothing_is_sent_one_burst(net):
    server = serve(net, "--torque-relay-burst=65536")
    pair = Pair(net, server).open()
    assert sum(net.advance(1) or pair.flood(50) for _ in range(5)) <= 76
    assert "relay-one-sided" in reasons(net, server, pair.host.host)
    pair.near.ask(bytes(200))
    assert pair.flood(50) == 50


def test_the_total_rate_holds_and_spares_the_modest(net):
    server = serve(net, "--torque-relay-total-rate=65536")
    greedy, modest = Pair(net, server).open(), Pair(net, server).open()
    carried = [0, 0]
    for _ in range(100):
        greedy.near.send(bytes(100))
        carried[0] += greedy.flood(12)
        carried[1] += modest.flood(1)
    assert carried[1] == 100 and 6 * 64 * 0.9 < sum(carried) <= 7 * 64 + 8
    assert "relay-busy" in reasons(net, server, greedy.host.host)


# The operator


def test_a_reload_moves_the_range_and_keeps_the_open_relays(net, tmp_path):
    file = tmp_path / "g.toml"
    file.write_text('[torque]\nrelay-ports = "2000-2001"')
    server = net.serve(*QUIET, f"--config={file}")
    old = Pair(net, server).open()
    file.write_text('[torque]\nrelay-ports = " 3000 - 3003"\nrelay-burst = 16384')
    server.admin("reload")
    assert Pair(net, server).open().far.to[1] >= 3000
    assert old.carries() and old.flood(100) <= 20


def test_ports_that_others_hold_are_passed_over_or_reported(net):
    server = serve(net, ports="28100-28105")
    machine = net.host(server.address)
    held = [machine.listenUDP(port, DatagramProtocol()) for port in range(28100, 28104)]
    assert Pair(net, server).open()
    assert not Pair(net, server).granted
    assert "torque: degraded" in (status := server.admin("status"))
    assert "already in use" in status
    for port in held:
        port.stopListening()
    assert Pair(net, server).open() and "torque: ok" in server.admin("status")


def test_a_reload_with_other_ports_ends_the_trouble(net, tmp_path):
    file = tmp_path / "g.toml"
    file.write_text('[torque]\nrelay-ports = "2000-2001"')
    server = net.serve(*QUIET, f"--config={file}")
    held = net.host(server.address).listenUDP(2000, DatagramProtocol())
    assert not Pair(net, server).granted
    server.admin("reload")
    assert "torque: degraded" in server.admin("status")
    file.write_text('[torque]\nrelay-ports = "3000-3001"')
    server.admin("reload")
    assert "torque: ok" in (status := server.admin("status"))
    assert "trouble" not in status
    held.stopListening()


def test_behind_a_router_the_public_address_is_given(net):
    assert Pair(net, serve(net, "--public-address=100.1.1.1")).near.to[0] == "100.1.1.1"


@pytest.mark.parametrize(
    "text", ["28100", "9-9", "9-8", "0-9", "1-65536", "a-b", "²-9"]
)
def test_a_bad_range_is_one_line(net, text):
    with pytest.raises(ConfigError, match=r"--torque-relay-ports: .* is not a range"):
        serve(net, ports=text)
