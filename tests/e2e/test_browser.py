"""The page in real Chromium. One browser and one server serve all these tests."""

import json
import re
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.e2e import chromium
from tests.e2e.process import BIN, Process, Twistd, eventually
from tests.support import game

EXAMPLE = "https://lobby.example.org"
LOCAL = r"https?://(127\.0\.0\.1|localhost):"
NASTY = b"<img src=x onerror=a()>\x1b"
MANUAL = Path(__file__).parents[2] / "docs" / "page.rst"
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True}
# The page waits a second between its requests, which the tests need not sit through.
HURRY = """{
  const wait = setTimeout;
  setTimeout = (then, ms) => wait(then, ms === 1000 ? 200 : ms);
}"""

browser = chromium.browser


@pytest.fixture(scope="module")
def community():
    """A site of someone else's, whose page is whatever its ``html`` is set to."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(site.html.encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        site.url = f"http://127.0.0.1:{site.server_port}"
        Thread(target=site.serve_forever, daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory, community):
    options = "--no-potato", f"--site-embed={community.url}"
    with Twistd(tmp_path_factory.mktemp("server"), *options) as server:
        yield server
    assert "Traceback" not in server.log, server.log


@pytest.fixture
def host(server):
    """A socket that announces games, all of which are gone after the test."""
    with server.udp("ogc") as host:
        yield host
        host.send(b"QUIT:")
    eventually(lambda: not server.games())


@pytest.fixture
def announce(server, host):
    """List a game at port 5000 + *n*, and wait until the server has it."""

    def announce(n, players=1, title=b"Tetris", name=None, status=b"wait"):
        name = name or b"game %d" % n
        host.send(game(name, title, b"UDP4:%d" % (5000 + n), players, status))
        eventually(
            lambda: (
                (5000 + n, players)
                in [(each["port"], each["players"]) for each in server.games()]
            )
        )

    return announce


@pytest.fixture
def crowd(host, announce):
    """More games than fit on a page."""
    for n in range(54):
        host.send(game(b"game %d" % n, nettype=b"UDP4:%d" % (5000 + n)))
    announce(54)


@pytest.fixture
def visit(browser, server):
    contexts, errors = [], []

    def visit(url=None, prepare=lambda page: page.add_init_script(HURRY), **options):
        permissions = ["clipboard-read", "clipboard-write"]
        contexts.append(browser.new_context(permissions=permissions, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda m: "Security" in m.text and errors.append(m.text))
        page.on("request", lambda r: re.match(LOCAL, r.url) or errors.append(r.url))
        prepare(page)
        page.goto(url or f"http://{server.at('http')}/")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert errors == []


def names(page):
    return page.locator("tbody .name bdi")


def row(page, n):
    return page.locator("tbody tr", has_text=f":{5000 + n}")


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def expect_order(page, *numbers):
    expect(names(page)).to_have_text([f"game {n}" for n in numbers])


def test_the_page_is_live_through_a_restart_and_text_stays_text(server, visit, host):
    host.send(game(NASTY, NASTY))
    page = visit()
    shown = "<img src=x onerror=a()>\ufffd"
    expect(names(page)).to_have_text([shown])
    host.send(game(NASTY + b"2", players=2))
    expect(names(page)).to_have_text([shown, shown + "2"])
    assert page.locator("main img").count() == 0
    server.stop()
    expect(page.locator("#state")).to_have_text("reconnecting")
    server.start()
    host.send(b"QUIT:")
    expect(page.locator("tbody .players")).to_have_text(["gone"] * 2)
    page.get_by_role("button", name="Sort again").click()
    expect(page.get_by_text("Nothing is listed yet")).to_be_visible()
    expect(page.locator("#state")).to_have_text("live")


def test_rows_stay_true_and_in_place_under_the_mouse_until_it_asks(
    server, visit, announce
):
    with server.udp("ogc") as leaver:
        leaver.send(game(b"game 0", nettype=b"UDP4:5000", players=7))
        announce(1, players=3)
        announce(2, players=2)
        page = visit()
        button = row(page, 2).get_by_role("button")
        button.hover()
        place = button.bounding_box()
        page.mouse.down()
        leaver.send(b"QUIT:")
    announce(1, players=1, status=b"a long status " * 9)
    announce(3, players=8)
    announce(2, players=6)
    expect(page.locator("tbody .players")).to_have_text(
        ["gone", "1 / 8", "6 / 8", "8 / 8"]
    )
    expect_order(page, 0, 1, 2, 3)
    assert button.bounding_box() == place
    page.mouse.up()
    expect(button).to_have_text("Copied")
    assert clipboard(page) == "127.0.0.1:5002"
    page.get_by_role("button", name="Sort again").click()
    expect_order(page, 3, 2, 1)
    expect(page.get_by_role("button", name="Sort again")).to_be_hidden()


def test_the_focus_and_a_selection_stay_with_games_that_sort_to_the_next_page(
    visit, announce, crowd
):
    announce(100, players=5)
    announce(101, players=4)
    page = visit()
    row(page, 100).get_by_role("button").focus()
    row(page, 101).locator("code").evaluate("x => getSelection().selectAllChildren(x)")
    for n in (100, 101, 102, 103):
        announce(n, players=0)
    expect(page.locator("#tidy")).to_have_text("2 new games")
    expect(row(page, 101).locator(".players")).to_have_text("0 / 8")
    assert page.evaluate("String(getSelection())") == "127.0.0.1:5101"
    page.keyboard.press("Enter")
    expect(row(page, 100).get_by_role("button")).to_have_text("Copied")
    assert clipboard(page) == "127.0.0.1:5100"

    page.get_by_role("link", name="Next").press("Enter")
    expect_order(page, *range(50, 55), 100, 101, 102, 103)
    expect(page.locator("#list")).to_be_focused()
    place = page.get_by_role("link", name="Previous").bounding_box()
    announce(104)
    expect(names(page).last).to_have_text("game 104")
    assert page.get_by_role("link", name="Previous").bounding_box() == place


def test_on_a_phone_a_tap_copies_what_it_was_aimed_at(visit, announce, crowd):
    page = visit(**PHONE)
    for target in page.locator("a, button, select, label, summary, [name=q]").all()[
        :20
    ]:
        box = target.bounding_box()
        assert min(box["width"], box["height"]) >= 44, target.inner_text()
    aim = row(page, 0).get_by_role("button").bounding_box()
    announce(100, players=8)
    announce(1, players=7)
    expect(page.locator("#tidy")).to_have_text("1 new game")
    expect(row(page, 1).locator(".players")).to_have_text("7 / 8")
    page.touchscreen.tap(aim["x"] + 20, aim["y"] + 20)
    expect(page.get_by_text("Copied")).to_be_visible()
    assert clipboard(page) == "127.0.0.1:5000"
    row(page, 40).scroll_into_view_if_needed()
    expect(page.locator("#tidy")).to_be_in_viewport(ratio=1)
    page.locator("#tidy").tap()
    expect(names(page).first).to_have_text("game 100")
    expect(names(page).first).to_be_in_viewport()


def test_an_unattended_page_tidies_itself(visit, announce):
    announce(0)
    page = visit(prepare=lambda page: page.clock.install())
    announce(1, players=8)
    expect_order(page, 0, 1)
    page.clock.fast_forward(100_000)
    page.mouse.move(5, 5)
    page.clock.fast_forward(100_000)
    announce(2, players=4)
    expect_order(page, 0, 1, 2)
    page.clock.fast_forward(30_000)
    expect_order(page, 1, 2, 0)


def test_the_menus_counts_follow_while_it_has_the_focus(visit, announce):
    announce(0)
    page = visit()
    page.get_by_role("combobox").focus()
    page.keyboard.press("ArrowDown")
    expect(page).to_have_url(re.compile("game=Tetris"))
    announce(1)
    expect(page.locator("option:checked")).to_have_text("Tetris (2)")


@pytest.mark.parametrize("width", [390, 720, 1000])
def test_the_layout_is_whole_from_the_start_and_hides_no_text(visit, announce, width):
    announce(0, name=b"A long name " * 20, status=b"A long status " * 10)
    size = {"viewport": {"width": width, "height": 700}}
    plain, page = visit(java_script_enabled=False, **size), visit(**size)
    expect(page.locator("#state")).to_have_text("live")
    assert (
        plain.locator("#rows").bounding_box()["y"]
        == page.locator("#rows").bounding_box()["y"]
    )
    assert row(page, 0).evaluate("x => x.scrollHeight - x.clientHeight") == 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for column in ("name", "game", "status", "players") if width > 700 else ():
        heading, cell = page.locator(f"table .{column}").all()
        assert heading.bounding_box()["x"] == cell.bounding_box()["x"]


def test_the_charts_are_in_the_readers_time(visit):
    def ticks(zone):
        page = visit(timezone_id=zone)
        expect(page.locator("figcaption").first).to_contain_text("your time")
        return page.locator("svg text", has_text="12:00").get_attribute("x")

    assert abs(int(ticks("UTC")) - int(ticks("Asia/Kolkata"))) > 90


def test_search_filters_and_sort_all_hold_on_a_slow_link(visit, announce):
    announce(0, 5, b"Doom", b"Red b")
    announce(1, 1, b"Doom", b"Red a")
    announce(2, 8, b"Doom", b"Red and full")
    announce(3, 1, b"Doom", b"Blue")
    announce(4, 1, b"Quake", b"Red c")
    page = visit()
    expect(page.locator("#state")).to_have_text("live")
    link = page.context.new_cdp_session(page)
    link.send("Network.enable")
    speed = {"downloadThroughput": -1, "uploadThroughput": -1, "offline": False}
    link.send("Network.emulateNetworkConditions", {"latency": 300, **speed})
    search, menu = page.get_by_role("searchbox"), page.get_by_role("combobox")
    search.press_sequentially("red")
    menu.select_option("Doom")
    announce(5, 1, b"Abuse")
    page.get_by_label("Has room").check()
    page.get_by_role("link", name="Name").click()
    expect(names(page)).to_have_text(["Red a", "Red b"])
    expect(menu).to_have_value("Doom")
    page.go_back()
    expect(names(page)).to_have_text(["Red b", "Red a"])
    page.evaluate("history.go(-2)")
    expect(names(page)).to_have_count(4)
    expect(search).to_have_value("red")
    expect(menu).to_have_value("")
    page.go_back()
    expect(search).to_have_value("")
    expect(names(page)).to_have_count(6)


def test_what_is_typed_before_the_script_arrives_is_searched_for(visit, announce):
    announce(0)
    announce(1)

    def type_first(route):
        route.request.frame.get_by_role("searchbox").fill("5001")
        route.continue_()

    page = visit(prepare=lambda page: page.route("**/live.js", type_first))
    expect_order(page, 1)


def test_a_connection_that_dies_silently_is_noticed(server, visit, host):
    page = visit(prepare=lambda page: page.clock.install())
    expect(page.locator("#state")).to_have_text("live")
    server.process.send_signal(signal.SIGSTOP)
    try:
        host.send(game())
        eventually(
            lambda: (
                page.clock.fast_forward(16_000)
                or page.inner_text("#state") == "reconnecting"
            )
        )
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#state")).to_have_text("live")
    expect(names(page)).to_have_text(["Alice"])


def test_on_a_phone_without_script(visit, announce):
    announce(0, 5, b"W" * 200, b"W" * 200)
    announce(1, name=b"Alpha")
    announce(2, 8, name=b"Full")
    page = visit(java_script_enabled=False, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Name").click()
    expect(names(page).first).to_have_text("Alpha")
    page.get_by_role("combobox").select_option("Tetris")
    page.get_by_label("Has room").check()
    page.get_by_role("button", name="Search").click()
    expect(names(page)).to_have_text(["Alpha"])


def test_the_manuals_snippet_shows_a_live_list_on_another_site(
    server, community, visit, announce
):
    announce(0, title=b"BomberClone")
    announce(1)
    snippet = re.search("<iframe.*</iframe>", MANUAL.read_text(), re.S)[0]
    ours = f"http://{server.at('http')}"
    assert snippet.count(EXAMPLE) == 1
    community.html = snippet.replace(EXAMPLE, ours)
    page = visit(community.url)
    frame = page.frame_locator("iframe")
    announce(2, 5, b"BomberClone")
    expect_order(frame, 0, 2)
    expect(frame.locator("#state")).to_be_in_viewport()
    frame.get_by_role("link", name="Address").click()
    frame.locator("[aria-sort=ascending]").get_by_role("link").click()
    expect_order(frame, 2, 0)
    row(frame, 2).get_by_role("button").click()
    expect(frame.get_by_text("Copied")).to_be_visible()
    assert clipboard(page) == "127.0.0.1:5002"
    server.admin("ban", "127.0.0.1")
    try:
        expect(frame.get_by_text("address is banned")).to_be_in_viewport()
    finally:
        server.admin("unban", "127.0.0.1")


def test_direction_marks_leave_their_neighbours_in_place(visit, announce):
    announce(0, title="שלום\u200f".encode())
    title, version = visit().locator("td.game > *").all()
    assert title.bounding_box()["x"] < version.bounding_box()["x"]


def test_a_hidden_tab_stops_asking_and_catches_up_later(visit, announce):
    page = visit()

    def set_hidden(hidden):
        page.evaluate(
            """hidden => {
              const property = {value: hidden, configurable: true};
              Object.defineProperty(document, "hidden", property);
              document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    expect(page.locator("#state")).to_have_text("live")
    set_hidden(True)
    expect(page.locator("#state")).to_have_text("paused")
    announce(0)
    set_hidden(False)
    expect_order(page, 0)


def test_a_stranger_behind_nginx_under_a_path_sees_a_live_page_with_rooms(
    behind_nginx, visit, keep
):
    server, nginx = behind_nginx("--public-address=100.2.2.2", prefix="/servers")
    page = visit(nginx.url + "/", ignore_https_errors=True)
    with server.udp("ogc") as host:
        host.send(game(nettype=b"UDP4:5000"))
    expect(row(page, 0).locator("code")).to_have_text("100.2.2.2:5000")
    expect(page.locator("#state")).to_have_text("live")
    expect(page.locator("#how")).to_contain_text("ogcserver=localhost:")
    with page.expect_download() as download:
        page.locator("#levels a").first.click()
    assert download.value.url.startswith(nginx.url + "/levels/")

    def run(*words):
        keep(Process(server.folder / words[0], [BIN / "gamelobby", *words]))

    run("bots", server.at("potato"), "--count=1")
    room = page.locator("#rooms li")
    expect(room.locator(".players")).to_have_text("1 / 16")
    (known,) = json.loads(nginx.get("/api/rooms"))["rooms"]
    invitation = f"./play/#room={known['code']}"
    expect(room.get_by_role("link", name="Play")).to_have_attribute("href", invitation)
    assert page.locator("#play").evaluate("x => x.href") == f"{nginx.url}/play/"
    assert page.request.get(f"{nginx.url}/play/").ok
    run("admin", "drain", "--state-dir=../gamelobby-state")
    expect(room.locator(".players")).to_have_text(re.compile("closing|closed"))
    expect(page.get_by_role("link", name="Play", exact=True)).to_have_count(0)
