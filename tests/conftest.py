import gc

import pytest
from hypothesis import HealthCheck, settings
from twisted.logger import formatEvent, globalLogPublisher

from tests.support import simulated

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


class Log:
    def __init__(self):
        self.lines = []
        self.failures = []

    def __call__(self, event):
        self.lines.append(formatEvent(event))
        if event.get("log_failure"):
            self.failures.append(event["log_failure"])

    def containing(self, text):
        return [line for line in self.lines if text in line]

    def take_errors(self):
        failures, self.failures = self.failures, []
        return [failure.value for failure in failures]


@pytest.fixture(scope="session", autouse=True)
def quick_collections():
    gc.freeze()


@pytest.fixture(autouse=True)
def log():
    """Fail a test that logs an error, drops a failed Deferred or leaves a timer."""
    from twisted.internet import reactor

    observer = Log()
    globalLogPublisher.addObserver(observer)
    yield observer
    gc.collect()
    globalLogPublisher.removeObserver(observer)
    assert not observer.failures, observer.failures[0].getTraceback()
    assert not reactor.getDelayedCalls()


@pytest.fixture
def net(log):
    with simulated() as network:
        yield network
        network.errors.clear()  # The log fixture judges them.
