"""Memory is the truth: whatever happens to the file, it is written again."""

import shutil
import sqlite3
from contextlib import closing
from itertools import product

import pytest

from gamelobby.errors import CommandError
from tests.store import disk
from tests.store.disk import crash
from tests.support import fill, get, listing, metric

QUIET = ("--no-potato", "--no-torque")


def lobby_of(server):
    return server._assembly.lobby


def health(net, server):
    return get(net, server, "/healthz").json()["parts"]["store"]


def contents(server):
    registry, guard = server.registry, lobby_of(server).guard
    return (
        {id: registry.get(id) for id in registry.ids()},
        sorted(str(ban.network) for ban in guard.bans),
        [rule.text for rule in guard.hidden_names],
    )


def busy(net, server):
    """Leave some of everything in the file, and return the ids."""
    ids = fill(server, 20)
    server.admin("ban", "100.66.0.1")
    server.admin("ban", "100.66.0.2")
    server.admin("hide", "rude")
    net.advance(2)
    return ids


def change_everything(server, ids):
    fill(server, 100, first=100)
    server.registry.remove(ids[0])
    server.registry.publish(listing(1, players=7, status=b"play"), 1800)
    server.admin("unban", "100.66.0.1")
    server.admin("ban", "100.66.0.3")


@pytest.mark.parametrize(
    ("accident", "then"),
    [
        *product([disk.emptied, disk.deleted], ["idle", "busy"]),
        (disk.scribbled_on, "busy"),
        *product(disk.ACCIDENTS, ["stop"]),
    ],
)
def test_after_an_accident_everything_is_written_again(
    net, start, state, log, accident, then
):
    server = start(*QUIET)
    ids = busy(net, server)
    accident(state)
    if then == "busy":
        change_everything(server, ids)
    before = contents(server)
    if then == "stop":
        server.stop()
    else:
        net.advance(1.1)
        assert len(log.containing("Cannot save")) == 1
        assert metric(net, server, "gamelobby_store_up") == 1
        crash(server, state)
    assert contents(start(*QUIET)) == before
    kept = [path.read_bytes()[:4] for path in state.parent.glob("*.damaged-*")]
    assert kept == ([b"junk"] if accident is disk.scribbled_on else [])


def test_a_folder_that_was_removed_is_made_again(net, start, state):
    server = start(*QUIET)
    busy(net, server)
    shutil.rmtree(state.parent)
    net.advance(1.1)
    before = contents(server)
    crash(server, state)
    assert contents(start(*QUIET)) == before


@pytest.mark.parametrize(
    ("trouble", "cause"),
    list(zip(disk.TROUBLES, ["locked", "locked", "full", "readonly"], strict=True)),
)
def test_lasting_trouble_shows_in_health_and_loses_nothing(
    net, start, state, log, trouble, cause
):
    server = start(*QUIET)
    ids = busy(net, server)
    with trouble(state):
        change_everything(server, ids)
        net.advance(10)
        server.registry.remove(ids[2])
        assert health(net, server)["status"] == "degraded"
        assert cause in health(net, server)["detail"]
        assert metric(net, server, "gamelobby_store_up") == 0
    net.advance(1.1)
    assert health(net, server)["status"] == "ok"
    assert len(log.containing("Cannot save")) == 1
    before = contents(server)
    crash(server, state)
    assert contents(start(*QUIET)) == before


def test_a_stop_that_cannot_save_says_so(start, state, log):
    server = start(*QUIET)
    server.admin("ban", "100.66.0.1")
    with disk.being_read(state):
        server.stop()
    assert log.containing("Stopping without saving (database is locked)")


def test_a_file_that_could_not_be_read_at_first_is_kept_for_the_next_start(
    net, start, state
):
    server = start(*QUIET)
    server.admin("ban", "100.66.0.1")
    server.stop()
    with disk.locked(state):
        server = start(*QUIET)
        server.admin("ban", "100.66.0.2")
    net.advance(3)
    assert "could not be read" in health(net, server)["detail"]
    with pytest.raises(CommandError, match="no backup"):
        net.run(lobby_of(server).store.backup(state.with_name("copy")))
    server.stop()
    assert contents(start(*QUIET))[1] == ["100.66.0.1/32", "100.66.0.2/32"]


def test_the_records_of_a_part_that_is_off_are_written_again_too(net, start, state):
    server = start(*QUIET)
    for kind in ("unasked", "untouched"):
        lobby_of(server).saved_records(kind, str.upper).put(1, "a", net.now + 50)
    server.stop()
    server = start(*QUIET)
    lobby_of(server).saved_records("untouched", lambda value: 1 / 0)
    state.unlink()
    server.stop()
    lobby, found = lobby_of(start(*QUIET)), []
    for kind in ("unasked", "untouched"):
        lobby.saved_records(kind).restore(lambda *record: found.append(record))
    assert found == [("1", "A", pytest.approx(50, abs=1))] * 2


