import itertools
import random
from collections import Counter

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from twisted.internet.defer import Deferred, gatherResults

from gamelobby import potato
from gamelobby.errors import Disconnected, Unreachable
from gamelobby.levels import LevelCache
from tests.potato.arena import Arena, play
from tests.potato.links import RawSession
from tests.potato.raw import (
    ACCEPT,
    CONNECT,
    CONTROLLER,
    GAMESTATE,
    LEVEL,
    QUIT,
    READY,
    Raw,
    frame,
    only,
)
from tests.potato.test_channel import CHUNKS
from tests.potato.test_wire import FRAMES
from tests.support import reasons, simulated

PING_CHUNK = b"\3" + bytes(8)


def serve(net, *options, world=None):
    return net.serve("--potato-rate=20", *options, world=world or Arena())


@pytest.fixture
def server(net):
    return serve(net)


def ending(net, player):
    with pytest.raises((Disconnected, Unreachable)) as raised:
        net.run(player.until_over(), timeout=120)
    return str(raised.value)


def test_messages_cost_no_datagram_of_their_own(net, server):
    ada, sent = play(net, server), []
    net.intercept = lambda d: d.source[0] == server.address and sent.append(d)
    for _ in range(40):
        ada.send(b"tick")
        net.advance(0.05)
    assert len(sent) == 40 and len(ada.inbox) >= 38


def test_either_end_gives_up_when_too_much_is_waiting(net, server):
    slow, eager = play(net, server), play(net, server)
    for _ in range(70):
        server.rooms[0].send(slow.id, bytes(16384))
        eager.send(bytes(16384))
    assert ending(net, slow) == "too many messages were waiting for this player"
    assert ending(net, eager) == "too many messages were waiting to be sent"
    net.advance(0.2)
    assert server.rooms == []


def test_no_state_is_older_than_the_last_or_from_another_level(net, server):
    net.reordering, net.duplication, states = 0.3, 0.1, []
    ada = net.join(server, "ada", on_state=lambda s: states.append((ada.level.name, s)))
    for level in ["hairpin", "raceway"] * 4:
        net.advance(1)
        states.append(None)
        server.admin("level", level)
    rows = [(name, *state.decode().split()) for name, state in filter(None, states)]
    assert len(rows) > 60 and all(name == level for name, level, _ in rows)
    for (level, _, steps), (after, _, more) in itertools.pairwise(rows):
        assert level != after or int(more) > int(steps)


def test_input_is_padded_newer_than_the_last_and_from_this_round(net, server):
    raw = RawSession(net, server).play()
    for round, number in [(1, 2), (1, 1), (1, 2), (0, 9), (1, 3)]:
        raw.ask(raw.input(round, number, b"%d" % number))
    padded = [(data.ljust(253, b"\0"), 1) for data in (b"2", b"3")]
    assert server.rooms[0].match.players[raw.id] == padded
    server.admin("level", "raceway")
    raw.ask(raw.record({"type": "ready", "round": 1}))
    assert server.rooms[0].match.players == {}
    raw.ask(raw.record({"type": "ready", "round": 2}))
    raw.ask(raw.input(1, 4, b"late"))
    assert server.rooms[0].match.players == {raw.id: []}


def test_an_unchanged_input_is_repeated_only_now_and_then(net, server):
    ada = play(net, server)
    ada.control(b"left", 2)
    net.advance(2)
    inputs = server.rooms[0].match.players[ada.id]
    assert set(inputs) == {(b"left".ljust(253, b"\0"), 2)} and 18 <= len(inputs) <= 23


def test_both_ends_know_the_round_trip(net, server):
    net.latency = 0.06
    ada = play(net, server)
    net.advance(2.5)
    guest = server.rooms[0].guests[ada.id]
    assert [ada.rtt, guest.rtt] == pytest.approx([0.12, 0.12], abs=0.002)
    net.latency = 0.02
    net.advance(16)
    assert [ada.rtt, guest.rtt] == pytest.approx([0.04, 0.04], abs=0.002)


def test_a_player_follows_its_port(net, server):
    ada = play(net, server)
    net.rebind(ada)
    ada.send(b"still here")
    net.advance(1)
    assert ada.inbox == [b"still here"]
    assert server.rooms[0].handler.calls == ["start raceway", "enter ada"]


@pytest.mark.parametrize(("asked", "limit"), [(10, 60), (600, 10)])
def test_a_seat_is_held_only_so_long(net, asked, limit):
    server = serve(net, f"--potato-resume={limit}")
    ada = play(net, server, resume=asked, rate=5)
    net.outage(ada, 100)
    net.advance(24)
    assert ada.away and server.rooms
    net.advance(2)
    assert isinstance(ada.error, Unreachable) and not server.rooms


def test_a_change_of_level_gives_a_silent_player_no_more_time(net, server):
    ada = play(net, server, resume=60, rate=5)
    net.outage(ada, 20)
    net.advance(8)
    server.admin("level", "hairpin")
    net.advance(8)
    assert server.rooms[0].guests[ada.id].away
    net.until(lambda: ada.playing and ada.state.startswith(b"hairpin"), timeout=8)


