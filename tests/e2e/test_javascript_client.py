"""gamelobby.js in real Chromium, against real servers."""

import shutil
import zipfile
from pathlib import Path

import pytest

from tests.e2e import chromium
from tests.e2e.chromium import site_of
from tests.e2e.lossy_proxy import LossyProxy
from tests.e2e.process import BIN, Process, Redis, Twistd, eventually, free_port
from tests.support import make_zip, program

browser, visit = chromium.browser, chromium.visit

PRELUDE = """
    window.join = async (...given) => (await import("./gamelobby.js")).join(...given);
    window.sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));
    window.why = (promise) => promise.then(() => "no error", (error) => error.message);
"""
LEVEL = {"Yard/": "", "Yard/Map.TXT": "é" * 999, "Yard/art/map.txt": "deeper"}
SITE_TIMEOUT = 1


def echo_world(folder):
    """Put the world in a server's folder, and return the options that choose it."""
    for name in ("web", "levels"):
        (folder / name).mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("echo_world.py"), folder)
    (folder / "web" / "index.html").write_text("<!doctype html>")
    (folder / "levels" / "yard.zip").write_bytes(make_zip(LEVEL, zipfile.ZIP_DEFLATED))
    return ["--potato-world=echo_world:Echo", "--levels=levels", "--potato-rate=10"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    timeouts = [f"--http-{x}-timeout={SITE_TIMEOUT}" for x in ("header", "stall")]
    with Twistd(folder, *echo_world(folder), *timeouts) as server:
        yield server
    assert "Traceback" not in server.log, server.log


@pytest.fixture
def page(visit, server):
    return visit(f"{site_of(server)}/play/", PRELUDE)


def run(page, body, argument=None):
    return page.evaluate(f"async (given) => {{ {body} }}", argument)


def test_a_level_controls_and_large_states(page):
    script = """
        const ada = await join("../potato", { nick: "Ada", onLevel: () => sleep(0.1) });
        const bob = await join("../potato", { nick: "Bob" });
        ada.control({ up: true });
        while (!ada.state?.held || !ada.roster[bob.id]) await sleep(0.02);
        const { level, state, roster } = ada;
        const seen = {
            level: [level.name, level.members, await level.text("map.txt"), bob.level],
            missing: await why(level.read("nothing")),
            state: [state.held, state.bulk.length, Object.values(roster)],
        };
        await bob.quit();
        while (ada.roster[bob.id]) await sleep(0.02);
        await ada.quit();
        return { ...seen, end: [await why(ada.untilOver()), ada.playing] };
    """
    assert run(page, script) == {
        "level": ["yard", ["Yard/Map.TXT", "Yard/art/map.txt"], "é" * 999, None],
        "missing": "level yard has no nothing",
        "state": [{"up": True}, 20_000, ["Bob"]],
        "end": ["no error", False],
    }


def test_smooth_motion_which_outlasts_the_sites_time_outs(page):
    script = """
        const player = await join("../potato", { resume: 0 });
        const pictures = [];
        await player.untilPlaying();
        for (const end = performance.now() + given * 1000; performance.now() < end; ) {
            const { dots, exact } = player.smooth("x");
            const { moving, still } = Object.fromEntries(dots.map((d) => [d.id, d.x]));
            pictures.push([moving, still, exact]);
            await sleep(0.02);
        }
        const playing = player.playing;
        await player.quit();
        return [playing, pictures];
    """
    playing, pictures = run(page, script, 3 * SITE_TIMEOUT)
    moving, still, exact = zip(*pictures, strict=True)
    assert playing and set(still) == {-1}
    assert list(moving) == sorted(moving)
    assert len(set(moving)) > len(set(exact)) > 1


def test_a_cut_loses_and_repeats_no_message(visit, server, keep):
    proxy = keep(LossyProxy(server.ports["http"]))
    page = visit(f"{site_of(server)}/play/", PRELUDE)
    script = """
        window.heard = [];
        window.player = await join(given, { onMessage: (data) => heard.push(data.n) });
        window.sent = 0;
        const send = () => player.send({ n: sent++, text: "🥔".repeat(99).slice(1) });
        window.sending = setInterval(send, 10);
    """
    run(page, script, f"{proxy.url}/potato")

    def after_some_more(count):
        wanted = page.evaluate(count) + 20
        eventually(lambda: page.evaluate(count) > wanted)

    for _ in range(2):
        after_some_more("heard.length")
        proxy.losing = True
        after_some_more("sent")
        proxy.cut = True
        eventually(lambda: page.evaluate("player.away"))
        proxy.losing = proxy.cut = False
    run(page, "clearInterval(sending); player.send({ n: 'last' })")
    eventually(lambda: page.evaluate("heard.includes('last')"))
    assert page.evaluate("heard") == [*range(page.evaluate("sent")), "last"]
    run(page, "await player.quit()")


def test_refusals_and_a_takeover(page):
    script = """
        const old = await join("../potato");
        const heir = await join("../potato", { ticket: old.ticket });
        const reasons = [
            await why(old.untilOver()),
            await why(join("../potato", { options: { refuse: "not today" } })),
            await why(join("../nothing")),
        ];
        // By now, a client that tried again would have done so.
        await sleep(1.5);
        const after = [heir.id === old.id, heir.playing, old.playing, old.away];
        await heir.quit();
        return [reasons, after];
    """
    reasons, after = run(page, script)
    assert reasons == [
        "this seat was taken over from another window or device",
        "not today",
        f"cannot connect to {page.url.split('/')[2]}",
    ]
    assert after == [True, True, False, False]


def test_a_code_works_at_any_node_and_a_drain_refuses_nobody(
    twistd, visit, keep, tmp_path
):
    redis = keep(Redis(tmp_path / "redis", program("redis-server")))

    def node(number):
        port = free_port()
        site = f"--http-port={port}", f"--site-url=http://localhost:{port}"
        world = echo_world(tmp_path / f"server{number}")
        return twistd(*world, *site, f"--redis={redis.url}", "--potato-rooms=3")

    a, b = node(0), node(1)
    page = visit(f"{site_of(a)}/play/", PRELUDE)
    script = """
        const player = await join(given.at ?? "../potato", { ...given, onLevel() {} });
        await player.untilPlaying();
        return player.room;
    """
    at_a = run(page, script, {})
    at_b = run(page, script, {"at": f"{site_of(b)}/potato"})
    # The directory is at least as quick as the list.
    eventually(lambda: [game["players"] for game in a.games()] == [1, 1])
    assert run(page, script, {"room": at_b}) == at_b != at_a

    # A balancer may give a player who comes back to the other node.
    balancer = keep(LossyProxy(b.ports["http"]))
    joining = (
        "window.player = await join(given, { onMessage: (m) => (window.echo = m) })"
    )
    run(page, joining, f"{balancer.url}/potato")
    eventually(lambda: sum(game["players"] for game in a.games()) == 4)
    balancer.port, balancer.cut = a.ports["http"], True
    eventually(lambda: page.evaluate("player.away"))
    balancer.cut = False
    page.evaluate("player.send('back')")
    assert eventually(lambda: page.evaluate("window.echo ?? player.error")) == "back"

    state = "--state-dir=../gamelobby-state"
    keep(Process(a.folder / "drain", [BIN / "gamelobby", "admin", state, "drain"]))
    a.expect("Draining")
    assert run(page, script, {}) == at_b


def test_which_redirects_are_followed(page):
    """The servers are imitations within the page, so nothing goes to any address."""
    public, other = "203.0.113.7", "198.51.100.1"
    followed = [
        (f"wss://{public}", f"wss://{other}"),
        (f"ws://{public}", f"wss://{other}"),
        (f"ws://{public}", "ws://[2001:db8::1]"),
        ("ws://192.168.0.2", "ws://10.0.0.2"),
        ("ws://localhost", f"ws://{public}"),
    ]
    private = ["localhost", "127.0.0.1", "0x7f.1", "[::1]", "[::ffff:10.0.0.2]"]
    private += ["10.0.0.2", "172.31.0.2", "192.168.0.2", "100.64.0.2", "[fd00::2]"]
    refused = [
        (f"wss://{public}", f"ws://{other}"),
        (f"wss://{public}", f"https://{other}"),
        (f"wss://{public}", "nonsense"),
        ("ws://10.0.0.2", "ws://localhost"),
        *((f"wss://{public}", f"wss://{host}") for host in private),
    ]
    script = """
        const visited = [];
        for (const [first, url] of given) {
            let count = 0;
            window.WebSocket = class {
                constructor() {
                    const data = JSON.stringify({ type: "redirect", url });
                    count += 1;
                    setTimeout(() => this.onmessage({ data }));
                }
                close() {}
            };
            visited.push([await why(join(first)), count]);
        }
        return visited;
    """
    # Each server redirects, so one that is followed shows too that there is one hop.
    reason = "the server's redirect is not safe to follow"
    assert run(page, script, followed) == [[reason, 2]] * len(followed)
    assert run(page, script, refused) == [[reason, 1]] * len(refused)
