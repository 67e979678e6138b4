"""What surrounds the list: the community's own text, embedding, /why and errors."""

import re
from urllib.parse import urljoin

import pytest
from twisted.application.service import Service
from twisted.web.resource import Resource

from gamelobby.config import PartSettings
from gamelobby.errors import ConfigError
from gamelobby.potato import NEW_PRIVATE_ROOM
from tests.support import TRACK, Socket, fill, game, get, listing
from tests.web.page.reading import Page


def framers(page):
    policy = page.response.headers["Content-Security-Policy"]
    return policy.partition("frame-ancestors ")[2]


def test_the_communitys_text_is_shown_as_text_and_follows_a_reload(net, tmp_path):
    file = tmp_path / "lobby.toml"
    file.write_text("")
    server = net.serve("--no-potato", f"--config={file}")
    fill(server, 2)
    assert "Contact" not in Page(net, server).text
    assert get(net, server, "/api/why").json()["contact"] is None
    file.write_text(
        'official = ["100.1.0.1:5000"]\n[site]\ntitle = "Bombs & <b>Co"\n'
        'message = "<i>Friday: https://example.org/cup"\ncontact = "op@example.org"'
    )
    server.admin("reload")
    page = Page(net, server)
    assert page.find("<title>(.*?)</title>") == ["Games · Bombs & <b>Co"]
    assert "<i>Friday: https://example.org/cup" in page.text
    assert 'href="https://example.org/cup"' in page.html
    assert page.names == ["game 1", "game 0"]
    for path in ("/", "/why", "/nowhere"):
        assert 'href="mailto:op@example.org"' in Page(net, server, path).html
    assert get(net, server, "/api/why").json()["contact"] == "op@example.org"


def test_embed_is_the_list_alone_for_the_named_sites(net):
    sites = "--site-embed=HTTPS://Example.org/", "--site-embed=http://*.example.net:81"
    server = net.serve("--no-potato", *sites)
    fill(server, 1, b"Doom")
    fill(server, 1, first=1)
    page = Page(net, server, "/embed?game=doom")
    assert page.names == ["game 0"] and not re.search("<(form|header|svg)", page.html)
    assert "Show all" not in Page(net, server, "/embed?game=quake").text
    assert "Show all" in Page(net, server, "/?game=quake").text
    assert framers(page) == "https://example.org http://*.example.net:81"
    assert framers(Page(net, server)) == framers(Page(net, server, "/why")) == "'none'"
    assert framers(Page(net, net.serve("--no-potato"), "/embed")) == "'none'"


@pytest.mark.parametrize(
    ("site", "complaint"),
    [
        ("example.org", "does not start with https://"),
        ("https://example.org/forum", "names a page; give https://example.org"),
        ("https://example.org; script-src *", "is not"),
        ("https://bücher.example", "is not"),
    ],
)
def test_a_site_that_no_browser_would_match_is_refused(net, site, complaint):
    with pytest.raises(ConfigError, match=f"--site-embed: .* {complaint}"):
        net.serve(f"--site-embed={site}")


def test_why_puts_problems_first_each_with_its_games_name(net):
    server = net.serve("--no-potato")
    host = Socket(net, server, "ogc")
    refused = ["東京\u3000夜", 'Al\'s "best"', "<b>"]
    for name in (*map(str, range(32)), *refused, "0"):
        host.ask(game(name.encode()))
    page = Page(net, server, "/why", host.host)
    assert page.find('<li class="card (.*?)"') == ["bad"] * 3 + ["good"] * 32
    assert set(page.find("<h2><bdi>(.*?)</bdi>")[:3]) == set(refused)
    assert "<b>" not in page.html
    assert page.find('outcome">[^<]*<bdi>(.*?)</bdi>')[3] == '"0"'


@pytest.mark.parametrize("path", ["/nowhere", "/a/b/", "/levels/missing.zip"])
def test_a_wrong_path_gets_a_page_with_a_way_back(net, path):
    page = Page(net, net.serve("--no-potato"), path)
    here = f"http://localhost/prefix{path}"
    (back,) = page.find('href="([^"]*)">Back to the list')
    (style,) = page.find('rel="stylesheet" href="(.*?)"')
    assert page.response.status == 404
    assert urljoin(here, back) == "http://localhost/prefix/"
    assert urljoin(here, style) == "http://localhost/prefix/static/style.css"


def test_a_banned_visitor_is_shown_the_way_to_why(net):
    server = net.serve("--no-potato", "--ban=100.2.0.1")
    page = Page(net, server, "/", "100.2.0.1")
    assert page.response.status == 403 and 'href="why">Why was I' in page.html
    assert "banned" in Page(net, server, "/why", "100.2.0.1").text


def test_an_empty_list_shows_how_to_point_a_game_here(net):
    server = net.serve("--no-potato", "--ogc-port=1234")
    page = Page(net, server)
    assert f"ogcserver={server.address}:1234" in page.text
    assert 'class="card" open' in page.html


def test_public_rooms_are_shown_and_private_ones_are_not(net):
    server = net.serve("--potato-rooms=3")
    assert "Rooms" not in Page(net, server).text
    net.join(server, "Ada")
    secret = net.join(server, "Bob", room=NEW_PRIVATE_ROOM).room
    (room,) = get(net, server, "/api/rooms").json()["rooms"]
    page = Page(net, server)
    assert f"{room['level']} 1 / 16" in page.text
    assert room["code"] in page.html and secret not in page.html


