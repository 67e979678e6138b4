import pytest
from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.task import Clock

from gamelobby.tools import Deadlines, Periodic

QUARTERS = st.integers(0, 12).map(lambda n: n / 4)


@given(st.lists(st.tuples(st.integers(0, 5), st.none() | QUARTERS, QUARTERS)))
def test_each_deadline_fires_once_on_time_from_one_timer(steps):
    clock, fired, model = Clock(), [], {}
    deadlines = Deadlines(clock, fired.append)
    deadlines.start()
    for key, delay, pause in steps:
        if delay is None:
            deadlines.discard(key)
            model.pop(key, None)
        else:
            model[key] = clock.seconds() + delay
            deadlines.set(key, model[key])
        clock.advance(pause)
        due = [key for key, when in model.items() if when <= clock.seconds()]
        assert sorted(fired) == sorted(due) and len(clock.getDelayedCalls()) <= 1
        model = {key: when for key, when in model.items() if key not in due}
        fired.clear()


@pytest.mark.parametrize("keys", [10_000, 5])
def test_discarded_deadlines_do_not_pile_up(keys):
    clock, fired = Clock(), []
    deadlines = Deadlines(clock, fired.append)
    for n in range(10_000):
        deadlines.discard((n - 5) % keys)
        deadlines.set(n % keys, 100 + n / 10)
    assert len(deadlines._heap) < 100
    deadlines.start()
    clock.pump([1099, 1])
    assert fired == [n % keys for n in range(9995, 10_000)]


def test_a_periodic_job_outlives_its_errors_and_logs_one(log):
    clock, runs = Clock(), []
    Periodic(clock, 1, lambda: runs.append(1) or 1 / 0).start()
    clock.pump([1, 1, 1])
    assert len(runs) == 3 and len(log.take_errors()) == 1
