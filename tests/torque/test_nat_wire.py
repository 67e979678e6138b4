"""The codec of NAT traversal, beside datagrams that OpenMBU sent or accepted."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby.errors import MalformedDatagram
from gamelobby.torque.nat import _wire as wire
from tests.torque.openmbu import GAME_INFO_BODY, PING_BODY, packed, unpacked

HOST, PLAYER = ("203.0.113.10", 32000), ("203.0.113.20", 37128)
PING = wire.ProxyRequest(wire.Question.PING, HOST, 0x10003)
GAME_INFO = wire.ProxyRequest(wire.Question.GAME_INFO, HOST, 0x10004)
SENT = {
    "3a cb00710a 007d 00 03000100": PING,
    "3e cb00710a 007d 00 04000100": GAME_INFO,
    "2e cb00710a 007d": wire.JoinRequest(HOST),
    "32 08da": wire.Acceptance(0xDA08),
    "42 cb00710a f211": wire.RelayRequest(("203.0.113.10", 4594)),
    "4a 06 313233343536": wire.InviteRequest(b"123456"),
}
SOCKETS = st.tuples(st.ip_addresses(v=4).map(str), st.integers(0, 65535))


@pytest.mark.parametrize("text", SENT)
def test_what_the_engine_sent(text):
    datagram = bytes.fromhex(text)
    assert wire.decode(datagram) == wire.decode(datagram + bytes(99)) == SENT[text]
    for length in range(len(datagram)):
        with pytest.raises(MalformedDatagram):
            wire.decode(datagram[:length])


def test_only_answers_in_a_bit_stream_are_for_askers():
    datagram = bytes.fromhex("1000b1922c5d08ac8aa4621c0000001c000000160700001238d506")
    assert wire.decode(datagram) == wire.HostAnswer(14, 0x5D2C92B1, PING_BODY)
    assert wire.decode(b"\x10\2" + datagram[2:]) is None


@pytest.mark.parametrize(
    ("datagram", "text"),
    [
        (wire.question(wire.Question.PING, 0x5D2C92B1), "0e 00 b1922c5d"),
        (wire.question(wire.Question.GAME_INFO, 0x9A1DB80B), "12 00 0bb81d9a"),
        (
            wire.proxy_response(PING, PING_BODY),
            "3c 0000000000 cb00710a 007d 10 00 03000100" + PING_BODY.hex(),
        ),
        (
            wire.proxy_response(GAME_INFO, GAME_INFO_BODY),
            "40 0000000000 cb00710a 007d 14 00 04000100" + GAME_INFO_BODY.hex(),
        ),
        (wire.guest_is_coming(0xDA08, PLAYER), "30 0000000000 08da 01 cb007114 0891"),
        (wire.punch_this_host(HOST), "34 0000000000 01 cb00710a 007d"),
        (wire.join_refused(wire.Refusal.UNKNOWN_HOST), "38 0000000000 00"),
        (wire.invite_response(None), "4c 0000000000 00"),
        (wire.invite_response(HOST), "4c 0000000000 01 cb00710a 007d"),
        (
            wire.greet_this_relay(wire.Role.ASKER, ("203.0.113.5", 32150)),
            "44 0000000000 00 cb007105 967d",
        ),
        (
            wire.greet_this_relay(wire.Role.HOST, ("203.0.113.5", 32151)),
            "44 0000000000 01 cb007105 977d",
        ),
        (wire.relay_ready(), "48 0000000000"),
    ],
)
def test_what_the_engine_accepted(datagram, text):
    assert datagram == bytes.fromhex(text)


@given(SOCKETS, st.integers(0, 2**32 - 1), st.binary(max_size=50))
def test_an_answer_returns_the_askers_own_address_and_key(host, key, body):
    key = key.to_bytes(4, "little")
    response = wire.proxy_response(
        wire.decode(b"\x3a%b\7%b" % (packed(host), key)), body
    )
    assert unpacked(response[6:]) == host and response[12:] == b"\x10\0" + key + body


@given(st.binary(max_size=255))
def test_a_code_is_read_whole_and_never_shown(code):
    request = wire.decode(b"\x4a%c%b" % (len(code), code))
    assert request.code == code and repr(request) == "InviteRequest()"


@given(st.integers(0, 90), st.binary(max_size=16))
def test_anything_is_a_message_of_a_known_type_or_none_or_malformed(kind, rest):
    with suppress(MalformedDatagram):
        if message := wire.decode(bytes([kind]) + rest):
            assert isinstance(message, wire.Message)
            assert bytes([kind]) in wire.FIRST_BYTES
