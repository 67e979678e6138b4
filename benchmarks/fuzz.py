"""
python -m benchmarks.fuzz -max_total_time=600 CORPUS_DIR

Coverage-guided fuzzing of the codecs and the archive checks. It needs atheris.
An input's first byte chooses the target.
"""

import io
import random
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gamelobby"]):
    from gamelobby.errors import LevelError, MalformedDatagram
    from gamelobby.levels import LevelLimits
    from gamelobby.levels._archive import inspect
    from gamelobby.ogc import _probe_wire as probe
    from gamelobby.ogc import _wire as ogc
    from gamelobby.potato import _records as records
    from gamelobby.potato import _session as session
    from gamelobby.potato import _wire as potato
    from gamelobby.potato._encodings import ENCODINGS
    from gamelobby.potato._outbox import Outbox
    from gamelobby.potato._websocket._connection import Connection
    from gamelobby.potato.racer import State, Track, decode_message
    from gamelobby.torque import _wire as torque
    from gamelobby.torque._messages import InfoResponse, ListRequest
    from gamelobby.torque.nat import _wire as nat

from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport

from benchmarks import browsers
from gamelobby.tools import Shares
from tests.ogc.captures import ACCEPTED, SENT
from tests.potato.raw import frame
from tests.support import TRACK, make_zip
from tests.torque.engine import BYTES

LIMITS = LevelLimits(max_unpacked=2**20)


def ogc_request(data):
    message = ogc.decode_request(data)
    assert type(ogc.decode_request(ogc.encode(message))) is type(message)


def torque_message(data):
    message = torque.decode(data)
    if isinstance(message, InfoResponse):
        info = torque.decode_info(message.body)
        assert torque.decode_info(torque.encode_info(info)) == info
    elif isinstance(message, ListRequest):
        assert torque.decode(torque.encode(message)) == message


def new_channel(kind):
    cipher = session.Cipher(b"secret", b"salt", kind)
    return session.Channel(cipher, Outbox(Shares()), lambda: 1)


def session_payload(data):
    channel = new_channel(session.FROM_SERVER)
    channel.receive(data)
    while channel.next_record():
        pass
    channel.datagrams()


def session_seeds():
    client, server = map(new_channel, (session.FROM_CLIENT, session.FROM_SERVER))
    client.queue(records.Message(b"hello"))
    client.ping()
    return [server.open(each) for each in client.datagrams(b"input")]


SERVER = session.ServerHandshake(random.Random(0))
CLIENT = session.ClientHandshake(random.Random(1))
CHALLENGE = SERVER.challenge(("", 1), 0)
ANSWER = CLIENT.answer(CHALLENGE)
RECORDS = [
    records.encode(each)
    for each in (
        records.Connect("a", "*", {"b": "c"}),
        records.Level(1, "a", "b"),
        records.Ack(1, 0.5),
        records.Message(b"[1]"),
    )
]


def handshake_answer(data):
    SERVER.is_proof(data, ("", 1), 0)
    SERVER.welcome(data)


def record(data):
    decoded = records.decode(data)
    assert records.decode(records.encode(decoded)) == decoded


def websocket(data):
    class Transport(StringTransport):
        abortConnection = StringTransport.loseConnection

        def resumeProducing(self):
            pass

        pauseProducing = unregisterProducer = resumeProducing

    connection = Connection(clock := Clock())
    connection.makeConnection(Transport())
    connection.dataReceived(data)
    clock.pump([1] * 3)


def archive(data):
    level = inspect("x", lambda: io.BytesIO(data), LIMITS)
    for name in level.members:
        level.read(name)
    Track.load(level)


TARGETS = [
    (ogc_request, SENT.values()),
    (ogc.decode_reply, ACCEPTED.values()),
    (torque_message, BYTES.values()),
    (lambda data: potato.decode(data, verify=False), [frame(0x21, b"a", b"1")]),
    (nat.decode, [bytes([kind]) + bytes(12) for kind in nat.Type]),
    (probe.decode, [bytes(64)]),
    (session_payload, session_seeds()),
    (handshake_answer, [ANSWER]),
    (CLIENT.answer, [CHALLENGE]),
    (CLIENT.cipher, [SERVER.welcome(ANSWER)[1]]),
    (record, RECORDS),
    (records.decode_state, [records.encode_state(1, bytes(n)) for n in (9, 5000)]),
    (
        ENCODINGS["json"].decode_from_player,
        [b'{"a":[1.5,"b",null]}', b"[" * 33 + b"]" * 33],
    ),
    (websocket, [browsers.frame(b"abc", opcode) for opcode in (1, 2, 8, 9, 10)]),
    (State.decode, [bytes(253)]),
    (decode_message, [bytes([kind]) + bytes(16) for kind in range(4)]),
    (archive, [make_zip({"a/track.toml": TRACK, "a/b": b""}, m) for m in (0, 8)]),
    (lambda data: archive(make_zip({"track.toml": data})), [TRACK]),
]


def test(data):
    if data:
        with suppress(MalformedDatagram, LevelError):
            TARGETS[data[0] % len(TARGETS)][0](data[1:])


def main():
    for name in ("_RealGetContents", "open"):
        atheris.instrument_func(getattr(zipfile.ZipFile, name))
    corpus = Path(sys.argv[-1])
    corpus.mkdir(exist_ok=True)
    for number, (_, seeds) in enumerate(TARGETS):
        for index, seed in enumerate(seeds):
            (corpus / f"seed-{number}-{index}").write_bytes(bytes([number]) + seed)
    atheris.Setup(sys.argv, test)
    atheris.Fuzz()


main()
