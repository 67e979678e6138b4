"""The WebSocket's messages, its limits, and the files for browsers."""

import itertools
import random
import struct
import zlib
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport
from websockets.frames import Frame, Opcode

from benchmarks import browsers
from gamelobby.potato._websocket._connection import Connection
from tests.potato.arena import Arena, play
from tests.potato.links import WebSocket
from tests.support import get, metric, reasons, simulated


def serve(net, *options, world=None):
    return net.serve("--potato-rate=20", *options, world=world or Arena())


@pytest.fixture
def server(net):
    return serve(net)


def records(messages, kind):
    return [x for x in messages if isinstance(x, dict) and x["type"] == kind]


def test_a_whole_conversation(net, server):
    bob, socket = play(net, server, "bob"), WebSocket(net, server)
    accept, level = socket.ask(
        {"type": "connect", "nick": "Ada", "options": {"v": "2"}}
    )
    assert accept == {
        "type": "accept",
        "id": 2,
        "nick": "Ada",
        "room": bob.room,
        "ticket": ANY,
        "resume": 0,
        "encoding": "bytes",
        "session": "",
    }
    assert level == {
        "type": "level",
        "round": 1,
        "name": "raceway",
        "sha256": bob.level.sha256,
        "mirror": "",
        "port": 28080,
    }
    match = server.rooms[0].match
    match.state = b"view"
    join, first, second, *_ = socket.ask({"type": "ready", "round": 1})
    assert join == {"type": "join", "id": 1, "nick": "bob"}
    (kind, time), (_, later) = (struct.unpack("<Bd4x", x) for x in (first, second))
    assert (kind, first[9:], later - time) == (1, b"view", pytest.approx(0.05))
    match.state = bytes(5000)
    socket.send(b"\3left")
    heard = socket.ask(b"\4hello")
    assert b"\4hello" in heard and match.players[2] == [(b"left".ljust(253, b"\0"), 1)]
    assert (heard[-1][0], zlib.decompress(heard[-1][9:])) == (2, bytes(5000))
    assert records(socket.take(4), "ack")[-1] == {
        "type": "ack",
        "received": 3,
        "rtt": ANY,
    }
    socket.ask({"type": "quit"})
    assert socket.lost and list(server.rooms[0].guests) == [1]


def test_a_request_that_is_no_upgrade_is_told_so(net, server):
    response = get(net, server, "/potato")
    assert response.status == 426 and b"Upgrade header" in response.body


def test_a_connection_outlasts_the_sites_time_outs_and_limits(net):
    server = serve(net, "--http-max-address-connections=2", "--http-stall-timeout=1")
    host = net.host()
    sockets = [WebSocket(net, server, host).play() for _ in range(6)]
    net.advance(70)
    assert len(server.rooms[0].guests) == 6 and not any(x.lost for x in sockets)


def test_a_connection_that_never_joins_is_closed(net, server):
    socket = WebSocket(net, server)
    net.advance(9.9)
    assert not socket.lost
    net.advance(0.5)
    assert socket.lost


def test_connections_are_limited_for_each_address(net, server):
    host = net.host()
    sockets = [
        WebSocket(net, server, host) for _ in range(40) if not net.advance(0.005)
    ]
    net.advance(0.1)
    assert [each.status for each in sockets] == [101] * 32 + [429] * 8
    assert reasons(net, server, host.address) == ["too-many-attempts"]
    assert (
        metric(net, server, 'gamelobby_potato_websockets_total{outcome="refused"}') == 8
    )
    play(net, server, link="websocket")


def test_a_visitor_is_known_by_its_true_address(net):
    server = serve(net, "--http-proxy=100.9.9.9", "--ban=100.2.2.2")
    proxy = net.host("100.9.9.9")
    socket = WebSocket(net, server, proxy, {"X-Forwarded-For": "100.1.1.1"}).play()
    assert server.rooms[0].guests[socket.id].host == "100.1.1.1"
    banned = WebSocket(net, server, proxy, {"X-Forwarded-For": "100.2.2.2"})
    net.advance(0.2)
    assert banned.status == 403


