"""What views of a long list cost, in work and in memory."""

import sys
import tracemalloc

import pytest

from gamelobby.web._page import _lists
from tests.support import Connection, fill
from tests.web.page.reading import Page


@pytest.fixture
def server(net):
    server = net.serve("--no-potato")
    fill(server, 600)
    return server


def ask(net, server, paths):
    """Send requests so that they all arrive together."""
    connections = [Connection(net, server) for _ in paths]
    for connection, path in zip(connections, paths, strict=True):
        connection.request(path, Connection="close")
    return connections


def test_a_list_is_sorted_once_for_all_until_it_changes(net, server, monkeypatch):
    sorts, sort_key = [], _lists._sort_key
    monkeypatch.setattr(_lists, "_sort_key", lambda *x: sorts.append(x) or sort_key(*x))
    for each in ask(net, server, ["/", "/?q=GAME&page=2", "/embed?free=1"]):
        assert each.response().body.count(b'<tr id="game-') == 50
    fill(server, 1, first=7, name=b"changed", players=1, max_players=8)
    fresh = Page(net, server)
    assert fresh.names[0] == "changed" and len(sorts) == 2


def test_a_failed_sort_spares_the_next(net, server, monkeypatch, log):
    with monkeypatch.context() as patch:
        patch.setattr(_lists, "_sort_key", lambda *_: 1 / 0)
        (failing,) = ask(net, server, ["/"])
        net.until(lambda: failing.closed)
    assert [type(each) for each in log.take_errors()] == [ZeroDivisionError]
    assert len(Page(net, server).names) == 50


@pytest.mark.parametrize("ending", [b"", b", renamed"])
def test_a_search_keeps_no_listing_that_has_been_replaced(net, server, ending):
    name = "A name that no other object holds".encode("ascii")
    unheld = sys.getrefcount(name)
    fill(server, 1, first=7, name=name)
    assert len(Page(net, server, "/?q=other+object").names) == 1
    fill(server, 1, first=7, name=b"".join([name[:1], name[1:], ending]))
    net.advance(5)
    assert sys.getrefcount(name) == unheld


def test_views_at_once_hold_no_copies_of_the_list(net, server):
    fill(server, 600, name="\ufdfa".encode() * 85)  # It normalises to 2,805 bytes.
    Page(net, server, "/?q=warm")
    tracemalloc.start()
    try:
        paths = [f"/?sort=name&page=99&q={'.1.'[: n % 4]}" for n in range(12)]
        waiting = ask(net, server, paths)
        net.until(lambda: all(each.closed for each in waiting))
        received = sum(len(each.received) for each in waiting)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - received < 600 * 2805


def test_one_list_is_sorted_at_a_time_and_each_visitor_gets_their_own(
    net, server, monkeypatch
):
    events, sort = [], _lists.Lists._sort

    def noted(self, view, order):
        events.append("begin")
        yield from sort(self, view, order)
        events.append("end")

    monkeypatch.setattr(_lists.Lists, "_sort", noted)
    rising, falling = ask(net, server, ["/?sort=name", "/?sort=-name"])
    assert b">game 0<" in rising.response().body
    assert b">game 99<" in falling.response().body
    assert events == ["begin", "end"] * 2


def test_a_sort_that_its_visitor_left_is_not_shown_to_the_next(
    net, server, monkeypatch
):
    sort = _lists.Lists._sort

    def abandoned(self, view, order):
        monkeypatch.undo()
        steps = sort(self, view, order)
        yield next(steps)
        leaver.transport.other.protocol.abort()
        yield from steps

    monkeypatch.setattr(_lists.Lists, "_sort", abandoned)
    (leaver,) = ask(net, server, ["/"])
    net.advance(60)
    fill(server, 1, first=600, name=b"new", players=1, max_players=8)
    assert leaver.closed and Page(net, server).names[0] == "new"
