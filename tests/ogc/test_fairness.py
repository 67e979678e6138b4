"""One address, or a few, can hurt only themselves."""

import random

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby.ogc._feed import CappedFeed
from gamelobby.ogc._watcher import Watcher
from tests.ogc.captures import SENT
from tests.support import Socket, fill, game, listing
from tests.torque.engine import LIST_ALL
from tests.torque.test_server import fill_torque


class Browser(Socket):
    """It keeps its screen as BomberClone does, and notes the most that it held."""

    def __init__(self, net, server, request=SENT["listgames"], address=None):
        super().__init__(net, server, "ogc", address)
        self.screen, self.most = {}, 0
        self.send(request)

    def datagramReceived(self, datagram, addr):
        super().datagramReceived(datagram, addr)
        word, _, fields = datagram.partition(b":")
        id, *rest = fields.split(b"\t")
        if word == b"ENTRY":
            self.screen[id] = rest[5]
        else:
            self.screen.pop(id, None)
        self.most = max(self.most, len(self.screen))


def host(net, server, address, name, title=b"BomberClone", **fields):
    Socket(net, server, "ogc", address, 0).ask(
        game(name, title, b"UDP4:11000", **fields), wait=0.02
    )


def test_two_addresses_cannot_fill_a_small_browser(net):
    server = net.serve("--no-potato")
    early = Browser(net, server)
    for n in range(64):
        host(net, server, f"100.6.6.{n % 2}", b"fake %d" % n)
    for players in (1, 2):
        for n in range(5):
            host(net, server, f"100.1.1.{n}", b"real %d" % n, players=players)
        late = Browser(net, server)
        net.advance(1)
        for browser in (early, late):
            assert sum(b"real" in name for name in browser.screen.values()) == 5
            assert len(browser.screen) == browser.most == 64


def test_a_displaced_games_lost_delentry_is_repeated(net):
    server = net.serve("--no-potato", "--ogc-cap=BomberClone=2")
    for name in (b"first", b"second"):
        host(net, server, "100.6.6.6", name)
    browser = Browser(net, server)
    net.advance(1)
    net.intercept = lambda datagram: datagram.data.startswith(b"DELENTRY")
    host(net, server, "100.1.1.1", b"newcomer")
    net.advance(1)
    net.intercept = lambda datagram: False
    browser.ask(SENT["listgames"], wait=1)
    assert sorted(browser.screen.values()) == [b"first", b"newcomer"]


def test_an_official_game_always_has_a_place(net):
    server = net.serve("--no-potato", "--official=100.7.7.7:11000")
    fill(server, 100, b"BomberClone")
    browser = Browser(net, server)
    host(net, server, "100.7.7.7", b"ours")
    net.advance(1)
    assert b"ours" in browser.screen.values() and browser.most == 64


def test_a_reload_gives_a_waiting_game_an_official_place(net, tmp_path):
    (file := tmp_path / "g.toml").touch()
    server = net.serve("--no-potato", f"--config={file}")
    fill(server, 64, b"BomberClone")
    browser = Browser(net, server)
    host(net, server, "100.7.7.7", b"ours")
    net.advance(1)
    assert b"ours" not in browser.screen.values()
    file.write_text('official = "100.7.7.7:11000"')
    server.admin("reload")
    net.advance(1)
    assert b"ours" in browser.screen.values() and browser.most == 64


@given(
    st.lists(
        st.tuples(st.integers(1, 12), st.sampled_from(["up", "up", "star", "gone"]))
    )
)
def test_a_capped_feed_is_always_full_and_fair(steps):
    feed, known = CappedFeed(b"g", 4), {}
    for id, step in steps:
        origin = "aaaaaabbbccde"[id]
        if step == "gone":
            feed.drop(id)
            known.pop(id, None)
        else:
            known[id] = None if step == "star" else origin
            feed.mention(id, origin, step == "star")
        shown = [known[id] for _, id in feed.listed.since(0)]
        waiting = {owner for id, owner in known.items() if id not in feed.listed}
        assert len(shown) == min(4, len(known))
        for owner in set(shown) - {None}:
            assert None not in waiting
            assert all(shown.count(owner) <= shown.count(w) + 1 for w in waiting)


