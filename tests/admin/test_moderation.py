"""Bans, hidden names and denied games, as the operator gives and lifts them."""

import re

import pytest

from gamelobby.errors import CommandError, ConfigError
from tests.admin.support import answer
from tests.support import Socket, fill, game, games


def names(net, server):
    return [each["name"] for each in games(net, server, query="?protocol=ogc")]


@pytest.mark.parametrize(
    ("typed", "banned"),
    [
        ("100.1.1.1:5000", "100.1.1.1/32"),
        (" 100.1.1.1:5000, ", "100.1.1.1/32"),
        ("100.1.1.9/24", "100.1.1.0/24"),
        ("[2001:db8::5]:5000", "2001:db8::/64"),
        ("[2001:DB8::5]", "2001:db8::/64"),
        ("2001:db8::5:5000", "2001:db8::/64"),
        ("2001:db8::5/128", "2001:db8::5/128"),
        ("2001:db8::/64", "2001:db8::/64"),
        ("[::ffff:100.1.1.1]:5000", "100.1.1.1/32"),
    ],
)
def test_ban_and_unban_take_addresses_as_they_are_printed(net, typed, banned):
    server = net.serve()
    assert server.admin("ban", typed) == f"banned {banned} (no reason given)"
    assert server.admin("unban", typed) == f"unbanned {banned}"


def test_unban_finds_a_ban_on_one_ipv6_address(net):
    server = net.serve()
    server.admin("ban", "2001:db8::5/128")
    assert server.admin("unban", "2001:db8::5") == "unbanned 2001:db8::5/128"


@pytest.mark.parametrize("typed", ["7d", "1 week", " 7 Days "])
def test_a_time_after_the_address_is_the_bans_length(net, typed):
    ban = answer(net, net.serve(), "ban", "100.1.1.1", typed)["banned"]
    assert ban["until"] == pytest.approx(net.host().seconds() + 7 * 86400, abs=2)
    assert ban["reason"] == "no reason given"


def test_the_proxy_cannot_be_banned_by_a_command_or_a_setting(net, tmp_path):
    (file := tmp_path / "a.toml").write_text("")
    server = net.serve(f"--config={file}")
    file.write_text('http.proxy = "10.0.0.1"')
    server.admin("reload")
    for address in ("10.0.0.1", "10.0.0.0/8"):
        with pytest.raises(CommandError, match=r"the proxy at 10\.0\.0\.1"):
            server.admin("ban", address)
    assert server.admin("ban", "::/0").startswith("banned")
    file.write_text('ban = "10.0.0.0/8"\nhttp.proxy = "10.0.0.1"')
    with pytest.raises(ConfigError, match=r"kept the old settings.*the proxy"):
        server.admin("reload")
    with pytest.raises(ConfigError, match="the proxy"):
        net.serve(f"--config={file}")


def test_a_preview_names_what_the_command_then_removes(net):
    server = net.serve()
    for nick in ("game over", "Eve", "Ada"):
        net.run(net.join(server, nick).until_playing())
    host = re.search(r"Eve at (\S+):", server.admin("status"))[1]
    fill(server, 1)
    fill(server, 1, host=host, name=b"Eve's")
    for words in (["hide", "game *"], ["ban", host]):
        foreseen = answer(net, server, "preview", *words)
        assert [len(each) for each in foreseen.values()] == [1, 1]
        assert foreseen.items() <= answer(net, server, *words).items()


def test_a_ban_says_which_games_and_players_it_removed(net):
    server = net.serve()
    net.run(net.join(server, "Eve").until_playing())
    where = re.search(r"Eve at (\S+)", server.admin("status"))[1]
    net.run(net.join(server, "Ada").until_playing())
    host = where.partition(":")[0]
    fill(server, 1, host=host)
    fill(server, 1, first=1)
    assert server.admin("ban", where, "cheating").splitlines() == [
        f"banned {host}/32 (cheating)",
        f'removed listing 2: "game 0" (Tetris) at {host}:5000',
        "removed player 1: Eve",
    ]


def test_a_ban_counts_a_hidden_game_but_a_second_pattern_does_not(net):
    server = net.serve("--hide-name=game*")
    fill(server, 1)
    assert answer(net, server, "hide", "*0")["games"] == []
    assert len(answer(net, server, "ban", "100.1.0.0")["games"]) == 1


def test_a_wide_ban_names_a_few_and_counts_the_rest(net):
    server = net.serve()
    fill(server, 50)
    lines = server.admin("ban", "100.1.0.0/16").splitlines()
    assert (len(lines), lines[-1]) == (22, "removed 30 more")


