"""From a click on the list's Play button to the racer's first state, in Chromium."""

import statistics

from playwright.sync_api import sync_playwright

from benchmarks.harness import installed

_OFFLINE = ["--disable-background-networking", "--disable-component-update"]
# This runs before each page's own scripts.
_STOPWATCH = """
addEventListener("click", () => (sessionStorage.clicked = Date.now()), true);
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    this.addEventListener("message", ({ data }) => {
      const isState = typeof data !== "string" && new Uint8Array(data)[0] === 1;
      if (isState) window.waited ??= Date.now() - sessionStorage.clicked;
    });
  }
};
"""


def first_state(run):
    work = "From a click on Play to the first state"
    if not installed("chromium"):
        yield work, "skipped: Chromium is not installed", ""
        return
    server, waits = run.twistd(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=installed("chromium"), args=_OFFLINE
        )
        for _ in range(run.size(9, 1)):
            with browser.new_context() as first_visit:
                page = first_visit.new_page()
                page.add_init_script(_STOPWATCH)
                page.goto(f"http://{server.at('http')}/")
                page.click("#play")
                page.wait_for_selector("#dashboard:not([hidden])")
                waits.append(page.evaluate("waited") / 1000)
    yield work, f"{statistics.median(waits):.2f} s", "<= 1 s"
