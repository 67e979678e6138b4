import heapq
import itertools
import random
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gamelobby.errors import MalformedDatagram
from gamelobby.potato import _session_wire as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._channel import MAX_BACKLOG, MAX_UNREAD, WINDOW, Channel

TOKEN = bytes.fromhex("0123456789abcdef")
TO_SERVER, TO_CLIENT = b"\x80" + TOKEN, b"\x81" + TOKEN


def pair():
    return Channel(session.FROM_SERVER, TOKEN), Channel(session.FROM_CLIENT, TOKEN)


def message(data):
    return session.encode_record(session.Message(data))


def read(channel):
    return list(iter(channel.next_record, None))


def carry(sender, receiver, now, snapshot=None):
    return [receiver.receive(d, now) for d in sender.datagrams(now, snapshot)]


def numbered(number, size):
    return (number.to_bytes(4) * 1024)[: max(4, size)]


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    loss=st.floats(0, 0.5),
    duplication=st.floats(0, 0.3),
    reordering=st.floats(0, 0.5),
    outage=st.integers(0, 60),
)
def test_whatever_the_weather(seed, loss, duplication, reordering, outage):
    """Messages come once and in order; snapshots come whole, newer, in their round."""
    dice, ends, order = random.Random(seed), pair(), itertools.count()
    sent, received, newest, flying, round_of = ([], []), ([], []), [-1, -1], [], {}
    for tick in itertools.count():
        now = tick / 20
        if tick in (25, 50):
            ends[0].round += 1
        if tick in (30, 51):
            ends[1].round += 1
        for side, end in enumerate(ends):
            snapshot = None
            if tick < 80:
                size = dice.choice([0, 1, 30, 30, 1021, 1025, 16384])
                sent[side].append(session.Message(dice.randbytes(size)))
                end.queue(session.encode_record(sent[side][-1]))
                size = 254 if side else dice.choice([4, 1182, 1183, 4096])
                snapshot, round_of[side, tick] = numbered(tick, size), (end.round, size)
            for datagram in end.datagrams(now, snapshot):
                assert len(datagram) <= 1200
                if dice.random() < loss or 10 <= tick < 10 + outage:
                    continue
                for _ in range(1 + (dice.random() < duplication)):
                    late = dice.random() * (dice.random() < reordering)
                    heapq.heappush(flying, (now + late, next(order), side, datagram))
        while flying and flying[0][0] <= now:
            _, _, side, datagram = heapq.heappop(flying)
            end = ends[1 - side]
            if (snapshot := end.receive(datagram, now)) is not None:
                number = int.from_bytes(snapshot[:4])
                round, size = round_of[side, number]
                assert (snapshot, round) == (numbered(number, size), end.round)
                assert number > newest[side]
                newest[side] = number
            received[side].extend(read(end))
        if tick >= 80 and all(end.delivered for end in ends):
            break
        assert tick < 10_000
    assert received == sent


def test_snapshots_get_through_when_nothing_is_lost():
    server, client = pair()
    for size in (0, 1, 1182, 1183, 4096):
        assert carry(server, client, 0, bytes(size))[-1] == bytes(size)
    assert carry(server, client, 0, bytes(4097))[-1] is None
    assert carry(client, server, 0, bytes(255)) == [None]


def test_a_message_rides_with_the_snapshot_where_it_fits():
    server, _ = pair()
    server.queue(message(b"hello"))
    assert len(server.datagrams(0, bytes(1000))) == 1
    server.queue(message(bytes(500)))
    assert len(server.datagrams(0, bytes(1000))) == 2


@pytest.mark.parametrize(("rtt", "first"), [(0.02, 0.09), (0.4, 0.85)])
def test_resending_follows_the_round_trip(rtt, first):
    server, client = pair()
    server.ping()
    client.receive(*server.datagrams(0), rtt / 2)
    server.receive(*client.datagrams(rtt / 2 + 0.25), rtt + 0.25)
    assert server.rtt == pytest.approx(rtt)
    server.queue(message(b"lost"))
    times = [n / 100 for n in range(1000) if server.datagrams(1 + n / 100)]
    assert times[1] == pytest.approx(first, abs=0.011)
    assert times[-1] - times[-2] == pytest.approx(1, abs=0.011)


def test_only_what_was_lost_is_sent_again():
    server, client = pair()
    server.queue(message(bytes(5000)))
    lost, *rest = server.datagrams(0)
    for datagram in rest:
        client.receive(datagram, 0)
    carry(client, server, 0)
    assert server.datagrams(1) == [lost]


