"""The racer in a room: the wait, the settings and the messages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.task import deferLater

from gamelobby.cli._bots import Bot
from gamelobby.errors import ConfigError, MalformedDatagram
from gamelobby.potato.racer import (
    Briefing,
    LapTime,
    Phase,
    Result,
    Results,
    State,
    Track,
    decode_message,
)
from gamelobby.potato.racer._messages import encode_message
from tests.support import level_zip


@pytest.fixture
def serve(net, tmp_path):
    (tmp_path / "tiny.zip").write_bytes(level_zip())
    usual = (f"--levels={tmp_path}", "--potato-level=tiny", "--potato-rate=30")
    return lambda *options: net.serve(*usual, *options)


def driver(net, server, number):
    """Seat a bot. Return it, and the messages that it gets."""
    bot, heard = Bot(number), []
    bot.player = net.join(
        server,
        bot.nick,
        on_level=bot.on_level,
        on_state=bot.on_state,
        on_message=lambda data: heard.append(decode_message(data)),
    )
    return bot, heard


@pytest.mark.parametrize(
    ("loading", "options", "start"),
    [(0, [], 2), (3, [], 5), (99, [], 7), (99, ["--world-wait=1"], 3)],
)
def test_the_start_waits_a_while_for_those_loading(net, serve, loading, options, start):
    server = serve(*options)
    net.join(server, "slow", on_level=lambda level: deferLater(net.host(), loading))
    quick = net.join(server, "quick")
    net.run(quick.until_playing())
    began = net.now
    net.until(lambda: State.decode(quick.state).phase is Phase.RACING)
    assert net.now - began == pytest.approx(start, abs=0.3)
    assert len(quick.state) == 253


def test_times_and_results_arrive_through_loss(net, serve):
    server = serve("--world-laps=2")
    net.loss = 0.2
    (fast, heard), (slow, also_heard) = driver(net, server, 0), driver(net, server, 7)
    parked = net.join(server, "Zoë")
    net.until(lambda: len(heard) == 7)
    briefing, track, first, second, results, next_briefing, next_track = heard
    assert track == next_track == fast.dashboard.track
    assert briefing == next_briefing == Briefing(2) and results in also_heard
    assert (first.lap, second.lap) == (1, 2)
    winner, runner_up, last = results.places
    assert (winner.id, winner.nick, winner.score) == (fast.player.id, "bot0", 26 + 50)
    assert winner.seconds == pytest.approx(first.seconds + second.seconds, abs=0.002)
    assert winner.best_lap == min(first.seconds, second.seconds)
    assert (runner_up.id, runner_up.score) == (slow.player.id, 26 + 30)
    assert last == Result(parked.id, "Zoë", 0, None, None, 0)


@pytest.mark.parametrize("late", [False, True])
def test_a_lap_is_timed_from_the_cars_own_start(net, serve, late):
    server = serve()
    if late:
        net.join(server, "parked")
        net.advance(10)
    bot, heard = driver(net, server, 0)
    net.until(lambda: bot.dashboard.state and bot.dashboard.state.phase is Phase.RACING)
    started = net.now
    net.until(lambda: bot.laps)
    lap = net.now - started
    net.advance(1)
    assert heard[2] == LapTime(1, pytest.approx(lap, abs=0.05 if late else 0.01))


def test_a_winner_who_leaves_is_in_the_results_that_a_newcomer_gets(net, serve):
    server = serve()
    (winner, _), (_, heard) = driver(net, server, 0), driver(net, server, 7)
    net.until(lambda: winner.laps)
    net.run(winner.player.quit())
    net.until(lambda: isinstance(heard[-1], Results))
    _, late = driver(net, server, 1)
    net.advance(1)
    assert late == [Briefing(1), heard[1], heard[-1]]
    assert [each.nick for each in heard[-1].places] == ["bot0", "bot7"]


@pytest.mark.parametrize("laps", ["0", "100"])
def test_laps_that_no_track_could_have(serve, laps):
    with pytest.raises(ConfigError, match="laps"):
        serve(f"--world-laps={laps}")


@pytest.mark.parametrize(
    ("message", "data"),
    [
        (Briefing(3), "01 03"),
        (LapTime(2, 9.517), "02 02 2d250000"),
        (
            Results((Result(7, "Zoë", 1, None, 9.517, 23),)),
            "03 07000000 5a6fc3ab" + "00" * 28 + "01 00000000 2d250000 1700",
        ),
        (
            Track("Oval", 3, 90, (1 + 2j, 8000 + 0.5j)),
            "04 4f76616c" + "00" * 60 + "03 0000b442 0000803f00000040 0000fa450000003f",
        ),
    ],
)
def test_a_messages_bytes(message, data):
    assert encode_message(message) == bytes.fromhex(data)
    assert decode_message(bytes.fromhex(data)) == message


def test_a_long_title_is_cut_between_characters():
    data = encode_message(Track("a" + "é" * 20_000, 3, 90, (0j, 1j, 1 + 0j)))
    assert decode_message(data).title == "a" + "é" * 31


@given(st.integers(0, 5), st.binary(max_size=50))
def test_any_message_is_read_or_refused(kind, body):
    if (kind, len(body)) in {(1, 1), (2, 5), (3, 0), (3, 47)}:
        assert decode_message(bytes([kind]) + body)
    else:
        with pytest.raises(MalformedDatagram):
            decode_message(bytes([kind]) + body)
