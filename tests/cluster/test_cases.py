"""Particular ways for nodes to differ, and the bounds on what one address can do."""

import json

import pytest
from twisted.internet.defer import Deferred, gatherResults

from gamelobby._cluster._record import RedisClock
from gamelobby._guard import Ban, Invitation, Rule, parse_network
from gamelobby.errors import ConfigError
from tests.cluster.nodes import EXPIRY, ROUND, Node
from tests.support import fill, listing

HOST, FLOODER = "100.1.1.1", "100.6.6.6"
GAME = (HOST, "a")


def lists(nodes):
    return [node.games() for node in nodes]


def test_what_is_said_again_during_an_outage_beats_its_removal(net, nodes):
    a = nodes[0]
    a.admin("ban", FLOODER), a.admin("unban", FLOODER), a.announce(HOST), a.quit(HOST)
    net.advance(1)
    a.cut_off()
    a.admin("ban", FLOODER, "again"), a.announce(HOST)
    net.advance(3)
    a.cut_off(False)
    net.advance(3)
    assert lists(nodes) == [{GAME: 1}] * 3
    assert [node.rules() for node in nodes] == [{("ban", FLOODER): "again"}] * 3


@pytest.mark.parametrize("away", [False, True])
def test_a_quit_at_one_node_ends_the_claim_of_another(net, nodes, away):
    a, b, _ = nodes
    a.announce(HOST), b.announce(HOST)
    net.advance(1)
    a.cut_off(away)
    b.quit(HOST)
    net.advance(3)
    a.cut_off(False)
    net.advance(ROUND if away else 0)
    assert lists(nodes) == [{}] * 3


def test_a_quit_does_not_end_a_later_announcement(net, nodes):
    a, b, _ = nodes
    a.announce(HOST)
    net.advance(1)
    b.cut_off(), b.quit(HOST)
    net.advance(1)
    a.announce(HOST, players=2), b.cut_off(False)
    net.advance(ROUND)
    assert lists(nodes) == [{GAME: 2}] * 3


def test_a_claim_that_a_quit_could_not_reach_lasts_until_its_deadline(net, nodes):
    a, b, _ = nodes
    a.cut_off(), a.announce(HOST), b.announce(HOST), b.quit(HOST)
    net.advance(3)
    a.cut_off(False)
    net.advance(EXPIRY - 4)
    assert lists(nodes) == [{GAME: 1}] * 3
    net.advance(2)
    assert lists(nodes) == [{}] * 3


def test_a_node_that_missed_a_quit_learns_of_it_in_a_round(net, nodes):
    a, _, c = nodes
    a.announce(HOST), a.announce(HOST, "stays")
    net.advance(1)
    c.cut_off(), a.quit(HOST)
    net.advance(3)
    c.cut_off(False)
    net.advance(ROUND)
    assert lists(nodes) == [{(HOST, "stays"): 1}] * 3


@pytest.mark.parametrize("for_good", [False, True])
def test_a_new_node_agrees_though_redis_evicts(net, redis, nodes, tmp_path, for_good):
    a, b, _ = nodes
    fill(a.server, 300), b.admin("ban", FLOODER)
    net.advance(1)
    redis.lines.clear()
    redis.evicting = for_good
    late = Node(net, redis, tmp_path, 4)
    net.advance(ROUND)
    assert len(late.games()) == 300 and late.rules() == b.rules() != {}


def test_a_game_that_one_node_shut_out_returns_when_it_relents(net, nodes):
    a, b, _ = nodes
    a.announce(HOST)
    net.advance(1)
    b.reload(HOST)
    net.advance(1)
    assert lists(nodes) == [{GAME: 1}, {}, {GAME: 1}]
    b.reload()
    net.advance(ROUND)
    assert lists(nodes) == [{GAME: 1}] * 3


def test_a_ban_that_ran_out_while_its_node_was_down_replaces_the_old_one(net, nodes):
    a = nodes[0]
    a.admin("ban", HOST)
    net.advance(1)
    a.cut_off()
    a.admin("ban", HOST, "briefly", "--for=5s")
    a.server.stop()
    net.advance(10)
    a.cut_off(False), a.start()
    net.advance(3)
    assert [node.rules() for node in nodes] == [{}] * 3