def test_the_window_and_the_backlog_are_bounded():
    server, client = pair()
    messages = [numbered(n, 1000) for n in range(2000)]
    for each in messages[:100]:
        server.queue(message(each))
    assert len(server.datagrams(0)) == len(server.datagrams(5)) == WINDOW
    for each in messages[100:]:
        server.queue(message(each))
        assert server.backlog <= MAX_BACKLOG
    assert server.overflowed
    server.close(session.encode_record(wire.Quit("too slow")))
    records = []
    for now in range(10, 20):
        carry(server, client, now), carry(client, server, now)
        records += read(client)
    *first, last = records
    assert [each.data for each in first] == messages[: len(first)]
    assert last == wire.Quit("too slow") and server.delivered


def test_a_reader_that_is_behind_slows_the_sender_and_loses_nothing():
    server, client = pair()
    for _ in range(20):
        client.queue(message(bytes(16384)))
    records = []
    for now in range(100):
        carry(client, server, now), carry(server, client, now)
        assert len(server.unread) <= MAX_UNREAD + WINDOW * 1024
        assert now > 20 or not client.delivered
        records += read(server) if now > 20 else []
    assert len(records) == 20 and client.delivered


def test_a_peer_cannot_make_a_channel_grow():
    server, _ = pair()
    tracemalloc.start()
    for n in range(1, 1500):
        for chunk in (
            session.Segment(n * 7 % 100 + 1, bytes(1024)),
            session.Piece(0, n, 0, 4, bytes(1182)),
        ):
            server.receive(TO_SERVER + session.encode_chunk(chunk), 0)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 80_000


def test_snapshot_numbers_wrap():
    _, client = pair()
    numbers = [2**31 - 1, 2**32 - 2, 1, 2**32 - 1, 2]
    pieces = [session.encode_chunk(session.Piece(0, n, 0, 1, b"s")) for n in numbers]
    taken = [client.receive(TO_CLIENT + piece, 0) for piece in pieces]
    assert taken == [b"s", b"s", b"s", None, b"s"]


U32 = st.integers(0, 40) | st.integers(0, 2**32 - 1)
SMALL = st.integers(0, 5)
CHUNKS = st.lists(
    st.one_of(
        st.builds(session.Ack, U32, U32),
        st.builds(session.Segment, SMALL, st.binary(max_size=40)),
        st.builds(session.Ping, st.integers(0, 2**64 - 1)),
        st.builds(session.Pong, st.integers(0, 2**64 - 1), st.integers(0, 65535)),
        st.builds(session.Piece, SMALL, U32, SMALL, SMALL, st.binary(max_size=300)),
    ).map(session.encode_chunk)
    | st.binary(max_size=12),
    max_size=4,
).map(b"".join)


@given(st.lists(CHUNKS, max_size=8))
def test_any_datagram_is_taken_or_malformed(datagrams):
    for end in pair():
        end.queue(message(bytes(3000)))
        for now, chunks in enumerate(datagrams):
            try:
                end.receive(TO_SERVER + chunks, now)
                read(end)
            except MalformedDatagram:
                pass
            assert all(9 < len(each) <= 1200 for each in end.datagrams(now))


def test_a_malformed_datagram_has_no_effect():
    server, client = pair()
    client.queue(message(b"hi"))
    with pytest.raises(MalformedDatagram):
        server.receive(client.datagrams(0)[0] + b"\xff", 0)
    assert (read(server), server.datagrams(0)) == ([], [])


def test_the_manuals_vectors():
    manual = (Path(__file__).parents[2] / "docs/sessions.rst").read_text()
    blocks = re.findall(r"::\n\n((?:   [0-9a-f]{2}\b.*\n)+)", manual)
    vectors = [bytes.fromhex(re.sub("#.*", "", block)) for block in blocks]
    server, client = pair()
    made = []

    def passes(sender, receiver, now, snapshot=None):
        (datagram,) = sender.datagrams(now, snapshot)
        made.append(datagram)
        return receiver.receive(datagram, now + 0.02)

    for frame in (
        wire.Connect("Ada", "7", "", 60, (("v", "2"),)),
        wire.Accept("Ada", 5, TOKEN.hex(), "K7QX2M", 60),
    ):
        encoded = wire.encode(frame)
        made += [encoded[:-1].rstrip(b"\0") + encoded[-1:]]
    level = session.NewRound(1, "ab" * 32, wire.Level("yard"))
    server.queue(session.encode_record(level))
    passes(server, client, 0)
    assert read(client) == [level]
    server.round = client.round = 1
    client.queue(session.encode_record(session.Loaded(1)))
    client.ping()
    passes(client, server, 1)
    server.queue(message(b"hi"))
    assert passes(server, client, 1.03, b"xyz") == b"xyz"
    assert client.rtt == pytest.approx(0.04)
    assert passes(client, server, 2, b"\1>") == b"\1>"
    server.close(session.encode_record(wire.Quit("bye")))
    passes(server, client, 3)
    assert read(client) == [session.Message(b"hi"), wire.Quit("bye")]
    made.append(session.unknown_token(made[3]))
    assert [each.hex(" ") for each in vectors] == [each.hex(" ") for each in made]
