"""A game on several nodes of a cluster."""

import pytest

from gamelobby.errors import Disconnected
from tests.cluster.nodes import Node
from tests.cluster.redis import Redis
from tests.potato.arena import Arena, play
from tests.potato.links import WebSocket, join
from tests.store.disk import unsynced


@pytest.fixture
def nodes(net, monkeypatch, tmp_path):
    """Start a node for each list of options, and return their servers."""
    redis = Redis(net, monkeypatch)
    usual = ["--potato-rate=10", "--potato-rooms=2", "--potato-max-players=1"]

    def start(*options, worlds=(Arena, Arena)):
        started = [
            Node(net, redis, tmp_path, n, *usual, *each, potato=True, world=world())
            for n, (each, world) in enumerate(zip(options, worlds, strict=True), 1)
        ]
        net.advance(1)
        return [node.server for node in started]

    with unsynced():
        yield start


def test_a_code_or_a_ticket_works_at_any_node(net, nodes):
    a, b = nodes([], ["--potato-max-players=2"])
    ada = play(net, b, room="*")
    net.advance(1)
    assert play(net, a, "bob", room=ada.room.lower()).room == ada.room
    assert play(net, a, ticket=ada.ticket).id == ada.id
    assert (a.rooms, len(b.rooms[0].guests)) == ([], 2)


def test_a_full_node_passes_newcomers_on_for_one_hop(net, nodes):
    a, b = nodes([], [])
    for _ in range(4):
        play(net, a)
    assert [len(each.rooms) for each in (a, b)] == [2, 2]
    with pytest.raises(Disconnected, match="the server is full"):
        play(net, a)


def test_a_draining_node_refuses_nobody_but_a_plain_client(net, nodes):
    a, b = nodes([], [])
    play(net, a)
    a.start_admin("drain")
    newcomers = [play(net, a), play(net, a, room="*")]
    assert [room.code for room in b.rooms] == [each.room for each in newcomers]
    with pytest.raises(Disconnected, match="about to shut down"):
        join(net, a, "old", "plain")


def test_another_version_gets_no_players(net, nodes):
    a, _ = nodes([], [], worlds=(Arena, type("Newer", (Arena,), {"version": "3"})))
    play(net, a)
    a.start_admin("drain")
    with pytest.raises(Disconnected, match="about to shut down"):
        play(net, a)


@pytest.mark.parametrize(
    ("site", "answer"),
    [
        (["--site-url=https://example.org/b/"], "wss://example.org/b/potato"),
        ([], None),
    ],
)
def test_a_browser_is_sent_to_the_nodes_site(net, nodes, site, answer):
    a, b = nodes([], site)
    code = play(net, b, room="*").room
    net.advance(1)
    (record,) = WebSocket(net, a).ask({"type": "connect", "room": code})
    assert (record["type"], record.get("url")) == (
        "redirect" if answer else "quit",
        answer,
    )


def test_a_player_is_not_sent_to_a_more_private_address(net, monkeypatch):
    server, private = (net.serve(world=Arena(), address=a) for a in (None, "10.0.0.5"))
    play(net, server)
    notice = private._assembly.lobby.directory.own
    server._assembly.lobby.directory.nodes["other"] = ("10.0.0.5", notice)
    server.start_admin("drain")
    with pytest.raises(Disconnected, match="about to shut down"):
        play(net, server)
    monkeypatch.setattr("gamelobby.net.AddressView.show", lambda self, host: host)
    with pytest.raises(Disconnected, match="somewhere that we will not go"):
        play(net, server)
    assert private.rooms == []


def test_a_ticket_that_has_run_out_is_not_sent_to_a_draining_node(net, nodes):
    a, b = nodes(["--potato-max-players=2"], [])
    _, ada = play(net, a, "stays"), play(net, a)
    net.run(ada.quit())
    a.start_admin("drain")
    net.advance(1)
    assert play(net, b, ticket=ada.ticket).room == b.rooms[0].code
