"""
What a release's manual showed keeps working: flags, keys, routes and examples.

What a release stored is opened by the tests of the store, the cluster and the cache.
"""

import json
from pathlib import Path

import pytest

from tests.released.beacon_0_1 import BeaconPlugin
from tests.released.surface import surface
from tests.support import Socket

RELEASES = sorted(Path(__file__).parent.glob("*.json"))


@pytest.fixture(scope="module")
def today():
    return surface()


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


@pytest.mark.parametrize("kind", ["flags", "commands", "served"])
def test_every_released_flag_key_and_metric_is_still_there(released, today, kind):
    assert set(released[kind]) - set(today[kind]) == set()


def test_the_example_protocol_of_0_1_still_works(net):
    peer = Socket(net, net.serve(plugins=[BeaconPlugin()]), "beacon")
    peer.ask(b"HERE Chess Friday club")
    assert peer.ask(b"WHO chess") == [f"{peer.host} {peer.port}".encode()]
