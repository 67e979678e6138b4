from hypothesis import given, settings
from hypothesis import strategies as st

from gamelobby._guard import AddressView
from gamelobby._guard._addresses import Ranges, Scope
from gamelobby.torque import Filter
from gamelobby.torque import _wire as wire
from gamelobby.torque._index import Index
from gamelobby.torque._messages import Info
from tests.support import listing
from tests.torque.engine import addresses

NAMES = st.sampled_from([b"", b"Any", b"ctf", b"CTF", b"race"])
COUNTS = st.sampled_from([0, 1, 2, 3, 127, 128, 255])
REGIONS = st.sampled_from([0, 1, 2, 3, 1 << 29, 1 << 30, 1 << 31 | 2])
VERSIONS = st.sampled_from([0, 1, 4003, 2**32 - 1])
IDS = st.lists(st.integers(0, 3), max_size=2).map(tuple)
INFOS = st.builds(
    Info,
    NAMES,
    NAMES,
    COUNTS,
    REGIONS,
    VERSIONS,
    st.integers(0, 15),
    COUNTS,
    st.sampled_from([0, 99, 100, 65535, 70000]),
    COUNTS,
    IDS,
).filter(lambda info: len(info.player_ids) <= info.players)
FILTERS = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["game_type", "mission_type"], NAMES),
        **dict.fromkeys(["min_players", "max_players", "max_bots"], COUNTS),
        **dict.fromkeys(["dedicated", "no_password"], st.booleans()),
        "regions": REGIONS,
        "version": VERSIONS,
        "min_cpu": st.sampled_from([0, 100, 65535]),
        "buddies": IDS,
    },
).map(lambda fields: Filter(**fields))
PUBLIC = AddressView(Scope.PUBLIC, "198.18.0.1", (), Ranges())


def passes(info, f):
    if info is None:
        return True
    if f.buddies:
        return bool(set(f.buddies) & set(info.player_ids) - {0})
    asked, offered = f.regions % 2**30, info.regions % 2**30
    return (
        f.game_type.lower() in (b"", b"any", info.game_type.lower())
        and f.mission_type.lower() in (b"", b"any", info.mission_type.lower())
        and f.min_players <= info.players <= f.max_players
        and (not asked or not offered or asked & offered)
        and f.version in (0, info.version)
        and (not f.dedicated or info.status & 1)
        and not (f.no_password and info.status & 2)
        and info.bots <= f.max_bots
        and (info.cpu == 0 or info.cpu >= f.min_cpu)
    )


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.integers(0, 9), INFOS | st.sampled_from([None, "gone"])),
        max_size=30,
    ),
    st.lists(FILTERS, min_size=1, max_size=5),
)
def test_the_index_agrees_with_a_plain_reading(changes, filters):
    index, listed, infos = Index(lambda id: id % 4 == 0), {}, {}
    for id, info in changes:
        before, after = listed.pop(id, None), None
        if info != "gone":
            data = wire.encode_info(info) if info else b""
            after = listed[id] = listing(id, protocol="torque", data=data)
            infos[id] = info
        index.changed(id, before, after)
        for filter in filters:
            pages = [
                bytes(6) + body
                for body in index.pages((filter, PUBLIC, False, index.edition), "")[1]
            ]
            wanted = [
                (x.host, x.port) for i, x in listed.items() if passes(infos[i], filter)
            ]
            assert sorted(addresses(pages)) == sorted(wanted)
            official = {(x.host, x.port) for i, x in listed.items() if i % 4 == 0}
            marks = [each in official for each in addresses(pages)]
            assert marks == sorted(marks, reverse=True)


def test_a_flood_of_filters_does_not_push_out_anothers_cached_list():
    index = Index(lambda id: False)
    kept = index.pages((Filter(), PUBLIC, False, 0), "honest")
    first, *_ = [
        index.pages((Filter(version=n), PUBLIC, False, 0), "x") for n in range(1, 200)
    ]
    assert index.pages((Filter(), PUBLIC, False, 0), "honest") is kept
    assert index.pages((Filter(version=1), PUBLIC, False, 0), "x") is not first