def test_remove_begins_as_it_always_has_and_takes_a_hidden_game_too(net):
    server = net.serve("--no-potato", "--hide-name=game*")
    fill(server, 1)
    assert server.admin("remove", "1").splitlines() == [
        "removed listing 1",
        'it was "game 0" (Tetris) at 100.1.0.0:5000',
    ]
    assert len(server.registry) == 0


def test_unban_says_if_a_wider_ban_remains(net):
    server = net.serve("--ban=100.1.0.0/16")
    server.admin("ban", "100.1.1.1")
    assert server.admin("unban", "100.1.1.1") == (
        "unbanned 100.1.1.1/32, but it is still under the ban on 100.1.0.0/16"
        " (in the server's settings)"
    )


def test_a_hidden_game_goes_is_told_why_and_comes_back(net):
    server = net.serve()
    host = Socket(net, server, "ogc", "100.1.1.1", 11000)
    host.ask(game("Best CÁSINO".encode()))
    assert server.admin("hide", "*casino*").splitlines() == [
        'hid "*casino*"',
        'removed listing 2: "Best CÁSINO" (Tetris) at 100.1.1.1:11000',
    ]
    assert names(net, server) == []
    (finding,) = answer(net, server, "why", "100.1.1.1:11000")["findings"]
    assert (finding["reason"], finding["name"]) == ("name-hidden", "Best CÁSINO")
    assert "*" not in str(finding), "the pattern would show the way around it"
    assert server.admin("unhide", "*CASINO*") == 'unhid "*casino*"'
    assert names(net, server) == ["Best CÁSINO"]


@pytest.mark.parametrize(
    ("pattern", "hidden", "shown"),
    [
        ("casino", "CÁSINO", "Best casino"),
        ("*casino*", "casinos", "c a s i n o"),
        ("c?s?no", "c4s1no", "cassino"),
        ("[clan]*", "[CLAN] Friday", "A nice game"),
    ],
)
def test_the_manuals_patterns(net, pattern, hidden, shown):
    server = net.serve(f"--hide-name={pattern}")
    for n, name in enumerate((hidden, shown)):
        fill(server, 1, first=n, name=name.encode())
    assert names(net, server) == [shown]


def test_a_pattern_that_matches_nothing_says_so(net):
    server = net.serve()
    fill(server, 1)
    assert server.admin("hide", "game").endswith("nothing on the list matches it now")


def test_a_denied_game_goes_and_can_be_announced_once_allowed(net):
    server = net.serve()
    host = Socket(net, server, "ogc")
    host.ask(game())
    assert len(answer(net, server, "deny", "tetris")["games"]) == 1
    host.ask(game())
    assert names(net, server) == []
    server.admin("undeny", "Tetris")
    host.ask(game())
    assert names(net, server) == ["Alice"]


@pytest.mark.parametrize(
    ("flag", "add", "text", "line"),
    [
        ("--ban", "ban", "100.1.1.1", "banned: 100.1.1.1/32"),
        ("--hide-name", "hide", "*x*", 'hidden: "*x*"'),
        ("--deny-game", "deny", "Spam", 'denied: "Spam"'),
    ],
)
def test_rules_in_the_settings_show_but_cannot_be_lifted(net, flag, add, text, line):
    server = net.serve(f"{flag}={text}")
    assert server.admin("status").endswith(f"{line} (in the server's settings)")
    with pytest.raises(CommandError, match="in the server's settings; take it out"):
        server.admin(f"un{add}", text)
    server.admin(add, text)
    assert "in the server's settings" in server.admin(f"un{add}", text)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["hide", " \u200b"], "visible character"),
        (["deny", ""], "visible character"),
        (["unhide", "x"], "no rule"),
        (["undeny", "x"], "no rule"),
        (["ban", "here:28080"], "not an IP address"),
        (["ban", "100.1.1.1:1", "100.1.1.2:1"], "one range at a time"),
        (["ban", "100.1.1.1", "", "nan"], "not a time"),
        (["ban", "100.1.1.1", "7"], "--for"),
        (["ban", "100.1.1.1", "7", "days"], "--for"),
        (["ban", "100.1.1.1", "7d", "spam"], "--for"),
        (["ban", "100.1.1.1", "spam", "again"], "--for"),
        (["preview", "deny", "x"], "usage"),
        (["why", "100.1.0.0/16"], "give one address"),
        (["remove", "-1"], "no listing"),
    ],
)
def test_mistakes_are_named(net, words, cause):
    with pytest.raises(CommandError, match=cause):
        net.serve().admin(*words)
