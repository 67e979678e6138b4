"""What the cluster asks of a real Redis: its rights, its memory and its scripts."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.process import Redis, eventually
from tests.support import game, program

MANUAL = Path(__file__).parents[2] / "docs" / "cluster.rst"
QUIET = ("--no-potato", "--no-torque")


@pytest.fixture
def redis(tmp_path, keep):
    return keep(Redis(tmp_path / "redis", program("redis-server")))


def count(redis, pattern):
    return int(redis.say(f"EVAL \"return #redis.call('KEYS', '{pattern}')\" 0")[1:])


def names(node):
    return sorted(each["name"] for each in node.games())


def test_the_manuals_acl_is_enough_with_a_password_from_a_file_or_a_credential(
    twistd, redis, keep, tmp_path
):
    (rights,) = re.findall(r"(?m)^   user (gamelobby on .*)", MANUAL.read_text())
    assert redis.say(f"ACL SETUSER {rights}") == b"+OK\r\n"
    address = f"127.0.0.1:{redis.port}/1"
    (tmp_path / "password").write_text("PASSWORD\n")
    (secrets := tmp_path / "credentials").mkdir()
    (secrets / "redis").write_text(f"redis://gamelobby:PASSWORD@{address}\n")
    a = twistd(
        *QUIET,
        f"--redis=redis://gamelobby@{address}",
        f"--redis-password-file={tmp_path / 'password'}",
    )
    host = keep(a.udp("ogc"))
    host.send(game(b"quits"))
    host.send(b"QUIT:")
    host.send(game(b"stays"))
    b = twistd(*QUIET, env=os.environ | {"CREDENTIALS_DIRECTORY": str(secrets)})
    eventually(lambda: names(b) == ["stays"])
    b.admin("hide", "STAYS")
    eventually(lambda: names(a) == [])
    assert a.health() == b.health() == "ok" and "unavailable" not in a.log + b.log
    assert redis.say("ACL LOG") == b"*0\r\n"
    assert b"user=gamelobby" in redis.say("CLIENT LIST")


def test_records_expire_with_their_games_and_leave_at_a_quit(twistd, redis, keep):
    node = twistd(*QUIET, f"--redis={redis.url}", "--ogc-expiry=500")
    host = keep(node.udp("ogc"))
    host.send(game())
    eventually(lambda: count(redis, "*:record:game *") == 1)
    left = "EVAL \"return redis.call('TTL', redis.call('KEYS', '*:game *')[1])\" 0"
    assert 400 < int(redis.say(left)[1:]) <= 500
    host.send(b"QUIT:")
    eventually(lambda: count(redis, "*:record:game *") == 0)


def test_a_full_redis_still_carries_games_and_bans(twistd, redis, keep):
    a, b = (twistd(*QUIET, f"--redis={redis.url}") for _ in range(2))
    eventually(lambda: a.health() == b.health() == "ok")
    redis.say("CONFIG SET maxmemory 1")
    keep(a.udp("ogc", "127.0.0.7")).send(game())
    eventually(lambda: names(b) == ["Alice"] and a.health() == "degraded")
    assert "out of memory" in a.admin("status").stdout
    a.admin("ban", "127.0.0.7")
    eventually(lambda: b.metric("bans") == 1)
    assert count(redis, "*:record:[gb]*") == 0


FIRSTS = """
import sys
from twisted.internet.task import react
from gamelobby._cluster._link import Link
from gamelobby._cluster._settings import _parse_url

async def main(reactor):
    link = Link(reactor, _parse_url(sys.argv[1]), None, "gamelobby")
    await link.open(print)
    print([await link.first_to(deed, 60) for deed in "aab"])

react(main)
"""


def test_redis_names_the_first_to_ask(redis):
    command = [sys.executable, "-c", FIRSTS, redis.url]
    output = subprocess.check_output(command, text=True, timeout=60)
    assert "[True, False, True]" in output
