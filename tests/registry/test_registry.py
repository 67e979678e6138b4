import pytest
from twisted.internet.task import Clock

from gamelobby.registry import Registry
from gamelobby.registry._claims import Claim
from gamelobby.registry._ledger import MAX_ID
from tests.support import listing


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def registry(clock):
    registry = Registry(clock)
    registry.startService()
    return registry


def test_events_come_for_changes_and_not_for_renewals(registry, clock):
    events = []
    unsubscribe = registry.subscribe(lambda *event: events.append(event))
    first, second = listing(), listing(players=2)
    for each in (first, first, second, listing(hidden=True), first):
        assert registry.publish(each, 10) == 1
    clock.advance(10)
    unsubscribe()
    assert registry.publish(first, 10) == registry.lookup("ogc", first.host, 5000) == 2
    assert events == [
        (1, None, first),
        (1, first, second),
        (1, second, None),
        (1, None, first),
        (1, first, None),
    ]


def test_a_failing_subscriber_stops_no_other(registry, log):
    heard = []
    registry.subscribe(lambda *event: 1 / 0)
    registry.subscribe(lambda id, before, after: heard.append(id))
    for n in range(3):
        registry.publish(listing(n), 10)
    assert heard == [1, 2, 3] and len(log.take_errors()) == 1


def test_many_listings_share_one_timer(registry, clock):
    for n in range(1000):
        registry.publish(listing(n), 1000 - n)
    clock.advance(400)
    assert (len(registry), len(clock.getDelayedCalls())) == (600, 1)


def test_ids_wrap_and_skip_those_in_use(registry):
    registry.publish(listing(0), 10)
    registry.ledger.next_id = MAX_ID
    assert [registry.publish(listing(n), 10) for n in (1, 2)] == [2**31 - 1, 2]


def test_a_newer_claim_does_not_beat_a_verified_one(registry):
    registry.ledger.take(Claim("a", proven := listing(verified=True), 1, 20))
    registry.ledger.take(Claim("b", listing(players=5), 2, 20))
    assert registry.get(1) == proven


def test_a_game_stays_while_any_node_claims_it(registry, clock):
    registry.publish(listing(), 10)
    registry.ledger.take(Claim("a", listing(players=1), 1, 20))
    registry.ledger.take(Claim("b", listing(players=2), 2, 15))
    registry.withdraw(1)
    for seconds, players in ((14, 2), (2, 1)):
        clock.advance(seconds)
        assert registry.get(1).players == players
    clock.advance(4)
    assert registry.ids() == []