@pytest.mark.parametrize(
    "first",
    [
        b"",
        b"\4message",
        b"\3input",
        {"type": "ack", "received": 0},
        b"[" * 16000,
        {"type": "ready", "round": 1},
        {"type": "connect", "nick": 7},
        {"type": "connect", "resume": -1},
        {"type": "connect", "options": {"a": 1}},
        {"type": "connect", "options": {"a": "x" * 4096}},
    ],
    ids=range(10),
)
def test_a_wrong_request_is_answered_and_closed(net, server, first):
    socket = WebSocket(net, server)
    (quit,) = socket.ask(first)
    assert quit["reason"].startswith("this client broke the protocol") and socket.lost


def test_a_message_is_refused_by_its_length_before_it_is_read(net, server):
    socket = WebSocket(net, server).play(resume=60)
    socket.transport.write(b"\x82\xff" + (2**40).to_bytes(8) + bytes(4))
    net.advance(0.5)
    assert socket.lost and server.rooms == []


def test_a_message_may_come_in_fragments(net, server):
    socket = WebSocket(net, server).play()
    socket.core.send_binary(b"\4hel", fin=False)
    socket.core.send_continuation(b"lo", fin=True)
    assert b"\4hello" in socket.ask(b"\3")


def test_a_flood_of_frames_is_slowed(net, server):
    socket = WebSocket(net, server).play()
    for _ in range(3000):
        socket.send(b"\3")
    assert b"\4last" not in socket.ask(b"\4last", wait=4.5)
    assert b"\4last" in socket.take(0.7)


def test_a_client_that_never_reads_gets_no_queue_of_states_and_times_out(net, server):
    other, deaf = play(net, server), WebSocket(net, server).play()
    server.rooms[0].match.state = random.Random(1).randbytes(4000)
    deaf.transport.pauseProducing()
    for _ in range(12):
        deaf.ask(b"\3still here", wait=1)
    held = deaf.transport.other
    assert len(held.dataBuffer) + held._tempDataLen < 70_000
    net.advance(6)
    assert list(server.rooms[0].guests) == [other.id] and other.playing
    net.advance(15)
    assert not held.connected


@pytest.mark.parametrize(("resume", "call"), [(0, "exit raw"), (60, "away raw")])
def test_a_cut_is_noticed_at_once(net, server, resume, call):
    socket = WebSocket(net, server).play(resume=resume)
    handler = server.rooms[0].handler
    socket.transport.abortConnection()
    net.advance(0.3)
    assert handler.calls[2] == call


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"session": "guess"}, "no longer knows"), ({"received": 99}, "impossible")],
)
def test_a_wrong_resume_costs_the_seat_nothing(net, server, change, reason):
    socket = WebSocket(net, server).play(resume=60)
    request = {"type": "resume", "session": socket.accept["session"], "received": 2}
    (quit,) = WebSocket(net, server).ask(request | change)
    assert reason in quit["reason"] and not socket.lost
    assert WebSocket(net, server).ask(request)[0]["received"] == 2 and socket.lost


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_no_message_is_lost_or_repeated_however_the_connection_is_cut(seed):
    dice = random.Random(seed)
    with simulated(seed, latency=0.04) as net:
        server = serve(net, "--no-ogc", "--no-torque")
        ada, sent = play(net, server, link="websocket", resume=60), []
        net.bandwidth = 200_000
        for _ in range(60):
            sent.append(dice.randbytes(dice.choice([0, 9, 9, 9, 2000, 16384])))
            ada.send(sent[-1])
            net.advance(dice.uniform(0, 0.2))
            if dice.random() < 0.15 and (near := ada._link.connection.transport):
                dice.choice([near, near.other]).abortConnection()
        net.until(lambda: len(ada.inbox) >= len(sent))
        assert ada.inbox == sent


