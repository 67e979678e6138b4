"""What eavesdroppers and forgers can do to a session."""

import random
import re
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gamelobby.errors import MalformedDatagram
from gamelobby.potato import _records as records
from gamelobby.potato._outbox import Outbox
from gamelobby.potato._session import Channel, Cipher, ClientHandshake
from gamelobby.tools import Shares
from tests.potato.arena import Arena, play
from tests.potato.links import RawSession
from tests.potato.raw import CONNECT, CONTROLLER, QUIT, Raw, frame
from tests.support import reasons

HELLO = frame(CONNECT, b"raw", b":secure=1")


@pytest.fixture
def server(net):
    return net.serve("--potato-rate=20", "--potato-rooms=2", world=Arena())


def test_nothing_but_the_nick_can_be_read(net, server):
    seen = []
    net.intercept = lambda datagram: seen.append(datagram.data)
    ada = play(net, server, room="*", options={"password": "swordfish"})
    ada.send(b"my secret")
    ada.control(b"my controls")
    net.advance(1)
    assert ada.inbox == [b"my secret"]
    secrets = [b"swordfish", b"my ", b"raceway", ada.room.encode(), ada.ticket.encode()]
    assert [each for each in secrets if each in b"".join(seen)] == []


def test_a_client_made_from_the_manuals_words_and_the_primitives(net, server):
    raw, secret = Raw(net, server), bytes(range(32))
    (challenge,) = raw.ask(HELLO)
    assert (challenge[0], len(challenge)) == (0x83, 57)
    suite = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)
    key = X25519PublicKey.from_public_bytes(challenge[1:33])
    (welcome,) = raw.ask(b"\x84" + challenge + suite.encrypt(secret, key, challenge))
    assert (welcome[0], len(welcome)) == (0x85, 50)
    token, ours, theirs = (
        HKDF(SHA256(), size, welcome[1:17], b"potato " + name).derive(secret)
        for name, size in ((b"token", 8), (b"client", 16), (b"server", 16))
    )
    request = b'\0\x12{"type":"connect"}'
    head = b"\x80" + token + (1).to_bytes(8)
    chunk = b"\2\0\0\0\0\0\x14" + request
    reply = raw.ask(head + AESGCM(ours).encrypt(head[5:], chunk, None))[0]
    assert reply[:17] == b"\x81" + token + (2).to_bytes(8)
    opened = AESGCM(theirs).decrypt(reply[5:17], reply[17:], None)
    assert b'{"type":"accept","id":1,"nick":"Player"' in opened


def test_the_manuals_vectors():
    manual = (Path(__file__).parents[2] / "docs/potato.rst").read_text()
    blocks = re.findall(
        r"::\n\n((?:   [0-9a-f]{2}\b.*\n)+)", manual.split("Test vectors")[1]
    )
    vectors = [bytes.fromhex(re.sub("#.*", "", block)) for block in blocks]
    server, client = (
        Channel(Cipher(bytes(range(32)), bytes(16), kind), Outbox(Shares()), lambda: 0)
        for kind in (0x81, 0x80)
    )
    client.round = 1
    client.queue(records.Message(b"hi"))
    (datagram,) = client.datagrams(b"\1>")
    assert [each.hex(" ") for each in vectors] == [
        server.open(datagram).hex(" "),
        datagram.hex(" "),
    ]


def test_a_challenge_is_for_one_socket_and_expires(net, server):
    raw = Raw(net, server, "100.1.1.1")
    answer = ClientHandshake(random.Random(1)).answer(*raw.ask(HELLO))
    assert Raw(net, server, "100.1.1.1").ask(answer) == []
    assert Raw(net, server).ask(answer) == []
    net.advance(30)
    assert raw.ask(answer) == []


def test_a_repeated_answer_gets_the_same_welcome(net, server):
    raw = RawSession(net, server).shake_hands()
    assert raw.ask(raw.answer) == [raw.welcome]


def test_the_same_secret_never_gives_the_same_keys(net, server):
    raw, tokens = Raw(net, server), set()
    for _ in range(2):
        handshake = ClientHandshake(random.Random(1))
        tokens.add(handshake.cipher(*raw.ask(handshake.answer(*raw.ask(HELLO)))).token)
    assert len(tokens) == 2


def test_handshakes_are_limited_for_each_address(net, server):
    raw, handshake = Raw(net, server, "100.1.1.1"), ClientHandshake(random.Random(1))
    (challenge,) = raw.ask(HELLO)
    for _ in range(50):
        raw.send(handshake.answer(challenge))
    assert len(raw.take(0.1)) == 32
    assert reasons(net, server, raw.host) == ["too-many-attempts"]
    play(net, server)


def test_a_session_that_brings_no_request_is_forgotten(net, server):
    raw = RawSession(net, server).shake_hands()
    raw.take(10.1)
    assert raw.ask(raw.record({"type": "connect"})) == [b"\x82" + raw.cipher.token]


def test_an_altered_handshake_has_no_effect(net, server):
    raw, handshake = Raw(net, server), ClientHandshake(random.Random(1))
    answer = handshake.answer(*raw.ask(HELLO))
    for at in (1, 20, 40, 50, 60, 100, 137):
        assert raw.ask(altered(answer, at)) == []
    (welcome,) = raw.ask(answer)
    for at in range(1, len(welcome)):
        with pytest.raises(MalformedDatagram):
            handshake.cipher(altered(welcome, at))
    with pytest.raises(MalformedDatagram):
        handshake.answer(b"\x83" + bytes(56))


def altered(datagram, at):
    return datagram[:at] + bytes([datagram[at] ^ 1]) + datagram[at + 1 :]


def test_replayed_altered_and_forged_datagrams_have_no_effect(net, server):
    raw, thief = RawSession(net, server).play(), Raw(net, server)
    raw.answers, room = False, server.rooms[0]
    raw.ask(ping := raw.cipher.seal(b"\3" + bytes(8)))
    unsent = raw.input(1, 1, b"x")
    for datagram in (ping, *(altered(unsent, at) for at in range(9, len(unsent)))):
        raw.send(datagram)
        assert thief.ask(datagram) == []
    for forged in (frame(CONTROLLER, b"x"), frame(QUIT)):
        raw.ask(forged)
    assert room.match.players == {raw.id: []}
    raw.ask(unsent)
    assert len(room.match.players[raw.id]) == 1


def test_the_window_takes_each_late_datagram_once():
    sender, receiver = (Cipher(b"secret", b"salt", kind) for kind in (0x80, 0x81))
    sealed = [sender.seal(b"%d" % n) for n in range(200)]
    order = [199, 72, 72, 71, 198, 199]
    assert [receiver.open(sealed[n]) for n in order] == [
        *(b"199", b"72", None, None, b"198", None)
    ]


def test_an_unknown_token_gets_a_smaller_refusal(net, server):
    stranger, rest = Raw(net, server), bytes(25)
    assert stranger.ask(b"\x80whatever" + rest) == [b"\x82whatever"]
    for start in (b"\x80what", b"\x81whatever", b"\x82whatever", b"\x84whatever"):
        assert stranger.ask(start + rest) == []


def test_nothing_unsealed_ends_a_session_that_is_hearing_from_its_server(net, server):
    seen = []
    net.intercept = lambda datagram: seen.append(datagram)
    ada = play(net, server)
    last = next(each for each in reversed(seen) if each.data[0] == 0x81)
    for forged in (b"\x82" + last.data[1:9], frame(QUIT, b"forged"), last.data[:12]):
        net._links.send(forged, last.source, last.destination)
    net.advance(1)
    assert ada.playing
