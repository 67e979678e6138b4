import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby.errors import MalformedDatagram
from gamelobby.potato import _wire as wire
from tests.potato.raw import PING, PONG, frame


def test_one_frame_by_hand():
    literal = b"\x21\x02Bob\x007" + bytes(248) + b"\x6d"
    assert wire.encode(wire.Accept("Bob", 7)) == literal


@pytest.mark.parametrize(
    ("message", "datagram"),
    [
        (wire.Ping(b"\0a".ljust(253, b"\0")), frame(0x01, b"\0a")),
        (wire.Pong(b"\xff" * 253), frame(0x02, b"\xff" * 253)),
        (wire.Connect("Zoë"), frame(0x10, "Zoë".encode())),
        (wire.Ready("a"), frame(0x11, b"a")),
        (wire.Ready("", "b"), frame(0x11, b"", b"b")),
        (wire.Quit(), frame(0x12)),
        (wire.Level("a", "80"), frame(0x20, b"a", b"80")),
        (wire.Accept("a", 1), frame(0x21, b"a", b"1")),
        (wire.Join("a", 20), frame(0x22, b"a", b"20")),
        (wire.Part(3), frame(0x23, b"3")),
        (wire.Controller(b"1\x002".ljust(253, b"\0"), 2), frame(0x30, b"1", b"2")),
        (wire.GameState(bytes(253)), frame(0x40, b"")),
    ],
)
def test_all_eleven_commands(message, datagram):
    assert wire.encode(message) == datagram
    assert wire.decode(datagram) == message


def test_surplus_arguments_are_ignored():
    assert wire.decode(frame(0x10, b"a", b"b", b"c")) == wire.Connect("a")


@pytest.mark.parametrize(
    "datagram",
    [
        frame(1)[:-1],
        frame(1) + b"\0",
        frame(1)[:-1] + b"\2",
        frame(3),
        frame(0x23, b"x"),
    ],
)
def test_malformed(datagram):
    with pytest.raises(MalformedDatagram):
        wire.decode(datagram)


def test_data_is_never_cut():
    with pytest.raises(ValueError, match="254 bytes"):
        wire.encode(wire.GameState(bytes(254)))


@given(st.binary(min_size=255, max_size=255) | st.just(b"\xff" * 255))
def test_the_checksum_is_the_sum(start):
    assert wire.checksum(start) == sum(start) % 256


FRAMES = st.builds(frame, st.sampled_from([*wire.Command, 0]), st.binary(max_size=253))


@given(FRAMES)
def test_any_frame_is_its_commands_message_or_malformed(datagram):
    try:
        message = wire.decode(datagram)
    except MalformedDatagram:
        return
    assert type(message).__name__.upper() == wire.Command(datagram[0]).name


@given(st.binary(max_size=253))
def test_a_pong_made_from_the_frame_has_the_right_checksum(data):
    assert wire.pong(frame(PING, data)) == frame(PONG, data)
