"""Particular ways for nodes to differ, and the bounds on what one address can do."""

import pytest
from twisted.internet.defer import Deferred, gatherResults

from gamelobby._cluster import _outbox
from gamelobby._cluster._removals import MAX_GAME_REMOVALS_EACH
from gamelobby.errors import ConfigError
from tests.cluster.nodes import Node
from tests.support import listing

HOST, FLOODER = "100.1.1.1", "100.6.6.6"
GAME = (HOST, "a")


def lists(nodes):
    return [node.games() for node in nodes]


def test_what_is_said_again_during_an_outage_beats_its_removal(net, nodes):
    a = nodes[0]
    a.admin("ban", FLOODER), a.admin("unban", FLOODER), a.announce(HOST), a.quit(HOST)
    net.advance(1)
    a.cut_off()
    a.admin("ban", FLOODER, "again"), a.announce(HOST)
    net.advance(3)
    a.cut_off(False)
    net.advance(3)
    assert lists(nodes) == [{GAME: 1}] * 3
    assert [node.orders() for node in nodes] == [{("ban", FLOODER): "again"}] * 3


def test_a_quit_covers_an_announcement_that_its_node_never_saw(net, nodes):
    a, b, _ = nodes
    a.cut_off()
    for say in (a.announce, b.announce, b.quit):
        say(HOST)
        net.advance(1)
    a.cut_off(False)
    net.advance(3)
    assert lists(nodes) == [{}] * 3


def test_a_game_that_one_node_shut_out_returns_when_it_relents(net, nodes):
    a, b, _ = nodes
    a.announce(HOST)
    net.advance(1)
    b.reload(HOST)
    net.advance(1)
    assert lists(nodes) == [{GAME: 1}, {}, {GAME: 1}]
    b.reload()
    net.advance(2)
    assert lists(nodes) == [{GAME: 1}] * 3


def test_a_ban_that_ran_out_while_its_node_was_down_replaces_the_old_one(net, nodes):
    a = nodes[0]
    a.admin("ban", HOST)
    net.advance(1)
    a.cut_off()
    a.admin("ban", HOST, "briefly", "5s")
    a.server.stop()
    net.advance(10)
    a.cut_off(False), a.start()
    net.advance(3)
    assert [node.orders() for node in nodes] == [{}] * 3


@pytest.mark.parametrize("step", [-3600, 3600])
def test_setting_the_clock_of_redis_changes_no_outcome(net, redis, nodes, step):
    a, b, _ = nodes
    a.announce(HOST), a.announce(HOST, "stays"), a.admin("ban", FLOODER)
    net.advance(1)
    redis.skew += step
    b.quit(HOST), b.admin("unban", FLOODER)
    net.advance(5)
    assert lists(nodes) == [{(HOST, "stays"): 1}] * 3
    assert [node.orders() for node in nodes] == [{}] * 3


def test_a_flood_of_quits_pushes_out_only_its_own_removals(net, redis, nodes):
    a, b, c = nodes
    a.announce(HOST), a.announce(FLOODER, "first")
    net.advance(1)
    c.cut_off()
    a.quit(HOST), a.quit(FLOODER, "first")
    for n in range(MAX_GAME_REMOVALS_EACH):
        a.announce(FLOODER, str(n)), a.quit(FLOODER, str(n))
    net.advance(2)
    assert len(list(b.cluster._replica.records())) == MAX_GAME_REMOVALS_EACH + 2
    a.server.stop(), redis.restart(), c.cut_off(False)
    net.advance(4)
    assert GAME not in b.games() | c.games()


def test_a_node_disowns_its_old_word_though_the_removal_is_forgotten(net, redis, nodes):
    a, _, c = nodes
    a.announce(FLOODER, "first")
    net.advance(1)
    c.cut_off(), a.quit(FLOODER, "first")
    for n in range(MAX_GAME_REMOVALS_EACH):
        a.announce(FLOODER, str(n)), a.quit(FLOODER, str(n))
    net.advance(2)
    redis.restart(), c.cut_off(False)
    net.advance(4)
    assert lists(nodes) == [{}] * 3


def test_a_flood_delays_neither_a_ban_nor_another_game(net, nodes):
    a, b, _ = nodes
    for n in range(2000):
        a.registry.remove(a.registry.publish(listing(host=FLOODER, key=b"%d" % n), 60))
    a.announce(HOST), a.admin("ban", "100.7.7.7")
    net.advance(0.15)
    assert b.games() == {GAME: 1} and b.orders()


def test_what_overflows_the_queue_is_shared_all_the_same(net, nodes, monkeypatch):
    a, b, _ = nodes
    monkeypatch.setattr(_outbox, "_MAX_GAMES_EACH", 2)
    for name in "abcde":
        a.announce(HOST, name)
    assert a.cluster.health().state == "degraded"
    net.advance(3)
    assert a.games() == b.games() and a.cluster.health().state == "ok"


def test_one_node_is_first_and_without_redis_each_is(net, redis, nodes):
    def firsts(deed):
        asked = [Deferred.fromCoroutine(n.cluster.first_to(deed, 10)) for n in nodes]
        return sum(net.run(gatherResults(asked)))

    assert [firsts("x"), firsts("x"), firsts("y")] == [1, 0, 1]
    net.advance(10)
    assert firsts("x") == 1
    redis.cut_off |= {node.address for node in nodes}
    assert firsts("x") == 3


@pytest.mark.parametrize(
    ("url", "credentials"),
    [("localhost", (b"s3 cret",)), ("lobby@localhost", (b"lobby", b"s3 cret"))],
)
def test_the_password_may_be_in_a_file(net, redis, tmp_path, url, credentials):
    file = tmp_path / "password"
    options = (f"--redis=redis://{url}", f"--redis-password-file={file}")
    with pytest.raises(ConfigError, match="No such file"):
        Node(net, redis, tmp_path, 1, *options)
    file.write_bytes(b"\xef\xbb\xbfs3 cret\r\n")
    node = Node(net, redis, tmp_path, 1, *options)
    assert node.cluster._address.credentials == credentials
