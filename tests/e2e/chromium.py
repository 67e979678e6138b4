"""Fixtures for playing in real Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import program

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
_LOCAL = r"https?://(127\.0\.0\.1|localhost):"

expect.set_options(timeout=20_000)


def site_of(server):
    return f"http://localhost:{server.ports['http']}"


@pytest.fixture(scope="module")
def browser():
    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Open a URL as a new visitor. An error in a script fails the test."""
    contexts, errors = [], []

    def note(message):
        # The browser reports each failed connection too, which some tests cause.
        if message.type == "error" and not re.match(
            "Failed to|WebSocket", message.text
        ):
            errors.append(message.text)

    def visit(url, first_script="", **options):
        # A small window is less to draw.
        options.setdefault("viewport", {"width": 760, "height": 560})
        contexts.append(browser.new_context(ignore_https_errors=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("console", note)
        page.on("request", lambda r: re.match(_LOCAL, r.url) or errors.append(r.url))
        if first_script:
            page.add_init_script(first_script)
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert errors == []
