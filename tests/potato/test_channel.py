import heapq
import itertools
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gamelobby.errors import MalformedDatagram
from gamelobby.potato._outbox import MAX_BACKLOG, Outbox
from gamelobby.potato._records import Message, Quit
from gamelobby.potato._session import FROM_CLIENT, FROM_SERVER, Channel, Cipher
from gamelobby.potato._session import _wire as session
from gamelobby.potato._session._channel import MAX_UNREAD, WINDOW
from gamelobby.tools import Shares


class End(Channel):
    """A channel that is told the time with each call."""

    def __init__(self, kind):
        self.now, self.outbox = 0, Outbox(Shares())
        super().__init__(
            Cipher(b"secret", b"salt", kind), self.outbox, lambda: self.now
        )

    def out(self, now, snapshot=None):
        self.now = now
        return self.datagrams(snapshot)

    def take(self, datagram, now):
        self.now, payload = now, self.open(datagram)
        return payload and self.receive(payload)


def pair():
    return End(FROM_SERVER), End(FROM_CLIENT)


def read(channel):
    return list(iter(channel.next_record, None))


def carry(sender, receiver, now, snapshot=None):
    return [receiver.take(d, now) for d in sender.out(now, snapshot)]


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
                sent[side].append(Message(dice.randbytes(size)))
                end.queue(sent[side][-1])
                size = 254 if side else dice.choice([4, 1158, 1159, 4096])
                snapshot, round_of[side, tick] = numbered(tick, size), (end.round, size)
            for datagram in end.out(now, snapshot):
                assert len(datagram) <= 1200
                if dice.random() < loss or 10 <= tick < 10 + outage:
                    continue
                for _ in range(1 + (dice.random() < duplication)):
                    late = dice.random() * (dice.random() < reordering)
                    heapq.heappush(flying, (now + late, next(order), side, datagram))
        while flying and flying[0][0] <= now:
            _, _, side, datagram = heapq.heappop(flying)
            end = ends[1 - side]
            if (snapshot := end.take(datagram, now)) is not None:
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
    for size in (0, 1, 1158, 1159, 4096):
        assert carry(server, client, 0, bytes(size))[-1] == bytes(size)


def test_a_message_rides_with_the_snapshot_where_it_fits():
    server, _ = pair()
    server.queue(Message(b"hello"))
    assert len(server.out(0, bytes(1000))) == 1
    server.queue(Message(bytes(500)))
    assert len(server.out(0, bytes(1000))) == 2


@pytest.mark.parametrize(("rtt", "first"), [(0.02, 0.09), (0.4, 0.85)])
def test_resending_follows_the_round_trip(rtt, first):
    server, client = pair()
    server.ping()
    client.take(*server.out(0), rtt / 2)
    server.take(*client.out(rtt / 2 + 0.25), rtt + 0.25)
    assert server.rtt == pytest.approx(rtt)
    server.queue(Message(b"lost"))
    times = [n / 100 for n in range(1000) if server.out(1 + n / 100)]
    assert times[1] == pytest.approx(first, abs=0.011)
    assert times[-1] - times[-2] == pytest.approx(1, abs=0.011)


def test_only_what_was_lost_is_sent_again():
    server, client = pair()
    server.queue(Message(bytes(5000)))
    lost, *rest = server.out(0)
    for datagram in rest:
        client.take(datagram, 0)
    carry(client, server, 0)
    assert [client.open(each) for each in server.out(1)] == [client.open(lost)]


def test_the_window_and_the_backlog_are_bounded():
    server, client = pair()
    messages = [numbered(n, 1000) for n in range(2000)]
    for each in messages[:100]:
        server.queue(Message(each))
    assert len(server.out(0)) == len(server.out(5)) == WINDOW
    for each in messages[100:]:
        server.queue(Message(each))
        assert server.outbox.size <= MAX_BACKLOG
    assert server.outbox.overflowed
    server.close(Quit("too slow"))
    records = []
    for now in range(10, 20):
        carry(server, client, now), carry(client, server, now)
        records += read(client)
    *first, last = records
    assert [each.data for each in first] == messages[: len(first)]
    assert last == Quit("too slow") and server.delivered


def test_a_reader_that_is_behind_slows_the_sender_and_loses_nothing():
    server, client = pair()
    for _ in range(20):
        client.queue(Message(bytes(16384)))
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
            session.Piece(0, n, 0, 4, bytes(1158)),
        ):
            server.receive(session.encode_chunk(chunk))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 80_000


def test_snapshot_numbers_wrap():
    _, client = pair()
    numbers = [2**31 - 1, 2**32 - 2, 1, 2**32 - 1, 2]
    pieces = [session.encode_chunk(session.Piece(0, n, 0, 1, b"s")) for n in numbers]
    taken = [client.receive(piece) for piece in pieces]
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
        end.queue(Message(bytes(3000)))
        for now, chunks in enumerate(datagrams):
            try:
                end.receive(chunks)
                read(end)
            except MalformedDatagram:
                pass
            assert all(33 < len(each) <= 1200 for each in end.out(now))


def test_a_malformed_datagram_has_no_effect():
    server, client = pair()
    client.queue(Message(b"hi"))
    with pytest.raises(MalformedDatagram):
        server.receive(server.open(client.out(0)[0]) + b"\xff")
    assert (read(server), server.out(0)) == ([], [])


def test_an_ack_for_segments_that_were_never_sent_is_ignored():
    server, client = pair()
    server.queue(Message(b"lost"))
    server.out(0)
    server.receive(session.encode_chunk(session.Ack(2, 0)))
    carry(server, client, 1)
    assert read(client) == [Message(b"lost")]


def test_when_all_outboxes_hold_too_much_the_fullest_is_thrown_away():
    backlogs = Shares()
    hogs, modest = [Outbox(backlogs) for _ in range(40)], Outbox(backlogs)
    for outbox, count in [(modest, 20), *((hog, 60) for hog in hogs), (modest, 20)]:
        for _ in range(count):
            outbox.add(bytes(16384))
            assert backlogs.total <= 32 * 2**20
    assert len(modest.records) == 40 and 0 < sum(hog.overflowed for hog in hogs) < 10
