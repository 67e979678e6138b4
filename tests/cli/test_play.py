"""``play`` and ``bots``, on the simulated network and a display in memory."""

import json
import re

import click
import pygame
import pytest
from twisted.internet.defer import CancelledError, Deferred

from gamelobby.cli._bots import Bot
from gamelobby.cli._dashboard import Dashboard, stopwatch
from gamelobby.cli._play import race, ticket_file
from gamelobby.cli._screen import Screen
from gamelobby.errors import Disconnected
from gamelobby.levels import LevelCache
from gamelobby.potato.racer import drive
from tests.support import level_zip


@pytest.fixture
def window(net, keys, written, tmp_path):
    """Start ``play``'s loop. Escape is tapped when the test ends."""
    games = []

    def window(server, host=None):
        host, screen = host or net.host(), Screen()
        how = {"nick": "me", "cache": LevelCache(host, tmp_path / "cache")}
        playing = race(host, screen, server.address, 28080, **how)
        games.append(Deferred.fromCoroutine(playing))
        return screen

    yield window
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_ESCAPE))
    net.run(games.pop())


@pytest.fixture
def short_track(tmp_path):
    (tmp_path / "levels").mkdir()
    (tmp_path / "levels" / "tiny.zip").write_bytes(level_zip())
    return f"--levels={tmp_path / 'levels'}", "--potato-level=tiny"


def test_the_arrow_keys_drive_the_car_on_screen(net, window, keys):
    server = net.serve()
    net.join(server, "\0rival\n")
    screen = window(server)

    def my_car():
        field = screen.surface.subsurface((0, 0, 900, 620))
        yellow = pygame.mask.from_threshold(field, (255, 210, 63), (2, 2, 2))
        return yellow.connected_component().centroid()

    net.advance(2.5)
    x, y = my_car()
    keys[pygame.K_UP] = True
    net.advance(0.8)
    assert my_car()[0] > x + 50 and abs(my_car()[1] - y) < 15
    keys[pygame.K_LEFT] = True
    net.advance(0.5)
    assert my_car()[1] < y - 30


def test_the_window_shows_the_room_the_ping_the_times_and_the_results(
    net, window, written, short_track, capsys
):
    net.latency = 0.02
    server = net.serve(*short_track, "--world-laps=2")
    screen, seen = window(server), []
    draw = screen.draw

    def steer(dashboard, player):
        seen[:] = [dashboard, player]
        if dashboard.state:
            wish = drive(dashboard.track, dashboard.state)
            screen.pedals = lambda: (wish.throttle, wish.steering)
            if dashboard.state.number % 60 < 3:
                draw(dashboard, player)

    screen.draw = steer
    net.until(lambda: "Results" in written)
    dashboard, player = seen
    first, second = dashboard.lap_times
    total, best = stopwatch(first + second), stopwatch(min(first, second))
    assert {player.room, "2 of 2", stopwatch(first), total} <= set(written)
    assert any(re.fullmatch(r"[4-7]\d ms", text) for text in written)
    assert [line.split() for line in capsys.readouterr().out.splitlines()] == [
        ["Room", player.room],
        ["#", "DRIVER", "LAPS", "TIME", "BEST", "LAP", "SCORE"],
        ["1", "me", "2", total, best, "76"],
    ]


def test_the_window_answers_while_it_connects(net, keys, written, tmp_path):
    server, host = net.serve(), net.host()
    host.cut_off(10)
    game = Deferred.fromCoroutine(
        race(host, Screen(), server.address, 28080, nick="me")
    )
    net.advance(0.1)
    assert written == ["Connecting..."]
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    with pytest.raises(CancelledError):
        net.run(game, timeout=0.1)
    net.advance(20)
    assert not server.rooms


def test_the_window_closes_with_a_refusal(net, keys):
    at = (net.serve().address, 28080)
    with pytest.raises(Disconnected, match="no room with that code"):
        net.run(race(net.host(), Screen(), *at, nick="me", room="K7QX2M"))


def test_the_window_outlasts_a_lost_link(net, window, written):
    server, host = net.serve("--potato-rate=5"), net.host()
    screen = window(server, host)
    net.until(lambda: "Raceway" in written)
    draw, screen.draw = screen.draw, lambda *seen: frames.append(seen)
    frames = []
    host.cut_off(20)
    net.advance(19)
    draw(*frames[-1])
    assert "Reconnecting..." in written
    net.advance(5)
    assert frames[-1][1].playing and not frames[-1][1].away


