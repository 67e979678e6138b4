"""The log's lines about games and about the operator's actions."""

import pytest
from twisted.logger import globalLogPublisher

from gamelobby import __version__
from gamelobby.errors import ConfigError
from tests.admin.support import answer
from tests.support import Socket, fill, game


@pytest.fixture
def events():
    seen = []
    globalLogPublisher.addObserver(seen.append)
    yield seen
    globalLogPublisher.removeObserver(seen.append)


def test_a_game_is_logged_when_it_comes_and_goes_but_not_as_it_changes(
    net, log, events
):
    server = net.serve("--no-potato", "--ogc-expiry=60")
    assert log.containing(f"gamelobby {__version__}")
    log.lines.clear()
    host = Socket(net, server, "ogc", "100.1.1.1", 11000)
    for players in (1, 2):
        host.ask(game(b"{id}\x1b[2J\rAl", players=players))
    net.advance(61)
    what = 'ogc listing 1, "{id}\ufffd[2J\ufffdAl" (Tetris) at 100.1.1.1:11000'
    assert log.lines == [
        f"Listed: {what}",
        f"Gone: {what}: removed, because nothing more was heard in time",
    ]
    fields = [events[-1][key] for key in ("log_namespace", "id", "reason", "game")]
    assert fields == ["gamelobby.activity", 1, "expired", "Tetris"]


@pytest.mark.parametrize("then", ["name", "wait", "remove", "stop"])
def test_the_line_about_a_nameless_game_waits_but_is_never_lost(net, log, then):
    server = net.serve("--no-potato")
    (id,) = fill(server, 1, name=b"", key=b"")
    log.lines.clear()
    if then == "name":
        fill(server, 1, name=b"Late", key=b"")
    elif then == "remove":
        server.registry.remove(id)
    elif then == "stop":
        server.stop()
    net.advance(3)
    name = "Late" if then == "name" else ""
    line = f'Listed: ogc listing 1, "{name}" (Tetris) at 100.1.0.0:5000'
    assert log.containing("Listed") == log.lines[:1] == [line]


def test_a_reason_is_logged_with_its_detail(net, log):
    server = net.serve()
    fill(server, 1)
    server.admin("ban", "100.1.0.0", "spam {port}")
    (gone,) = log.containing("Gone")
    assert gone.endswith("because this address is banned (spam {port})")


def test_each_action_is_one_line_that_names_what_it_touched(net, log):
    server = net.serve()
    fill(server, 1)
    for words in (["status"], ["list"], ["top"], ["why", "::1"], ["hide", "game *"]):
        server.admin(*words)
    assert log.containing("Admin") == [
        'Admin: hid "game *"; removed listing 2: "game 0" (Tetris) at 100.1.0.0:5000'
        " (command: hide game *)"
    ]


def test_an_action_is_logged_with_its_options(net, log):
    answer(net, net.serve(), "ban", "100.1.1.1", duration="1h", reason="a\nb")
    (line,) = log.containing("Admin")
    assert line.endswith("(command: ban 100.1.1.1 --reason a\ufffdb --for 1h)")


def test_a_flood_is_counted_and_cannot_hide_an_action(net, log):
    server = net.serve("--no-potato")
    fill(server, 1000)
    server.admin("ban", "100.9.9.9")
    net.advance(60)
    assert len(log.containing("Listed")) == 300
    assert log.containing("Left 700 lines out") and log.containing("Admin: banned")


def test_an_unknown_level_is_refused(net):
    with pytest.raises(ConfigError, match="not one of debug, info, warn"):
        net.serve("--log-level=loud")
