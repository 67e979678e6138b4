"""The ports and connections of a simulated host."""

from types import SimpleNamespace
from typing import Any

from twisted.internet import abstract, error
from twisted.internet.address import IPv4Address, IPv6Address
from twisted.python.failure import Failure

from gamelobby.net import Socket
from gamelobby.testing._links import Links


def address_of(kind: Any, socket: Socket) -> Any:
    return (IPv6Address if ":" in socket[0] else IPv4Address)(kind, *socket)


class Uplink:
    """One host's connection to the network, which may be down for a while."""

    def __init__(self, links: Links) -> None:
        self.links = links
        self.down_until = 0.0

    @property
    def is_up(self) -> bool:
        return self.links.clock.seconds() >= self.down_until


class ListeningPort:
    """A TCP port. Its ``protocol`` is the factory."""

    kind = "TCP"

    def __init__(self, uplink: Uplink, socket: Socket, protocol: Any) -> None:
        self.uplink = uplink
        self.protocol = protocol
        self._links = uplink.links
        # Others see the second of these, which differs after a rebinding.
        self._socket = self._outer = self._links.bind(self.kind, *socket, self)
        self.addresses = [self._socket]

    def getHost(self) -> Any:
        return address_of(self.kind, self._socket)

    def stopListening(self) -> None:
        if self._links.ports.get((self.kind, self._outer)) is self:
            del self._links.ports[self.kind, self._outer]
            self._closed()

    def _closed(self) -> None:
        pass


class UDPPort(ListeningPort):
    """A UDP port, which is also its protocol's transport."""

    kind = "UDP"
    reading = True
    _remote: Socket | None = None

    def startListening(self) -> None:
        self.protocol.makeConnection(self)

    def getHandle(self) -> Any:
        """Return a socket whose options have no effect."""
        return SimpleNamespace(setsockopt=lambda *option: None)

    def connect(self, host: str, port: int) -> None:
        self._remote = (host, port)

    def write(self, data: bytes, address: Socket | None = None) -> None:
        destination = address or self._remote
        assert destination is not None
        if self.uplink.is_up:
            self._links.send(data, self._outer, destination)

    def receive(self, data: bytes, source: Socket) -> None:
        if self.uplink.is_up and self._remote in (None, source):
            self.protocol.datagramReceived(data, source)

    def rebind(self) -> None:
        del self._links.ports[self.kind, self._outer]
        self._outer = self._links.bind(self.kind, self._outer[0], 0, self)

    def _closed(self) -> None:
        self.protocol.doStop()


class Pipe(abstract.FileDescriptor):
    """One end of a TCP connection. FileDescriptor does the buffering."""

    other: "Pipe"
    protocol: Any

    def __init__(self, uplink: Uplink, here: Socket) -> None:
        super().__init__(uplink.links.clock)  # type: ignore[arg-type]
        self.connected = 1
        self.uplink = uplink
        self.reading, self.writing = True, False
        self._clock = uplink.links.clock
        self._conditions = uplink.links.conditions
        self._here = here
        self._scheduled = False

    def getHost(self) -> Any:
        return address_of("TCP", self._here)

    def getPeer(self) -> Any:
        return self.other.getHost()

    def setTcpNoDelay(self, enabled: bool) -> None:
        pass

    def startReading(self) -> None:
        self.reading = True
        if self.other.writing:
            self.other.startWriting()

    def stopReading(self) -> None:
        self.reading = False

    def startWriting(self) -> None:
        self.writing = True
        if not self._scheduled:
            self._scheduled = True
            back_at = max(self.uplink.down_until, self.other.uplink.down_until)
            wait = max(back_at - self._clock.seconds(), self._interval())
            self._clock.callLater(wait, self._flush)

    def stopWriting(self) -> None:
        self.writing = False

    def _interval(self) -> float:
        return self._conditions.latency or 0.001

    def _flush(self) -> None:
        self._scheduled = False
        if self.connected and (self.other.reading or self.other.disconnecting):
            if ending := self.doWrite():
                self.close(ending)
            elif self.writing:
                self.startWriting()

    def writeSomeData(self, data: Any) -> int:
        room = max(1, int(self._conditions.bandwidth * self._interval()))
        if chunk := bytes(data[:room]):
            self._clock.callLater(0, self.other.receive, chunk)
        return len(chunk)

    def receive(self, data: bytes) -> None:
        if self.connected and not self.disconnecting:
            self.protocol.dataReceived(data)

    def abortConnection(self) -> None:
        self._clock.callLater(0, self.close, error.ConnectionLost())

    def close(self, why: Exception) -> None:
        if self.connected:
            self.connectionLost(Failure(why))
            self.protocol.connectionLost(Failure(why))
            self._clock.callLater(0, self.other.close, why)
