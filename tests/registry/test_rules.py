"""The operator's rules and limits, as the registry applies them."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.task import Clock

from gamelobby._guard import Ban, Guard, GuardSettings, Rule, _patterns, matcher
from gamelobby._guard._addresses import parse_network
from gamelobby.registry import Registry
from gamelobby.registry._format import from_json, to_json
from gamelobby.text import readable
from tests.support import listing

OFFICIAL = (("100.9.9.9", 5000),)
AWKWARD = "aÉß []*?\\\t\n\x01\x1b\x85\u202e\u200d\u0301\uff0a\ufff9"


class Setup:
    def __init__(self, **settings):
        self.clock = Clock()
        self.guard = Guard(self.clock, GuardSettings(**settings))
        self.registry = Registry(self.clock, self.guard)
        self.registry.startService()
        self.changes, self.fates = [], []
        self.registry.subscribe(lambda *change: self.changes.append(change))
        self.registry.subscribe_to_fates(
            lambda id, _, why, local: self.fates.append((id, why and why.code))
        )

    def publish(self, n=0, **fields):
        return self.registry.publish(listing(n, **fields), 100)

    def reload(self, **settings):
        self.guard.reconfigure(GuardSettings(**settings))

    def hosts(self):
        return Counter(self.registry.get(id).host for id in self.registry.ids())

    def why(self, host):
        return [note.reason.code for note in self.guard.refusals.notes(host)]


def test_a_hidden_name_keeps_its_place_and_returns():
    it = Setup(max_address_listings=1)
    registry, id = it.registry, it.publish(name=b"RUDE one", players=3)
    it.guard.hidden_names.add(Rule("*rude*", 0))
    assert registry.get(id) is None and registry.hidden_by(id) == "*rude*"
    assert registry.ids() == registry.ids(b"tetris") == [] and registry.players == 0
    assert it.publish(name=b"RUDE one", players=4) == id
    assert not registry.own(id).hidden and registry.all_ids() == [id]
    assert it.publish(port=1) is None
    it.guard.hidden_names.lift("*rude*")
    assert (registry.ids(), registry.players, registry.hidden_by(id)) == ([id], 4, None)
    assert it.fates == [(id, None), (id, "name-hidden"), (id, None)]
    assert len(it.changes) == 3


def test_a_name_is_judged_when_it_arrives_and_when_it_changes():
    it = Setup(hide_name=("rude",))
    for name, shown in ((b"rude", []), (b"nice", [1]), (b"Rude", [])):
        it.publish(name=name)
        assert it.registry.ids() == shown
    it.clock.advance(100)
    assert it.fates == [(1, None), (1, "name-hidden")] and len(it.registry) == 0


@pytest.mark.parametrize(
    ("pattern", "name", "hidden"),
    [
        ("[clan]*", "[CLAN] Friday", True),
        ("[clan]*", "A nice game", False),
        ("ru[dt]e", "rute", False),
        ("* rude ?", "so  RUDE !", True),
        ("* rude ?", "sorude!", False),
        ("rude", "ru\x1bde", True),
        ("\N{FULLWIDTH ASTERISK}", "anyone", False),
        ("a.c", "abc", False),
        ("*a" * 40 + "b", "a" * 200, False),
    ],
)
def test_only_two_characters_are_special_in_a_pattern(pattern, name, hidden):
    assert bool(Setup(hide_name=(pattern,)).guard.hides(name)) == hidden
    assert matcher(pattern)(name) == hidden


@given(st.binary() | st.text(AWKWARD).map(str.encode))
def test_the_text_that_is_shown_works_as_a_rule(raw):
    guard = Setup().guard
    if (rule := Rule(readable(guard.decode(raw)), 0)).key:
        guard.hidden_names.add(rule), guard.denied_games.add(rule)
        assert guard.hides(raw) and guard.denies(raw)


@given(st.lists(st.text("ab*?", min_size=1, max_size=6)), st.text("ab", max_size=6))
def test_many_patterns_match_as_each_would_alone(patterns, name):
    guard = Setup(hide_name=tuple(patterns)).guard
    guard.reconfigure(GuardSettings(hide_name=(kept := tuple(patterns[::2]))))
    assert bool(guard.hides(name)) == any(matcher(each)(name) for each in kept)


def test_a_reload_costs_rules_plus_listings(monkeypatch):
    it, tried, passes = Setup(), [], []
    for n in range(200):
        it.publish(n)
    matches, visit = _patterns._Pattern.matches, it.registry.ledger._visit
    monkeypatch.setattr(
        _patterns._Pattern, "matches", lambda p, key: tried.append(p) or matches(p, key)
    )
    it.registry.ledger._visit = lambda rule: passes.append(1) or visit(rule)
    it.reload(
        ban=tuple(parse_network(f"100.{n}.0.1") for n in range(200)),
        hide_name=(*(f"*word{n}*" for n in range(200)), "*me 199"),
    )
    assert len(it.registry.ids()) == 198 and len(passes) == 2 and len(tried) < 400
    tried.clear()
    it.guard.hidden_names.add(Rule("?", 0))
    assert {pattern.text for pattern in tried} == {"?"}


@pytest.mark.parametrize(
    "rule",
    [
        {"hide_name": ("game *",)},
        {"deny_game": ("Tetris",)},
        {"ban": (parse_network("100.1.0.0/16"),)},
    ],
)
def test_a_rule_goes_through_a_long_list_over_several_turns(rule):
    it = Setup()
    ids = [it.publish(n) for n in range(600)]
    it.reload(**rule)
    assert it.registry.ids() == ids[512:]
    it.registry.remove(ids[-1])
    it.clock.advance(0)
    assert it.registry.ids() == [] and len(it.changes) == 1200


def test_a_rule_that_is_lifted_before_it_reaches_a_listing_spares_it():
    it = Setup()
    ids = [it.publish(n) for n in range(600)]
    it.reload(hide_name=("game *",), ban=(parse_network("100.1.2.0/24"),))
    it.reload()
    it.clock.advance(0)
    assert it.registry.ids() == ids


def test_a_denied_game_is_removed_and_refused_with_its_own_reason():
    it = Setup(allow_game=("Tetris",))
    it.publish(0)
    it.guard.denied_games.add(Rule("TETRIS", 0))
    assert it.publish(1) is None and it.publish(2, game=b"Doom") is None
    assert [it.why(f"100.1.0.{n}") for n in range(3)] == [
        ["game-denied"],
        ["game-denied"],
        ["game-not-allowed"],
    ]
    assert it.fates == [(1, None), (1, "game-denied")]


def test_subscribers_hear_when_the_official_mark_changes():
    it = Setup()
    id, version = it.publish(host="100.9.9.9"), it.registry.version
    game = it.registry.get(id)
    for official in (OFFICIAL, ()):
        it.reload(official=official)
        assert it.registry.is_official(id) == bool(official)
    assert it.changes[1:] == [(id, game, game)] * 2 and it.fates == [(id, None)]
    assert it.registry.version == version + 2


@pytest.mark.parametrize("limit", ["max_listings", "max_address_listings"])
def test_an_official_server_gets_room_and_keeps_it(limit):
    it = Setup(official=OFFICIAL, **{limit: 2})
    for port in (1, 2):
        it.publish(host="100.9.9.9", port=port, verified=True)
    id = it.publish(host="100.9.9.9")
    for n in range(9):
        it.publish(n, verified=True)
        it.publish(host="100.9.9.9", port=10 + n, verified=True)
    assert it.registry.get(id) and it.registry.is_official(id)


def test_an_official_port_cannot_be_forged_into_endless_listings():
    it = Setup(official=OFFICIAL, max_address_listings=2)
    for n in range(100):
        it.publish(host="100.9.9.9", key=b"%d" % n)
    assert it.registry.ids() == list(range(1, 9))


def test_a_ban_says_its_reason_to_those_who_follow_fates():
    it, outcomes = Setup(), []
    it.publish(0), it.publish(1)
    it.registry.subscribe_to_fates(lambda *fate: outcomes.append(fate[2].outcome))
    it.guard.bans.add(Ban(parse_network("100.1.0.0"), "{spam}", 0))
    it.reload(ban=(parse_network("100.1.0.0/24"),))
    assert [each.format() for each in outcomes] == [
        "dropped, because this address is banned ({spam})",
        "dropped, because this address is banned (in the server's settings)",
    ]


@pytest.mark.parametrize("verified", [False, True])
def test_on_a_full_list_the_origin_that_holds_most_gives_way(verified):
    it = Setup(max_listings=9)
    for host in ("100.0.0.1", "100.0.0.2", "100.0.0.3"):
        for port in range(1, 20):
            it.publish(host=host, port=port, verified=verified)
    assert list(it.hosts().values()) == [3, 3, 3]
    assert set(it.why("100.0.0.1")) == {"list-full", "crowded-out"}
    assert [bool(it.publish(n, verified=verified)) for n in range(7)] == [1] * 6 + [0]
    assert set(it.hosts().values()) == {1}


@pytest.mark.parametrize("verified", [False, True])
@pytest.mark.parametrize(("held", "displaced"), [(2, False), (3, True)])
def test_only_an_origin_with_two_more_gives_way(verified, held, displaced):
    it = Setup(max_listings=held + 1)
    for port in range(1, held + 1):
        it.publish(0, port=port, verified=verified)
    it.publish(1, port=1, verified=verified)
    assert bool(it.publish(1, port=2, verified=verified)) == displaced


@pytest.mark.parametrize("holder", [{"verified": True}, {"host": "127.0.0.1"}])
def test_what_can_be_forged_displaces_no_verified_or_trusted_game(holder):
    it = Setup(max_listings=3)
    for port in (1, 2, 3):
        it.publish(port=port, **holder)
    assert it.publish(1) is None and it.registry.ids() == [1, 2, 3]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 4), st.integers(0, 2))))
def test_no_order_of_events_overfills_the_list_or_leaks_a_share(events):
    it = Setup(max_listings=5)
    for n, port, what in events:
        id = it.publish(n, port=port, verified=what == 1)
        if what == 2 and id:
            it.registry.remove(id)
        assert len(it.registry) <= 5
    it.clock.advance(100)
    shares = it.registry.ledger.places._shares.values()
    assert [each.total for each in shares] == [0, 0]


@pytest.mark.parametrize(("limit", "shown"), [(16, 16), (0, 65535)])
def test_a_player_count_is_capped_at_its_limit(limit, shown):
    it = Setup()
    id = it.publish(players=65535, max_players=limit)
    assert it.registry.get(id).players == it.registry.players == shown


def test_odd_details_become_what_json_can_hold():
    it = Setup()
    odd = {"map": b"caf\xc3\xa9", 1: float("nan"), "teams": (1, 2), "z": 0.5}
    game = it.registry.get(it.publish(details=odd))
    assert game.details == {"map": "café", "1": "nan", "teams": "(1, 2)", "z": 0.5}
    assert from_json(json.loads(json.dumps(to_json(game), allow_nan=False))) == game