def test_a_client_that_the_server_has_forgotten_is_told_so(net, server):
    ada = play(net, server, timeout=60, rate=5)
    net.outage(ada, 30)
    assert ending(net, ada) == "the server no longer knows this player"


@pytest.mark.parametrize("how", ["kick", "error", "drain"])
def test_the_last_messages_and_the_reason_arrive_despite_loss(log, how):
    for seed in range(6):
        with simulated(seed) as net:
            server = serve(net, world=(world := Arena()))
            ada, net.loss = play(net, server, rate=20), 0.3
            (room,) = server.rooms
            room.send(ada.id, bytes(5000))
            if how == "kick":
                room.broadcast(b"result")
                room.kick(ada.id, "cheating")
            elif how == "error":
                world.broken, room.match.finished = {"end"}, True
            else:
                server.admin("drain", "1")
            reason = {"kick": "cheating", "error": "failed", "drain": "shutting down"}
            assert reason[how] in ending(net, ada)
            assert ada.inbox == [bytes(5000), b"result"]
            assert len(log.take_errors()) == (how == "error")
            net.errors.clear()


def test_the_reason_is_repeated_only_within_a_bound(net, server):
    raw = RawSession(net, server).play()
    server.admin("kick", "raw")
    assert 5 < raw.opened(raw.take(10.1)).count(b"kicked") < 25
    assert raw.take(5) == []
    assert raw.ask(raw.cipher.seal(PING_CHUNK)) == [b"\x82" + raw.cipher.token]


def test_what_is_sent_just_before_quitting_arrives(net, server):
    ada = play(net, server)
    handler, net.loss = server.rooms[0].handler, 0.3
    ada.send(b"gg")
    net.run(ada.quit())
    assert (handler.messages[ada.id], server.rooms) == ([b"gg"], [])


def test_an_error_in_on_message_loses_no_other_message(net, server, log):
    inbox = []
    ada = net.join(server, "ada", on_message=lambda data: inbox.append(int(data)))
    for message in (b"1", b"x", b"2"):
        ada.send(message)
    net.advance(1)
    assert inbox == [1, 2] and len(log.take_errors()) == 1
    net.run(ada.quit())


def test_a_broken_stream_ends_only_that_session(net, server):
    ada, raw = play(net, server), RawSession(net, server).play()
    assert b"broke the protocol" in raw.opened(raw.ask(raw.record(b"\x7f")))
    assert list(server.rooms[0].guests) == [ada.id]


CONNECTS = st.lists(
    st.sampled_from([b":secure=1", b":room=*", b":room=x", b"=", b"a=b"])
).map(lambda arguments: frame(CONNECT, b"x", *arguments[:4]))


@settings(max_examples=30, phases=[Phase.explicit, Phase.generate])
@example([(True, None, frame(CONNECT, b"x", each)) for each in (b"", b":secure=1")])
@given(
    st.lists(
        st.tuples(st.booleans(), st.booleans(), CHUNKS)
        | st.tuples(st.booleans(), st.none(), FRAMES | CONNECTS | st.binary()),
        max_size=12,
    )
)
def test_any_datagram_is_handled_or_dropped_within_the_reflection_ceiling(traffic):
    with simulated() as net:
        server = serve(net, "--no-http", "--no-ogc", "--no-torque", "--potato-rooms=2")
        neighbour, owner = Raw(net, server).play(), RawSession(net, server).play()
        victim, spent = Raw(net, server, answers=False), 0
        for from_victim, has_token, datagram in traffic:
            if has_token is not None:
                sealed = owner.cipher.seal(datagram)
                datagram = sealed if has_token else b"\x80" + datagram
            (victim if from_victim else owner).send(datagram)
            spent += len(datagram) * from_victim
            net.advance(0.05)
            assert sum(map(len, victim.inbox)) <= 3 * spent
        assert sum(map(len, victim.take(4))) <= 3 * spent
        assert only(neighbour.take(), GAMESTATE, QUIT)[-1][0] == GAMESTATE


class Plain(Raw):
    """A client that knows only the published frames, and copes with loss."""

    accepted = False

    def datagramReceived(self, datagram, addr):
        super().datagramReceived(datagram, addr)
        self.accepted |= datagram[0] == ACCEPT
        if datagram[0] == LEVEL:
            self.send(frame(READY, b"plain"))
        elif datagram[0] == GAMESTATE:
            self.send(frame(CONTROLLER))


