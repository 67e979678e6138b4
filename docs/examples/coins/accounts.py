"""Names, passwords and scores in SQLite. These are slow: call them in a thread."""

import hashlib
import hmac
import os
import sqlite3
from contextlib import closing

FILE = "accounts.sqlite"


def run(statement, *values):
    with closing(sqlite3.connect(FILE)) as database, database:
        return database.execute(statement, values).fetchone()


def create_table():
    run(
        "CREATE TABLE IF NOT EXISTS accounts"
        " (name TEXT PRIMARY KEY COLLATE NOCASE, salt, hash, score DEFAULT 0)"
    )


def log_in(name, password):
    """Return an account's name and score, or None. A new name makes an account."""
    find = "SELECT name, salt, hash, score FROM accounts WHERE name = ?"
    account = run(find, name)
    salt = account[1] if account else os.urandom(16)
    given = hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5)
    if not account:
        run("INSERT OR IGNORE INTO accounts VALUES (?, ?, ?, 0)", name, salt, given)
    name, _, wanted, score = run(find, name)
    return (name, score) if hmac.compare_digest(given, wanted) else None


def add_to_score(name, coins):
    run("UPDATE accounts SET score = score + ? WHERE name = ?", coins, name)
