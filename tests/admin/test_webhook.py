"""The webhook, against a scripted receiver on the simulated network."""

import json
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gamelobby._admin._webhook._message import message
from gamelobby._admin._webhook._sender import with_version
from gamelobby.errors import ConfigError
from gamelobby.text import readable
from tests.levels.hosts import Scripted, reply
from tests.support import Socket, fill, game, get, metric

SECRET = "s3cr3t-t0ken"
OK = reply(204)
EMPTY_BUCKET = "X-RateLimit-Remaining: 0", "X-RateLimit-Reset-After: 18"


class Receiver(Scripted):
    def __init__(self, net, *replies):
        super().__init__(net, *replies or [OK])
        self.flag = f"--webhook=http://{self.address}/api/webhooks/1/{SECRET}"

    @property
    def bodies(self):
        return [json.loads(each.partition("\r\n\r\n")[2]) for each in self.requests]

    @property
    def names(self):
        return [[each["name"] for each in body["games"]] for body in self.bodies]


@pytest.fixture(autouse=True)
def the_url_is_never_logged(log):
    yield
    assert not log.containing(SECRET)


def test_games_that_open_together_share_one_post_within_ten_seconds(net):
    hook = Receiver(net)
    server = net.serve(hook.flag)
    host = Socket(net, server, "ogc", "100.1.1.1", 11000)
    host.ask(game(), wait=1)
    host.ask(game(players=3))
    fill(server, 1, b"Pong", host="2001:db8::5")
    net.advance(60)
    assert hook.times[0] < 10
    assert hook.requests[0].startswith(f"POST /api/webhooks/1/{SECRET} HTTP/1.1")
    assert "Content-Type: application/json" in hook.requests[0]
    assert "User-Agent: DiscordBot (gamelobby, " in hook.requests[0]
    (body,) = hook.bodies
    assert body.pop("games")[0] == {
        "id": 2,
        "protocol": "ogc",
        "game": "Tetris",
        "name": "Alice",
        "version": "1.0",
        "host": "100.1.1.1",
        "port": 11000,
        "status": "wait",
        "players": 3,
        "max_players": 8,
        "verified": False,
        "official": False,
        "details": {"nettype": "IPv4"},
    }
    assert body == {
        "content": "New game: `Alice (Tetris)`, 3/8 players, at `100.1.1.1:11000`\n"
        "New game: `game 0 (Pong)`, at `[2001:db8::5]:5000`",
        "allowed_mentions": {"parse": []},
        "flags": 4,
    }


def test_only_public_games_of_the_chosen_kinds_are_told(net):
    hook = Receiver(net)
    server = net.serve(hook.flag, "--hide-name=*1", "--webhook-game=TETRIS")
    fill(server, 3)
    fill(server, 1, first=3, hidden=True)
    fill(server, 1, first=4, host="192.168.1.4")
    fill(server, 1, b"Pong", first=5)
    fill(server, 1, first=6, host="127.0.0.1")
    net.advance(1)
    server.admin("hide", "game 2")
    net.advance(60)
    assert hook.names == [["game 0", "game 6"]]
    assert hook.bodies[0]["games"][1]["host"] is None


def test_a_text_that_a_hide_rule_matches_is_blank(net):
    hook = Receiver(net)
    server = net.serve(hook.flag, "--hide-name=*idiot*")
    fill(server, 1, b"Idiots", version=b"1 IDIOT", status=b"you idiot")
    net.advance(10)
    assert hook.names == [["game 0"]] and "idiot" not in hook.requests[0].lower()


def test_a_private_game_is_told_once_it_is_public(net):
    hook = Receiver(net)
    server = net.serve(hook.flag)
    for hidden in (True, False, True, False):
        fill(server, 1, hidden=hidden)
        net.advance(20)
    assert hook.names == [["game 0"]] and hook.times[0] > 20


@pytest.mark.parametrize(("name", "told"), [(b"Late", [["Late"]]), (b"Spam", [])])
def test_a_game_is_given_time_to_say_its_name(net, name, told):
    hook = Receiver(net)
    server = net.serve(hook.flag, "--no-potato", "--hide-name=spam")
    fill(server, 1)
    net.advance(4.9)
    for each in (b"", name):
        fill(server, 1, first=1, name=each, key=b"")
        net.advance(0.3)
    net.advance(9)
    assert hook.names == [["game 0"], *told]


