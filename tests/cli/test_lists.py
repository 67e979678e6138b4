"""``list``, ``query`` and ``announce``, on the simulated network."""

import json

import attrs
import click
import pytest
from twisted.internet.defer import Deferred

from gamelobby import ogc, torque
from gamelobby.errors import Unreachable
from tests.support import listing
from tests.torque.engine import ScriptedMaster, page

MARBLES = torque.Server(game_type=b"MBU", name=b"Marbles", version=907, max_players=8)


def later(net, seconds, start):
    """Return a Deferred for what an async function gives when it is called later."""
    result = Deferred().addCallback(lambda _: Deferred.fromCoroutine(start()))
    net.host().callLater(seconds, result.callback, None)
    return result


def test_columns_line_up_whatever_the_names(net, command):
    server = net.serve("--no-potato")
    names = ["abcdef", "東京", "👨‍👩‍👧", "❤️e\u0301", "\x01\x01 \x03red"]
    for n, name in enumerate(names):
        server.registry.publish(listing(n, name=name.encode(), version=b"|"), 99)
    lines = command("list", "--ogc", server.address).stdout.splitlines()
    assert [line.split("Tetris  ")[1].split("|")[0] for line in lines[1:]] == [
        "abcdef  ",
        "東京    ",
        "👨‍👩‍👧      ",
        "❤️e\u0301     ",
        "red     ",
    ]


def test_names_are_announced_and_read_in_the_games_encoding(net, command):
    at, latin = f"--ogc={net.serve('--no-potato').address}", "--text-encoding=latin-1"
    host = at.partition("=")[2]
    seen = later(net, 1, lambda: ogc.list_games(net.host(), host))
    command("announce", "Go", "Español", at, "--port=1", latin, seconds=5)
    assert [entry.netname for entry in net.run(seen)] == [b"Espa\xf1ol"]

    game = ogc.Game(game=b"Aj\xe9", netname=b"Espa\xf1ol", port=1)
    announcement = net.run(ogc.announce(net.host(), host, game=game))
    assert "Ajé   Español" in command("list", "Ajé", at, latin).stdout
    assert "Espa\ufffdol" in command("list", at).stdout
    net.run(announcement.close())
    with pytest.raises(click.UsageError, match="東京 cannot be written in"):
        command("announce", "Go", "東京", at, "--port=1", latin)
    with pytest.raises(click.UsageError, match="not an encoding"):
        command("list", at, "--text-encoding=utf-16")


def test_announcing_an_openmbu_game(net, command):
    at, host = f"--torque={net.serve().address}", net.host()
    seen = later(net, 1, lambda: torque.query_server(net.host(), host.address, 9))
    options = ("--port=9", "--protocol=14", "--game-version=907")
    command("announce", "MBU", "Marbles", at, *options, seconds=5, host=host)
    said = net.run(seen)
    assert (said.protocol, said.min_protocol, said.version) == (14, 14, 907)


def test_a_full_openmbu_game_keeps_its_last_known_name(net, command):
    master, host = net.serve("--no-potato"), net.host()
    game = net.run(torque.announce(host, master.address, server=MARBLES, game_port=9))
    net.advance(1)

    def fill_up():
        game.update(attrs.evolve(MARBLES, players=8))
        net.intercept = lambda datagram: datagram.data[0] == 14

    host.callLater(3, fill_up)
    watched = command(
        "list", "--torque", master.address, "--details", "--watch", seconds=10
    )
    change = f"~  {host.address}:9  MBU  Marbles  907  8/8"
    assert watched.stdout.splitlines()[-1].rstrip() == change
    asked = command("query", f"{host.address}:9", "--json")
    assert json.loads(asked.stdout).items() >= {"players": 8, "name": ""}.items()
    assert "name and version are unknown" in asked.stderr
    net.run(game.close())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("list --timeout=0.2 --torque", "no answer"),
        ("query --timeout=0.2", "no answer"),
        ("bots --seconds=0.3", "no bot got to play"),
    ],
)
def test_a_silent_server(net, command, line, cause):
    net.loss = 1
    with pytest.raises(Unreachable, match=cause):
        command(*line.split(), net.host().address)


def test_a_torque_master_that_never_asks_is_reported_once(net, command):
    net.loss, master = 1, net.host().address
    result = command("announce", "Tribes", "x", "--port=9", "--torque", master)
    assert result.stderr.splitlines()[1:] == [
        f"gamelobby: no answer from {master}:28002; still trying"
    ]


def test_a_watch_outlasts_a_silent_master(net, command):
    master, host = net.serve("--no-potato"), net.host()
    host.callLater(1, host.cut_off, 30)
    game = later(
        net, 20, lambda: torque.announce(net.host(), master.address, server=MARBLES)
    )
    watched = command("list", "--torque", master.address, "--watch", host=host)
    assert watched.stderr.splitlines() == [
        "No games.",
        f"gamelobby: no answer from {master.address}:28002; still trying",
    ]
    assert watched.stdout.startswith("+  ")
    net.run(net.run(game).close())


def test_a_query_keeps_the_lines_of_a_status(net, command):
    master, host = net.serve("--no-potato"), net.host()
    scores = attrs.evolve(MARBLES, status_text=b"2\n\x03Ada\t12\r\n\x1b[2JBob\t7")
    game = net.run(torque.announce(host, master.address, server=scores, game_port=9))
    assert command("query", f"{host.address}:9").stdout.splitlines()[-5:-2] == [
        "status text   2",
        "              Ada    12",
        "              \ufffd[2JBob 7",
    ]
    net.run(game.close())


def test_a_public_master_cannot_aim_queries_at_the_players_network(net, command):
    hosts = ["192.168.1.1", "127.0.0.1", "0.0.0.0", "224.0.0.1", "100.1.1.1"]
    master = ScriptedMaster(net, [page([(host, 9) for host in hosts])])
    asked = set()
    net.intercept = lambda d: d.data[0] == 14 and asked.add(d.destination[0])
    listed = command("list", "--torque", master.address, "--details")
    assert asked == {"100.1.1.1"} and all(host in listed.stdout for host in hosts)


def test_asking_a_long_list_of_silent_servers_ends(net, command, monkeypatch):
    monkeypatch.setattr("gamelobby.cli._lists._ALL_DETAILS_SECONDS", 1)
    master = ScriptedMaster(net, [page([("100.1.1.1", 1 + n) for n in range(150)])])
    listed = command("list", "--torque", master.address, "--details")
    assert "no time to ask the last 50 servers" in listed.stderr
    assert len(listed.stdout.splitlines()) == 151


def test_spaces_round_a_games_name_mean_nothing(net, command):
    server = net.serve("--no-potato")
    server.registry.publish(listing(), 99)
    assert "game 0" in command("list", " tetris ", "--ogc", server.address).stdout


def test_torque_has_no_tcp(command):
    with pytest.raises(click.UsageError, match="only UDP"):
        command("announce", "Go", "x", "--port=9", "--torque=100.1.1.1", "--tcp")