def test_a_game_whose_only_free_seats_are_private_shows_as_full(net):
    server = net.serve("--potato-rooms=2", "--potato-max-players=2")
    net.join(server, "Ada", room=NEW_PRIVATE_ROOM)
    net.join(server, "Bob")
    assert Page(net, server, "/?free=1").names == ["gamelobby"]
    net.join(server, "Cy")
    net.advance(2)
    page = Page(net, server)
    assert "Full just now" in page.text and " 3 / 3 " in page.text
    assert play_links(page) == [] and Page(net, server, "/?free=1").names == []


def test_a_plugins_own_rooms_are_not_taken_for_potatos(net):
    class Chat:
        name, title, settings = "chat", "Chat", PartSettings

        def makeService(self, settings, lobby):
            lobby.add_api("rooms", lambda: {"topics": []})
            return Service()

    page = Page(net, net.serve("--no-potato", plugins=[Chat()]))
    assert page.response.status == 200 and "Rooms" not in page.text


def test_many_levels_do_not_swamp_the_page_and_can_be_searched(net, tmp_path):
    for n in range(40):
        (tmp_path / f"map{n:02}").mkdir()
        (tmp_path / f"map{n:02}" / "track.toml").write_bytes(TRACK)
    server = net.serve("--no-potato", f"--levels={tmp_path}")
    page = Page(net, server)
    assert len(page.find(r'href="./levels/')) == 24 and "24 of 40" in page.text
    assert Page(net, server, "/?q=MAP39").find('href="./(levels/.*?)"') == [
        "levels/map39.zip"
    ]


class Hosted:
    """A game in the server's process, with whatever rooms a test gives it."""

    name, title, settings = "chess", "Chess", PartSettings

    def __init__(self, in_browser):
        self.in_browser = in_browser
        usual = {"label": "", "level": None, "players": 1, "max_players": 2}
        rooms = [
            {"id": 1, "code": "OPENED", "locked": False, "open": True, "label": "<b>"},
            {"id": 2, "code": "FILLED", "locked": False, "open": False, "players": 2},
            {"id": 3, "code": None, "locked": True, "open": False, "level": "oak"},
        ]
        self.state = {
            "rooms": [usual | x for x in rooms],
            "draining": False,
            "open": True,
        }

    def makeService(self, settings, lobby):
        lobby.registry.publish(listing(host="", game=b"Chess", port=7000), 999)
        lobby.add_api("rooms", lambda: self.state)
        if self.in_browser:
            lobby.add_route("play", Resource())
        return Service()


def play_links(page):
    return page.find(r'href="([^"]*)"[^>]*>Play<')


def test_play_is_offered_for_the_game_and_each_room_that_would_take_a_player(net):
    game, site = Hosted(in_browser=True), "https://example.org/servers"
    server = net.serve("--no-potato", f"--site-url={site}", plugins=[game])
    fill(server, 1)
    page, play = Page(net, server), "./play/"
    assert play_links(page) == [play, f"{play}#room=OPENED", play]
    assert "<b> 1 / 2 Play Room 2 / 2 · full oak 1 / 2 · locked" in page.text
    assert play_links(Page(net, server, "/embed")) == [f"{site}/play/"]
    game.state |= {"draining": True, "open": False}
    game.state["rooms"][0]["open"] = False
    page = Page(net, server, If_None_Match=page.response.headers["ETag"])
    assert play_links(page) == [] and "Closing" in page.text


def test_rooms_that_can_be_entered_come_first(net):
    game = Hosted(in_browser=True)
    game.state["rooms"].reverse()
    page = Page(net, net.serve("--no-potato", plugins=[game]))
    assert page.find('id="room-(.*?)"') == ["1", "3", "2"]


def test_a_game_with_no_page_shows_its_address_and_codes_to_copy(net):
    options = "--no-potato", "--site-url=https://example.org", "--ogc-port=1234"
    page = Page(net, net.serve(*options, plugins=[Hosted(in_browser=False)]))
    assert page.find('way"><code>(.*?)</code>') == ["example.org:7000", "OPENED"]
    assert "ogcserver=example.org:1234" in page.text and "-ogcport 0" in page.text
    assert ">Play<" not in page.html


def test_recent_games_are_those_that_have_left(net):
    server = net.serve("--no-potato")
    fill(server, 1)
    server.registry.publish(listing(1, name=b"<i>Cup", players=5), 60)
    net.advance(300)
    recent = Page(net, server).text.partition("Recent games ")[2]
    assert re.fullmatch(r"<i>Cup Tetris · up to 5 players · [45] minutes ago", recent)
    assert "Recent games" not in Page(net, server, "/?game=doom").text


def test_a_banned_visitor_is_told_so_in_the_frame(net):
    server = net.serve("--ban=100.2.0.1", "--site-embed=https://example.org")
    page = Page(net, server, "/embed", "100.2.0.1")
    assert framers(page) == "https://example.org" and "is banned" in page.text
    assert page.find('<a href="(.*?)" target="_blank"') == ["why"]
