from twisted.internet.task import Clock

from gamelobby.tools import RateLimit, SharedRate


def test_each_owner_has_a_burst_and_then_the_rate():
    limit = RateLimit(clock := Clock(), rate=2, burst=3)
    assert [limit.take("a") for _ in range(4)] == [True, True, True, False]
    assert limit.take("b", 3)
    assert limit.wait("a") == 0.5
    clock.advance(0.5)
    assert [limit.take("a"), limit.take("a")] == [True, False]
    clock.advance(3600)
    assert limit.available("a") == 3


def test_a_debt_must_be_paid_off():
    limit = RateLimit(clock := Clock(), rate=1, burst=2)
    limit.spend(amount=10)
    clock.advance(8)
    assert (limit.take(), limit.wait()) == (False, 1)


def test_a_clock_that_goes_back_takes_nothing_away():
    limit = RateLimit(clock := Clock(), rate=1, burst=2)
    limit.spend()
    clock.rightNow -= 100
    assert limit.available() == 1


def test_the_owner_that_spent_longest_ago_is_forgotten():
    limit = RateLimit(Clock(), rate=1, burst=1, owners=2)
    for owner in "abc":
        limit.spend(owner)
    assert [limit.available(owner) for owner in "abc"] == [1, 0, 0]


def test_a_heavy_user_leaves_some_of_a_shared_rate_to_a_newcomer():
    shared = SharedRate(clock := Clock(), 100, reserve=0.5, modest=1, half_life=5)
    assert sum(shared.take("heavy") for _ in range(100)) == 50
    assert shared.take("newcomer", 50)
    clock.advance(300)
    assert shared.take("heavy", 99)


def test_an_owners_bucket_and_the_shared_one_are_charged_together_or_not_at_all():
    shared = SharedRate(clock := Clock(), 0, reserve=0, modest=1, half_life=5)
    shared.set_rate(100, own_rate=10, own_burst=60)
    assert shared.charge("a", 50) is None
    assert shared.charge("a", 20) == (10, 50)
    assert shared.charge("b", 55) == (60, 50)
    clock.rightNow -= 100
    assert shared.charge("a", 20) == (10, 50)
    clock.advance(1)
    assert shared.take("a", 20) and not shared.take("a", 1)
