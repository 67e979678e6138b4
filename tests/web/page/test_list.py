"""Searching, sorting and showing the list."""

import re
from contextlib import closing
from urllib.parse import urlencode

import pytest

from tests.support import Socket, fill, game, get, listing
from tests.torque.openmbu import Game
from tests.web.page.reading import Page


@pytest.fixture
def server(net):
    return net.serve("--no-potato")


def publish(server, **columns):
    """List one game for each value in the columns."""
    for n, values in enumerate(zip(*columns.values(), strict=True)):
        fields = dict(zip(columns, values, strict=True))
        server.registry.publish(listing(n, **fields), 999)


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ("", range(299, 249, -1)),
        ("?page=2&sort=-players", range(50, 100)),
        ("?page=999999", range(49, -1, -1)),
        ("?page=x&sort=x&utm=x&free=x", range(299, 249, -1)),
        ("?game=doom&sort=name", [0, 100, 200]),
        ("?q=DOOM+100.1.0.200:", [200]),
        ("?free=1&game=doom", [100, 0]),
        ("?q=%ff%00", []),
    ],
)
def test_search_filter_sort_and_paging(net, server, query, numbers):
    for n in range(300):
        title = b"Doom" if n % 100 == 0 else b"Tetris"
        counts = {"players": n, "max_players": max(n, 200), "verified": True}
        server.registry.publish(listing(n, game=title, **counts), 999)
    page = Page(net, server, "/" + query)
    assert page.names == [f"game {n}" for n in numbers]
    assert page.totals == ["300", "44,850", "2"]


def test_links_keep_the_rest_of_the_query(net, server):
    fill(server, 51, max_players=2)
    page = Page(net, server, "/?q=game&free=1&game=Tetris")
    assert page.find('id="next"[^>]*href="(.*?)"') == [
        "?q=game&game=Tetris&free=1&page=2"
    ]


def test_a_game_that_states_no_limit_is_not_taken_for_full(net, server):
    publish(server, players=[3, 3, 3], max_players=[0, 3, 4])
    page = Page(net, server, "/?free=1")
    assert page.names == ["game 0", "game 2"] and "/ 0" not in page.text


def test_text_stays_text(net, server):
    text = b'"><img src=x onerror=a()>\n\x1b\xe2\x80\xae'
    fill(server, 1, text, name=text, status=text, version=text)
    page = Page(net, server, "/?q=%22%3E%3Cimg+src")
    assert page.names == ['"><img src=x onerror=a()>\ufffd\ufffd\ufffd']
    assert "<img src=x" not in page.html and '"><img src"' not in page.html
    assert "\x1b" not in page.html
    assert "default-src 'none'" in page.response.headers["Content-Security-Policy"]


def test_what_is_harmless_is_shown_and_colour_codes_are_dropped(net, server):
    shown = ["👩\u200d👩\u200d👧 club", "שלום\u200f 1", "東京\u3000夜"]
    publish(server, name=[b"\x02Red\x03Blue", b"\x01 ", *map(str.encode, shown)])
    assert Page(net, server).names == ["RedBlue", "Unnamed game", *shown]


def test_names_are_sorted_and_searched_as_they_read(net, server):
    names = ["Яма", "\x01\x01zebra", "арена", "   Mole", "Élan", "apple"]
    publish(server, name=map(str.encode, names))
    in_order = ["apple", "Élan", "Mole", "zebra", "арена", "Яма"]
    assert Page(net, server, "/?sort=name").names == in_order
    assert Page(net, server, "/?sort=-name").names == in_order[::-1]
    for words, name in (("ELAN", "Élan"), ("яМА", "Яма"), ("\uff2dole", "Mole")):
        assert Page(net, server, "/?" + urlencode({"q": words})).names == [name]


def test_names_are_read_in_the_operators_encoding(net):
    server = net.serve("--no-potato", "--text-encoding=latin-1")
    fill(server, 1, b"Ping\xfcino", name=b"Espa\xf1ol")
    page = Page(net, server, "/?" + urlencode({"q": "ñol", "game": "Pingüino"}))
    assert (page.names, page.menu) == (["Español"], ["Pingüino"])