def test_any_name_is_drawn_within_its_room(net, window, written, monkeypatch):
    monkeypatch.setattr(pygame.font, "match_font", lambda names: None)
    server = net.serve()
    for nick in ("W" * 32, "東京", "\u0301"):
        net.join(server, nick)
    window(server)
    net.advance(1)
    assert "東京" in written and "W" * 32 not in written
    assert any(re.fullmatch("W+…", text) for text in written)


def test_input_is_numbered_only_when_it_changes():
    dashboard = Dashboard()
    sent = [dashboard.controls(*each) for each in ((1, 0), (1, 0.001), (1, -1))]
    assert [each.hex() for each in sent] == ["01007f00", "01007f00", "02007f81"]


def test_a_stopwatch():
    times = [None, 9.5, 59.996, 62.35]
    assert list(map(stopwatch, times)) == ["-", "0:09.50", "1:00.00", "1:02.35"]


def test_bots_finish_both_tracks(net):
    server, bots = net.serve("--potato-rate", "30"), [Bot(1), Bot(2)]
    for bot in bots:
        callbacks = {"on_level": bot.on_level, "on_state": bot.on_state}
        bot.player = net.join(server, bot.nick, **callbacks)
    net.until(lambda: len(bots[1].levels) == 3, timeout=120)
    assert (bots[1].levels, bots[1].laps) == (["raceway", "hairpin", "raceway"], 5)


def test_bots_that_have_a_seat_finish_a_lap_and_leave(net, command, short_track):
    server = net.serve(
        *short_track, "--potato-max-players=3", "--potato-rooms=1", "--potato-rate=30"
    )
    result = command("bots", server.address, "--count=4", "--seconds=12", "--json")
    report = json.loads(result.stdout)
    assert (report["joined"], report["levels"]) == (3, ["tiny"]) and report["laps"] >= 3
    assert "1 of 4 bots stopped early: the server is full" in result.stderr
    assert not server.rooms


def test_bots_share_a_new_room_or_enter_a_known_one(net, command):
    server = net.serve("--potato-rooms=3")
    public = net.join(server, "Ada").room
    bots = ("bots", server.address, "--count=3", "--seconds=1", "--json")
    result = command(*bots, "--new-room")
    report = json.loads(result.stdout)
    (code,) = report["rooms"]
    assert (report["joined"], result.stderr) == (3, f"Room {code}\n")
    assert code != public
    entered = command(*bots, "--room", f" {public.lower()} ")
    assert json.loads(entered.stdout)["rooms"] == [public]
    with pytest.raises(Disconnected, match="room"):
        command(*bots, "--room", code)


def test_options_reach_the_world(net, command):
    server, seen = net.serve(), []
    net.host().callLater(
        0.5, lambda: seen.extend(server.rooms[0].handler.room.guests.values())
    )
    bots = ("bots", server.address, "--count=1", "--seconds=1")
    command(*bots, "--option", "password=a=b c", "--option=team=")
    assert [guest.options for guest in seen] == [{"password": "a=b c", "team": ""}]
    with pytest.raises(click.UsageError, match="cannot join with those options"):
        command(*bots, "--option", "essay=" + "x" * 4096)


def test_play_gets_its_seat_back_after_a_crash(net, keys, written, tmp_path):
    server, at = net.serve("--potato-max-players=1", "--potato-rooms=1"), ("x", 1)

    def start(ticket):
        host = net.host()
        how = {"nick": "me", "cache": LevelCache(host, tmp_path), "ticket": ticket}
        game = Deferred.fromCoroutine(
            race(host, Screen(), server.address, 28080, **how)
        )
        net.advance(0.5)
        return game

    with pytest.raises(SystemExit), ticket_file(tmp_path, at, "me") as ticket:
        crashed = start(ticket)
        with ticket_file(tmp_path, at, "me") as second_window:
            assert second_window is None
        raise SystemExit
    with ticket_file(tmp_path, at, "me") as ticket:
        again = start(ticket)
        assert list(server.rooms[0].guests) == [1]
        with pytest.raises(Disconnected, match="taken over"):
            net.run(crashed)
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_ESCAPE))
        net.run(again)
    assert not ticket.exists()
