"""The state file of a real server, with a real second program."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.e2e.process import eventually
from tests.support import game


def test_a_stop_waits_for_a_backups_lock_and_loses_nothing(twistd, keep):
    server = twistd("--no-potato")
    host = keep(server.udp("ogc"))
    writes = server.metric("store_writes_total")
    host.send(game())
    eventually(lambda: server.metric("store_writes_total") > writes)
    state = server.folder / "gamelobby-state" / "state.sqlite"
    with closing(sqlite3.connect(state, isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM records").fetchall()
        host.send(b"QUIT:")
        server.admin("ban", "127.0.0.7")
        server.expect("Cannot save state")
        server.process.terminate()
        server.expect("SIGTERM")
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(2.5)
    server.process.wait(20)
    assert "without saving" not in server.log
    server.start()
    assert server.games() == [] and server.metric("bans") == 1
