"""Bans, hidden names and denied games, as the operator gives and lifts them."""

import re

import pytest

from gamelobby.errors import CommandError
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
        ("[2001:db8::5]:5000", "2001:db8::5/128"),
        ("[2001:DB8::5]", "2001:db8::5/128"),
        ("2001:db8::5:5000", "2001:db8::5:5000/128"),
        ("2001:db8::/64", "2001:db8::/64"),
        ("[::ffff:100.1.1.1]:5000", "100.1.1.1/32"),
    ],
)
def test_ban_and_unban_take_addresses_as_they_are_printed(net, typed, banned):
    server = net.serve()
    assert server.admin("ban", typed) == f"banned {banned} (no reason given)"
    assert server.admin("unban", typed) == f"unbanned {banned}"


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
        ("c?s[i1]no", "c4s1no", "cassino"),
        ("[clan]*", "[CLAN] Friday", "Friday"),
        ("[clan]*", "A nice game", "Friday"),
        ("[[]clan]*", "[CLAN] Friday", "A nice game"),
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
        (["why", "100.1.0.0/16"], "give one address"),
        (["remove", "-1"], "no listing"),
    ],
)
def test_mistakes_are_named(net, words, cause):
    with pytest.raises(CommandError, match=cause):
        net.serve().admin(*words)
