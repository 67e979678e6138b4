"""The table of commands, and the commands that only look."""

import json

import attrs
import pytest
from twisted.application.service import Service

from gamelobby import __version__
from gamelobby.config import PartSettings
from gamelobby.errors import CommandError, ConfigError, UsageError
from gamelobby.interfaces import Answer
from gamelobby.tools import BasePart
from tests.admin.support import answer
from tests.support import Socket, fill, game, get


@attrs.frozen
class Plugin:
    """A protocol that has nothing but admin commands."""

    offered: dict
    name = title = "chess"
    settings = PartSettings

    def makeService(self, settings, lobby):
        class Part(BasePart, Service):
            commands = self.offered.copy

        return Part()


@pytest.mark.parametrize("taken", ["lobby.list", "potato.kick"])
def test_two_commands_of_one_name_stop_the_start(net, taken):
    name = taken.partition(".")[2]
    with pytest.raises(ConfigError, match=f"{taken} and chess.{name} have one name"):
        net.serve(plugins=[Plugin({name: str})])


def test_every_command_has_a_full_name(net):
    server = net.serve(plugins=[Plugin({"status": lambda: "my move"})])
    assert server.admin("lobby.list").startswith("ID")
    assert server.admin("chess.status") == "my move"


def test_any_part_may_have_players_and_a_drain(net):
    seated = [{"id": 1, "nick": "Al", "address": "100.1.1.1:9"}]
    offered = {
        "status": lambda: Answer({"players": seated}, str),
        "drain": lambda: "no",
    }
    server = net.serve("--no-potato", plugins=[Plugin(offered)])
    assert server.admin("drain") == "no"
    assert answer(net, server, "preview", "hide", "al")["players"] == seated


@pytest.mark.parametrize("trouble", ["broken.zip' is not published", "cannot read"])
def test_a_reload_fails_while_a_level_is_in_trouble(net, tmp_path, trouble):
    (folder := tmp_path / "maps").mkdir()
    (file := tmp_path / "a.toml").write_text('levels = "maps"')
    server = net.serve(f"--config={file}")
    file.write_text('levels = "maps"\nhide-name = "x"\nogc.port = 1')
    (folder / "broken.zip").write_text("junk") if "zip" in trouble else folder.rmdir()
    said = f"took the settings, but .*{trouble}.*; a restart is needed for ogc.port"
    with pytest.raises(ConfigError, match=said):
        server.admin("reload")
    status = server.admin("status")
    assert status.startswith("status: degraded") and 'hidden: "x"' in status
    (folder / "broken.zip").unlink() if "zip" in trouble else folder.mkdir()
    assert server.admin("reload").startswith("reloaded")
    assert server.admin("status").startswith("status: ok")


def test_a_command_may_return_text_or_data_and_may_wait(net):
    async def status():
        return Answer({"boards": 2}, lambda data: f"{data['boards']} boards")

    server = net.serve(plugins=[Plugin({"status": status, "echo": lambda x: x})])
    assert answer(net, server, "echo", "hi") == {"text": "hi"}
    assert "\nchess: ok\n  2 boards\n" in server.admin("status")
    assert answer(net, server, "status")["parts"]["chess"]["more"] == {"boards": 2}


def test_reason_and_duration_go_to_the_parameters_of_those_names(net):
    def mute(nick, duration="", reason=""):
        return f"{nick}/{duration}/{reason}"

    server = net.serve(plugins=[Plugin({"mute": mute})])
    given = answer(net, server, "mute", "Al", reason="noise", duration="5m")
    assert given == {"text": "Al/5m/noise"}


@pytest.mark.parametrize(
    ("words", "options", "usage"),
    [
        (["ban"], {}, "ban ADDRESS [--reason REASON] [--for DURATION]"),
        (["ban", "100.1.1.1", "a"], {"reason": "b"}, "ban ADDRESS [--reason REASON]"),
        (["hide", "a", "b"], {}, "hide PATTERN"),
        (["hide", "a"], {"duration": "1h"}, "hide PATTERN"),
        (["list", "a", "b"], {}, "list [GAME]"),
        (["backup"], {}, "backup FILE"),
    ],
)
def test_wrong_arguments_are_a_usage_error(net, words, options, usage):
    with pytest.raises(UsageError) as caught:
        answer(net, net.serve(), *words, **options)
    assert str(caught.value).startswith(f"usage: {usage}")


