"""The code in the docs, run as the docs say."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.e2e import chromium
from tests.e2e.chromium import site_of
from tests.e2e.process import Process, eventually

browser, visit = chromium.browser, chromium.visit

NOTE_DRAWN_TEXT = """
    window.drawn = new Set();
    CanvasRenderingContext2D.prototype.fillText = (text) => drawn.add(text);
"""


@pytest.fixture
def examples(tmp_path):
    source = Path(__file__).parents[2] / "docs" / "examples"
    return shutil.copytree(source, tmp_path / "examples")


def python(*arguments, cwd):
    env = os.environ | {"XDG_CACHE_HOME": str(cwd / "cache")}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # A reader has installed only pytest.
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=cwd, env=env, text=True, timeout=60)


@pytest.fixture
def folder(examples, tmp_path):
    """The tutorial's files, where the test's first server runs."""
    return (examples / "coins").rename(tmp_path / "server0")


def shows(tab, pattern):
    """Wait until the tutorial's canvas has had such a text drawn on it."""
    eventually(lambda: re.search(pattern, tab.evaluate("[...drawn].join()")))


def test_the_tutorials_tests(folder):
    assert "2 passed" in python("-m", "pytest", cwd=folder)


def test_the_tutorials_first_part(twistd, folder, examples, visit, keep):
    server = twistd("--potato-world", "coins:Coins")
    tabs = [visit(site_of(server), NOTE_DRAWN_TEXT) for _ in range(2)]
    for tab, nick in zip(tabs, ["Player", "Player-2"], strict=True):
        tab.click("#play")
        shows(tab, f"{nick}: 0")
    tabs[0].keyboard.down("ArrowRight")
    shows(tabs[1], "Player: [1-5]")

    at = ["localhost", server.ports["ogc"]]
    output = python("quick_join.py", *at, "Coins", cwd=examples)
    assert output.startswith("Ada is playing in room ")
    command = [sys.executable, folder / "bot.py", "localhost", server.ports["potato"]]
    env = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    keep(Process(folder / "bot", command, env=env))
    shows(tabs[1], "Bot: [1-5]")


def test_the_tutorials_second_part(twistd, folder, visit):
    first, second = (folder / name / "field.js" for name in ("web", "club-web"))
    assert first.read_text() == second.read_text()
    server = twistd("--potato-world", "club:Club")

    def log_in(tab, nick, password):
        tab.get_by_placeholder("Name").fill(nick)
        tab.get_by_placeholder("Password").fill(password)
        tab.get_by_text("Join").click()

    ada = visit(f"{site_of(server)}/play/", NOTE_DRAWN_TEXT)
    ada.get_by_label("Private room").check()
    log_in(ada, "Ada", "swordfish")
    expect(ada.locator("output")).to_contain_text("#room=")
    bob = visit(ada.locator("output").inner_text().split()[-1])
    log_in(bob, "ada", "trout")
    expect(bob.locator("output")).to_have_text("that name has another password")
    log_in(bob, "Bob", "trout")
    bob.get_by_placeholder("Chat").fill("<b>hello</b>")
    bob.keyboard.press("Enter")
    expect(ada.locator("pre")).to_contain_text("<Bob> <b>hello</b>")

    bob.reload()
    for tab in (bob, ada):
        tab.get_by_role("button", name="Ready").click()
    ada.keyboard.down("ArrowRight")
    expect(bob.locator("pre")).to_contain_text("* Ada banks 1")
    with closing(sqlite3.connect(folder / "accounts.sqlite")) as database:
        scorers = "SELECT name, score FROM accounts WHERE score"
        assert eventually(lambda: database.execute(scorers).fetchall()) == [("Ada", 1)]


def test_the_list_clients(twistd, examples):
    ports = twistd().ports
    output = python(
        "lists.py", "127.0.0.1", ports["ogc"], ports["torque"], cwd=examples
    )
    assert output == "b'Friday'\nb'Saturday'\n"


def test_a_fourth_protocol(twistd, examples, keep):
    env = os.environ | {"PYTHONPATH": str(examples / "beacon")}
    server = twistd("--beacon-port=0", env=env)
    peer, browser = keep(server.udp("beacon")), keep(server.udp("ogc"))
    for datagram in (b"junk", b"HERE Chess Friday club", b"WHO chess"):
        peer.send(datagram)
    assert peer.recv(99) == b"127.0.0.1 %d" % peer.getsockname()[1]
    browser.send(b"LISTGAMES:Chess")
    assert b"\tFriday club\t" in browser.recv(999)
    assert server.metric('refusals_total{protocol="beacon",reason="malformed"}') == 1
    server.stop()
    server.start()
    assert (
        eventually(lambda: server.games("protocol=beacon"))[0]["name"] == "Friday club"
    )