@pytest.mark.parametrize("step", [-3600, 3600])
def test_setting_the_clock_of_redis_changes_no_outcome(net, redis, nodes, step):
    a, b, _ = nodes
    a.announce(HOST), a.announce(HOST, "stays"), a.admin("ban", FLOODER)
    net.advance(1)
    redis.skew += step
    net.advance(3)
    b.quit(HOST), b.admin("unban", FLOODER)
    net.advance(5)
    assert lists(nodes) == [{(HOST, "stays"): 1}] * 3
    assert [node.rules() for node in nodes] == [{}] * 3


def test_quicker_answers_from_redis_do_not_stamp_a_game_anew():
    clock = RedisClock(now=lambda: 10, wall=lambda: 0)
    clock.correct(1000.019, asked=9.98)
    stamp = clock.to_redis(5)
    clock.correct(1000.02, asked=9.999)
    assert clock.to_redis(5) == stamp
    clock.correct(1000.2, asked=9.999)
    assert clock.to_redis(10) == pytest.approx(1000.2, abs=0.001)


def test_an_unban_outlives_a_restart_and_an_empty_redis(net, redis, nodes):
    a, b, c = nodes
    a.admin("ban", HOST)
    net.advance(1)
    b.server.stop(), c.server.stop(), a.admin("unban", HOST), a.server.stop()
    redis.restart(), c.start()
    net.advance(1)
    a.start()
    net.advance(1)
    assert a.rules() == c.rules() == {}


def test_an_unban_that_an_older_release_saved_still_wins(net, nodes):
    a, b, _ = nodes
    a.cut_off(), b.admin("ban", HOST)
    net.advance(5)
    a.lobby.store._kinds["removal"].put(f"ban {HOST}/32", 86400, net.now + 86400)
    a.server.stop(), a.cut_off(False), a.start()
    net.advance(1)
    assert [node.rules() for node in nodes] == [{}] * 3


def test_a_node_whose_clock_is_behind_still_has_the_last_word(net, nodes):
    a, b, _ = nodes
    a.guard.bans.add(Ban(parse_network(HOST), "early", net.now + 3600))
    net.advance(1)
    b.admin("ban", HOST, "late"), b.server.stop(), b.start()
    net.advance(ROUND)
    assert [node.rules() for node in nodes] == [{("ban", HOST): "late"}] * 3
    b.admin("unban", HOST)
    net.advance(ROUND)
    assert [node.rules() for node in nodes] == [{}] * 3


def test_invitations_and_their_moderators_names_are_shared(net, nodes):
    a, b, _ = nodes
    a.guard.invitations.add(invitation := Invitation("Zoë", "f00d", net.now))
    a.guard.hidden_names.add(rule := Rule("[x]*", net.now, "Zoë"))
    a.guard.bans.add(ban := Ban(parse_network(HOST), "spam", net.now, by="Zoë"))
    net.advance(1)
    assert b.guard.invitations.find("f00d") == invitation
    assert [*b.guard.hidden_names, *b.guard.bans] == [rule, ban]
    b.guard.invitations.lift("zoe")
    net.advance(1)
    assert a.guard.invitations.find("f00d") is None


def test_what_older_releases_left_in_redis_opens_whole(net, redis, tmp_path, log):
    def stored(name, value, until=None):
        record = {"v": 1, "name": name, "stamp": 5, "until": until, "value": value}
        redis.lines[name] = json.dumps(record).encode()

    stored(f"ban {HOST}/32", {"reason": "spam"})
    stored(f"ban {FLOODER}/32", {"reason": "timed"}, redis.time() + 30)
    stored(f"game * ogc {HOST} 1 ", None, redis.time() + 30)
    stored(f"deny {b'doom'.hex()}", {"text": "Doom"})
    for text in ("[[]clan]*", "c[a4]sino"):
        stored(f"hide {text.encode().hex()}", {"text": text})
    node = Node(net, redis, tmp_path, 1)
    net.advance(1)
    assert node.rules() == {
        ("ban", HOST): "spam",
        ("ban", FLOODER): "timed",
        ("deny", "Doom"): "",
        ("hide", "[clan]*"): "",
        ("hide", "c[a4]sino"): "",
    }
    (warning,) = log.containing("brackets")
    assert "c[a4]sino" in warning
    assert redis.get(f"hide {b'[[]clan]*'.hex()}") is None
    net.advance(30)
    assert ("ban", FLOODER) not in node.rules()


