"""The racer's page in real Chromium."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.e2e import chromium
from tests.e2e.chromium import site_of
from tests.e2e.lossy_proxy import LossyProxy
from tests.e2e.process import BIN, Process

browser, visit = chromium.browser, chromium.visit

# On a road this wide, a short run straight ahead passes every point.
DASH = "laps = 1\nwidth = 200\npoints = [[400, 400], [600, 400], [390, 400]]"
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True}
NASTY = "<img src onerror=a>"


@pytest.fixture
def short(tmp_path):
    """The options for a short race, whose results stay."""
    (tmp_path / "levels" / "dash").mkdir(parents=True)
    (tmp_path / "levels" / "dash" / "track.toml").write_text(DASH)
    levels = f"--levels={tmp_path / 'levels'}"
    return [levels, "--potato-level=dash", "--world-pause=99", "--potato-rate=20"]


def test_a_browser_races_a_bot_and_reloads(twistd, short, visit, keep, tmp_path):
    server = twistd(*short)
    page = visit(site_of(server))
    page.click("#play")
    expect(page.locator("#lap")).to_have_text("1/1")
    nick = page.locator("#driver").inner_text()
    command = [BIN / "gamelobby", "bots", server.at("potato"), "--count=1"]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    keep(Process(tmp_path / "bot", command, env=env))
    expect(page.locator("#standings li").first).to_have_text("1bot1")
    expect(page.locator("#caption")).to_contain_text("s to finish")

    page.keyboard.down("w")
    expect(page.locator("#verdict")).to_have_text("You came 2nd")
    expect(page.locator("#places .name")).to_have_text(["bot1", nick])
    best = page.locator("#best").inner_text()
    assert re.fullmatch(r"0:\d\d\.\d\d", best)

    page.reload()
    expect(page.locator("#verdict")).to_have_text("You came 2nd")
    expect(page.locator("#best")).to_have_text(best)
    expect(page.locator("#standings .name")).to_have_text(["bot1", nick])


def test_friends_race_behind_nginx_under_a_sub_path(behind_nginx, short, visit):
    _, nginx = behind_nginx(*short, prefix="/servers")
    # On plain HTTP, a page has no clipboard API.
    ada = visit(f"{nginx.url}/play", "delete Navigator.prototype.clipboard")
    ada.click("#open-menu")
    public = ada.locator("#code").inner_text()
    ada.fill("#nick", NASTY)
    ada.click("#race-friends")
    expect(ada.locator("#code")).not_to_have_text(re.compile(f"^({public})?$"))
    ada.click("#copy")
    expect(ada.locator("#copy")).to_have_text("Copied")
    ada.context.grant_permissions(["clipboard-read"])
    other = ada.context.new_page()
    other.goto(f"{nginx.url}/play/")
    link = other.evaluate("navigator.clipboard.readText()")
    assert link == ada.url and link.startswith(f"{nginx.url}/play/#room=")
    # A new tab has the nick but no ticket, so it gets a public room.
    expect(other.locator("#standings .name")).to_have_text([NASTY])
    other.close()

    bob = visit(link, **PHONE)
    bob.click("#open-menu")
    bob.fill("#nick", "Bob")
    bob.click("#rename")
    expect(bob.locator("#standings .name")).to_have_text([NASTY, "Bob"])
    go = bob.get_by_text("Go", exact=True).bounding_box()
    thumb = {"x": go["x"] + 20, "y": go["y"] + 20}
    bob.context.new_cdp_session(bob).send(
        "Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [thumb]}
    )
    expect(bob.locator("#banner")).to_have_text("1st!")


def test_the_page_says_what_has_gone_wrong(twistd, short, visit, keep):
    server = twistd(*short)
    proxy = keep(LossyProxy(server.ports["http"]))
    page = visit(f"{proxy.url}/play/#room=222222")
    trouble = page.locator("#trouble")
    expect(trouble).to_have_text("Could not join: there is no room with that code.")
    page.keyboard.press("Escape")
    page.click("#race-now")
    expect(page.locator("#place")).to_have_text("1/1")

    proxy.cut = True
    expect(page.locator("#link")).to_contain_text("The connection is down")
    proxy.cut = False
    expect(page.locator("#link")).to_be_hidden()

    # A window that a page opens has a copy of its storage, as a duplicated tab has.
    with page.expect_popup() as opened:
        page.evaluate("void open(location)")
    expect(trouble).to_contain_text("this seat was taken over from another window")
    page.click("#take-back")
    expect(opened.value.locator("#trouble")).to_contain_text("taken over")
    expect(page.locator("#menu")).to_be_hidden()
    expect(page.locator("#place")).to_have_text("1/1")
