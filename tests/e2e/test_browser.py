"""The page in real Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.process import eventually
from tests.support import game, program

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
NASTY = b"<img src=x onerror=a()>\x1b"

expect.set_options(timeout=20_000)


@pytest.fixture
def server(twistd):
    return twistd("--no-potato")


@pytest.fixture
def visit(server):
    executable, errors = program("chromium"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)

        def visit(**options):
            page = browser.new_context(**options).new_page()
            page.on("pageerror", errors.append)
            page.on("console", lambda m: "Security" in m.text and errors.append(m.text))
            page.on(
                "request", lambda r: server.at("http") in r.url or errors.append(r.url)
            )
            page.goto(f"http://{server.at('http')}/")
            return page

        yield visit
        browser.close()
    assert errors == []


def test_the_page_is_live_through_a_restart_and_text_stays_text(server, visit, keep):
    host = keep(server.udp("ogc"))
    host.send(game(NASTY, NASTY))
    page = visit()
    names = page.locator("tbody .name")
    expect(names).to_have_text(["<img src=x onerror=a()>\ufffd"])
    host.send(game(NASTY + b"2", players=2))
    expect(names).to_have_text(
        ["<img src=x onerror=a()>\ufffd2", "<img src=x onerror=a()>\ufffd"]
    )
    assert page.locator("main img").count() == 0
    server.stop()
    expect(page.locator("#state")).to_have_text("reconnecting")
    server.start()
    host.send(b"QUIT:")
    expect(page.get_by_text("Nothing is listed yet")).to_be_visible()
    expect(page.get_by_text(f"ogcserver={server.at('ogc')}")).to_be_visible()


def test_search_and_copy_by_keyboard_while_the_list_changes(server, visit, keep):
    host = keep(server.udp("ogc"))
    for name in (b"Alpha", b"Beta"):
        host.send(game(name, nettype=b"UDP4:5000"))
    page = visit(permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("searchbox").press_sequentially("bet")
    expect(page.locator("tbody .name")).to_have_text(["Beta"])
    page.get_by_role("button", name="Copy").focus()
    host.send(game(b"Beta", nettype=b"UDP4:5000", players=7))
    expect(page.locator("tbody .players")).to_have_text("7 / 8")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "127.0.0.1:5000"


def test_on_a_phone_without_script(server, visit, keep):
    host = keep(server.udp("ogc"))
    host.send(game(b"W" * 200, b"W" * 200, players=5))
    host.send(game(b"Alpha"))
    page = visit(java_script_enabled=False, viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Name").click()
    expect(page.locator("tbody .name").first).to_have_text("Alpha")
    page.get_by_role("combobox").select_option("Tetris")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody .name")).to_have_text(["Alpha"])


def test_the_chosen_game_stays_chosen_through_updates(server, visit, keep):
    host = keep(server.udp("ogc"))
    host.send(game(b"Alice", b"Doom"))
    host.send(game(b"Bob", b"Quake"))
    page = visit()
    menu, names = page.get_by_role("combobox"), page.locator("tbody .name")
    host.send(game(b"Carol", b"Tetris"))
    expect(names).to_have_count(3)
    expect(menu).to_have_value("")
    menu.select_option("Doom")
    page.get_by_role("searchbox").press_sequentially("ali", delay=600)
    expect(names).to_have_text(["Alice"])
    expect(menu).to_have_value("Doom")


def test_a_hidden_tab_gives_up_its_stream_and_catches_up_later(server, visit, keep):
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
    eventually(lambda: server.metric("http_event_streams") == 0)
    keep(server.udp("ogc")).send(game())
    set_hidden(False)
    expect(page.locator("tbody .name")).to_have_text(["Alice"])
