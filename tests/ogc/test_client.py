import attrs
import pytest

from gamelobby import ogc
from gamelobby.errors import Unreachable
from tests.support import fill, games

GAME = ogc.Game(b"Tetris", b"Alice", 5000, players=1, max_players=2)


def test_list(net):
    server = net.serve()
    listed = fill(server, 2000)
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
    server = net.serve("--no-potato")
    changes = []
    watch = net.run(
        ogc.watch(
            net.host(), server.address, on_change=lambda *pair: changes.append(pair)
        )
    )
    announcement = net.run(ogc.announce(net.host(), server.address, game=GAME))
    net.advance(2000)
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