def test_addresses_are_sorted_by_number(net, server):
    hosts = ["2a00::10", "100.1.0.10", "2a00::9", "99.1.0.1", "100.1.0.9", "100.1.0.9"]
    publish(server, host=hosts, port=[1, 1, 1, 1, 1000, 999])
    assert Page(net, server, "/?sort=address").find('"address"><code>(.*?)<') == [
        "99.1.0.1:1",
        "100.1.0.9:999",
        "100.1.0.9:1000",
        "100.1.0.10:1",
        "[2a00::9]:1",
        "[2a00::10]:1",
    ]


@pytest.mark.parametrize("title", [b" Pad ", b"E\x01x\x1b", b"Caf\xe9", b"\xff" * 255])
def test_every_game_in_the_menu_can_be_chosen(net, server, title):
    publish(server, game=[title, b"Other"])
    (value,) = set(Page(net, server).menu) - {"Other"}
    assert Page(net, server, "/?" + urlencode({"game": value})).names == ["game 0"]


def test_the_menu_has_one_entry_for_each_game(net, server):
    titles = ["Élan", "élan", *(f"g{n:02}" for n in range(65))]
    publish(server, game=map(str.encode, titles))
    page = Page(net, server, "/?game=ELAN")
    assert page.menu == ["Élan", *titles[2:]]
    assert page.find("selected>(.*?)<") == ["Élan (2)"] and len(page.names) == 2


def test_games_beyond_the_menu_are_found_by_searching(net, server):
    publish(server, game=[b"g%03d" % n for n in range(230)])
    page = Page(net, server, "/?q=g229")
    assert len(page.menu) == 200 and "Search to find 30 more" in page.text
    assert page.names == ["game 229"]


@pytest.mark.parametrize("sort", ["players", "name", "-address"])
def test_official_servers_are_marked_and_come_first(net, sort):
    server = net.serve("--no-potato", "--official=100.1.0.1:5000")
    publish(server, players=[3, 0, 2], max_players=[8, 8, 8])
    page = Page(net, server, f"/?sort={sort}")
    assert page.names[0] == "game 1"
    assert page.find(r'<bdi>([^<]*)</bdi> <span class="badge official') == ["game 1"]


def test_a_host_behind_a_router_is_marked_until_its_port_is_forwarded(net, server):
    def marks():
        return Page(net, server).find('class="badge[^>]*>(.*?)<')

    router, master = net.router(), (server.address, server.ports["torque"])
    machine = router.host()
    with closing(Game(machine, master, 28000)) as host:
        host.host()
        net.advance(2)
        assert marks() == []
        net.advance(6)
        assert marks() == ["port closed?"]
        router.forward(28000, machine)
        net.advance(640)
        assert marks() == []


def test_a_private_address_is_shown_and_counted_only_for_local_visitors(net, server):
    publish(server, host=["10.0.0.1", "100.1.0.1"])
    for visitor, servers in (("10.0.0.2", 2), (None, 1), ("10.0.0.3", 2)):
        page = Page(net, server, "/", visitor)
        assert len(page.names) == servers and page.totals[0] == str(servers)


def test_one_unverified_address_takes_only_its_share(net, server):
    loud = Socket(net, server, "ogc")
    for n in range(32):
        loud.send(b"GAME:a%d\t1\tloud %d\tUDP4:3000\t65535\t65535\twait" % (n % 16, n))
    net.advance(1)
    fill(server, 60, players=1, max_players=8)
    page = Page(net, server)
    assert page.totals[:2] == ["92", str(60 + 64)]
    assert sum(name.startswith("loud") for name in page.names) == 4
    last = Page(net, server, "/?page=2").names
    assert sum(name.startswith("loud") for name in last) == 28


