"""What the cluster asks of a real Redis: its rights, its memory and its scripts."""

import json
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
LONG = b"x" * 200


@pytest.fixture
def redis(tmp_path, keep):
    return keep(Redis(tmp_path / "redis", program("redis-server")))


def count(redis, pattern):
    return int(redis.say(f"EVAL \"return #redis.call('KEYS', '{pattern}')\" 0")[1:])


def names(node):
    return sorted(each["name"] for each in node.games())


def churn(node, host, number):
    """Announce games with long names, and quit each, at a pace that loses none."""
    for n in range(number):
        host.send(game(b"%d" % n + LONG))
        host.send(b"QUIT:")
        if n % 50 == 49:
            node.health()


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
    churn(a, host := keep(a.udp("ogc")), 100)
    host.send(game(b"stays"))
    b = twistd(*QUIET, env=os.environ | {"CREDENTIALS_DIRECTORY": str(secrets)})
    eventually(lambda: names(b) == ["stays"])
    b.admin("hide", "STAYS")
    eventually(lambda: names(a) == [])
    assert a.health() == b.health() == "ok" and "unavailable" not in a.log + b.log
    assert redis.say("ACL LOG") == b"*0\r\n"
    assert b"user=gamelobby" in redis.say("CLIENT LIST")


def test_one_address_holds_only_so_much_of_redis(twistd, redis, keep):
    node = twistd(*QUIET, f"--redis={redis.url}")
    churn(node, keep(node.udp("ogc", "127.0.0.7")), 1)
    churn(node, flooder := keep(node.udp("ogc", "127.0.0.8")), 500)
    flooder.send(game(b"last"))
    eventually(lambda: count(redis, f"*{b'last'.hex()}"))
    eventually(lambda: count(redis, "*:record:* 127.0.0.8 *") == 128 + 1)
    assert count(redis, "*:record:* 127.0.0.7 *") == 2
    assert redis.say("ZCARD gamelobby:removed") == b":130\r\n"


def test_at_maxmemory_removals_give_way_and_bans_still_get_through(twistd, redis, keep):
    a, b = (twistd(*QUIET, f"--redis={redis.url}") for _ in range(2))
    eventually(lambda: a.health() == b.health() == "ok")
    churn(a, host := keep(a.udp("ogc", "127.0.0.7")), 10)
    eventually(lambda: redis.say("ZCARD gamelobby:removed") == b":20\r\n")
    redis.say("CONFIG SET maxmemory 1")
    host.send(game(b"first"))
    eventually(lambda: count(redis, f"*{b'first'.hex()}"))
    assert a.health() == "ok" and count(redis, "*:record:*") <= 20
    for n in range(100):
        host.send(game(b"%d" % n + LONG))
    eventually(lambda: len(b.games()) == 101 and a.health() == "degraded")
    assert "out of memory" in a.admin("status").stdout
    a.admin("ban", "127.0.0.7")
    eventually(lambda: b.metric("bans") == 1 and count(redis, "*:record:game *") == 0)
    assert count(redis, "*:record:ban *") == 1
    redis.say("CONFIG SET maxmemory 0")
    redis.say("FLUSHALL")
    eventually(lambda: a.health() == b.health() == "ok")


def test_a_record_from_the_future_is_obeyed_but_can_be_replaced(twistd, redis):
    """This is what is left when Redis's clock is set back."""
    name = "ban 127.0.0.7/32"
    record = {"v": 1, "name": name, "stamp": 9e9, "until": None}
    line = json.dumps(record | {"value": {"reason": "old"}})
    redis.say(f"SET 'gamelobby:record:{name}' '{line}'")
    node = twistd(*QUIET, f"--redis={redis.url}")
    eventually(lambda: node.metric("bans") == 1)
    node.admin("unban", "127.0.0.7")
    eventually(lambda: b'"value":null' in redis.say(f"GET 'gamelobby:record:{name}'"))


FIRSTS = """
import sys
from twisted.internet.task import react
from gamelobby._cluster._link import Link
from gamelobby._cluster._settings import _parse_url

async def main(reactor):
    link = Link(reactor, _parse_url(sys.argv[1]), None, "gamelobby")
    await link.open(print)
    print([await link.first_to(deed, 60) for deed in "aab"])
    lines = [b'{"stamp":%d,"until":null}' % stamp for stamp in (2, 1)]
    print(await link.write(b"me", [("ban x", lines[0]), ("ban x", lines[1])]))

react(main)
"""


def test_redis_names_the_first_to_ask_and_the_record_that_won(redis):
    command = [sys.executable, "-c", FIRSTS, redis.url]
    output = subprocess.check_output(command, text=True, timeout=60)
    assert "[True, False, True]" in output
    assert """(0, [b'{"stamp":2,"until":null}'])""" in output
