"""One WebSocket: whole messages in and out, at a pace that harms nobody else."""

from collections.abc import Callable, Iterable
from typing import Any

from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from websockets.frames import Opcode, apply_mask  # type: ignore[attr-defined]
from websockets.protocol import State
from websockets.server import ServerProtocol

from gamelobby.potato._link import ignore
from gamelobby.potato._records import MAX_RECORD
from gamelobby.potato._websocket._stream import Stream
from gamelobby.tools import RateLimit, cancel

# The frames that are read from one connection: each second, and at once. They are
# charged in batches, and parsed from slices too short to hold many more than a batch.
_FRAMES_A_SECOND, _FRAMES_AT_ONCE = 600, 120
_BATCH = 30
_SLICE_BYTES = 512
# How long a connection that is closing may take to send what is left.
_CLOSING_SECONDS = 5

_DATA = (Opcode.BINARY, Opcode.TEXT, Opcode.CONT)
# The length of a client's whole binary frame of under 126 bytes, by its first two.
_SHORT_SIZES = {bytes([0x82, 0x80 | size]): 6 + size for size in range(126)}


class Connection(Protocol):
    """
    The server's end of a WebSocket that has been opened.

    :ivar stream: The connection beneath it.
    :ivar on_message: Called with each message.
    :ivar on_pong: Called with the data of each pong.
    :ivar on_end: Called once, when it ends, with the client's fault if there was one.
    """

    transport: Any

    def __init__(self, clock: IReactorTime) -> None:
        self.on_message: Callable[[bytes], object] = ignore
        self.on_pong: Callable[[bytes], object] = ignore
        self.on_end: Callable[[str], object] = ignore
        self._clock = clock
        self._websocket = ServerProtocol(state=State.OPEN, max_size=MAX_RECORD)
        self._unparsed = self._fragments = b""
        self._limit = RateLimit(clock, _FRAMES_A_SECOND, _FRAMES_AT_ONCE)
        # The bytes that the parser has been given, and has made no frame of.
        self._in_parser = self._uncharged = 0
        self._resting: IDelayedCall | None = None
        self._aborting: IDelayedCall | None = None
        self._held = self._closed = self._is_fragmented = False

    def connectionMade(self) -> None:
        self.stream = Stream(self.transport)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._finish("")
        self._unparsed = b""
        cancel(self._resting)
        cancel(self._aborting)

    # Sending

    def send(self, messages: Iterable[bytes]) -> None:
        """Send messages in one write."""
        if not self._closed:
            self.stream.write(b"".join(map(_framed, messages)))

    def ping(self, data: bytes) -> None:
        if not self._closed:
            self._websocket.send_ping(data)
            self._write()

    def close(self, fault: str = "") -> None:
        """
        Say goodbye. The client then closes, or else the connection is cut.

        Closing first would reset the connection if an input were on its way, and the
        client might lose its last records.
        """
        if self._closed:
            return
        if self._websocket.state is State.OPEN:
            self._websocket.send_close(1000)
        self._write()
        abort = self.transport.abortConnection
        self._aborting = self._clock.callLater(_CLOSING_SECONDS, abort)
        self.stream.gather(False)
        self.hold(False)
        self._finish(fault)

    def _finish(self, fault: str) -> None:
        on_end, self._closed = self.on_end, True
        self.on_message = self.on_pong = self.on_end = ignore
        on_end(fault)

    def _write(self) -> None:
        self.stream.write(b"".join(self._websocket.data_to_send()))

    # Receiving

    def hold(self, held: bool) -> None:
        """Stop passing messages on, which slows the client, or go on."""
        if held != self._held:
            self._held = held
            if not held:
                self._resting = self._resting or self._clock.callLater(0, self._rested)

    def dataReceived(self, data: bytes) -> None:
        data = self._unparsed + data
        while data and not (self._held or self._resting):
            # Nearly all traffic is short, whole, binary frames. They are taken here,
            # for a quarter of what the general parser costs.
            end = _SHORT_SIZES.get(data[:2], 0)
            if 0 < end <= len(data) and not (self._in_parser or self._is_fragmented):
                self._uncharged += 1
                self.on_message(apply_mask(data[6:end], data[2:6]))
            else:
                end = self._parse(data)
            data = data[end:]
            if self._uncharged >= _BATCH:
                self._charge()
        if data or self._unparsed:
            self._unparsed = data
            self.stream.pause(bool(data))

    def _parse(self, unparsed: bytes) -> int:
        """Parse a slice of *unparsed*. Return how many bytes are done with."""
        websocket = self._websocket
        websocket.receive_data(data := unparsed[:_SLICE_BYTES])
        self._in_parser += len(data)
        frames: list[Any] = websocket.events_received()
        for frame in frames:
            # A client's frame has a head of six bytes, or eight with a long length.
            self._in_parser -= len(frame.data) + (6 if len(frame.data) < 126 else 8)
            if frame.opcode in _DATA:
                self._fragments += frame.data
                self._is_fragmented = not frame.fin
                if frame.fin:
                    message, self._fragments = self._fragments, b""
                    self.on_message(message)
            elif frame.opcode is Opcode.PONG:
                self.on_pong(bytes(frame.data))
        if websocket.eof_sent:
            self.close("a frame is wrong or too long" if websocket.parser_exc else "")
            self._write()
            self.stream.close()
        elif websocket.writes:
            # These are pongs, which must not pile up for a client that never reads.
            websocket.data_to_send() if self.stream.backed_up else self._write()
        self._uncharged += len(frames)
        return len(unparsed if websocket.eof_sent else data)

    def _charge(self) -> None:
        """Count the latest frames against the limit, and rest if that is spent."""
        self._limit.spend(amount=self._uncharged)
        self._uncharged = 0
        if (wait := self._limit.wait()) and not self._resting:
            # A flood on a connection that is closing is not worth reading.
            wait = _CLOSING_SECONDS if self._closed else wait
            self._resting = self._clock.callLater(wait, self._rested)

    def _rested(self) -> None:
        self._resting = None
        self.dataReceived(b"")


def _framed(data: bytes) -> bytes:
    """Return the frame for a message of under 64 KiB. JSON goes as text."""
    first, size = b"\x81" if data[:1] == b"{" else b"\x82", len(data)
    length = size.to_bytes() if size < 126 else b"\x7e" + size.to_bytes(2)
    return first + length + data
