from twisted.internet.task import Clock

from gamelobby.torque._expiring import ExpiringTable


def test_a_flood_pushes_out_only_its_own_and_the_table_stays_bounded():
    table = ExpiringTable(clock := Clock(), capacity=100, seconds=10)
    table.put("honest", "kept", "a", weight=20)
    for key in range(1000):
        table.put(key, "flood", "b")
    assert table.get("honest") == "kept"
    assert sum(table.get(key) is not None for key in range(1000)) == 80
    clock.advance(19.9)
    assert table.get("honest") == "kept"
    clock.advance(0.1)
    assert table.get("honest") is table.get(999) is None


def test_a_live_entry_does_not_compete_with_expired_ones():
    table = ExpiringTable(clock := Clock(), capacity=100, seconds=10)
    for key in range(100):
        table.put(key, "old", str(key))
    clock.advance(10)
    table.put("large", "kept", "a", weight=20)
    for key in range(100, 170):
        table.put(key, "new", str(key))
    assert table.get("large") == "kept"
