"""Invitations, and what /moderate does for whom."""

import json
from types import SimpleNamespace

import pytest

from gamelobby.errors import CommandError
from tests.support import Connection, Socket, fill, game, games, get

SITE = "--site-url=https://example.org/servers"
FRIEND = "100.2.2.2"


def post(net, server, secret, body, address=FRIEND, scheme="Bearer"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Authorization": f"{scheme} {secret}"} if secret else {}
    connection = Connection(net, server, address).request(
        "/moderate", "POST", Connection="close", Content_Length=len(body), **headers
    )
    connection.transport.write(body)
    return connection.response()


def invite(server, name="Ada"):
    url, _, secret = server.admin("invite", name).partition("#")
    assert url == "https://example.org/servers/moderate"
    return secret


@pytest.fixture
def ada(net, log):
    server = net.serve(SITE, "--deny-game=Spam", "--ban=100.8.8.8")
    secret = invite(server)

    def do(command, *arguments, **options):
        body = {"command": command, "arguments": arguments, "options": options}
        return post(net, server, secret, body).json()

    yield SimpleNamespace(server=server, secret=secret, do=do)
    assert not log.containing(secret)


@pytest.mark.parametrize(
    ("url", "is_safe"),
    [
        (None, False),
        ("http://example.org", False),
        ("http://127.example.org", False),
        ("http://192.168.1.2", False),
        ("http://localhost:28080", True),
        ("http://127.0.0.1", True),
        ("http://[::1]:1", True),
    ],
)
def test_an_invitation_needs_https_or_loopback(net, url, is_safe):
    server = net.serve(*[f"--site-url={url}"] if url else [])
    if is_safe:
        assert server.admin("invite", "Ada").startswith(f"{url}/moderate#")
    else:
        with pytest.raises(CommandError, match="--site-url must be HTTPS"):
            server.admin("invite", "Ada")


def test_a_link_lasts_until_it_is_replaced_or_withdrawn(net, tmp_path):
    def status(secret):
        return post(net, server, secret, {"command": "view"}).status

    server = net.serve(SITE, f"--state-dir={tmp_path}")
    first, second, bobs = invite(server), invite(server, "ADA"), invite(server, "Bob")
    server.stop()
    assert second.encode() not in (tmp_path / "state.sqlite").read_bytes()
    server = net.serve(SITE, f"--state-dir={tmp_path}")
    assert [status(each) for each in (first, second, bobs)] == [403, 200, 200]
    assert server.admin("uninvite", "ada") == "uninvited ADA"
    assert [status(each) for each in (second, bobs)] == [403, 200]
    assert server.admin("status").endswith("\nmoderator: Bob")
    with pytest.raises(CommandError, match="not invited"):
        server.admin("uninvite", "Ada")


def test_without_the_secret_nothing_is_shown_or_done(net, ada):
    fill(ada.server, 1)
    hide = {"command": "hide", "arguments": ["*"]}
    for secret in (None, "wrong", ada.secret[:-1], "é"):
        assert list(post(net, ada.server, secret, hide).json()) == ["error"]
    assert games(net, ada.server, query="?game=tetris")
    page = get(net, ada.server, "/moderate")
    assert page.status == 200 and b"game 0" not in page.body
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    asked = get(
        net, ada.server, "/moderate", method="OPTIONS", Origin="https://a.example"
    )
    assert "access-control-allow-origin" not in asked.headers


def test_guesses_are_limited_for_each_address(net, ada):
    def status(secret, address=FRIEND):
        return post(net, ada.server, secret, {"command": "view"}, address).status

    assert [status(None) for _ in range(11)] == [403] * 11
    assert [status("wrong") for _ in range(11)] == [403] * 10 + [429]
    assert (status(ada.secret), status(ada.secret, "100.3.3.3")) == (429, 200)
    net.advance(61)
    assert status(ada.secret) == 200


def test_a_guess_that_is_not_counted_cannot_succeed(net, ada):
    view = {"command": "view"}
    assert post(net, ada.server, ada.secret, view, scheme="Basic").status == 403


def test_the_view_keeps_the_operators_patterns_back(net, ada):
    ada.server.admin("hide", "g?me*")
    fill(ada.server, 1)
    view = ada.do("view")
    assert view["games"][0]["hidden_by"] and "g?me" not in str(view)


def test_the_view_has_games_players_and_refusals_with_addresses(net, ada):
    net.run(net.join(ada.server, "Eve").until_playing())
    ada.server.registry.remove(fill(ada.server, 2)[0])
    Socket(net, ada.server, "ogc", "100.4.4.4").ask(game(title=b"Spam"))
    view = ada.do("view")
    assert [each["host"] for each in view["games"]] == ["100.1.0.1", ""]
    assert [each["host"] for each in view["recent"]] == ["100.1.0.0"]
    assert [each["nick"] for each in view["players"]] == ["Eve"]
    assert ada.server.rooms[0].code not in str(view["players"])
    ((address, (finding,)),) = (each.values() for each in view["refusals"])
    assert (address, finding["reason"]) == ("100.4.4.4", "game-denied")
    assert (view["moderator"], view["bans"]) == ("Ada", [])


def test_each_act_is_logged_by_name_and_can_be_undone(net, ada, log):
    net.run(net.join(ada.server, "Eve").until_playing())
    fill(ada.server, 2)
    assert "would remove listing 2" in ada.do("preview", "hide", "*0")["answer"]
    ada.do("hide", "*0")
    ada.do("ban", "100.1.0.1", reason="spam", duration="1h")
    assert ada.do("kick", "1", reason="rude") == {"answer": "kicked Eve"}
    assert games(net, ada.server, query="?game=tetris") == []
    assert 'hidden: "*0", by Ada' in ada.server.admin("status")
    view = ada.do("view")
    ada.do("unhide", view["hidden_names"][0]["rule"])
    ada.do("unban", view["bans"][0]["range"])
    assert len(games(net, ada.server, query="?game=tetris")) == 1
    acts = [line.split()[2] for line in log.containing("Moderator Ada: ")]
    assert acts == ["hid", "banned", "kicked", "unhid", "unbanned"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["ban", "100.1.0.0/24"], "only the operator"),
        (["preview", "ban", "2001:db8::/48"], "only the operator"),
        (["ban", FRIEND], "your own address"),
        (["ban", "100.9.9.9"], "only the operator"),
        (["unban", "100.9.9.9"], "only the operator"),
        (["ban", "100.8.8.8"], "settings"),
        (["unban", "100.8.8.8"], "settings"),
        (["hide", " OURS "], "only the operator"),
        (["unhide", "ours"], "only the operator"),
        (["hide", "x" * 301], "length"),
        *(([name, "x"], "command") for name in ("invite", "backup", "lobby.ban")),
        *(([name], "command") for name in ("drain", "reload", "status")),
    ],
)
def test_a_moderator_can_do_nothing_else(ada, words, cause):
    ada.server.admin("ban", "100.9.9.9")
    ada.server.admin("hide", "ours")
    before = ada.server.admin("status")
    assert cause in ada.do(*words)["error"]
    assert ada.server.admin("status") == before


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[" * 9999,
        b'{"command": "hide", "arguments": ["\xff"]}',
        b'{"command": "hide", "arguments": ["\\ud800"]}',
        b'{"command": "hide", "arguments": ["a"], "options": {"by": ""}}',
        b'{"command": "ban"}',
        b'{"command": "view", "arguments": ["a"]}',
    ],
    ids=lambda body: str(len(body)),
)
def test_a_malformed_request_is_refused(net, ada, body):
    assert post(net, ada.server, ada.secret, body).status == 400
