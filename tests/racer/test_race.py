import cmath
import io
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby.errors import LevelError
from gamelobby.levels import LevelLimits
from gamelobby.levels._archive import inspect
from gamelobby.potato.racer import Controls, RacerSettings, State, Track
from gamelobby.potato.racer._race import Race
from gamelobby.potato.racer._track import margin
from tests.support import TRACK, make_zip


def track(text):
    archive = make_zip({"track.toml": text})
    return Track.load(inspect("test", lambda: io.BytesIO(archive), LevelLimits()))


def race(players=1, text=TRACK):
    match = Race(track(text), itertools.count(1), RacerSettings(wait=0, pause=3))
    for player in range(1, players + 1):
        match.join(player, "")
    return match


def hold(match, seconds, throttle, steering=0):
    for number in range(int(seconds * 60)):
        match.control(1, Controls(0, throttle, steering).encode(), number)
        match.step(1 / 60)
    return State.decode(match.view(1))


def test_cars_wait_for_the_start_and_are_slow_on_grass():
    match = race()
    assert hold(match, 1.9, 1).cars[0].speed == 0
    on_road = hold(match, 0.7, 1).cars[0]
    assert on_road.speed > 100
    lost = hold(match, 5, 1).cars[0]
    assert lost.speed < 100 and (lost.laps, lost.checkpoint) == (0, 1)


def test_a_round_ends_even_if_nobody_drives():
    match = race()
    hold(match, 64, 0)
    assert not match.finished
    hold(match, 2, 0)
    assert match.finished


def test_late_input_is_ignored_even_across_the_wrap():
    match = race()
    hold(match, 2.1, 0)
    for number, throttle in (
        (30000, 0),
        (60000, 0),
        (65535, 0),
        (65537, 1),
        (65534, -1),
    ):
        match.control(1, Controls(number, throttle, 0).encode(), 1)
    match.step(0.1)
    assert State.decode(match.view(1)).cars[0].speed > 0


def test_a_crowd_fits_in_a_frame_with_ones_own_car_first():
    view = race(300).view(300)
    cars = State.decode(view).cars
    assert len(view) <= 253 and cars[0].id == 300
    assert [car.place for car in cars[1:]] == list(range(1, 16))


@pytest.mark.parametrize("players", [1, 2, 8, 16, 17, 18])
def test_each_view_is_ones_own_car_and_then_the_leaders(players):
    match = race(players)
    views = [State.decode(match.view(id)).cars for id in range(1, players + 1)]
    ranked = sorted((cars[0] for cars in views), key=lambda car: car.place)
    for id, (mine, *others) in enumerate(views, 1):
        assert (mine.id, others) == (id, [car for car in ranked if car != mine][:15])


def test_a_states_bytes():
    match = race(text=b"points = [[100, 100], [500, 100], [300, 400], [50, 100]]")
    match.step(0.5)
    header, car = "0100 00 0f00 01", "01000000 8002 8002 00 32 00 01 01 0000"
    assert match.view(1) == bytes.fromhex(header + car).ljust(253, b"\0")


@given(st.complex_numbers(max_magnitude=600), st.floats(0, 7), st.integers(0, 2))
def test_a_car_cannot_cross_the_roads_edge_within_its_margin(place, direction, near):
    road = Track("", 1, 80, (100 + 100j, 500 + 100j, 300 + 400j))
    inside = margin(road, place, near)
    there = place + cmath.rect(max(0, abs(inside) - 1e-6), direction)
    assert (
        (margin(road, there, 0) >= 0) == (margin(road, place, 0) >= 0) == (inside >= 0)
    )


@given(st.lists(st.tuples(st.binary(max_size=6), st.sampled_from([0.001, 0.1, 1.0]))))
def test_any_input_leaves_a_valid_state(inputs):
    match = race(text=b"points = [[0, 0], [8000, 0], [0, 8000]]")
    for data, seconds in inputs:
        match.control(1, data.ljust(253, b"\0"), 1)
        match.step(seconds)
        assert -80 <= State.decode(match.view(1)).cars[0].speed <= 320


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + TRACK.replace(b"\n", b" \r\n"),
        TRACK.upper(),
        TRACK.replace(b"]]", b"], [100, 100.0]]"),
    ],
)
def test_a_track_as_people_save_it(text):
    assert track(text) == track(TRACK)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRACK.decode().encode("utf-16"), "UTF-8"),
        (b"points = [", "track.toml: "),
        (b"a = " + b"[" * 9000, "track.toml: "),
        (TRACK + b"lap = 1", "unknown key 'lap'"),
        (TRACK + b"width = nan", "width"),
        (TRACK.replace(b"1\n", b"0\n"), "laps"),
        (TRACK.replace(b"500", b"-1"), "point 2"),
        (b"points = [[1, 1], [1, 1], [2, 2]]", "3 different"),
        (TRACK + b" " * 70000, "larger than"),
    ],
    ids=range(9),
)
def test_a_bad_track_names_its_cause(text, cause):
    with pytest.raises(LevelError, match=cause):
        track(text)