@pytest.mark.parametrize("name", ["", ".", "lobby.", "potato.ban", "lobby.lobby.top"])
def test_an_unknown_command_is_told_the_known_ones(net, name):
    with pytest.raises(CommandError, match="choose from backup, ban, deny"):
        net.serve().admin(name)


def test_every_command_of_ours_has_data_for_json(net, tmp_path):
    server = net.serve()
    fill(server, 2)
    for words in (
        ["status"],
        ["list"],
        ["top"],
        ["recent"],
        ["refusals"],
        ["preview", "hide", "*"],
        ["why", "100.1.0.0"],
        ["remove", "2"],
        ["ban", "100.1.0.1", "spam", "1h"],
        ["unban", "100.1.0.1"],
        ["hide", "x"],
        ["unhide", "x"],
        ["deny", "x"],
        ["undeny", "x"],
        ["reload"],
        ["backup", str(tmp_path / "copy")],
    ):
        data = answer(net, server, *words)
        assert "text" not in data and json.loads(json.dumps(data)) == data


def test_status_begins_as_it_always_has_and_names_the_version(net):
    server = net.serve("--no-potato", "--hide-name=*2")
    fill(server, 3)
    assert server.admin("status").splitlines()[:3] == [
        "status: ok",
        "listings: 3 (2 ogc, 1 hidden)",
        f"version: {__version__}",
    ]
    server.admin("hide", "*")
    assert "\nlistings: 3 (3 hidden)\n" in server.admin("status")


def test_status_says_what_to_set_behind_a_nat(net):
    for n, (options, advised) in enumerate(
        [([], True), (["--public-address=100.9.9.9"], False), (["--no-potato"], False)]
    ):
        server = net.serve(*options, address=f"10.0.0.{n + 1}")
        Socket(net, server, "ogc", f"100.1.1.{n}").ask(b"LISTALL:")
        assert ("set --public-address" in server.admin("status")) == advised
    server = net.serve("--interface=10.0.0.5", address="10.0.0.5")
    assert "only the private address 10.0.0.5" in server.admin("status")


def test_list_shows_what_the_public_cannot_see(net):
    server = net.serve("--no-potato", "--hide-name=*1", "--official=100.1.0.0:5000")
    fill(server, 2, players=1, max_players=8)
    fill(server, 1, b"Pong", 2, hidden=True, host="2001:db8::5", name=b"\x1b[2J\n")
    assert server.admin("list").splitlines() == [
        "ID  PROTOCOL  ADDRESS             PLAYERS  NOTES     NAME (GAME)",
        '1   ogc       100.1.0.0:5000      1/8      official  "game 0" (Tetris)',
        '2   ogc       100.1.0.1:5000      1/8      hidden    "game 1" (Tetris)',
        '3   ogc       [2001:db8::5]:5000  0/0      private   "\ufffd[2J" (Pong)',
    ]
    games = answer(net, server, "list", "TETRIS")["games"]
    assert [(each["id"], each["hidden_by"]) for each in games] == [(1, None), (2, "*1")]
    assert server.admin("list", "Go") == "no game is listed"


def test_top_counts_datagrams_and_requests_and_forgets(net):
    server = net.serve()
    for address, count in (("100.1.1.1", 2), ("100.1.1.2", 9)):
        for _ in range(count):
            Socket(net, server, "ogc", address, 0).send(game())
    get(net, server, "/healthz", "100.1.1.1")
    assert [
        tuple(each.values()) for each in answer(net, server, "top")["addresses"]
    ] == [
        ("100.1.1.2", 9, 0, 9),
        ("100.1.1.1", 2, 1, 2),
    ]
    assert "forged" in server.admin("top")
    net.advance(120)
    assert answer(net, server, "top") == {"addresses": []}


def test_drain_stops_a_server_that_has_only_lists(net):
    server = net.serve("--no-potato")
    fill(server, 1)
    server.admin("drain")
    net.advance(1)
    assert Socket(net, server, "ogc").ask(b"LISTALL:") == []


def test_a_backup_starts_another_server(net, tmp_path):
    server = net.serve()
    server.admin("ban", "100.9.9.9", "spam")
    server.admin("hide", "*casino*")
    server.admin("backup", str(tmp_path / "state.sqlite"))
    status = net.serve(f"--state-dir={tmp_path}").admin("status")
    assert status.endswith('banned: 100.9.9.9/32 (spam)\nhidden: "*casino*"')
    with pytest.raises(CommandError, match="missing"):
        server.admin("backup", str(tmp_path / "missing" / "copy"))
