"""What can happen to a state file: accidents, and troubles that last a while."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from gamelobby._store import _store

ADDRESS = "198.18.9.9"
VERSION_1 = Path(__file__).with_name("version-1.sqlite")


def crash(server, state):
    """Leave the file as it is at this moment."""
    content = state.read_bytes()
    server.stop()
    state.write_bytes(content)


def emptied(state):
    state.write_bytes(b"")


def deleted(state):
    state.unlink(missing_ok=True)


def scribbled_on(state):
    state.write_bytes(b"junk" * 3000)


def replaced_by_an_old_one(state):
    shutil.copyfile(VERSION_1, state)


@contextmanager
def impatient():
    """The simulation has no second thread that could release a lock meanwhile."""
    with patch.multiple(_store, _PATIENCE_SECONDS=0, _LAST_PATIENCE_SECONDS=0):
        yield


@contextmanager
def locked(state, how="BEGIN EXCLUSIVE"):
    with impatient(), closing(sqlite3.connect(state, isolation_level=None)) as db:
        db.executescript(how)
        db.execute("SELECT * FROM sqlite_master").fetchall()
        yield


def being_read(state):
    return locked(state, "BEGIN")


@contextmanager
def connections_with(prepare):
    connect = sqlite3.connect

    def prepared(*args, **kwargs):
        connection = connect(*args, **kwargs)
        try:
            prepare(connection)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    with patch.object(sqlite3, "connect", prepared):
        yield


def unsynced():
    """Do not wait for the disk, which is most of what a simulated second costs."""
    return connections_with(lambda db: db.execute("PRAGMA synchronous = OFF"))


def full(state):
    return connections_with(lambda db: db.execute("PRAGMA max_page_count = 1"))


def read_only(state):
    return connections_with(lambda db: db.execute("PRAGMA query_only = 1"))


ACCIDENTS = [emptied, deleted, scribbled_on, replaced_by_an_old_one]
TROUBLES = [locked, being_read, full, read_only]
