import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby.errors import MalformedDatagram
from gamelobby.ogc import _wire as wire
from tests.ogc.captures import ACCEPTED, SENT


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\n", b"\0", b"\n\0stale"])
@pytest.mark.parametrize(
    ("datagram", "message"),
    [
        (
            SENT["game_running"],
            wire.Game(
                game=b"BomberClone",
                netname=b"Alice's Game",
                port=None,
                nettype="IPv4",
                version=b"0.11.9",
                status=b"running",
                players=3,
                max_players=16,
            ),
        ),
        (
            b"GAME:T\t1234567890123\tn\tTCP6:5403\t0\t99999999\t\tData",
            wire.Game(
                game=b"T",
                netname=b"n",
                port=5403,
                nettype="TCP6",
                version=b"123456789012",
                max_players=65535,
            ),
        ),
        (SENT["quit_from_host"], wire.Quit()),
        (b"QUIT:Tetris\ta:b", wire.Quit(b"Tetris", b"a:b")),
        (SENT["listgames"], wire.ListGames(b"BomberClone")),
        (b"LISTGAME:tetris", wire.ListGames(b"tetris")),
        (b"LISTALL:", wire.ListGames(None)),
        (SENT["listquit"], wire.ListQuit()),
    ],
)
def test_requests(datagram, message, ending):
    assert wire.decode_request(datagram + ending) == message


@pytest.mark.parametrize(
    "datagram",
    [
        b"",
        b"LISTALL",
        b"HELLO:",
        b"LISTGAMES:",
        b"QUIT:Tetris",
        b"GAME:T\t1\tn\tIPv4\t1\t2",
        b"GAME:\t1\tn\tIPv4\t1\t2\ts",
        b"GAME:T\t1\tshifted\tname\tIPv4\t1\t2\ts",
        b"GAME:T\t1\tn\tUDP4\t1\t2\ts",
        b"GAME:T\t1\tn\tUDP4:0\t1\t2\ts",
        b"GAME:T\t1\tn\tUDP4:65536\t1\t2\ts",
        b"GAME:T\t1\tn\tIPv4\t-1\t2\ts",
        b"GAME:T\t1\tn\tIPv4\t" + b"9" * 5000 + b"\t2\ts",
    ],
)
def test_malformed_requests(datagram):
    with pytest.raises(MalformedDatagram):
        wire.decode_request(datagram)


@pytest.mark.parametrize("name", ACCEPTED)
def test_replies_that_bomberclone_accepts_are_written_the_same(name):
    plain = ACCEPTED[name].rstrip(b"\n\0").removesuffix(b"\tData")
    assert wire.encode(wire.decode_reply(ACCEPTED[name])) == plain


@given(st.lists(st.binary(max_size=300), min_size=4, max_size=4), st.integers())
def test_no_text_overruns_or_shifts_a_field(texts, count):
    game, version, name, status = texts
    entry = wire.Entry(1, "::1", 2, game, version, "UDP6", name, status, count, count)
    datagram = wire.encode(entry)
    sizes = [len(field) for field in datagram.split(b"\t")]
    assert all(
        n <= most
        for n, most in zip(sizes, [7, 3, 1, 31, 12, 4, 31, 6, 5, 5], strict=True)
    )
    assert not set(datagram) & set(b"\0\r\n")


FIELDS = st.binary(max_size=5) | st.sampled_from([b"1", b"IPv4", b"UDP4:1", b"TCP6:"])
WORDS = st.sampled_from(
    [b"GAME", b"QUIT", b"LISTGAMES", b"LISTALL", b"ENTRY", b"DELENTRY"]
)
DATAGRAMS = st.binary() | st.builds(
    lambda word, fields: word + b":" + b"\t".join(fields),
    WORDS,
    st.lists(FIELDS, max_size=11),
)


@given(st.sampled_from([wire.decode_request, wire.decode_reply]), DATAGRAMS)
def test_anything_is_malformed_or_survives_being_written_again(decode, datagram):
    try:
        message = decode(datagram)
    except MalformedDatagram:
        return
    assert type(decode(wire.encode(message))) is type(message)
