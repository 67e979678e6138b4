"""The games of the last seven days."""

import sqlite3
from contextlib import closing

import pytest

from tests.admin.support import answer
from tests.support import fill, get

DAY = 86400


def recent(net, server):
    return get(net, server, "/api/recent").json()["games"]


def names(net, server):
    return [each["name"] for each in recent(net, server)]


def test_a_game_is_kept_with_its_most_players_and_without_its_address(net):
    server = net.serve()
    for players in (1, 5, 2):
        (id,) = fill(server, 1, players=players)
    net.advance(10)
    server.registry.remove(id)
    went = int(net.host().seconds())
    net.advance(10)
    fill(server, 1, b"Pong", first=1)
    assert recent(net, server) == [
        {"name": "game 1", "game": "Pong", "last_seen": went + 10, "most_players": 0},
        {"name": "game 0", "game": "Tetris", "last_seen": went, "most_players": 5},
    ]
    assert "100.1.0.0:5000  5" in server.admin("recent")
    fill(server, 1, port=6000)
    assert [each["most_players"] for each in recent(net, server)] == [5, 0]


def test_games_outlast_a_restart_but_not_a_week(net, tmp_path):
    def serve():
        return net.serve(f"--state-dir={tmp_path}", "--no-potato")

    server = serve()
    for players in (1, 3, 2):
        fill(server, 1, players=players)
    net.advance(100)
    before = recent(net, server)
    server.stop()
    net.advance(6 * DAY)
    server = serve()
    (game,) = recent(net, server)
    assert game == pytest.approx(before[0], abs=1) and game["most_players"] == 3
    server.stop()
    net.advance(DAY)
    server = serve()
    assert recent(net, server) == []
    server.stop()
    assert b"100.1.0.0" not in _records(tmp_path)


def test_a_game_that_outlasts_a_restart_is_still_listed(net, tmp_path):
    server = net.serve(f"--state-dir={tmp_path}", "--no-potato")
    fill(server, 1, players=2)
    server.stop()
    server = net.serve(f"--state-dir={tmp_path}", "--no-potato")
    fill(server, 1, players=4)
    (game,) = answer(net, server, "recent")["games"]
    assert (game["listed"], game["most_players"]) == (True, 4)


def _records(folder):
    with closing(sqlite3.connect(folder / "state.sqlite")) as database:
        return "".join(database.iterdump()).encode()


def test_what_the_public_never_saw_or_is_now_private_is_not_kept(net):
    server = net.serve("--hide-name=*0")
    fill(server, 1)
    fill(server, 1, first=1, hidden=True)
    fill(server, 1, first=2, host="192.168.1.2")
    fill(server, 2, first=3)
    fill(server, 1, first=3, hidden=True)
    assert [each["name"] for each in answer(net, server, "recent")["games"]] == [
        "game 4"
    ]


@pytest.mark.parametrize(
    ("verb", "what"), [("hide", "game 0"), ("deny", "tetris"), ("ban", "100.1.0.0")]
)
def test_a_later_rule_hides_an_earlier_game_while_it_holds(net, verb, what):
    server = net.serve()
    server.registry.remove(*fill(server, 1))
    server.admin(verb, what)
    assert names(net, server) == []
    assert answer(net, server, "recent")["games"][0]["hidden"]
    server.admin(f"un{verb}", what)
    assert names(net, server) == ["game 0"]


def test_a_hidden_word_in_the_game_is_blank(net):
    server = net.serve("--hide-name=*idiot*")
    fill(server, 1, b"You idiot")
    assert recent(net, server)[0]["game"] == ""


def test_a_flood_pushes_out_only_its_own_games(net):
    server = net.serve()
    server.registry.remove(*fill(server, 1, name=b"honest"))
    for n in range(20):
        fill(server, 1, first=n, host="100.6.6.6")
    assert len(names(net, server)) == 9
    for n in range(600):
        fill(server, 1, first=n, host=f"100.7.7.{n % 60}")
    assert len(names(net, server)) == 256 and "honest" in names(net, server)