def test_a_node_that_joins_enforces_many_rules_in_few_passes(net, redis, tmp_path):
    a = Node(net, redis, tmp_path, 1)
    for n in range(100):
        a.guard.hidden_names.add(Rule(f"*word{n}*", 1))
    net.advance(1)
    b, passes = Node(net, redis, tmp_path, 2), []
    b.guard.rules_changed.add(lambda: passes.append(1))
    net.advance(ROUND)
    assert len(b.rules()) == 100 and len(passes) == 1


@pytest.mark.parametrize(("ending", "seconds"), [("stop", 0.5), ("crash", 11)])
def test_notices_reach_the_others_and_lapse(net, nodes, ending, seconds):
    a, b, _ = nodes
    for codes in (["A"], [f"{n:06}" for n in range(1000)]):
        a.lobby.directory.post("rooms", {"codes": codes})
        net.advance(0.5)
        assert b.lobby.directory.others("rooms") == [(a.address, {"codes": codes})]
    net.advance(30)
    assert b.lobby.directory.others("rooms") and not a.lobby.directory.others("rooms")
    a.server.stop() if ending == "stop" else a.crash()
    net.advance(seconds)
    assert b.lobby.directory.others("rooms") == []


@pytest.mark.parametrize(
    "notice", [{"x": b""}, {"x": float("nan")}, {"x": "x" * 2**17}]
)
def test_a_notice_is_plain_and_small(nodes, notice):
    with pytest.raises((TypeError, ValueError)):
        nodes[0].lobby.directory.post("rooms", notice)
    assert nodes[0].lobby.directory.own == {}


def test_a_flood_delays_neither_a_ban_nor_another_game(net, nodes):
    a, b, _ = nodes
    for n in range(2000):
        a.registry.remove(a.registry.publish(listing(host=FLOODER, key=b"%d" % n), 60))
    a.announce(HOST), a.admin("ban", "100.7.7.7")
    net.advance(0.3)
    assert b.games() == {GAME: 1} and b.rules()


def test_what_overflows_the_queue_is_shared_in_the_next_round(net, nodes):
    a, b, _ = nodes
    a.cluster._exchange._outbox.capacity = 2
    for name in "abcde":
        a.announce(HOST, name)
    net.advance(ROUND)
    assert len(b.games()) == 5


def test_a_round_that_overflows_the_inbox_removes_nothing(net, nodes):
    a, b, _ = nodes
    fill(a.server, 600)
    net.advance(2)
    version, exchange = b.registry.version, b.cluster._exchange
    net.until(lambda: any(exchange._games._rounds.values()), timeout=ROUND)
    exchange._inbox_bytes = 2**30
    net.advance(ROUND)
    assert b.registry.version == version and len(b.games()) == 600


def test_one_node_is_first_and_without_redis_each_is(net, redis, nodes):
    def firsts(deed):
        asked = [Deferred.fromCoroutine(n.cluster.first_to(deed, 10)) for n in nodes]
        return sum(net.run(gatherResults(asked)))

    assert [firsts("x"), firsts("x"), firsts("y")] == [1, 0, 1]
    net.advance(10)
    assert firsts("x") == 1
    redis.cut_off |= {node.address for node in nodes}
    assert firsts("x") == 3


@pytest.mark.parametrize(
    ("url", "credentials"),
    [("localhost", (b"s3 cret",)), ("lobby@localhost", (b"lobby", b"s3 cret"))],
)
def test_the_password_may_be_in_a_file(net, redis, tmp_path, url, credentials):
    file = tmp_path / "password"
    options = (f"--redis=redis://{url}", f"--redis-password-file={file}")
    with pytest.raises(ConfigError, match="No such file"):
        Node(net, redis, tmp_path, 1, *options)
    file.write_bytes(b"\xef\xbb\xbfs3 cret\r\n")
    node = Node(net, redis, tmp_path, 1, *options)
    assert node.cluster._address.credentials == credentials
