"""/moderate on a phone, in real Chromium."""

import pytest
from playwright.sync_api import expect

from tests.e2e import chromium
from tests.e2e.process import BIN, Process, free_port
from tests.e2e.test_admin import tell
from tests.support import game

NASTY = "<img src=x onerror=a()> [clan] " + "W" * 30

browser = chromium.browser


@pytest.fixture
def phone(browser):
    size = {"width": 360, "height": 700}
    with browser.new_context(
        viewport=size, has_touch=True, is_mobile=True, ignore_https_errors=True
    ) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def admin(server, *words):
    return tell(server.folder / "gamelobby-state", *words)


def tap(page, name):
    page.get_by_role("button", name=name, exact=True).tap()


def test_a_friend_moderates_through_nginx_under_a_sub_path(
    behind_nginx, phone, keep, tmp_path
):
    server, nginx = behind_nginx("--deny-game=Spam", prefix="/servers")
    keep(server.udp("ogc", "127.0.0.2")).send(game(NASTY.encode()))
    keep(server.udp("ogc", "127.0.0.3")).send(game(b"Bob's"))
    keep(server.udp("ogc", "127.0.0.4")).send(game(b"Lost", b"Spam"))
    bots = [BIN / "gamelobby", "bots", server.at("potato"), "--count=1", "--cache=."]
    keep(Process(tmp_path / "bots", [*bots, "--seconds=100"]))
    server.expect("joined")
    phone.goto(link := admin(server, "invite", "Ada"))
    preview, outcome = phone.locator("#preview"), phone.locator("#outcome")

    tap(phone, f"Hide {NASTY}")
    expect(preview).to_contain_text(f'would remove listing 2: "{NASTY}"')
    assert "hidden:" not in admin(server, "status")
    tap(phone, "Hide")
    expect(outcome).to_contain_text(f'hid "{NASTY}"')
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    assert phone.locator("main img").count() == 0
    tap(phone, f"Undo {NASTY}")
    expect(outcome).to_contain_text("unhid")

    tap(phone, "Ban Bob's")
    phone.get_by_label("Reason").fill("spam")
    tap(phone, "Ban")
    expect(outcome).to_contain_text("banned 127.0.0.3/32 (spam) until")
    phone.get_by_text("Earlier games").tap()
    expect(phone.locator("#recent li")).to_contain_text(["Bob's"])
    tap(phone, "Undo 127.0.0.3/32")
    expect(outcome).to_have_text("unbanned 127.0.0.3/32")

    phone.locator("#players summary").tap()
    phone.locator("#players").get_by_text("Kick").tap()
    tap(phone, "Kick")
    expect(outcome).to_contain_text("kicked")

    phone.get_by_role("searchbox").fill("lost")
    expect(phone.get_by_text("has denied the game Spam")).to_be_visible()
    expect(phone.locator("#games li")).to_have_count(0)

    assert server.log.count("Moderator Ada: ") == 5
    logs = server.log + nginx.log + (nginx.folder / "access.log").read_text()
    assert "POST /servers/moderate" in logs and link.partition("#")[2] not in logs
    assert phone.context.storage_state() == {"cookies": [], "origins": []}
    assert phone.evaluate("sessionStorage.length") == 0


def test_a_refused_act_cannot_be_confirmed_and_a_withdrawn_link_shows_nothing(
    twistd, phone
):
    port = free_port()
    server = twistd(f"--http-port={port}", f"--site-url=http://localhost:{port}")
    link = admin(server, "invite", "Ada")
    phone.goto(link.partition("#")[0])
    expect(phone.locator("#outcome")).to_contain_text("open the whole link")
    phone.goto(link)
    tap(phone, "Ban an address")
    phone.get_by_label("Address", exact=True).fill("100.1.0.0/16")
    expect(phone.locator("#preview")).to_contain_text("only the operator")
    expect(phone.locator("#confirm")).to_be_disabled()
    tap(phone, "Cancel")
    admin(server, "uninvite", "Ada")
    tap(phone, "Refresh")
    expect(phone.locator("#outcome")).to_contain_text("this link is not valid")
    expect(phone.locator("#view")).to_be_hidden()
