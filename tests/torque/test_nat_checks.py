"""What the master checks before it asks, answers or introduces on someone's word."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import get, metric, reasons, simulated
from tests.torque.engine import HEARTBEAT, answer
from tests.torque.openmbu import PING_BODY, packed, unpacked
from tests.torque.parties import NOT_FOUND, QUIET, REFUSED, UNKNOWN, Asker, Host

PONG = b"\x10" + bytes(5) + PING_BODY


@pytest.fixture
def server(net):
    return net.serve(*QUIET)


@pytest.fixture
def host(net, server):
    return Host(net, server)


@pytest.fixture
def asker(net, server):
    return Asker(net, server)


def punch(host):
    return b"\x34" + bytes(5) + b"\1" + packed(host)


def found(host):
    return b"\x4c" + bytes(5) + b"\1" + packed(host)


def test_a_captured_session_gets_the_answers_that_the_engine_accepted(net):
    server, wire = net.serve(*QUIET, address="203.0.113.5"), bytes.fromhex
    host = Host(net, server, "203.0.113.10", 32000)
    player = Asker(net, server, "203.0.113.20", 37128)
    assert player.ask(wire("3acb00710a007d0003000100")) == []
    (question,) = host.take()
    assert question[:2] == b"\x0e\0" and len(question) == 6
    host.send(answer(question, PONG))
    assert player.take(0.1) == [
        wire("3c0000000000cb00710a007d100003000100") + PING_BODY
    ]
    assert player.ask(wire("4a06363534333231")) == [wire("4c000000000000")]
    assert player.ask(wire("2ecb00710a017d")) == [wire("38000000000000")]
    assert player.ask(wire("4a06313233343536")) == [wire("4c000000000001cb00710a007d")]
    assert player.ask(wire("2ecb00710a007d"), wait=0.05) == [
        wire("34000000000001cb00710a007d")
    ]
    (notice,) = host.take(0.05)
    assert notice[:6] + notice[8:] == wire("30000000000001cb0071140891")


# For every service


def test_nothing_goes_to_an_address_that_is_only_named(net):
    server = net.serve(*QUIET, "--torque-no-verify", "--torque-relay-ports=2000-2009")
    asker, silent, stranger = (Asker(net, server) for _ in range(3))
    silent.ask(HEARTBEAT, wait=7)
    assert server.registry.ids() == [1]
    for victim in (silent, stranger):
        assert asker.ping(victim) == [] and asker.join(victim) == [UNKNOWN]
        assert asker.ask(b"\x42" + packed(victim.socket)) == victim.take(2) == []


def test_a_host_that_has_stopped_answering_is_not_offered(net, server, host, asker):
    host.answering = False
    net.advance(67)
    assert server.registry.ids() == [1]
    assert asker.join(host) + asker.look_up(b"123456") == [UNKNOWN, NOT_FOUND]
    assert "unknown-host" in reasons(net, server, asker.host)
    host.answering = True
    host.beat()
    assert asker.join(host) == [punch(host.socket)]


@pytest.mark.parametrize("address", ["192.168.1.9", "127.0.0.9"])
def test_an_outsider_is_not_led_to_a_local_address(net, server, asker, address):
    host = Host(net, server, address)
    assert asker.join(host) + asker.ping(host) + host.take(1) == [UNKNOWN]
    shown = NOT_FOUND if address[1] == "9" else found((server.address, host.port))
    assert asker.look_up(b"123456") == [shown]
    assert Asker(net, server, "127.0.0.1").join(host) == [punch(host.socket)]


def test_a_mapped_address_is_translated_both_ways(net):
    server = net.serve(*QUIET, "--map-address=192.168.1.0/24=100.1.1.1")
    asker = Asker(net, server)
    assert asker.join(("100.1.1.1", 28000)) == [UNKNOWN]
    host, name = Host(net, server, "192.168.1.9", 28000), ("100.1.1.1", 28000)
    assert asker.look_up(b"123456") + asker.join(name) == [found(name), punch(name)]
    assert unpacked(host.take(0.1)[0][9:]) == asker.socket
    assert Asker(net, server, *name).join(name, wait=2) == []
    outside = Host(net, server, code=b"")
    neighbour = Asker(net, server, "192.168.1.7")
    neighbour.join(outside)
    assert unpacked(outside.take(0.1)[0][9:]) == ("100.1.1.1", neighbour.port)


def test_an_outside_host_is_not_told_a_local_askers_address(net, server, host):
    assert Asker(net, server, "192.168.1.7").join(host) == [punch(host.socket)]
    assert host.take(2) == []


def test_ipv6_is_not_served(net, server, host, asker):
    Host(net, server, "2001:db8::1", code=b"666666")
    assert asker.look_up(b"666666") == [NOT_FOUND]
    assert Asker(net, server, "2001:db8::2").join(host) == []


def test_a_listed_host_is_never_sent_what_would_crash_it(net, server, host):
    victim = Host(net, server, private=True, code=b"")
    assert victim.join(host) + victim.join(("100.1.1.1", 1)) == []
    assert victim.look_up(b"123456") + victim.look_up(b"0") + host.take(2) == []
    assert "asker-is-host" in reasons(net, server, victim.host)
    # Nor is one that became a host while it waited for its turn.
    Asker(net, server).join(host)
    late = Asker(net, server)
    late.join(host)
    (poll,) = late.ask(HEARTBEAT)
    late.ask(answer(poll, host.info))
    assert {datagram[0] for datagram in late.take(3)} == {10}


def test_messages_that_are_cut_short_are_counted(net, server, asker):
    for datagram in (b"\x2e\1", b"\x32", b"\x3a" + bytes(8), b"\x42", b"\x4a\6abc"):
        assert asker.ask(datagram) == []
    labels = 'direction="in",outcome="malformed",protocol="torque"'
    assert metric(net, server, f"gamelobby_datagrams_total{{{labels}}}") == 5


def test_a_reload_switches_it_off_and_on(net, tmp_path):
    file = tmp_path / "g.toml"
    file.write_text("[torque]\nno-nat = true")
    server = net.serve(*QUIET, f"--config={file}")
    host, asker = Host(net, server), Asker(net, server)
    assert asker.join(host) + asker.look_up(b"123456") + asker.ping(host) == []
    assert host.take(1) == [] and "NAT traversal: off" in server.admin("status")
    file.write_text("")
    server.admin("reload")
    assert asker.look_up(b"123456") == [found(host.socket)]


def test_there_is_a_limit_in_all(net, server):
    askers = [Asker(net, server) for _ in range(300)]
    for asker in askers * 10:
        asker.send(b"\x2e" + bytes(6))
    answers = [each for asker in askers for each in asker.take(0.001)]
    answers += [each for asker in askers for each in asker.take()]
    assert len(answers) == 3000 and 1000 < answers.count(UNKNOWN) <= 2000
    assert "master-busy" in reasons(net, server, askers[-1].host)


ANY_REQUEST = st.builds(
    lambda kind, rest: bytes([kind]) + rest,
    st.sampled_from(range(46, 84, 2)),
    st.sampled_from([packed(("100.1.1.1", 28000)), b"\x06123456", b""]).flatmap(
        lambda start: st.binary(max_size=6).map(start.__add__)
    ),
)


@settings(max_examples=10)
@given(st.lists(ANY_REQUEST, min_size=5, max_size=30))
def test_a_forged_request_draws_at_most_25_bytes_towards_its_source(datagrams):
    with simulated() as net:
        server = net.serve(*QUIET, "--no-http", "--torque-relay-ports=2000-2009")
        Host(net, server, "100.1.1.1", 28000)
        victim = Asker(net, server)
        for datagram in datagrams:
            # The answers to a right invite code come out of the list budget.
            drawn = [x for x in victim.ask(datagram, wait=1.1) if x[0] != 76]
            assert len(drawn) <= 1 and sum(map(len, drawn)) <= 25
        assert victim.take(60) == []


# Queries by proxy


def test_askers_share_one_question_and_each_gets_its_own_key(net, server, host):
    askers = [Asker(net, server) for _ in range(3)]
    for number, asker in enumerate(askers):
        asker.ping(host, key=bytes([number] * 4), wait=0.01)
    (question,) = host.take(0.02)
    host.ask(answer(question, PONG))
    assert [asker.take()[0][14:18] for asker in askers] == [
        bytes([number] * 4) for number in range(3)
    ]


def test_one_answer_goes_to_64_askers_who_are_chosen_fairly(net, server, host, asker):
    crowd = [Asker(net, server, "100.6.6.6") for _ in range(70)]
    for each in (asker, *crowd):
        each.send(b"\x3a" + packed(host.socket) + bytes(5))
    (question,) = host.take(0.05)
    host.ask(answer(question, PONG))
    assert len(asker.take()) == 1 and sum(len(each.take()) for each in crowd) == 63


def test_one_answer_is_taken_from_that_host_with_that_key(net, server, host, asker):
    asker.ping(host)
    (question,) = host.take()
    Host(net, server, host.host, code=b"").send(answer(question, PONG))
    host.send(PONG)
    host.send(b"\x14" + answer(question, PONG)[1:])
    host.send(answer(question, PONG) + bytes(1200))
    assert asker.take(0.1) == []
    for _ in range(2):
        host.send(answer(question, PONG))
    assert len(asker.take(0.1)) == 1


def test_a_late_answer_is_dropped_and_none_is_cached(host, asker):
    asker.ping(host, wait=3.1)
    (question,) = host.take()
    host.send(answer(question, PONG))
    assert asker.take(0.1) == asker.ping(host) == []
    assert host.take() not in ([], [question])


def test_only_a_repeated_request_gets_the_last_answer(net, server, host, asker):
    asker.ping(host)
    host.ask(answer(host.take()[0], PONG))
    (first,) = asker.take(0.7)
    assert asker.ping(host, key=b"next") == [first[:14] + b"next" + first[18:]]
    assert host.take() == Asker(net, server).ping(host) == [] != host.take(2)
    assert asker.ping(host) == []


def test_a_host_is_asked_ten_times_a_second_at_most(net, server, host, asker):
    honest, questions = Asker(net, server), 0
    for step in range(200):
        Asker(net, server, asker.host).send(b"\x3a" + packed(host.socket) + bytes(5))
        if step == 107:
            honest.send(b"\x3a" + packed(host.socket) + bytes(5))
        for question in host.take(0.005):
            questions += 1
            host.send(answer(question, PONG))
    assert 8 <= questions <= 11 and len(honest.take()) == 1


def test_answers_come_out_of_the_askers_list_budget(net):
    server = net.serve(*QUIET, "--list-burst=2048", "--list-rate=1")
    host, asker = Host(net, server), Asker(net, server)
    for _ in range(3):
        asker.ping(host, wait=0.2)
        host.send(answer(host.take()[0], PONG) + bytes(900))
        host.take(2.1)
    assert (
        metric(net, server, 'gamelobby_withheld_bytes_total{protocol="torque"}') > 900
    )


def test_only_known_targets_count_against_an_asker(net, server, host, asker):
    sample = 'gamelobby_torque_proxy_queries_total{outcome="refused"}'
    private = Host(net, server, private=True, code=b"")
    for target, refused in ((private, 0), (host, 52)):
        for _ in range(2100):
            asker.send(b"\x3a" + packed(target.socket) + bytes(5))
        net.advance(0.1)
        assert metric(net, server, sample) == refused
    assert private.take() == [] != host.take()


# Invite codes


def test_an_empty_code_matches_nothing(net, server, asker):
    Host(net, server, code=b"")
    assert asker.look_up(b"") == [NOT_FOUND]


def test_a_wrong_code_is_explained_without_being_shown(net, server, host, asker):
    assert asker.look_up(b"424242") == [NOT_FOUND]
    assert reasons(net, server, asker.host) == ["unknown-code"]
    assert b"424242" not in get(net, server, "/api/why", asker.host).body


def test_the_first_holder_keeps_a_code_until_it_gives_it_up(net, server, host, asker):
    thief = Host(net, server)
    host.beat(players=2)
    assert asker.look_up(b"123456") == [found(host.socket)]
    host.beat(code=b"654321")
    assert asker.look_up(b"123456") == [found(thief.socket)]
    server.registry.remove(2)
    assert asker.look_up(b"123456") == [NOT_FOUND]


def test_after_30_wrong_codes_an_address_gets_one_in_20_s(net, server, host, asker):
    for guess in range(30):
        assert asker.look_up(b"%d" % guess) == [NOT_FOUND]
    assert Asker(net, server, asker.host).look_up(b"123456") == [NOT_FOUND]
    assert "too-many-guesses" in reasons(net, server, asker.host)
    assert Asker(net, server).look_up(b"123456") == [found(host.socket)]
    net.advance(20)
    for _ in range(2):
        assert asker.look_up(b"123456", wait=2) == [found(host.socket)] * 3
    assert asker.look_up(b"0") + asker.look_up(b"123456") == [NOT_FOUND] * 2


def test_a_host_cannot_try_codes_by_taking_them(net, server, host, asker):
    for guess in range(70):
        host.beat(code=b"%06d" % guess)
    assert asker.look_up(b"000069") == [NOT_FOUND]
    assert "too-many-codes" in reasons(net, server, host.host)


def test_the_lan_gets_half_a_second_to_answer_first(net, server, host):
    neighbour = Asker(net, server, host.host)
    assert neighbour.look_up(b"123456", wait=0.5) == []
    assert neighbour.take(0.05) == [found(host.socket)]


# Introductions


def test_the_host_is_told_three_times_unless_it_returns_the_ticket(net, server, host):
    Asker(net, server).join(host)
    notices = host.take(2)
    assert notices == notices[:1] * 3
    Asker(net, server).join(host)
    (notice,) = host.take(0.1)
    Asker(net, server, host.host).send(b"\x32" + notice[6:8])
    host.send(b"\x32" + notices[0][6:8])
    assert host.take(0.3) == [notice]
    assert host.ask(b"\x32" + notice[6:8], wait=2) == []


def test_a_host_is_asked_seven_times_whether_it_is_there(net, server, host, asker):
    questions = []
    net.advance(2)
    net.intercept = lambda d: d.destination == host.socket and not questions.append(d)
    other = Asker(net, server)
    assert asker.join(host, wait=2) + other.join(host) == []
    host.send(answer(bytes(6), host.info))
    assert asker.take(1) + other.take() == [UNKNOWN] * 2
    assert [each.data[0] for each in questions] == [10] * 7


def test_a_doubled_request_is_answered_once(net, server, host, asker):
    first, second = asker, Asker(net, server)
    for each in (first, second) * 2:
        each.send(b"\x2e" + packed(host.socket))
    assert first.take(5) == second.take() == [punch(host.socket)]


def test_port_0_means_the_only_public_host_at_an_address(net, server, host, asker):
    Host(net, server, host.host, private=True, code=b"")
    assert asker.join((host.host, 0), wait=2) == [punch(host.socket)]
    Host(net, server, host.host, code=b"")
    assert asker.join((host.host, 0)) == [UNKNOWN]


def test_one_address_cannot_take_all_of_a_hosts_turns(net, server, host, asker):
    crowd = [Asker(net, server, "100.6.6.6") for _ in range(15)]
    for each in crowd:
        each.join(host, wait=0)
    assert asker.join(host, wait=2.1) == [punch(host.socket)]
    net.advance(9)
    answers = [each.take() for each in crowd]
    assert answers.count([punch(host.socket)]) == 10 and answers.count([REFUSED]) == 5
    assert "host-busy" in reasons(net, server, "100.6.6.6")


def test_nobody_waits_over_ten_seconds(net, server, host):
    family = [Asker(net, server, "100.1.1.1") for _ in range(9)]
    for each in family:
        each.join(host, wait=0)
    for _ in range(10):
        Asker(net, server).join(host, wait=1)
    answers = [each.take(0.01) for each in family]
    assert all(len(each) == 1 for each in answers) and [REFUSED] in answers


def test_an_address_that_asks_too_often_cannot_look_for_hosts(net, server, host, asker):
    for port in range(64):
        asker.send(b"\x2e" + packed((host.host, port + 1)))
    assert asker.take(0.1) == [UNKNOWN] * 64
    assert asker.join(host) + asker.join((host.host, 1)) == [REFUSED] * 2
    assert Asker(net, server).join(host) == [punch(host.socket)]


def test_those_who_wait_are_not_left_waiting(net, server, host):
    first, banned, second, third = (Asker(net, server) for _ in range(4))
    for each in (first, banned, second):
        each.join(host, wait=0.02)
    server.admin("ban", banned.host)
    assert second.take(1) == [punch(host.socket)] and banned.take() == []
    third.join(host)
    server.admin("ban", host.host)
    host.take(0.01)
    assert third.take(1) == [UNKNOWN] and host.take() == []
    other = Host(net, server)
    first.join(other)
    third.join(other)
    server.stop()
    assert third.take(0.1) == [REFUSED]