def test_a_restart_is_quiet(net, tmp_path):
    hook = Receiver(net)
    options = hook.flag, f"--state-dir={tmp_path}", "--ogc-expiry=100"
    server = net.serve(*options)
    fill(server, 1, first=1)
    host = Socket(net, server, "ogc", "100.1.1.1", 1)
    host.ask(game(), wait=10)
    server.stop()
    net.advance(100)
    server = net.serve(*options, address=server.address)
    fill(server, 1, first=1)
    host.ask(game(), wait=60)
    assert len(server.registry.ids(b"Tetris")) == 2
    assert hook.names == [["game 1", "Alice"]]


def test_a_game_that_flaps_is_told_once_and_again_after_a_real_absence(net):
    hook = Receiver(net)
    server = net.serve(hook.flag, "--no-potato")
    for listed, away in [(1, 30), (920, 600), (20, 901), (20, 0)]:
        (id,) = fill(server, 1)
        net.advance(listed)
        server.registry.remove(id)
        net.advance(away)
    assert [int(time) for time in hook.times] == [36, 2477]


def test_one_address_cannot_fill_the_channel_or_delay_another(net):
    hook = Receiver(net)
    server = net.serve(hook.flag, "--no-potato")
    for port in range(1, 101):
        (id,) = fill(server, 1, host="100.6.6.6", port=port)
        net.advance(6)
        server.registry.remove(id)
    assert len(hook.bodies) == 8
    fill(server, 1, first=7)
    net.advance(10)
    assert hook.names[-1] == ["game 7"]


def test_a_few_addresses_cannot_push_another_out_of_a_message(net):
    hook = Receiver(net)
    server = net.serve(hook.flag, "--no-potato")
    for n in range(16):
        fill(server, 1, host=f"100.6.6.{n // 8}", port=n + 1)
    fill(server, 1, first=7)
    net.advance(10)
    assert "game 7" in hook.bodies[0]["content"].splitlines()[2]


def test_a_flood_from_many_addresses_gets_a_post_a_minute(net):
    hook = Receiver(net)
    server = net.serve(hook.flag, "--no-potato")
    for second in range(0, 600, 4):
        fill(server, 8, first=second * 2)
        net.advance(4)
    gaps = [round(after - before) for before, after in pairwise(hook.times)]
    assert len(hook.times) == 29 and gaps[-6:] == pytest.approx([60] * 6, abs=5)
    last = hook.bodies[-1]
    assert len(last["games"]) == 100 and last["content"].endswith("\nand 90 more")


@pytest.mark.parametrize(
    ("refusal", "wait"),
    [
        (reply(429, b'{"retry_after": 64.57}', "Retry-After: 65"), 65),
        (reply(429, b'{"retry_after": 136.57}'), 136.57),
        (reply(429, b"", "Retry-After: 18000", *EMPTY_BUCKET), 18),
        (reply(429, b'{"retry_after": NaN}'), 60),
        (reply(429, b'{"retry_after": null}'), 60),
        (reply(429, b"<html>"), 60),
        (reply(503, b"", "Retry-After: 120"), 120),
        (reply(500), 10),
        (b"", 10),
        (None, 40),
    ],
)
def test_a_post_that_must_wait_is_made_again_as_things_then_are(net, refusal, wait):
    hook = Receiver(net, refusal, OK)
    server = net.serve(hook.flag, "--no-potato")
    first, _ = fill(server, 2)
    net.advance(6)
    server.registry.remove(first)
    fill(server, 1, first=2)
    net.advance(wait + 10)
    assert hook.names == [["game 0", "game 1"], ["game 1", "game 2"]]
    assert hook.times[1] - hook.times[0] == pytest.approx(wait + 2.5, abs=3)
    assert metric(net, server, 'gamelobby_webhook_posts_total{outcome="sent"}') == 1


