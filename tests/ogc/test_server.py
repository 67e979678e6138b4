import pytest

from tests.ogc.captures import ACCEPTED, SENT
from tests.support import Socket, fill, game, games, listing


@pytest.fixture
def server(net):
    return net.serve("--no-potato")


@pytest.fixture
def sock(net, server):
    return lambda *where: Socket(net, server, "ogc", *where)


def ids(datagrams, word=b"ENTRY:"):
    return [
        int(d[len(word) :].split(b"\t")[0]) for d in datagrams if d.startswith(word)
    ]


def test_bomberclone_gets_what_it_accepts(sock):
    host, browser = sock("127.0.0.1", 12000), sock("127.0.0.1", 12003)
    assert [len(probe) for probe in host.ask(SENT["game_wait"])] == [66]
    assert browser.ask(SENT["listgames"]) == [ACCEPTED["entry"]]
    host.send(SENT["game_running"])
    assert browser.take(0.1) == [ACCEPTED["entry"].replace(b"wait\t1", b"runnin\t3")]
    host.send(SENT["game_running"])
    assert browser.take(0.1) == []
    assert host.ask(SENT["quit_from_host"]) == []
    assert browser.take() == [ACCEPTED["delentry"]]


def test_ipv6_has_no_brackets_and_a_mapped_address_is_ipv4(sock):
    sock("::1", 12000).ask(SENT["game_ipv6"])
    sock("::ffff:100.1.2.3").ask(SENT["game_wait"])
    six, four = sock("::1").ask(SENT["listgames"])
    assert six == ACCEPTED["entry_ipv6"]
    assert four.startswith(b"ENTRY:2\t100.1.2.3\t")


@pytest.mark.parametrize("name", [name for name in SENT if name.startswith("game_")])
def test_every_captured_game_is_listed_under_a_name(sock, name):
    sock().ask(SENT[name])
    (entry,) = sock().ask(b"LISTGAMES:bomberCLONE\r\n")
    assert entry.split(b"\t")[6] == (SENT[name].split(b"\t")[2] or b"Unnamed game")


@pytest.mark.parametrize(
    "nettype", [b"TCP4:7", b"TCP6:7", b"UDP4:7", b"UDP6:7", b"IPv4", b"IPv6"]
)
def test_nettypes(sock, nettype):
    sock(None, 9).ask(game(nettype=nettype))
    fields = sock().ask(b"LISTALL:")[0].split(b"\t")
    assert (fields[2], fields[5]) == (b"7" if b":" in nettype else b"9", nettype[:4])


def test_a_neighbours_bare_quit_leaves_the_game(sock, server):
    sock("100.1.1.1").ask(SENT["game_wait"])
    sock("100.1.1.1").ask(SENT["quit_from_non_host"])
    assert server.registry.ids() == [1]


def test_a_game_belongs_to_the_socket_that_last_announced_it(sock, server):
    first, second = sock("100.1.1.1"), sock("100.1.1.1")
    first.ask(game(nettype=b"UDP4:7"))
    first.ask(game(nettype=b"TCP4:7"))
    second.ask(game(nettype=b"UDP4:7", title=b"TETRIS"))
    first.ask(b"QUIT:")
    assert server.registry.ids() == [1]
    second.ask(b"QUIT:")
    assert server.registry.ids() == []


def test_a_named_quit_works_from_any_port_of_that_address_only(sock, server):
    host = sock("2001:db8::1")
    host.ask(game(b"a"))
    host.ask(game(b"b"))
    sock("2001:db8::2").ask(b"QUIT:Tetris\ta")
    sock("2001:db8::1").ask(b"QUIT:tetris\tb")
    assert server.registry.ids() == [1]


def test_quit_leaves_other_protocols_alone(sock, server):
    server.registry.publish(listing(protocol="other", host="100.1.1.1", data=b"9"), 60)
    sock("100.1.1.1", 9).ask(b"QUIT:")
    assert server.registry.ids() == [1]


def test_a_game_expires_on_time_and_watchers_hear(net, sock):
    host, browser = sock(), sock()
    host.ask(game())
    net.advance(1000)
    host.ask(game(), wait=1500)
    assert ids(browser.ask(b"LISTALL:", wait=299.9)) == [1]
    assert browser.take(0.2) == [b"DELENTRY:1"]


def test_a_watch_lasts_ten_minutes_or_until_listquit(net, sock):
    host, stays, leaves, other = sock(), sock(), sock(), sock()
    other.send(b"LISTGAMES:Other")
    leaves.send(b"LISTALL:")
    leaves.send(b"LISTQUIT:")
    stays.ask(b"LISTGAMES:Tetris", wait=599)
    host.ask(game(), wait=2)
    host.ask(game(b"too late"))
    assert (ids(stays.take()), leaves.take(), other.take()) == ([1], [], [])


def test_a_long_list_is_paced(server, sock):
    listed = fill(server, 1000)
    browser = sock()
    browser.send(b"LISTALL:")
    bursts = [browser.take(0.1) for _ in range(30)]
    assert max(map(len, bursts)) <= 96
    assert [id for burst in bursts for id in ids(burst)] == listed


