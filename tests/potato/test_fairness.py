"""No player can get another dropped, or hold up the server."""

import pytest

from tests.potato.arena import Arena, Handler, play
from tests.potato.links import RELIABLE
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