@pytest.mark.parametrize("seed", range(3))
def test_screens_end_up_true_through_churn_and_a_restart(net, tmp_path, seed):
    options = ("--no-potato", "--ogc-cap=Tetris=4", f"--state-dir={tmp_path}")
    server, dice = net.serve(*options), random.Random(seed)
    capped = Browser(net, server, b"LISTGAMES:Tetris")
    whole = Browser(net, server, b"LISTALL:")
    for step in range(400):
        n, title = dice.randrange(12), dice.choice([b"Tetris", b"Tetris", b"Doom"])
        game = listing(host=f"100.1.1.{max(n, 8)}", port=1 + n, game=title)
        id = server.registry.publish(attrs.evolve(game, name=b"%d" % step), 600)
        if dice.random() < 0.3:
            server.registry.remove(id)
        net.advance(dice.choice([0, 0, 0.05]))
        if step == 300:
            server.stop()
            server = net.serve(*options, address=server.address)
    net.advance(10)
    registry = server.registry
    names = {b"%d" % id: registry.get(id).name for id in registry.ids()}
    assert whole.screen == names and capped.screen.items() <= names.items()
    assert set(map(int, capped.screen)) <= set(registry.ids(b"tetris"))
    assert len(capped.screen) == min(4, len(registry.ids(b"tetris")))
    assert capped.most == 4


def test_an_update_that_no_watcher_holds_wakes_none(net, monkeypatch):
    server = net.serve("--no-potato")
    fill(server, 65, b"BomberClone")
    browsers = [Browser(net, server) for _ in range(20)]
    net.advance(1)
    monkeypatch.setattr(Watcher, "replies", lambda *_: pytest.fail("it was woken"))
    fill(server, 2, b"BomberClone", first=64, players=3)
    net.advance(1)
    assert [len(browser.take()) for browser in browsers] == [64] * 20


@pytest.mark.parametrize("churn", ["updates", "comings and goings"])
def test_a_restless_host_does_not_spend_the_watchers_budgets(net, churn):
    server = net.serve("--no-potato", "--list-burst=16384")
    browser = Browser(net, server, b"LISTALL:")
    for n in range(1000):
        name = b"x" * 20 + (b"%d" % (n % 30 if churn == "updates" else n))
        id = server.registry.publish(listing(name=name, key=name, players=n), 60)
        net.advance(0.01)
        if churn != "updates":
            server.registry.remove(id)
    assert len(browser.take()) < 200
    host(net, server, "100.1.1.1", b"real")
    net.advance(0.2)
    assert b"real" in browser.screen.values()
    net.advance(20)
    assert len(browser.screen) == len(server.registry.ids())


def test_an_address_with_many_watchers_makes_room_for_one_with_none(net):
    server = net.serve("--no-potato", "--ogc-max-watchers=4")
    first = Browser(net, server, b"LISTALL:")
    net.advance(1)
    crowd = [Browser(net, server, b"LISTALL:", "100.6.6.6") for _ in range(8)]
    last = Browser(net, server, b"LISTALL:")
    net.advance(1)
    fill(server, 1)
    net.advance(1)
    assert [len(b.screen) for b in (first, *crowd, last)] == [1] + [0] * 6 + [1] * 3


def test_long_lists_in_progress_leave_room_for_a_newcomer(net):
    server = net.serve("--no-potato", "--list-total-rate=131072")
    fill_torque(server, 1000)
    crowd = [Browser(net, server, b"LISTALL:") for _ in range(64)]
    for _ in range(3):
        net.advance(3)
        assert len(Socket(net, server, "torque").ask(LIST_ALL)) == 6
    assert max(len(browser.screen) for browser in crowd) < 1000
    why = server.admin("why", crowd[0].host)
    assert "the server is sending all that it may" in why and "its budget" not in why


@pytest.mark.parametrize("encoding", ["utf-8", "shift_jis"])
def test_a_name_is_cut_between_characters(net, encoding):
    server = net.serve("--no-potato", f"--text-encoding={encoding}")
    name = "Пятничный сервер для всех"
    host(net, server, None, name.encode(encoding))
    browser = Browser(net, server)
    net.advance(1)
    assert [x.decode(encoding) for x in browser.screen.values()] == [name[:16]]


def test_coming_and_going_does_not_build_a_capped_feed_again(net, monkeypatch):
    server = net.serve("--no-potato")
    server.registry.publish(listing(host="10.0.0.1", game=b"BomberClone"), 60)
    browser = Browser(net, server, address="100.9.9.9")
    assert browser.take(1) == [] == browser.ask(b"LISTQUIT:")
    monkeypatch.setattr(CappedFeed, "__init__", lambda *_: pytest.fail("it was built"))
    assert browser.ask(SENT["listgames"]) == []
