"""
python -m benchmarks.fuzz -max_total_time=600 CORPUS_DIR

Coverage-guided fuzzing of the codecs and the archive checks. It needs atheris.
An input's first byte chooses the target.
"""

import io
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gamelobby"]):
    from gamelobby.errors import LevelError, MalformedDatagram
    from gamelobby.levels import LevelLimits
    from gamelobby.levels._archive import inspect
    from gamelobby.ogc import _wire as ogc
    from gamelobby.potato import _wire as potato
    from gamelobby.potato._channel import Channel
    from gamelobby.potato._session_wire import (
        FROM_CLIENT,
        FROM_SERVER,
        Message,
        encode_record,
    )
    from gamelobby.potato.racer import State, Track, decode_message
    from gamelobby.torque import _wire as torque
    from gamelobby.torque._messages import InfoResponse, ListRequest
    from gamelobby.torque.nat import _wire as nat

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


def session_datagram(data):
    channel = Channel(FROM_SERVER, bytes(8))
    channel.receive(data, 1)
    while channel.next_record():
        pass
    channel.datagrams(2)


def session_seeds():
    channel = Channel(FROM_CLIENT, bytes(8))
    channel.queue(encode_record(Message(b"hello")))
    channel.ping()
    return channel.datagrams(0, b"input")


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
    (session_datagram, session_seeds()),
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
