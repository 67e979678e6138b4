"""The examples, on the simulated network. tests/e2e runs them as programs."""

import importlib
import runpy
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gamelobby.errors import Disconnected, Unreachable
from gamelobby.levels import LevelCache
from tests.support import listing

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
# Any JSON, with the words that the tutorial's worlds look for made likely.
WORDS = st.sampled_from(["say", "ready", "ArrowLeft", "ArrowUp"]) | st.text(max_size=9)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)


@pytest.fixture
def club(net, monkeypatch, tmp_path):
    """A server of the tutorial's second world, which has the first one's rules too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES / "coins")
    yield net.serve("--potato-rate=20", world=importlib.import_module("club").Club())
    for name in ("accounts", "club", "coins"):
        del sys.modules[name]


def member(net, server, nick, mode="marathon", password="swordfish", **how):
    player = net.join(server, nick, options={"password": password, "mode": mode}, **how)
    net.run(player.until_playing())
    return player


def test_no_json_harms_the_club_or_another_player(net, club):
    heard = []
    ada = member(net, club, "Ada", on_message=heard.append)
    eve = member(net, club, "Eve")
    for player in (ada, eve):
        player.send({"ready": True})
    net.until(lambda: "* Go!" in heard)

    @settings(max_examples=60)
    @given(JSON, JSON)
    @example([[], {}], {"say": "\x1b" * 2700})
    @example("ArrowLeft", {"say": "\U0001f954" * 4000})
    def check(controls, message):
        eve.control(controls)
        eve.send(message)
        ada.send({"say": "still here"})
        heard.clear()
        net.until(lambda: "<Ada> still here" in heard, timeout=1)
        net.advance(0.05)
        assert ada.playing and eve.playing and not net.errors

    check()


def test_a_flood_of_chat_does_not_cost_an_absent_player_the_seat(net, club):
    ada, eve = member(net, club, "Ada", resume=60), member(net, club, "Eve")
    net.outage(ada, 30)
    for _ in range(25):
        for _ in range(60):
            eve.send({"say": "\U0001f954" * 200})
        net.advance(1)
    net.advance(20)
    assert ada.playing and eve.playing


def test_the_club_has_accounts_and_a_room_for_each_mode(net, club):
    ada = member(net, club, "Ada")
    assert member(net, club, "Bob", "no such mode").room != ada.room
    assert [room.label for room in club.rooms] == ["marathon", "sprint"]
    with pytest.raises(Disconnected, match="another password"):
        member(net, club, "ADA", password="trout")
    with pytest.raises(Disconnected, match="letters or digits"):
        member(net, club, "'; --")
    again = member(net, club, "ada")
    assert (again.id, again.nick) == (ada.id, "Ada")


def test_a_drain_ends_only_the_clubs_rounds_that_are_waiting(net, club):
    waiting, running = member(net, club, "Ada"), member(net, club, "Bob", "sprint")
    running.send({"ready": True})
    net.advance(1)
    club.start_admin("drain")
    net.advance(5)
    assert "shutting down" in str(waiting.error) and running.playing
    running.control(["ArrowRight"])
    net.until(lambda: not club.running, timeout=10)


def test_a_quick_join_takes_the_busiest_server_that_answers(net, tmp_path, capsys):
    quick_join = runpy.run_path(EXAMPLES / "quick_join.py")["quick_join"]
    hub, host = net.serve("--no-potato"), net.host()
    how = {"nick": "Ada", "cache": LevelCache(host, tmp_path)}
    with pytest.raises(Unreachable, match="no listed server"):
        net.run(quick_join(host, hub.address, hub.ports["ogc"], b"Potato", **how))
    for players, seats in ((0, 4), (1, 4), (2, 2)):
        server = net.serve(
            f"--ogc-announce={hub.address}",
            f"--potato-max-players={seats}",
            "--potato-rooms=1",
        )
        for _ in range(players):
            net.join(server, f"one of {players}")
    hub.registry.publish(listing(game=b"Potato", players=3, max_players=4), 99)
    net.advance(3)
    player = net.run(quick_join(host, hub.address, hub.ports["ogc"], b"Potato", **how))
    net.advance(1)
    assert list(player.roster.values()) == ["one of 1"]
    assert capsys.readouterr().err == "100.1.0.0:5000: no answer from 100.1.0.0:5000\n"
    net.run(player.quit())
