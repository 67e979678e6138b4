"""Three real nodes and a real Redis."""

import json
import re
import signal
from contextlib import contextmanager, nullcontext

import pytest

from tests.e2e.process import Redis, eventually
from tests.support import game, program, self_signed


@pytest.fixture
def start_redis(tmp_path, keep):
    return lambda *options: keep(
        Redis(tmp_path / "redis", program("redis-server"), *options)
    )


@pytest.fixture
def redis(start_redis):
    return start_redis()


@pytest.fixture
def cluster(twistd, redis):
    def start(*options, count=3):
        nodes = [twistd(f"--redis={redis.url}", *options) for _ in range(count)]
        eventually(lambda: all(node.health() == "ok" for node in nodes))
        return nodes

    return start


def agree(nodes, *names, query="game=tetris", seconds=20):
    def listed(node):
        return sorted(each["name"] for each in node.games(query))

    eventually(lambda: all(listed(node) == sorted(names) for node in nodes), seconds)


@contextmanager
def paused(process):
    process.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.process.send_signal(signal.SIGCONT)


def test_games_updates_quits_and_bans_reach_every_node(cluster, keep):
    a, b, c = nodes = cluster()
    agree(nodes, *["gamelobby"] * 3, query="protocol=potato")
    watcher = keep(c.udp("ogc"))
    watcher.send(b"LISTGAMES:Tetris")
    at_a, at_b = (keep(node.udp("ogc", "127.0.0.7")) for node in (a, b))
    at_a.send(game(b"Caf\xe9", nettype=b"UDP4:5000"))
    assert watcher.recv(999).endswith(
        b"\t127.0.0.7\t5000\tTetris\t1.0\tUDP4\tCaf\xe9\twait\t1\t8"
    )
    at_b.send(game(b"Caf\xe9", nettype=b"UDP4:5000", players=2))
    assert watcher.recv(999).endswith(b"\t2\t8")
    eventually(lambda: [g["players"] for g in a.games("game=tetris")] == [2])
    at_b.send(b"QUIT:")
    assert watcher.recv(999).startswith(b"DELENTRY:")
    agree(nodes)

    at_a.send(game(b"again"))
    agree(nodes, "again")
    c.admin("ban", "127.0.0.7", "--reason=spam")
    agree(nodes)
    assert "(spam)" in a.admin("status").stdout
    b.admin("unban", "127.0.0.7")
    eventually(lambda: all(node.metric("bans") == 0 for node in nodes))
    at_a.send(game(b"forgiven"))
    agree(nodes, "forgiven")
    a.stop()
    agree([b, c], *["gamelobby"] * 2, query="protocol=potato", seconds=5)


@pytest.mark.parametrize("trouble", ["killed", "frozen"])
def test_nodes_carry_on_without_redis_and_agree_afterwards(
    cluster, twistd, redis, keep, trouble
):
    a, b, c = cluster("--no-potato")
    leaver, newcomer = keep(a.udp("ogc")), keep(b.udp("ogc"))
    leaver.send(game(b"leaves"))
    keep(c.udp("ogc")).send(game(b"orphan"))
    agree([a, b, c], "leaves", "orphan")
    c.kill()
    with paused(redis) if trouble == "frozen" else nullcontext():
        if trouble == "killed":
            redis.kill()
        eventually(lambda: a.health() == b.health() == "degraded")
        assert a.metric("redis_up") == 0
        leaver.send(b"QUIT:")
        newcomer.send(game(b"arrives"))
        eventually(
            lambda: "arrives" in str(b.games()) and "leaves" not in str(a.games())
        )
    if trouble == "killed":
        redis.start()
    agree([a, b], "arrives", "orphan")
    eventually(lambda: a.health() == b.health() == "ok")
    causes = re.findall(r"unavailable \((.*)\)", a.log)
    assert "factory" not in a.log and len(causes) == len(set(causes))


def test_own_games_are_shared_under_the_public_address_within_one_cluster(
    twistd, redis, keep
):
    url = f"--redis={redis.url}"
    twistd(url, "--redis-prefix=other", "--potato-name=other")
    twistd(url + "/1", "--potato-name=other")
    public = twistd(url, "--potato-name=public", "--public-address=203.0.113.5")
    viewer = twistd(url, "--no-potato")
    keep(public.udp("ogc")).send(game(b"local"))
    agree([viewer], "public", "local", query="")
    assert {each["host"] for each in viewer.games()} == {"203.0.113.5"}
    viewer.admin("remove", viewer.games("game=tetris")[0]["id"])
    agree([public], "public", query="")


def test_unreadable_records_are_skipped_and_counted(cluster, redis, keep):
    record = {
        "v": 1,
        "name": "game n ogc 1.1.1.1 1 ",
        "stamp": 1,
        "until": 9e9,
        "value": {},
    }
    bad = ["junk", "[]", json.dumps(record), json.dumps(record | {"v": 2})]
    for n, text in enumerate(bad):
        redis.say(f"SET gamelobby:record:{n} '{text}'")
    a, b = cluster("--no-potato", count=2)
    redis.say('PUBLISH gamelobby:changes:0 "someone\\njunk"')
    keep(a.udp("ogc")).send(game())
    agree([a, b], "Alice")
    assert b.metric("redis_unreadable_records_total") == 5


def test_passwords_and_certificates_are_checked_and_kept_out_of_logs(
    twistd, start_redis, pem, tmp_path
):
    redis = start_redis(
        *("--port", 0, "--tls-port", "{port}", "--tls-auth-clients", "no"),
        *("--tls-cert-file", pem, "--tls-key-file", pem, "--requirepass", "s3cr@t"),
    )
    bundle = tmp_path / "bundle.pem"
    bundle.write_bytes(self_signed("other") + pem.read_bytes())
    url = f"--redis=rediss://:s3cr%40t@localhost:{redis.port}"
    trust = f"--redis-ca={bundle}"
    good = twistd(url, trust, "--no-potato")
    eventually(lambda: good.health() == "ok")
    for options, cause in [
        ([url], "certificate verify failed"),
        ([url.replace("localhost", "127.0.0.1"), trust], "Verification|ertificate"),
        ([url.replace("%40", "x"), trust], "WRONGPASS"),
    ]:
        node = twistd(*options, "--no-potato")
        node.expect(f"Redis is unavailable.*({cause})")
        assert node.health() == "degraded" and "s3cr" not in node.log + good.log


def test_a_new_cause_of_an_outage_is_told(cluster, redis):
    (node,) = cluster(count=1)
    redis.kill()
    node.expect("unavailable.*refused")
    redis.command += ["--requirepass", "new"]
    redis.start()
    node.expect("unavailable.*NOAUTH")
    assert "NOAUTH" in node.admin("status").stdout
    assert b"NOAUTH" not in node.get("/healthz")
