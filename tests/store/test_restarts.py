"""What a restart keeps."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from gamelobby._guard import Ban, Invitation, Rule, parse_network
from gamelobby.errors import ConfigError
from gamelobby.registry import to_json
from tests.store.disk import ADDRESS, VERSION_1, crash
from tests.support import Socket, fill, game, games, get, listing
from tests.torque.engine import BYTES, LIST_ALL, Engine, addresses


@pytest.mark.parametrize("clean", [True, False])
def test_a_restart_keeps_listings_ids_deadlines_watchers_and_bans(
    net, start, state, clean
):
    server = start()
    host, watcher = Socket(net, server, "ogc"), Socket(net, server, "ogc")
    host.ask(game(b"Caf\xe9"))
    engine = Engine(net, server).beat()
    watcher.ask(b"LISTGAMES:Tetris")
    server.admin("ban", "100.66.0.0/16", "spam", "1h")
    net.advance(2)
    before = games(net, server)
    server.stop() if clean else crash(server, state)
    net.advance(100)

    server = start()
    assert games(net, server) == before and watcher.take() == []
    assert addresses(Socket(net, server, "torque").ask(LIST_ALL)) == [
        (engine.host, engine.port)
    ]
    assert "100.66.0.0/16 (spam) until 1970-01-01 01:00" in server.admin("status")
    host.ask(b"QUIT:")
    assert watcher.take() == [b"DELENTRY:2"]
    engine.take()
    assert engine.take(295 - net.now) and len(games(net, server)) == 2
    net.advance(6)
    assert len(games(net, server)) == 1
    assert (fill(server, 1) == [4]) == clean


def test_what_expired_meanwhile_is_gone_and_its_watchers_are_told(net, start):
    server = start("--ogc-expiry=60")
    Socket(net, server, "ogc").ask(game(title=b"BomberClone"))
    watchers = [Socket(net, server, "ogc") for _ in range(2)]
    watchers[0].ask(b"LISTGAMES:BomberClone")
    watchers[1].ask(b"LISTALL:")
    server.stop()
    net.advance(100)
    assert start("--no-potato").registry.ids() == []
    assert watchers[0].take(1) == [b"DELENTRY:2"]
    assert sorted(watchers[1].take()) == [b"DELENTRY:1", b"DELENTRY:2"]


def test_bomberclones_cap_and_a_list_in_progress_survive(net, start):
    server = start("--no-potato")
    fill(server, 500, b"BomberClone")
    capped, slow = Socket(net, server, "ogc"), Socket(net, server, "ogc")
    capped.ask(b"LISTGAMES:BomberClone", wait=1)
    received = slow.ask(b"LISTALL:")
    server.stop()
    fill(start("--no-potato"), 5, b"BomberClone", first=500)
    assert capped.take(5) == [] and len(set(received + slow.take())) == 505


def test_no_crash_hands_an_id_to_another_game(start, state):
    ids = []
    for n in range(3):
        server = start("--no-potato")
        ids += fill(server, 5, first=5 * n)
        crash(server, state)
    assert len(set(ids)) == 15


@pytest.mark.parametrize("damage", ["junk", "cut", "empty", "foreign", "record"])
def test_a_damaged_file_is_set_aside_and_never_overwritten(
    net, start, state, log, damage
):
    for n in (1, 2):
        server = start()
        fill(server, 300)
        server.stop()
        contents = {
            "junk": b"junk" * 99,
            "cut": state.read_bytes()[:9000],
            "empty": b"",
        }
        if damage in contents:
            state.write_bytes(contents[damage])
        else:
            with closing(sqlite3.connect(state)) as db, db:
                db.executescript(
                    "UPDATE records SET value = '{'"
                    if damage == "record"
                    else "ALTER TABLE records RENAME TO x; PRAGMA user_version = 0"
                )
        damaged = state.read_bytes()
        server = start()
        assert len(games(net, server)) == 1 and len(log.containing("is damaged")) == n
        assert state.with_name(f"state.sqlite.damaged-{n}").read_bytes() == damaged
        server.stop()


def test_a_newer_schema_is_refused_untouched(start, state):
    start().stop()
    with closing(sqlite3.connect(state)) as db:
        db.execute("PRAGMA user_version = 2")
    content = state.read_bytes()
    with pytest.raises(ConfigError, match="schema version 2"):
        start()
    assert state.read_bytes() == content


def test_private_games_stay_private_and_keep_no_invite_code(net, start, state):
    server = start("--no-potato")
    Engine(net, server, response=BYTES["mbu.info_response_private_invite"]).beat()
    server.stop()
    assert b"OpenMBU" in state.read_bytes() and b"ABC123" not in state.read_bytes()
    assert games(net, start("--no-potato")) == []


def test_a_version_1_file_opens_whole(net, start, state):
    """The file is never made again: later releases must open this very one."""
    state.parent.mkdir()
    shutil.copy(VERSION_1, state)
    net.advance(10)
    server = start()
    assert [
        (g["id"], g["protocol"], g["name"], g["host"]) for g in games(net, server)
    ] == [
        (1, "potato", "gamelobby", ADDRESS),
        (2, "ogc", "Caf\ufffd", "100.1.1.1"),
        (3, "torque", "Torque 3D Server", "2001:db8::1"),
    ]
    assert "100.66.0.0/16 (spam)" in server.admin("status")
    assert get(net, server, "/api/history").json()["samples"][0]["time"] == 0
    watcher = Socket(net, server, "ogc", "100.2.2.2", 11111)
    Socket(net, server, "ogc", "100.1.1.1", 11000).ask(b"QUIT:")
    assert watcher.take() == [b"DELENTRY:2"]
    assert server.registry.publish(listing(), 1) == 4


def test_what_release_0_2_added_to_the_file_opens_whole(net, start, state, log):
    start("--no-potato").stop()
    rows = [
        ("listing", "7", 9, {"node": "", "lifetime": 9, "listing": to_json(listing())}),
        ("listing-update", "7", 500, [3, "play", 500]),
        ("ban", "100.6.6.6/32", None, {"reason": "spam", "since": 1}),
        ("denied-game", "doom", None, {"text": "Doom", "since": 1}),
        ("hidden-name", "[[]clan]*", None, {"text": "[[]clan]*", "since": 1}),
        ("hidden-name", "c[a4]sino", None, {"text": "c[a4]sino", "since": 1}),
    ]
    with closing(sqlite3.connect(state)) as db, db:
        for *row, value in rows:
            db.execute(
                "INSERT INTO records VALUES (?,?,?,?)", (*row, json.dumps(value))
            )
    for starts in (1, 2):
        net.advance(20)
        server = start("--no-potato")
        guard = server._assembly.lobby.guard
        assert server.registry.get(7) == listing(players=3, status=b"play")
        assert [ban.reason for ban in guard.bans] == ["spam"] and guard.denies(b"doom")
        assert {rule.text for rule in guard.hidden_names} == {"[clan]*", "c[a4]sino"}
        assert len(log.containing('"c[a4]sino" now match only brackets')) == starts
        assert not log.containing("clan")
        server.stop()


def test_what_moderators_did_survives_as_it_was(start):
    server = start()
    guard = server._assembly.lobby.guard
    guard.invitations.add(invitation := Invitation("Zoë", "f00d", 1))
    guard.hidden_names.add(rule := Rule("[[]x", 2, "Zoë"))
    guard.bans.add(ban := Ban(parse_network("100.6.6.6"), "spam", 3, by="Zoë"))
    server.stop()
    guard = start()._assembly.lobby.guard
    assert [*guard.invitations, *guard.hidden_names, *guard.bans] == [
        invitation,
        rule,
        ban,
    ]


def test_removals_that_were_owed_or_happen_at_start_up_are_told(net, start):
    server = start("--no-potato")
    listed = fill(server, 300)
    watcher = Socket(net, server, "ogc")
    watcher.ask(b"LISTALL:", wait=1)
    for id in listed[:200]:
        server.registry.remove(id)
    net.advance(0.06)
    server.stop()
    start("--no-potato", "--allow-game=Doom")
    assert set(watcher.take(2)) == {b"DELENTRY:%d" % id for id in listed}


def test_rules_survive_and_new_settings_apply_to_what_was_saved(net, start):
    server = start("--no-potato")
    fill(server, 3)
    guard = server._assembly.lobby.guard
    guard.hidden_names.add(Rule("GAME 0", 0))
    guard.denied_games.add(Rule("Doom", 0))
    server.stop()
    server = start("--no-potato", "--ban=100.1.0.1")
    assert server.registry.ids() == [3] and fill(server, 1, b"Doom", 9) == [None]
    server._assembly.lobby.guard.hidden_names.lift("game 0")
    server.stop()
    assert start("--no-potato").registry.ids() == [1, 3]
