import pytest

from tests.store.disk import ADDRESS, unsynced


@pytest.fixture(autouse=True)
def quick_disk():
    with unsynced():
        yield


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state" / "state.sqlite"


@pytest.fixture
def start(net, state):
    return lambda *options: net.serve(
        f"--state-dir={state.parent}", *options, address=ADDRESS
    )
