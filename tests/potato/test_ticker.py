import pytest
from twisted.internet.task import Clock

from gamelobby.potato._rooms._ticker import Ticker, Turns


@pytest.fixture
def ticking():
    clock, ticks = Clock(), []
    ticker = Ticker(clock, 60, ticks.append)
    ticker.start()
    return clock, ticker, ticks


def test_late_ticks_do_not_slow_the_game(ticking):
    clock, _, ticks = ticking
    clock.pump([0.0401] * 250)
    assert sum(ticks) == 601


def test_catching_up_is_limited(ticking):
    clock, _, ticks = ticking
    clock.advance(1)
    assert ticks == [6]


def test_a_jump_forward_is_not_game_time(ticking):
    clock, ticker, ticks = ticking
    clock.pump([3600, 0.017, 0.017])
    assert ticks == [1, 1, 1] and ticker.now == pytest.approx(3 / 60)


def test_an_error_does_not_end_the_loop():
    clock = Clock()
    Ticker(clock, 60, lambda steps: 1 / 0).start()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            clock.advance(0.017)


def test_slow_rooms_are_stepped_in_turns_and_none_is_starved():
    clock, stepped = Clock(), []

    class SlowRoom:
        def tick(self, steps):
            stepped.append((rooms.index(self), steps))
            clock.rightNow += 0.001

    rooms = [SlowRoom() for _ in range(3)]
    turns = Turns(clock, 6, lambda: stepped.append("read"))
    turns.give(rooms, 1)
    assert stepped == [(0, 1), (1, 1), "read"]
    turns.give(rooms, 1)
    clock.advance(0)
    assert stepped[3:] == [(2, 2), (0, 1), "read", (1, 1)]