@pytest.mark.parametrize(
    ("option", "verified"), [("--trust=100.9.0.1", False), ("--trust=none", True)]
)
def test_a_large_host_that_is_vouched_for_counts_in_full(net, option, verified):
    server = net.serve("--no-potato", option)
    counts = {"players": 100, "max_players": 100, "verified": verified}
    for port in range(1, 7):
        server.registry.publish(listing(host="100.9.0.1", port=port, **counts), 99)
    fill(server, 1, name=b"small")
    page = Page(net, server)
    assert page.totals[1] == "600" and page.names[-1] == "small"


def test_a_count_is_no_more_than_its_limit(net, server):
    Socket(net, server, "ogc").ask(game(players=99999999))
    page = Page(net, server)
    assert " 8 / 8 " in page.text and page.totals[1] == "8"


def again(net, server, page, path="/?"):
    """Ask for the same rows, as the page's script does."""
    (keep,) = page.find('data-keep="(.*?)"')
    return Page(net, server, f"{path}&keep={keep}")


def button(page):
    ((kind, label),) = re.findall('id="tidy" [^>]*class="(.*?)".*?>(.*?)</b', page.html)
    return kind, re.sub("</?span>", "", label)


def test_kept_rows_stay_true_and_in_order_and_new_games_go_last(net, server):
    first, *_ = fill(server, 3, players=1, max_players=2)
    page = Page(net, server, "/?free=1")
    assert button(again(net, server, page, "/?free=1")) == ("unneeded", "Sort again")
    server.registry.remove(first)
    fill(server, 1, first=2, players=2, max_players=2)
    fill(server, 1, first=3, players=5, max_players=8)
    page = again(net, server, page, "/?free=1")
    assert page.names == ["game 1", "game 2", "game 3"] and " 2 / 2 " in page.text
    assert button(page) == ("", "Sort again")


def test_a_full_page_counts_the_games_that_it_has_no_room_for(net, server):
    first, *_ = fill(server, 120)
    page = Page(net, server)
    server.registry.remove(first)
    fill(server, 13, first=120)
    fill(server, 1, b"Doom", first=200)
    later = again(net, server, page, "/?game=tetris")
    assert later.names == page.names[1:] and button(later)[1] == "13 new games"


@pytest.mark.parametrize("keep", ["x", "1,", "1,-2", "9" * 50, "1" + ",1" * 51])
def test_a_bad_list_of_kept_rows_gives_a_sorted_page(net, server, keep):
    fill(server, 2)
    assert Page(net, server, f"/?keep={keep}&zone={keep}").names == ["game 0", "game 1"]


def test_kept_rows_reveal_nothing_that_the_visitor_may_not_see(net, server):
    publish(server, host=["10.0.0.1", "100.1.0.1"], hidden=[False, True])
    assert Page(net, server, "/?keep=0,1,2").names == []


def test_an_unchanged_page_is_not_sent_again(net, server):
    tag = {"If_None_Match": Page(net, server).response.headers["ETag"]}
    assert Page(net, server, **tag).response.status == 304
    fill(server, 1)
    assert Page(net, server, **tag).names == ["game 0"]


def test_protocols_are_named_only_when_there_are_several(net, server):
    fill(server, 2)
    assert Page(net, server).find('protocol">(.*?)<') == []
    fill(server, 1, first=2, protocol="torque")
    assert Page(net, server).find('protocol">(.*?)<') == ["OGC", "OGC", "Torque"]


@pytest.mark.parametrize("field", ["game", "version", "status"])
def test_a_hidden_word_is_blank_wherever_the_list_is_shown(net, server, field):
    server.registry.publish(listing(**{field: b"you idiot"}), 999)
    paths = ["/", "/embed", "/api/games"]
    tags = [get(net, server, path).headers["ETag"] for path in paths]
    server.admin("hide", "*idiot*")
    for path, tag in zip(paths, tags, strict=True):
        body = get(net, server, path, If_None_Match=tag).body
        assert b"game 0" in body and b"idiot" not in body
    assert Page(net, server, "/?q=idiot").names == []
