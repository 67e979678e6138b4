"""Whose a game is, and under which address the other nodes list it."""

import pytest

from gamelobby.errors import CommandError
from tests.cluster.nodes import Node
from tests.torque.engine import Engine

INNER = "172.17.0.2"


def test_a_torque_server_is_one_listing_while_any_node_hears_it(net, redis, tmp_path):
    nodes = [
        Node(net, redis, tmp_path, n, "--torque-poll=1", torque=True) for n in (1, 2)
    ]
    engine = Engine(net, nodes[0].server)
    for node in nodes:
        engine.to = (node.address, node.server.ports["torque"])
        engine.beat(1)
    before = [node.registry.ids() for node in nodes]
    net.intercept = lambda datagram: datagram.source[0] == nodes[0].address
    engine.take(30)
    assert [node.registry.ids() for node in nodes] == before == [[1], [1]]
    assert [bool(node.registry.own(1)) for node in nodes] == [False, True]
    net.intercept = lambda datagram: True
    net.advance(30)
    assert [node.games() for node in nodes] == [{}, {}]


def test_a_dead_nodes_games_stay_and_can_be_removed_for_good(
    net, redis, nodes, tmp_path
):
    a, b, _ = nodes
    for n, name in enumerate(["stays", "removed", "banned"]):
        a.announce(f"100.1.1.{n}", name)
    net.advance(1.1)
    a.crash()
    b.admin("remove", str(*b.registry.ids_at("100.1.1.1")))
    b.admin("ban", "100.1.1.2"), b.admin("unban", "100.1.1.2")
    net.advance(1)
    late = Node(net, redis, tmp_path, 4)
    net.advance(1)
    assert b.games() == late.games() == {("100.1.1.0", "stays"): 1}


def test_one_node_cannot_remove_anothers_own_game(net, redis, tmp_path):
    a, _ = (Node(net, redis, tmp_path, n, potato=True) for n in (1, 2))
    net.advance(1)
    assert len(a.games()) == 2
    for id in a.registry.ids():
        with pytest.raises(CommandError, match="own game"):
            a.admin("remove", str(id))


def test_a_node_with_no_address_shares_no_game_of_its_own_and_says_so(net, nodes, log):
    net.serve("--redis=redis://localhost")
    net.advance(1)
    (line,) = log.containing("--public-address or --interface")
    assert "codes" in line and nodes[0].games() == {}


def test_a_mapped_game_is_shared_under_its_outer_address(net, redis, tmp_path):
    a, b = (
        Node(net, redis, tmp_path, n, f"--map-address={INNER}=203.0.113.{n}")
        for n in (1, 2)
    )
    a.announce(INNER)
    net.advance(1)
    assert (a.games(), b.games()) == ({(INNER, "a"): 1}, {("203.0.113.1", "a"): 1})
    a.quit(INNER)
    net.advance(1)
    assert a.games() == b.games() == {}


def test_a_game_that_two_nodes_map_alike_is_one_listing(net, redis, tmp_path):
    mapping = f"--map-address={INNER}=203.0.113.1"
    nodes = [Node(net, redis, tmp_path, n, mapping) for n in (1, 2)]
    for players, node in enumerate(nodes, 1):
        node.announce(INNER, players=players)
        net.advance(1.1)
        assert nodes[0].games() == {(INNER, "a"): players}
    nodes[1].crash()
    late = Node(net, redis, tmp_path, 3)
    net.advance(1)
    assert late.games() == {("203.0.113.1", "a"): 2}
