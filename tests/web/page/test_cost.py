"""What views of a long list cost, in work and in memory."""

import sys
import tracemalloc

import pytest
from twisted.internet.task import deferLater

from gamelobby.web._page import _search, _searcher
from tests.support import Connection, fill
from tests.web.page.reading import Page


@pytest.fixture
def server(net):
    server = net.serve("--no-potato")
    fill(server, 600)
    return server


@pytest.fixture
def searches(monkeypatch, net):
    """Make each search take a second, and record the words of those that are run."""
    run, words = _searcher.Searcher._run, []

    def recording(self, search):
        words.append(b" ".join(search.words).decode())
        yield deferLater(net.host(), 1)
        return (yield from run(self, search))

    monkeypatch.setattr(_searcher.Searcher, "_run", recording)
    return words


def ask(net, server, paths, address=None):
    """Send requests so that they all arrive together."""
    connections = [Connection(net, server, address) for _ in paths]
    for connection, path in zip(connections, paths, strict=True):
        connection.request(path, Connection="close")
    return connections


def test_a_search_is_run_once_until_the_list_changes(net, server, searches):
    for each in ask(net, server, ["/?q=game", "/?q=GAME&page=2", "/embed?q=game"]):
        assert each.response().body.count(b'<tr id="game-') == 50
    assert Page(net, server, "/?q=game").names[0] == "game 0"
    assert searches == ["game"]
    fill(server, 1, first=7, name=b"game changed", players=1, max_players=8)
    assert Page(net, server, "/?q=game").names[0] == "game changed"


def test_addresses_take_turns_at_searching(net, server, searches):
    polite = Connection(net, server)
    greedy = ask(net, server, [f"/?q=x{n}" for n in range(10)], "100.9.0.1")
    net.until(lambda: searches)
    polite.request("/?q=polite", Connection="close")
    assert [each.response().status for each in (polite, *greedy)] == [200] * 11
    assert searches.index("polite") <= 2


def test_a_newcomer_goes_ahead_of_addresses_that_keep_searching(net, server, searches):
    polite = Connection(net, server)
    for host in range(8):
        ask(net, server, [f"/?q=x{host}.{n}" for n in range(3)], f"100.9.0.{host}")
    net.until(lambda: len(searches) == 10)
    polite.request("/?q=polite", Connection="close").response()
    net.advance(20)
    assert searches.index("polite") == 10 and len(searches) == 25


def test_a_false_forwarding_header_earns_no_second_turn(net, server, searches):
    polite, (first, second) = (
        Connection(net, server),
        [Connection(net, server, "100.9.0.1") for _ in range(2)],
    )
    first.request("/?q=first")
    net.until(lambda: searches)
    second.request("/?q=second", X_Forwarded_For="100.1.1.1")
    net.advance(0.2)
    polite.request("/?q=polite")
    net.advance(4)
    assert searches == ["first", "polite", "second"]


def test_nothing_is_searched_for_a_visitor_who_has_left(net, server, searches):
    ask(net, server, [f"/?q=x{n}" for n in range(10)], "100.9.0.1")
    net.advance(0.5)
    server.admin("ban", "100.9.0.1")
    assert Page(net, server, "/?q=599").names == ["game 599"]
    assert len(searches) == 2


def test_a_failed_search_spares_the_next(net, server, monkeypatch, log):
    with monkeypatch.context() as patch:
        patch.setattr(_search, "_matches", lambda *_: 1 / 0)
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