def test_an_empty_bucket_is_left_to_fill(net):
    empty = reply(204, b"", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset-After: 42.5")
    hook = Receiver(net, empty)
    server = net.serve(hook.flag, "--no-potato")
    for n in range(2):
        fill(server, 1, first=n)
        net.advance(30)
    assert hook.times[1] - hook.times[0] == pytest.approx(45, abs=0.5)


@pytest.mark.parametrize(("status", "attempts"), [(502, 4), (400, 1), (301, 1)])
def test_a_failing_post_is_given_up_logged_once_and_shows(net, log, status, attempts):
    hook = Receiver(
        net, *[reply(status, f"No\n\x1b/1/{SECRET}".encode())] * attempts, OK
    )
    server = net.serve(hook.flag, "--no-potato")
    fill(server, 1)
    net.advance(1000)
    assert len(hook.times) == attempts
    problem = f"the answer was {status} (No \ufffd/1/...)"
    assert log.containing("webhook") == [f"Cannot post to the webhook: {problem}"]
    assert f"webhook: degraded cannot post\n  the webhook: {problem}" in server.admin(
        "status"
    )
    fill(server, 1, first=1)
    net.advance(10)
    assert hook.names[-1] == ["game 1"]
    assert get(net, server, "/healthz").json()["status"] == "ok"


def test_a_deleted_webhook_is_left_alone_until_a_reload(net):
    hook = Receiver(net, reply(404), OK)
    server = net.serve(hook.flag, "--no-potato")
    for n in range(3):
        fill(server, 1, first=n)
        net.advance(100)
    server.admin("reload")
    fill(server, 1, first=3)
    net.advance(10)
    assert hook.names == [["game 0"], ["game 3"]]


def test_a_reload_ends_a_wait(net):
    hook = Receiver(net, reply(429, b"", "Retry-After: 1800"), OK)
    server = net.serve(hook.flag, "--no-potato")
    fill(server, 1)
    net.advance(60)
    server.admin("reload")
    net.advance(6)
    assert hook.names == [["game 0"]] * 2


def test_discord_is_asked_for_a_version_that_counts_in_seconds():
    versioned = "https://discord.com/api/v10/webhooks/1/a"
    other = "https://example.org/api/webhooks/1/a"
    given = versioned.replace("/v10", ""), versioned, other
    assert list(map(with_version, given)) == [versioned, versioned, other]


def test_each_game_may_have_a_webhook_and_a_failing_one_is_named(net):
    every, two, failing = Receiver(net), Receiver(net), Receiver(net, reply(404))
    server = net.serve(
        every.flag + "?thread_id=1",
        two.flag.replace("=", "=tetris="),
        two.flag.replace("=", "=Marble Blast = "),
        failing.flag.replace("=", "=Pong="),
        "--site-url=https://example.org/servers",
    )
    for n, title in enumerate((b"Tetris", b"Pong", b"Marble Blast")):
        fill(server, 1, title, n)
    net.advance(10)
    assert every.names == [["game 0", "game 1", "game 2"]]
    assert (two.names, failing.names) == ([["game 0", "game 2"]], [["game 1"]])
    assert two.bodies[0]["content"].endswith("\n<https://example.org/servers/>")
    assert "the webhook for Pong: the answer was 404" in server.admin("status")


def test_the_credential_has_a_webhook_on_each_line(net, tmp_path, monkeypatch):
    hooks = Receiver(net), Receiver(net)
    first, second = (each.flag.partition("=")[2] for each in hooks)
    (tmp_path / "webhook").write_text(f"{first}\r\n\r\nMarble Blast={second}\r\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    fill(net.serve(), 1, b"Marble Blast")
    net.advance(10)
    assert [each.names for each in hooks] == [[["game 0"]]] * 2


def test_an_unreachable_receiver_is_named_by_its_cause(net, log):
    server = net.serve(f"--webhook=http://{net.host().address}/{SECRET}")
    fill(server, 1)
    net.advance(10)
    assert log.containing("Cannot post to the webhook: connection refused")


@pytest.mark.parametrize("seconds", [1, 6])
def test_stopping_abandons_a_post(net, log, seconds):
    server = net.serve(Receiver(net, None).flag)
    fill(server, 1)
    net.advance(seconds)
    server.stop()
    net.advance(1)
    assert not net.host().getDelayedCalls() and not log.containing("webhook")


@pytest.mark.parametrize("url", ["ftp://a/", "https:///", "http://a:b", "http://[", ""])
def test_a_bad_url_is_refused_without_being_quoted(net, url):
    with pytest.raises(ConfigError, match="expected an http") as caught:
        net.serve(f"--webhook={url}{SECRET}")
    assert SECRET not in str(caught.value)


MARKUP = [
    "`",
    "```",
    "@everyone",
    "<@1>",
    "[a](http://b)",
    "\\",
    "||",
    "\n# ",
    "😀" * 40,
]
NAMES = st.lists(st.sampled_from(MARKUP) | st.text(max_size=9), max_size=9).map("".join)


@settings(max_examples=20)
@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=14))
def test_strangers_text_stays_in_its_code_span_and_the_content_fits(texts):
    usual = {"players": 1, "max_players": 2, "host": None}
    games = [{"game": readable(a), "name": readable(b), **usual} for a, b in texts]
    content = message(games, None)["content"]
    assert len(content.encode("utf-16-le")) <= 2 * 2000
    line = r"New game: `[^`\n]+ \([^`\n]+\)`, 1/2 players"
    shape = re.fullmatch(rf"{line}(\n{line})*(\nand (\d+) more)?", content)
    assert len(re.findall(line, content)) + int(shape[3] or 0) == len(games)
