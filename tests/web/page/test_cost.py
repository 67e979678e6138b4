"""What views of a long list cost, in work and in memory."""

import sys
import tracemalloc

import pytest
from twisted.internet.task import deferLater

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


def test_a_long_list_is_sorted_once_for_all_and_at_most_once_a_second(
    net, server, monkeypatch
):
    sorts, sort_key = [], _lists._sort_key
    monkeypatch.setattr(_lists, "_sort_key", lambda *x: sorts.append(x) or sort_key(*x))
    for each in ask(net, server, ["/", "/?q=GAME&page=2", "/embed?free=1"]):
        assert each.response().body.count(b'<tr id="game-') == 50
    fill(server, 1, first=7, name=b"changed", players=1, max_players=8)
    stale = Page(net, server)
    assert stale.names[7] == "changed" and len(sorts) == 1
    net.advance(1)
    fresh = Page(net, server, If_None_Match=stale.response.headers["ETag"])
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


def test_nothing_is_kept_or_sorted_for_visitors_who_have_left(net, server, monkeypatch):
    sorts, sort = [], _lists.Lists._sort

    def slow(self, view, order):
        sorts.append(order)
        yield deferLater(net.host(), 1)
        return (yield from sort(self, view, order))

    monkeypatch.setattr(_lists.Lists, "_sort", slow)
    leavers = ask(net, server, ["/?sort=name", "/?sort=game", "/?sort=status"])
    net.advance(0.5)
    for each in leavers:
        each.transport.abortConnection()
    assert len(Page(net, server).names) == 50 and sorts == ["name", "players"]
