from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from gamelobby.tools import FairTable, Shares


def test_a_flood_pushes_out_only_its_own():
    table = FairTable(10)
    for key in "abc":
        table.put(key, None, owner=key)
    for n in range(1000):
        table.put(n, None, owner="flood")
    assert list(table) == ["a", "b", "c", *range(993, 1000)]
    assert table.put("d", None, owner="d") == [(993, None)]


def test_among_equals_the_newcomer_pays_or_else_the_oldest():
    table = FairTable(3)
    for key in "abc":
        table.put(key, 0, owner=key)
    assert table.put("c2", 0, owner="c") == [("c", 0)]
    assert table.put("d", 0, owner="d") == [("a", 0)]


def test_room_is_owed_only_by_an_owner_who_holds_two_more():
    shares = Shares()
    assert not shares.is_owed_room("a")
    for owner, amount in (("a", 3), ("b", 2), ("c", 1)):
        shares.add(owner, amount)
    assert [owner for owner in "abcd" if shares.is_owed_room(owner)] == ["c", "d"]


def test_a_quota_holds_while_there_is_room():
    table = FairTable(100)
    evicted = [table.put(n, n, "one", quota=2) for n in range(3)]
    assert evicted == [[], [], [(0, 0)]] and table.keys_of("one") == [1, 2]


def test_owners_take_turns():
    table = FairTable(100)
    for key in ("a1", "a2", "a3", "b1", "c1", "c2"):
        table.put(key, None, owner=key[0])
    order = [table.pop_next()[0] for _ in range(6)]
    assert order == ["a1", "b1", "c1", "a2", "c2", "a3"]


@given(
    st.lists(st.tuples(st.integers(0, 20), st.sampled_from("abcd"), st.integers(0, 4)))
)
def test_room_is_always_made_by_whoever_holds_most(steps):
    table, model = FairTable(12), {}

    def holdings():
        return sum((Counter({o: weight}) for o, weight in model.values()), Counter())

    for key, owner, weight in steps:
        model.pop(key, None)
        if not weight:
            table.pop(key)
            continue
        for evicted, victim in table.put(key, owner, owner, weight):
            assert holdings().total() + weight > 12
            assert holdings()[victim] == max(holdings().values())
            del model[evicted]
        model[key] = (owner, weight)
        assert list(table) == list(model) and table.shares.total <= 12
        assert all(table.shares[o] == holdings()[o] for o in "abcd")
