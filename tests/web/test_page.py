import re
from urllib.parse import urlencode

import pytest

from gamelobby.web._chart import chart
from gamelobby.web._history import DAY, Point
from tests.support import fill, get, listing


def names(response):
    return re.findall(r'class="name"><bdi>(.*?)</bdi>', response.body.decode())


@pytest.fixture
def page(net):
    server = net.serve("--no-potato")
    for n in range(300):
        title = b"Doom" if n % 100 == 0 else b"Tetris"
        server.registry.publish(listing(n, game=title, players=n), 999)
    return lambda query: get(net, server, "/" + query)


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ("", range(299, 249, -1)),
        ("?page=2&sort=-players", range(50, 100)),
        ("?page=999999", range(49, -1, -1)),
        ("?page=x&sort=x&utm=x", range(299, 249, -1)),
        ("?game=doom&sort=name", [0, 100, 200]),
        ("?q=DOOM+100.1.0.200:", [200]),
        ("?q=%ff%00", []),
    ],
)
def test_search_filter_sort_and_paging(page, query, numbers):
    response = page(query)
    assert names(response) == [f"game {n}" for n in numbers]
    assert b"<dd>300</dd>" in response.body and b"<dd>44,850</dd>" in response.body


def test_text_stays_text(net):
    server, text = (
        net.serve("--no-potato"),
        b'"><img src=x onerror=a()>\n\x1b\xe2\x80\xae',
    )
    fill(server, 1, text, name=text, status=text, version=text)
    response = get(net, server, "/?q=%22%3E%3Cimg+src")
    assert names(response) == [
        "&#34;&gt;&lt;img src=x onerror=a()&gt;\ufffd\ufffd\ufffd"
    ]
    assert b"<img src=x" not in response.body and b'"><img src"' not in response.body
    assert b"\x1b" not in response.body
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_an_empty_list_shows_how_to_point_a_game_here(net):
    server = net.serve("--no-potato", "--ogc-port=1234")
    body = get(net, server, "/").body.decode()
    assert f"ogcserver={server.address}:1234" in body and 'class="card" open' in body


def test_a_chart_has_round_axes_and_a_gap_for_downtime():
    points = [
        Point(time, 130, 5) for time in range(0, DAY, 60) if not 9000 < time < 19000
    ]
    drawn = chart("", points, DAY, DAY)
    assert [label for _, label in drawn.y_ticks] == ["0", "100", "200"]
    assert [label for _, label in drawn.x_ticks] == ["00:00", "06:00", "12:00", "18:00"]
    assert drawn.players.count("M") == 2


@pytest.mark.parametrize("title", [b" Pad ", b"E\x01x", b"Caf\xe9"])
def test_every_game_in_the_menu_can_be_chosen(net, title):
    server = net.serve("--no-potato")
    fill(server, 1, title)
    (value,) = re.findall(
        '<option value="([^"]+)"', get(net, server, "/").body.decode()
    )
    assert b"game 0" in get(net, server, "/?" + urlencode({"game": value})).body
