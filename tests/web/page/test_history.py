"""The history, and the charts that are drawn from it."""

from gamelobby.lobby import Lobby
from gamelobby.web._page._chart import chart
from gamelobby.web._page._history import DAY, Point
from tests.support import Socket, fill, get, listing
from tests.web.page.reading import Page


def counts(net, server, game=""):
    samples = get(net, server, f"/api/history?game={game}").json()["samples"]
    return [(each["players"], each["servers"]) for each in samples]


def test_a_chart_has_round_axes_and_a_gap_for_downtime():
    points = [
        Point(time, 130, 5) for time in range(0, DAY, 60) if not 9000 < time < 19000
    ]
    drawn = chart("", points, DAY, DAY)
    assert [label for _, label in drawn.y_ticks] == ["0", "100", "200"]
    assert [label for _, label in drawn.x_ticks] == ["00:00", "06:00", "12:00", "18:00"]
    assert drawn.players.count("M") == 2


def test_charts_name_their_game_or_say_that_none_is_kept(net):
    server = net.serve("--no-potato")
    net.advance(1)
    for n in range(11):
        fill(server, 1 if n == 0 else 2, b"G%d" % n, 2 * n, players=3, max_players=8)
    assert "No history is kept for this game" in Page(net, server, "/?game=G1").text
    net.advance(61)
    assert Page(net, server, "/?game=G1").find('role="img".*?label="(.*?)"') == [
        f"Last {span}, G1: at most 6 players and 2 servers" for span in ("day", "week")
    ]
    page = Page(net, server, "/?game=G0")
    assert "No history is kept for this game" in page.text and "<svg" not in page.html


def test_one_address_takes_neither_the_history_nor_the_top_games(net):
    server = net.serve("--no-potato")
    loud = Socket(net, server, "ogc")
    for n in range(32):
        loud.send(b"GAME:a%d\t1\t%d\tUDP4:3000\t65535\t65535\twait" % (n % 10, n))
    net.advance(1)
    for n in range(8):
        fill(server, 1, b"honest%d" % n, n, players=2, max_players=8)
    net.advance(60)
    assert counts(net, server)[-1] == (64 + 16, 32 + 8)
    assert [counts(net, server, f"honest{n}")[-1] for n in range(8)] == [(2, 1)] * 8


def test_history_that_release_0_1_saved_is_shown(net, tmp_path):
    host = net.host()
    earlier = Lobby(host, tmp_path)
    # That release lowered only ASCII, and so kept these two spellings apart.
    saved = {"Élan": [1, 1], "élan": [2, 1], "doom  ii": [4, 1], " ": [8, 1]}
    records = earlier.saved_records("history")
    earlier.startService()
    records.put(int(host.seconds()), {**saved, "": [15, 4]}, host.seconds() + DAY)
    net.run(earlier.stopService())
    net.advance(120)
    server = net.serve("--no-potato", f"--state-dir={tmp_path}")
    assert counts(net, server)[0] == (15, 4)
    assert counts(net, server, "%C3%A9lan") == [(3, 2), (0, 0)]
    assert "at most 4 players" in Page(net, server, "/?game=Doom++II").html


def test_a_game_counts_as_zero_while_nobody_hosts_it(net):
    server = net.serve("--no-potato")
    net.advance(1)
    server.registry.publish(listing(players=2), 100)
    net.advance(180)
    assert counts(net, server, "tetris") == [(0, 0), (2, 1), (0, 0), (0, 0)]


def test_a_charts_times_are_the_readers():
    utc, india = (chart("", [], DAY, DAY, ahead).x_ticks for ahead in (0, 19800))
    assert utc[1] == (153, "06:00") and india[0] == (57, "06:00")
