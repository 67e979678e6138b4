import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby._guard._addresses import join_host_port
from gamelobby.errors import MalformedDatagram
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire
from tests.torque.engine import BYTES, CAPTURES


def of_type(*types):
    return [name for name in BYTES if BYTES[name][0] in types and len(BYTES[name]) > 1]


@pytest.mark.parametrize("name", of_type(12))
def test_info_responses(name):
    fields, info = (
        CAPTURES[name]["fields"],
        wire.decode_info(wire.decode(BYTES[name]).body),
    )
    assert info == messages.Info(
        fields["game_type"].encode(),
        fields["mission_type"].encode(),
        *(fields[key] for key in ("max_players", "region_mask", "version", "status")),
        *(fields[key] for key in ("bots", "cpu_mhz", "players")),
        tuple(fields["guids"]),
        private="private" in name,
    )
    assert wire.decode_info(wire.encode_info(info)) == info


@pytest.mark.parametrize("name", of_type(6, 44))
def test_list_requests(name):
    fields, request = CAPTURES[name]["fields"], wire.decode(BYTES[name])
    assert request.key == fields["session"] << 16 | fields["key"]
    if fields["page"] != 255:
        assert request.page == fields["page"]
    else:
        assert request.filter == messages.Filter(
            game_type=fields["game_type"].encode(),
            mission_type=fields["mission_type"].encode(),
            regions=fields["region_mask"],
            dedicated=bool(fields["filter_flags"] & 1),
            no_password=bool(fields["filter_flags"] & 2),
            buddies=tuple(fields["buddies"]),
            **{k: fields[k] for k in ("min_players", "max_players", "version")},
            **{k: fields[k] for k in ("max_bots", "min_cpu")},
        )
    if fields["filter_flags"] < 4:
        assert wire.encode(request) == BYTES[name]


@pytest.mark.parametrize("name", of_type(8, 40))
def test_list_responses(name):
    servers = [join_host_port(*each) for each in wire.decode(BYTES[name]).servers]
    assert servers == CAPTURES[name]["fields"]["servers"]


def answer(kind, flags, key, **fields):
    server = messages.Server(**{"game_type": b""} | fields)
    return wire.answer(server, messages.Bare(flags, key, kind))


def test_plain_answers_are_written_as_the_engine_writes_them():
    captured = BYTES["t3d4.ping_response_plain"]
    ping = wire.decode(captured)
    assert answer(14, ping.flags, ping.key, **ping.fields) == captured
    captured = BYTES["t3d4.game_info_response_plain"]
    game = wire.decode(captured)
    # The engine also says that it runs on Linux, which a Server cannot.
    captured = captured.replace(b"Stronghold\5", b"Stronghold\1")
    assert answer(18, game.flags, game.key, **game.fields) == captured


def test_bit_stream_answers_are_those_that_the_engine_accepted():
    ping = answer(14, 0, 0x10001, version=4003, name=b"Scratch")
    game = answer(
        18,
        0,
        0x10003,
        game_type=b"Potato",
        mission_type=b"Deathmatch",
        mission=b"field.mis",
        players=1,
        max_players=8,
        cpu=2000,
        info=b"an info line",
        status_text=b"ok",
    )
    assert ping == BYTES["t3d4.ping_response_without_huffman"]
    assert game == BYTES["t3d4.game_info_response_without_huffman"]


@pytest.mark.parametrize("length", [0, 1, 5, *range(7, 33)])
def test_a_request_cut_short_is_malformed(length):
    with pytest.raises(MalformedDatagram):
        wire.decode(BYTES["t3d4.list_request"][:length])


@given(st.integers(0, 700), st.integers(1, 300))
def test_extended_pages_are_full_and_hold_each_server_once(fours, sixes):
    ipv4 = [(f"100.1.{n // 256}.{n % 256}", 1) for n in range(fours)]
    ipv6 = [(f"2001:db8::{n + 1:x}", 2) for n in range(sixes)]
    bodies = wire.extended_pages(wire.pack_address(*each) for each in ipv4 + ipv6)
    pages = [b"\x28" + bytes(5) + body for body in bodies]
    assert all(1200 - 19 < len(page) <= 1200 for page in pages[:-1])
    assert [each for page in pages for each in wire.decode(page).servers] == ipv4 + ipv6


def test_text_is_cut_between_characters():
    name, long = "Пятничный сервер для всех".encode(), "я".encode() * 300
    ping = wire.decode(answer(14, 2, 0, name=name)).fields
    assert ping["name"].decode() == "Пятничный се"
    game = wire.decode(answer(18, 2, 0, game_type=long, status_text=b"!" + long)).fields
    assert game["game_type"].decode() == "я" * 127
    assert game["status_text"].decode() == "!" + "я" * 223


def test_a_list_stops_at_255_pages():
    assert wire.pages(bytes(6) * 60000)[-1][:2] == bytes([254, 255])


@st.composite
def mutated(draw):
    data = bytearray(draw(st.sampled_from(sorted(BYTES.values()))))
    for _ in range(draw(st.integers(0, 3))):
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data[: draw(st.integers(0, 100))]) + draw(st.binary(max_size=4))


@given(mutated())
def test_anything_is_a_message_or_malformed(datagram):
    try:
        message = wire.decode(datagram)
        if isinstance(message, messages.InfoResponse):
            info = wire.decode_info(message.body)
            assert wire.decode_info(wire.encode_info(info)) == info
    except MalformedDatagram:
        return
    assert message is None or message.flags == datagram[1]
