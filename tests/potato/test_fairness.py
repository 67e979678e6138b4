"""No player can get another dropped, or hold up the server."""

import pytest

from gamelobby.errors import Disconnected
from tests.potato.arena import Arena, Handler, Match, play
from tests.potato.links import RELIABLE, WebSocket
from tests.potato.raw import PING, Raw, frame
from tests.support import metrics

reliable_links = pytest.mark.parametrize("link", RELIABLE)


class Chat(Handler):
    def message(self, player, data):
        self.messages[player].append(data)
        self.room.broadcast(data)


def serve(net, handler=Handler):
    return net.serve("--potato-rate=20", world=Arena(handler))


@reliable_links
def test_a_flood_of_messages_is_slowed_and_not_lost(net, link):
    server = serve(net)
    flooder, other = play(net, server, link=link), play(net, server)
    heard = server.rooms[0].handler.messages
    for n in range(1500):
        flooder.send(b"%d" % n)
    other.send(b"hello")
    net.advance(1)
    assert 256 <= len(heard[flooder.id]) <= 600 and other.inbox == [b"hello"]
    net.advance(5)
    assert heard[flooder.id] == [b"%d" % n for n in range(1500)]


@reliable_links
@pytest.mark.parametrize("trouble", ["slow", "away"])
def test_flooders_who_are_broadcast_get_nobody_dropped(net, link, trouble):
    server = serve(net, Chat)
    victim = play(net, server, resume=60, rate=20)
    flooders = [play(net, server, link=link) for _ in range(4)]
    room = server.rooms[0]
    if trouble == "away":
        net.outage(victim, 30)
    else:
        net.latency, net.loss = 0.1, 0.05
    for _ in range(12):
        for flooder in flooders * 6:
            flooder.send(bytes(10_000))
        net.advance(1)
    victim.send(b"hello")
    net.latency, net.loss = 0.01, 0
    net.until(lambda: len(victim.inbox) == 12 * 24 + 1, timeout=90)
    assert len(room.guests) == 5


def test_a_player_who_is_behind_does_not_slow_ordinary_talk(net):
    server = serve(net, Chat)
    behind, talker = play(net, server, resume=60), play(net, server)
    net.outage(behind, 30)
    for _ in range(20):
        server.rooms[0].send(behind.id, bytes(16384))
    for count in range(1, 21):
        talker.send(bytes(200))
        net.advance(0.5)
        assert len(talker.inbox) == count
    net.run(behind.until_playing())


@reliable_links
def test_what_was_acknowledged_reaches_the_handler_of_a_player_who_vanishes(net, link):
    server = net.serve("--potato-rate=20", "--potato-timeout=1", world=Arena())
    ada = play(net, server, link=link)
    handler = server.rooms[0].handler
    server.rooms[0].send = lambda player, data: None
    for _ in range(1 if link == "session" else 0, 450 if link == "websocket" else 901):
        ada.send(b"x")
    net.advance(0.2)
    net.outage(ada, 30)
    net.advance(31)
    assert server.rooms == []
    assert len(handler.messages[ada.id]) == (900 if link == "session" else 450)


def test_a_slow_message_hook_lets_others_have_their_turn_and_is_named(net, log):
    class Slow(Handler):
        def message(self, player, data):
            if data == b"slow":
                net._links.clock._now += 0.05
            super().message(player, data)

    server = serve(net, Slow)
    hog, other, stranger = play(net, server), play(net, server), Raw(net, server)
    for _ in range(256):
        hog.send(b"slow")
    net.advance(0.1)
    other.send(b"quick")
    assert stranger.ask(frame(PING), wait=0.2) and other.inbox == [b"quick"]
    net.advance(5)
    assert 8 <= len(hog.inbox) <= 15
    assert log.containing("took") == [
        "World arena took 50 ms in message, while all else waited"
    ]
    net.until(lambda: len(hog.inbox) == 256, timeout=200)


def test_a_long_stall_shows_in_the_lateness_metric(net):
    server = serve(net)
    play(net, server)
    net._links.clock._now += 13
    net.advance(0.1)
    (line,) = (x for x in metrics(server).splitlines() if "lateness_seconds_sum" in x)
    assert float(line.split()[-1]) > 12


def test_a_seat_that_is_taken_over_while_held_back_still_times_out(net):
    server = serve(net)
    old = WebSocket(net, server).play()
    for _ in range(20):
        old.send(b"\4" + bytes(16000))
    net.advance(0.3)
    new = WebSocket(net, server, old.host)
    new.ask({"type": "connect", "ticket": old.accept["ticket"]})
    new.transport.abortConnection()
    net.advance(10)
    assert server.rooms == []


def test_one_address_cannot_open_every_room_with_odd_options(net):
    class Modes(Handler):
        def fits(self, guest):
            return guest.options == self.room.options

    server = net.serve("--potato-rooms=8", world=Arena(Modes))
    for mode in "aba":
        play(net, server, address="100.1.1.1", options={"mode": mode})
    with pytest.raises(Disconnected, match="too many rooms for this address"):
        play(net, server, address="100.1.1.1", options={"mode": "c"})


def test_clients_that_never_acknowledge_cost_only_themselves(net):
    server = serve(net, Chat)
    ada, host = play(net, server), net.host()
    deaf = [WebSocket(net, server, host).play(resume=30) for _ in range(7)]
    for _ in range(14):
        deaf[0].send(b"\4" + bytes(16000))
    for _ in range(350):
        ada.send(b"a" * 100)
        net.advance(0.1)
    assert ada.inbox.count(b"a" * 100) >= 349
    assert list(server.rooms[0].guests) == [ada.id]


def test_a_flooder_whose_messages_are_passed_on_later_gets_nobody_dropped(net):
    class Batched(Handler):
        def message(self, player, data):
            self.room.call_later(0, self.room.broadcast, data)

    server = serve(net, Batched)
    victim, flooder = play(net, server, resume=60), play(net, server)
    net.outage(victim, 25)
    for _ in range(50):
        flooder.send(bytes(16000))
        flooder.send(bytes(16000))
        net.advance(0.5)
    net.run(victim.until_playing())


@pytest.mark.parametrize(
    ("seconds", "taken"), [(0, range(250, 400)), (0.05, range(2, 6))]
)
def test_inputs_take_only_their_share_of_time(net, log, seconds, taken):
    class Slow(Match):
        def control(self, player, data, count):
            net._links.clock._now += seconds
            super().control(player, data, count)

    server = serve(net, type("Custom", (Handler,), {"start": lambda _, x: Slow(x)}))
    socket = WebSocket(net, server).play()
    for _ in range(60):
        for _ in range(10):
            socket.send(b"\3")
        net.advance(1 / 60)
    assert len(server.rooms[0].match.players[socket.id]) in taken
    assert len(log.containing("50 ms in control")) == bool(seconds)


def test_a_sender_who_is_being_slowed_is_not_away(net):
    server = net.serve("--potato-rate=20", "--potato-timeout=2", world=Arena())
    ada = play(net, server, link="websocket", resume=30)
    for _ in range(2000):
        ada.send(b"x")
    net.until(lambda: len(ada.inbox) == 2000)
    assert "away ada" not in server.rooms[0].handler.calls