@pytest.mark.parametrize("seed", range(3))
def test_thirty_players_on_bad_links(seed, tmp_path):
    with simulated(seed, loss=0.2, duplication=0.05, reordering=0.1) as net:
        rooms = ["--potato-rooms=4", "--potato-max-players=8", "--potato-timeout=6"]
        server = serve(net, *rooms, "--potato-rate=5", "--potato-max-address-players=1")
        dice, hosts = random.Random(seed), [net.host() for _ in range(29)]
        inboxes, plain = [[] for _ in hosts], Plain(net, server)
        usual = {"nick": "p", "resume": 30, "rate": 5, "timeout": 15}
        usual["cache"] = LevelCache(net.host(), tmp_path)
        joins = [
            potato.join(host, server.address, on_message=inbox.append, **usual)
            for host, inbox in zip(hosts, inboxes, strict=True)
        ]
        joining = gatherResults(map(Deferred.fromCoroutine, joins))
        while not plain.accepted:
            plain.ask(frame(CONNECT, b"plain"), wait=0.5)
        players = net.run(joining)
        net.until(lambda: all(player.playing for player in players))

        hosts[0].cut_off(10)  # So that one at least is away when the level changes.
        net.advance(3)
        for second in range(12):
            for player in players:
                player.send(b"%d" % second)
            for host in dice.sample(hosts[1:], 2):
                host.cut_off(dice.uniform(1, 12))
            dice.choice(hosts).rebind()
            if second in (2, 9):
                server.admin("level", "hairpin" if second == 2 else "raceway")
            plain.ask(frame(CONTROLLER), wait=1)

        def settled(player, inbox):
            guests = next(r for r in server.rooms if r.code == player.room).guests
            others = {id: each.nick for id, each in guests.items() if id != player.id}
            is_playing = player.playing and guests[player.id].playing
            return len(inbox) >= 14 and is_playing and player.roster == others

        for _ in range(40):
            heard = plain.ask(frame(CONTROLLER), wait=1)
            if all(map(settled, players, inboxes)):
                break
        assert all(map(settled, players, inboxes))
        assert sorted(len(room.guests) for room in server.rooms) == [6, 8, 8, 8]
        for player, inbox in zip(players, inboxes, strict=True):
            assert player.state.startswith(b"raceway") and inbox.count(b"result") == 2
            assert [int(m) for m in inbox if m != b"result"] == list(range(12))
        calls = Counter(c.split()[0] for r in server.rooms for c in r.handler.calls)
        assert calls["away"] == calls["back"] > 0
        assert calls["enter"] - calls["exit"] == 30
        assert only(heard + plain.take(2), GAMESTATE)[-1][2:9] == b"raceway"
        net.run(gatherResults(Deferred.fromCoroutine(p.quit()) for p in players))


def test_a_tap_between_two_ticks_is_sent(net, server):
    ada = play(net, server)
    for _ in range(20):
        ada.control(b"fire")
        net.advance(0.008)
        ada.control(b"idle")
        net.advance(0.1)
    inputs = [data[:4] for data, _ in server.rooms[0].match.players[ada.id]]
    assert [key for key, _ in itertools.groupby(inputs)] == [b"fire", b"idle"] * 20


def pong_for(session, challenge):
    return session.cipher.seal(b"\4" + session.cipher.open(challenge)[1:] + bytes(2))


def test_nobody_moves_until_the_new_address_answers(net, server):
    old, new, other = RawSession(net, server).play(), Raw(net, server), Raw(net, server)
    guest = server.rooms[0].guests[old.id]
    (challenge,) = new.ask(old.input(1, 1, b"x"), wait=2)
    assert len(challenge) == 42 and guest.host == old.host
    other.ask(pong_for(old, challenge))
    assert guest.host == old.host
    (challenge,) = new.ask(old.input(1, 2, b"x"))
    old.take()
    assert len(new.ask(pong_for(old, challenge), wait=1)) >= 19
    assert guest.host == new.host and len(old.take()) <= 1


def test_a_late_pong_does_not_move_a_session_back(net, server):
    session, first, second = (
        RawSession(net, server).play(),
        *(Raw(net, server) for _ in "12"),
    )
    pong = (
        b"\4"
        + session.cipher.open(*first.ask(session.input(1, 1, b"x")))[1:]
        + bytes(2)
    )
    early, late = session.cipher.seal(pong), session.cipher.seal(pong)
    first.ask(early)
    second.ask(pong_for(session, *second.ask(session.input(1, 2, b"x"))))
    first.ask(late)
    assert server.rooms[0].guests[session.id].host == second.host


def test_bans_and_limits_apply_to_a_new_address(net):
    server = serve(net, "--potato-max-address-players=1", "--ban=100.2.2.2")
    session = RawSession(net, server).play()
    assert Raw(net, server, "100.2.2.2").ask(session.cipher.seal(PING_CHUNK)) == []
    Raw(net, server, "100.1.1.1").play()
    crowded = Raw(net, server, "100.1.1.1")
    (challenge,) = crowded.ask(session.cipher.seal(PING_CHUNK))
    heard = session.opened(crowded.ask(pong_for(session, challenge), wait=0.5))
    assert b"too many players from this address" in heard
    assert reasons(net, server, "100.1.1.1") == ["too-many-players"]
