import itertools

import attrs
import pytest
from twisted.internet.protocol import DatagramProtocol

from gamelobby import ogc
from gamelobby.errors import Unreachable
from gamelobby.tools import Periodic
from tests.support import fill, games

GAME = ogc.Game(game=b"Tetris", netname=b"Alice", port=5000, players=1, max_players=2)


def test_list(net):
    server = net.serve()
    listed = fill(server, 700)
    found = net.run(ogc.list_games(net.host(), server.address, game=b"tetris"))
    assert [entry.id for entry in found] == listed
    assert (found[0].host, found[0].netname) == ("100.1.0.0", b"game 0")


def test_a_lost_request_is_sent_again(net):
    server = net.serve()
    losses = [True]
    net.intercept = lambda datagram: losses and losses.pop()
    assert len(net.run(ogc.list_games(net.host(), server.address))) == 1


def test_unknown_host(net):
    with pytest.raises(Unreachable, match="unknown host nowhere"):
        net.run(ogc.list_games(net.host(), "nowhere"))


def test_an_announced_game_outlasts_expiry_and_is_watched_throughout(net):
    server = net.serve("--no-potato", "--ogc-expiry=100", "--ogc-watch=100")
    changes = []
    watch = net.run(
        ogc.watch(
            net.host(), server.address, on_change=lambda *pair: changes.append(pair)
        )
    )
    announcement = net.run(ogc.announce(net.host(), server.address, game=GAME))
    net.advance(350)
    announcement.update(attrs.evolve(GAME, players=2))
    net.advance(1)
    announcement.update(attrs.evolve(GAME, netname=b"Bob"))
    net.advance(1)
    assert [entry.netname for entry in watch.games.values()] == [b"Bob"]
    net.run(announcement.close())
    net.advance(1)
    net.run(watch.close())
    players = [tuple(entry and entry.players for entry in pair) for pair in changes]
    assert players == [(None, 1), (1, 2), (2, None), (None, 1), (1, None)]


def test_a_game_that_a_server_would_drop_is_refused(net):
    with pytest.raises(ValueError, match="with a colon and a port"):
        net.run(
            ogc.announce(net.host(), "100.1.1.1", game=attrs.evolve(GAME, port=None))
        )


def test_our_game_is_announced_elsewhere_even_without_our_own_list(net):
    hub = net.serve("--no-potato")
    spoke = net.serve(
        "--no-ogc", "--ogc-announce", hub.address, "--potato-name", "Spoke"
    )
    net.join(spoke, "alice")
    net.advance(1)
    (listed,) = games(net, hub)
    assert (listed["name"], listed["players"]) == ("Spoke", 1)
    assert (listed["host"], listed["port"]) == (spoke.address, 28080)
    spoke.stop()
    net.advance(1)
    assert games(net, hub) == []


def test_an_unknown_hub_is_one_warning(net, log):
    net.serve("--ogc-announce", "nowhere")
    net.advance(100)
    assert log.containing("announce") == ["Cannot announce yet: unknown host nowhere"]


def test_a_list_ends_though_newcomers_keep_coming(net):
    server, numbers = net.serve(), itertools.count()
    newcomers = Periodic(net.host(), 0.7, lambda: fill(server, 1, first=next(numbers)))
    newcomers.start()
    assert net.run(ogc.list_games(net.host(), server.address), timeout=5)
    newcomers.stop()


def test_a_watch_forgets_what_the_server_has_forgotten(net):
    server = net.serve("--no-potato")
    fill(server, 1)
    watch = net.run(ogc.watch(net.host(), server.address))
    net.advance(600)
    assert list(watch.games) == [1]
    server.stop()
    net.serve("--no-potato", address=server.address)
    net.until(lambda: not watch.games, timeout=300)
    net.run(watch.close())


def test_closing_leaves_a_namesake_on_the_same_machine_listed(net):
    server, host = net.serve("--no-potato"), net.host()
    first, second = (
        net.run(ogc.announce(host, server.address, game=attrs.evolve(GAME, port=port)))
        for port in (5000, 5001)
    )
    net.advance(5)
    net.run(first.close())
    net.advance(1)
    assert [each["port"] for each in games(net, server)] == [5001]
    net.run(second.close())


class Flood(DatagramProtocol):
    """A server that answers with as many entries as it likes, of any size."""

    noisy = False

    def __init__(self, count, text):
        self.entry = b"ENTRY:%%d\t%b\t1\t%b\t%b\t%b\t%b\t%b\t0\t0" % ((text,) * 6)
        self.count = count

    def datagramReceived(self, datagram, addr):
        for id in range(self.count if datagram == b"LISTALL:" else 0):
            self.transport.write(self.entry % id, addr)


def test_what_a_server_can_make_a_client_hold_is_bounded(net, monkeypatch):
    monkeypatch.setattr("gamelobby.ogc._client._MAX_ENTRIES", 10)
    server = net.host()
    server.listenUDP(1, Flood(10, b"x" * 10_000))
    server.listenUDP(2, Flood(11, b"x"))
    entries = net.run(ogc.list_games(net.host(), server.address, 1))
    assert len(entries) == 10 and len(repr(entries[0])) < 2000
    with pytest.raises(Unreachable, match="more than 10 games"):
        net.run(ogc.list_games(net.host(), server.address, 2))
