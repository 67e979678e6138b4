"""The two forms that a game's views, inputs and messages can take: bytes and JSON."""

from typing import Any

import msgspec

from gamelobby.errors import MalformedDatagram
from gamelobby.potato._records import MAX_INPUT, MAX_MESSAGE, Message
from gamelobby.potato._wire import DATA_BYTES

# How deeply a player's lists and objects may be nested. A world can walk or encode
# this much with no fear of Python's limit on recursion.
MAX_DEPTH = 32


class Encoding:
    """A game whose data is bytes, and the base of the other encoding."""

    name = "bytes"
    max_input = DATA_BYTES

    def encode(self, data: Any, what: str) -> bytes:
        """Encode an author's *data*. An error's text calls it *what*."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"{what} must be bytes, not {type(data).__name__}")
        return bytes(data)

    def decode(self, data: bytes) -> Any:
        """Decode what a server sent, or raise ``MalformedDatagram``."""
        return data

    def decode_from_player(self, data: bytes) -> Any:
        """Decode what a player sent, or raise ``MalformedDatagram``."""
        return data

    def message(self, data: Any) -> Message:
        """Return the record for what an author sends, or raise if it cannot be sent."""
        return Message(
            _within(MAX_MESSAGE, self.encode(data, "a message"), "a message")
        )

    def input(self, data: Any) -> bytes:
        """Return the bytes of a player's controls, or raise if they cannot be sent."""
        return _within(self.max_input, self.encode(data, "an input"), "an input")


class _JSONEncoding(Encoding):
    name = "json"
    max_input = MAX_INPUT

    def encode(self, data: Any, what: str) -> bytes:
        try:
            return msgspec.json.encode(data)
        except TypeError as error:
            raise TypeError(f"{what} must be plain data: {error}") from None

    def decode(self, data: bytes) -> Any:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise MalformedDatagram("its data is not JSON") from None

    def decode_from_player(self, data: bytes) -> Any:
        value = self.decode(data)
        brackets = data.count(b"[") + data.count(b"{")
        if brackets > MAX_DEPTH and _depth(value) > MAX_DEPTH:
            raise MalformedDatagram(f"its data is nested more than {MAX_DEPTH} deep")
        return value


def _within(limit: int, data: bytes, what: str) -> bytes:
    if len(data) > limit:
        raise ValueError(f"{len(data)} bytes do not fit in {what}'s {limit}")
    return data


def _depth(value: object) -> int:
    depth, values = 0, [value]
    while containers := [each for each in values if isinstance(each, list | dict)]:
        depth += 1
        values = [
            inner
            for each in containers
            for inner in (each.values() if isinstance(each, dict) else each)
        ]
    return depth


BYTES = Encoding()
ENCODINGS = {each.name: each for each in (BYTES, _JSONEncoding())}