def test_asking_again_does_not_keep_a_slow_list_from_its_end(net):
    server = net.serve("--no-potato", "--list-burst=2048")
    listed = fill(server, 400)
    browser = Socket(net, server, "ogc")
    received = [id for _ in range(20) for id in ids(browser.ask(b"LISTALL:", wait=1))]
    assert received[:400] == listed


def test_changes_during_a_list_leave_the_browser_right(server, sock):
    listed = fill(server, 500)
    browser = sock()
    received = browser.ask(b"LISTGAMES:Tetris")
    for id in (listed[0], listed[-1]):
        server.registry.remove(id)
    fill(server, 3, first=1, players=5)
    fill(server, 1, first=4, title=b"Other")
    table = {}
    for datagram in received + browser.take(5):
        word, _, fields = datagram.partition(b":")
        id, *rest = fields.split(b"\t")
        table[int(id)] = int(rest[-2]) if word == b"ENTRY" else None
    held = {id: players for id, players in table.items() if players is not None}
    registry = server.registry
    assert held == {id: registry.get(id).players for id in registry.ids(b"tetris")}


def test_bomberclone_never_holds_more_than_64(server, sock):
    listed = fill(server, 100, b"BomberClone")
    browser = sock()
    assert ids(browser.ask(SENT["listgames"], wait=1)) == listed[:64]
    fill(server, 40, b"BomberClone", first=63, players=2)
    assert ids(browser.take(1)) == [listed[63]]
    server.registry.remove(listed[99])
    server.registry.remove(listed[0])
    gone, replacement = browser.take(1)
    assert gone == b"DELENTRY:%d" % listed[0]
    again = browser.ask(SENT["listgames"], wait=1)
    assert again[0] == gone
    assert ids(again) == listed[1:64] + ids([replacement])


def test_other_games_can_be_capped(net):
    server = net.serve("--ogc-cap", "Tetris=3")
    fill(server, 5)
    assert len(Socket(net, server, "ogc").ask(b"LISTGAMES:tetris")) == 3


def test_a_lost_delentry_is_repeated_three_times(server, sock):
    (id,) = fill(server, 1)
    browser = sock()
    browser.ask(b"LISTALL:")
    server.registry.remove(id)
    browser.take(1)
    repeats = [browser.ask(b"LISTALL:", wait=30) for _ in range(5)]
    assert repeats == [[b"DELENTRY:1"]] * 3 + [[]] * 2


def test_other_protocols_text_cannot_break_an_entry(server, sock):
    text = b"a\tb\nc\0" + b"x" * 200
    server.registry.publish(
        listing(protocol="torque", game=text, name=text, status=text, version=text), 60
    )
    name = b"a b c " + b"x" * 25
    assert sock().ask(b"LISTALL:") == [
        b"ENTRY:1\t100.1.0.0\t5000\t%b\t%b\tUDP4\t%b\ta b c \t0\t0"
        % (name, name[:12], name)
    ]


def test_odd_bytes_are_kept_for_ogc_and_replaced_for_json(net, server, sock):
    sock().ask(game(b"Caf\xe9\xff"))
    assert b"\tCaf\xe9\xff\t" in sock().ask(b"LISTALL:")[0]
    assert games(net, server)[0]["name"] == "Caf\ufffd\ufffd"


def test_the_oldest_watcher_makes_room(net):
    server = net.serve("--no-potato", "--ogc-max-watchers", "10")
    crowd = [Socket(net, server, "ogc", "100.9.9.9") for _ in range(9)]
    others = [Socket(net, server, "ogc") for _ in range(3)]
    for browser in crowd + others:
        browser.ask(b"LISTALL:")
    fill(server, 1)
    assert [len(b.take(0.1)) for b in crowd + others] == [0, 0] + [1] * 10


def test_an_evicted_bomberclone_is_still_held_to_64(net):
    server = net.serve("--no-potato", "--ogc-max-watchers=1")
    listed = fill(server, 100, b"BomberClone")
    evicted, other = (Socket(net, server, "ogc") for _ in range(2))
    for browser in (evicted, other):
        browser.ask(SENT["listgames"], wait=1)
    fill(server, 20, b"BomberClone", players=2)
    server.registry.remove(listed[30])
    again = evicted.ask(SENT["listgames"], wait=1)
    assert ids(again, b"DELENTRY:") == [listed[30]]
    assert sorted(ids(again)) == listed[:30] + listed[31:65]


def test_a_reload_reaches_the_watchers_settings(net, tmp_path):
    file = tmp_path / "g.toml"
    file.write_text("")
    server = net.serve("--no-potato", f"--config={file}")
    file.write_text("[ogc]\nwatch = 5")
    server.admin("reload")
    browser = Socket(net, server, "ogc")
    browser.ask(b"LISTALL:", wait=6)
    fill(server, 1)
    assert browser.take(1) == []


def test_no_delentry_names_a_game_that_the_asker_cannot_see(server, sock):
    outsider, neighbour = sock("100.9.9.9"), sock("192.168.1.9")
    id = server.registry.publish(listing(host="192.168.1.2"), 60)
    for browser in (outsider, neighbour):
        browser.ask(b"LISTALL:")
    server.registry.remove(id)
    assert (outsider.take(1), neighbour.take()) == ([], [b"DELENTRY:1"])
