"""A program written against a release keeps working. The JSON files never change."""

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


def accepts_every_old_call(old, new):
    def positional(parameters):
        return [name for name, kind, *_ in parameters if "POSITIONAL" in kind]

    before, now = ({name: rest for name, _, *rest in each} for each in (old, new))
    added = [each for each in new if each[0] not in before]
    return (
        positional(new)[: len(positional(old))] == positional(old)
        and all(
            name in now and rest in ([], now[name]) for name, rest in before.items()
        )
        and all(rest or kind.startswith("VAR") for _, kind, *rest in added)
    )


def test_every_released_call_still_binds(released, today):
    broken = [
        name
        for name, parameters in released["python"].items()
        if name not in today["python"]
        or not accepts_every_old_call(parameters, today["python"][name])
    ]
    assert broken == []


@pytest.mark.parametrize("kind", ["flags", "commands", "served"])
def test_every_released_flag_key_and_metric_is_still_there(released, today, kind):
    assert set(released[kind]) - set(today[kind]) == set()


@pytest.mark.parametrize(
    "interface",
    [
        "interfaces.IPart",
        "interfaces.IProtocolPlugin",
        "potato.IMatch",
        "potato.IWorld",
    ],
)
def test_what_authors_implement_asks_nothing_new_of_them(released, today, interface):
    def members(surface):
        return [name for name in surface["python"] if name.startswith(f"{interface}.")]

    assert members(today) == members(released) != []


def test_the_example_protocol_of_0_1_still_works(net):
    peer = Socket(net, net.serve(plugins=[BeaconPlugin()]), "beacon")
    peer.ask(b"HERE Chess Friday club")
    assert peer.ask(b"WHO chess") == [f"{peer.host} {peer.port}".encode()]