MESSAGES = st.binary(max_size=20) | st.fixed_dictionaries(
    {"type": st.sampled_from(["connect", "ready", "ack", "resume", "quit", "accept"])},
    optional={
        key: st.integers(-1, 3) | st.text(max_size=3) | st.none()
        for key in ("nick", "room", "round", "received", "session", "resume", "ticket")
    },
)


@settings(max_examples=40)
@given(st.booleans(), st.lists(st.tuples(st.booleans(), MESSAGES), max_size=6))
def test_anything_at_any_stage_costs_only_its_sender(joined, traffic):
    with simulated() as net:
        server = serve(net, "--no-ogc", "--no-torque")
        other, socket = WebSocket(net, server).play(), WebSocket(net, server)
        socket.play(resume=5) if joined else net.advance(0.1)
        for unframed, message in traffic:
            if unframed and isinstance(message, bytes):
                socket.transport.write(message)
            else:
                socket.ask(message, wait=0.06)
        assert b"\4fine" in other.ask(b"\4fine")
        socket.transport.abortConnection()


@pytest.fixture
def pages(net, tmp_path):
    folder = tmp_path / "web"
    for name in ("index.html", "a/b.js", ".env", ".git/HEAD", "rules.PY", "x.toml"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"# {name}")
    (folder / "link.txt").symlink_to(folder / "index.html")
    (folder / "linked").symlink_to(folder / "a")
    world = Arena()
    world.web = folder
    ours = [f"--config={folder}/x.toml", f"--state-dir={folder}/state"]
    return serve(net, *ours, world=world)


def test_a_worlds_pages(net, pages):
    page = get(net, pages, "/play/")
    assert (page.body, page.headers["content-type"]) == (
        b"# index.html",
        "text/html; charset=utf-8",
    )
    assert page.headers["content-security-policy"].startswith("script-src 'self' ")
    assert get(net, pages, "/play").headers["location"] == "play/"
    again = get(net, pages, "/play/", **{"If-None-Match": page.headers["etag"]})
    assert again.status == 304
    for path in ("/play/a/b.js", "/play/gamelobby.js", "/gamelobby.js"):
        script = get(net, pages, path)
        assert "javascript" in script.headers["content-type"]
        assert script.headers["access-control-allow-origin"] == "*"


def test_what_is_not_served_of_a_worlds_folder(net, pages):
    hidden = [
        ".env",
        ".git/HEAD",
        "rules.PY",
        "x.toml",
        "state/state.sqlite",
        "link.txt",
        "linked/b.js",
        "a",
        "a/",
        "%00",
        "../web/index.html",
        "..%2fweb%2findex.html",
        "a//b.js",
        "%ff",
    ]
    statuses = {path: get(net, pages, f"/play/{path}").status for path in hidden}
    assert statuses == dict.fromkeys(hidden, 404)
    assert get(net, pages, "/play/" + "x" * 300).status == 404


def test_a_world_without_pages_has_no_play(net, server):
    assert get(net, server, "/play/").status == 404


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 125, 126, 600]), st.booleans()), max_size=6
    ),
    st.lists(st.integers(1, 140), min_size=1),
)
def test_messages_are_whole_however_the_bytes_are_cut(shapes, cuts):
    stream, sent, heard = b"", [], []
    for size, in_fragments in shapes:
        # Its bytes look like short frames, should the parser lose its place.
        sent.append(data := (b"\x82\x80" * 300)[:size])
        if in_fragments:
            stream += Frame(Opcode.BINARY, b"", fin=False).serialize(mask=True)
        kind = Opcode.CONT if in_fragments else Opcode.BINARY
        stream += browsers.frame(data, kind)
    connection = Connection(Clock())
    connection.makeConnection(StringTransport())
    connection.on_message = heard.append
    for cut in itertools.cycle(cuts):
        connection.dataReceived(stream[:cut])
        if not (stream := stream[cut:]):
            break
    assert heard == sent
