import gc
import sys
import weakref

import pytest
from twisted.internet.task import Clock

from gamelobby import _collector
from gamelobby._collector import Collector


class Match:
    """Its entities point back at it, so only a collection can free it."""

    def __init__(self, entities=1, ballast=0):
        self.entities = [[self] for _ in range(entities)]
        self.ballast = b"x" * ballast


@pytest.fixture
def listings():
    return []


@pytest.fixture
def clock(listings):
    clock = Clock()
    collector = Collector(clock, lambda: len(listings))
    collector.startService()
    yield clock
    collector.stopService()
    gc.freeze()


def play(clock, **size):
    """Keep a match until it is old, drop it, and return a way to see if it is freed."""
    match = Match(**size)
    clock.pump([5, 5])
    return weakref.ref(match)


LARGE = pytest.param(
    {"ballast": 2**23},
    marks=pytest.mark.skipif(sys.platform != "linux", reason="Linux"),
)


@pytest.mark.parametrize("size", [{"entities": 20_000}, LARGE])
def test_old_cycles_do_not_pile_up(clock, size):
    rounds = [play(clock, **size) for _ in range(30)]
    assert sum(match() is not None for match in rounds) <= 12


def test_a_small_cycle_goes_in_the_end(clock):
    match = play(clock)
    clock.advance(590 - clock.seconds())
    assert match() is not None
    clock.advance(20)
    assert match() is None


def test_a_growing_list_is_not_taken_for_garbage(clock, listings):
    match = play(clock)
    for _ in range(10):
        listings += ([[n], [n], [n]] for n in range(5000))
        clock.advance(5)
    assert match() is not None


def test_it_works_without_proc(request, monkeypatch, tmp_path):
    monkeypatch.setattr(_collector, "_STATM", tmp_path / "missing")
    clock = request.getfixturevalue("clock")
    rounds = [play(clock, entities=20_000) for _ in range(10)]
    assert rounds[0]() is None