def test_a_record_that_cannot_be_written_blocks_no_other(net, start, log):
    server = start(*QUIET)
    records = lobby_of(server).saved_records("odd")
    records.put("spoilt", "fine at first")
    net.advance(2)
    records.put("spoilt", b"bytes")
    records.put("\ud800", "good")
    fill(server, 1, details={"map": b"caf\xc3\xa9"})
    net.advance(2)
    assert health(net, server)["status"] == "ok" and len(log.take_errors()) == 1
    server.stop()
    server, found = start(*QUIET), []
    lobby_of(server).saved_records("odd").restore(lambda k, v, _: found.append(v))
    assert found == ["good"] and server.registry.get(1).details == {"map": "café"}


@pytest.mark.parametrize("value", ["'{'", "'{}'", "CAST(x'ff' AS TEXT)"])
def test_a_record_that_cannot_be_read_takes_no_other_with_it(net, start, state, value):
    server = start(*QUIET)
    ids = busy(net, server)
    server.stop()
    with closing(sqlite3.connect(state)) as db, db:
        db.execute(f"UPDATE records SET value = {value} WHERE key = '{ids[0]}'")
    listings, bans, _ = contents(start(*QUIET))
    assert list(listings) == ids[1:] and len(bans) == 2


@pytest.mark.parametrize("damage", ["file", "ban"])
def test_damage_shows_and_stops_backups_until_the_operator_deals_with_it(
    net, start, state, tmp_path, damage
):
    server, copy = start(*QUIET), tmp_path / "copy"
    busy(net, server)
    net.run(lobby_of(server).store.backup(copy))
    good = copy.read_bytes()
    server.stop()
    if damage == "file":
        disk.scribbled_on(state)
    else:
        with closing(sqlite3.connect(state)) as db, db:
            db.execute("UPDATE records SET value = '{}' WHERE kind = 'ban'")
    start(*QUIET).stop()
    server = start(*QUIET)
    assert health(net, server)["status"] == "degraded"
    with pytest.raises(CommandError, match=r"take state\.sqlite\.damaged-1 out"):
        net.run(lobby_of(server).store.backup(copy))
    assert copy.read_bytes() == good
    state.with_name("state.sqlite.damaged-1").unlink()
    assert health(net, server)["status"] == "ok"
    net.run(lobby_of(server).store.backup(copy))


def test_only_its_owner_can_read_the_file(start, state):
    state.parent.mkdir(0o755)
    for _ in ("new", "from an older release"):
        start(*QUIET).stop()
        assert state.stat().st_mode & 0o777 == 0o600
        state.chmod(0o644)


def test_no_statement_needs_a_recent_sqlite(net, start):
    statements = []

    def old(db):
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        db.set_trace_callback(lambda sql: statements.append(sql.split()[0]))

    with disk.connections_with(old):
        server = start(*QUIET)
        for players in (1, 2):
            ids = fill(server, 300, players=players)
            net.advance(1)
        for id in ids[1:]:
            server.registry.remove(id)
        server.stop()
        assert contents(start(*QUIET))[0] == {1: listing(players=2)}
    assert "REPLACE" in statements and "UPDATE" not in statements


@pytest.mark.parametrize("trouble", [disk.locked, disk.being_read])
def test_a_backup_is_current_and_whole_though_the_file_is_not(
    net, start, state, tmp_path, trouble
):
    server, copy = start(*QUIET), tmp_path / "copy"
    change_everything(server, busy(net, server))
    with trouble(state):
        net.run(lobby_of(server).store.backup(copy))
    before = contents(server)
    server.stop()
    assert copy.stat().st_mode & 0o777 == 0o600
    copy.replace(state)
    assert contents(start(*QUIET)) == before


def test_a_backup_that_fails_leaves_the_last_one(net, start, state, tmp_path):
    store, copy = lobby_of(start(*QUIET)).store, tmp_path / "copy"
    copy.write_text("the last one")
    with disk.full(state), pytest.raises(CommandError, match="full"):
        net.run(store.backup(copy))
    with pytest.raises(CommandError, match="itself"):
        net.run(store.backup(state))
    with pytest.raises(FileNotFoundError):
        net.run(store.backup(tmp_path / "missing" / "copy"))
    assert copy.read_text() == "the last one"
    assert sorted(tmp_path.iterdir()) == [copy, state.parent]
