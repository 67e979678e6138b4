"""A network in memory, whose hosts can stand in for the reactor."""

import errno
import itertools
import random
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from twisted.internet import abstract, error, interfaces
from twisted.internet.address import IPv4Address, IPv6Address
from twisted.internet.task import Clock
from twisted.python.failure import Failure
from zope.interface import implementer

from gamelobby.net._address import Socket


class Datagram(NamedTuple):
    """A datagram on its way, between two pairs of host and port."""

    data: bytes
    source: Socket
    destination: Socket


def _address(kind: Any, socket: Socket) -> Any:
    return (IPv6Address if ":" in socket[0] else IPv4Address)(kind, *socket)


class Wires:
    """What the hosts have in common: the clock, the ports and the weather."""

    #: The chance that a datagram is lost, or arrives twice, or is held up.
    loss: float = 0
    duplication: float = 0
    reordering: float = 0
    #: Seconds, one way.
    latency: float = 0.01
    #: Bytes a second, for each TCP connection.
    bandwidth: float = 10**7

    def __init__(self, seed: int) -> None:
        #: Called with each :class:`Datagram`. If it returns true, that one is lost.
        self.intercept: Callable[[Datagram], object] = lambda datagram: False
        self._clock = Clock()
        self._random = random.Random(seed)
        self._ports: dict[tuple[str, Socket], Any] = {}
        self._free_ports = itertools.cycle(range(40000, 65536))

    def _bind(self, kind: str, host: str, number: int, port: object) -> Socket:
        while not number:
            number = next(self._free_ports)
            number = 0 if (kind, (host, number)) in self._ports else number
        if self._ports.setdefault((kind, (host, number)), port) is not port:
            busy = OSError(errno.EADDRINUSE, "Address already in use")
            raise error.CannotListenError(host, number, busy)
        return host, number

    def _send(self, datagram: Datagram) -> None:
        chance = self._random.random
        if self.intercept(datagram) or chance() < self.loss:
            return
        for _ in range(1 + (chance() < self.duplication)):
            held_up = chance() * 0.25 if chance() < self.reordering else 0
            self._clock.callLater(self.latency + held_up, self._deliver, datagram)

    def _deliver(self, datagram: Datagram) -> None:
        port = self._ports.get(("UDP", datagram.destination))
        if port is not None and port.remote in (None, datagram.source):
            port.protocol.datagramReceived(datagram.data, datagram.source)


class _Port:
    def __init__(self, wires: Wires, kind: str, socket: Socket, protocol: Any) -> None:
        self.protocol = protocol
        self.remote: Socket | None = None
        self._wires = wires
        self._kind = kind
        self._socket = wires._bind(kind, *socket, self)

    def getHost(self) -> Any:
        return _address(self._kind, self._socket)

    def connect(self, host: str, port: int) -> None:
        self.remote = (host, port)

    def write(self, data: bytes, address: Socket | None = None) -> None:
        destination = address or self.remote
        assert destination is not None
        self._wires._send(Datagram(data, self._socket, destination))

    def stopListening(self) -> None:
        was_open = self._wires._ports.pop((self._kind, self._socket), None)
        if was_open and self._kind == "UDP":
            self.protocol.doStop()


class _Pipe(abstract.FileDescriptor):
    """One end of a TCP connection. FileDescriptor does the buffering."""

    other: "_Pipe"
    protocol: Any

    def __init__(self, wires: Wires, here: Socket) -> None:
        super().__init__(wires._clock)  # type: ignore[arg-type]
        self.connected = 1
        self._wires = wires
        self._here = here
        self._reading = True
        self._writing = self._scheduled = False

    def getHost(self) -> Any:
        return _address("TCP", self._here)

    def getPeer(self) -> Any:
        return self.other.getHost()

    def startReading(self) -> None:
        self._reading = True
        if self.other._writing:
            self.other.startWriting()

    def stopReading(self) -> None:
        self._reading = False

    def startWriting(self) -> None:
        self._writing = True
        if not self._scheduled:
            self._scheduled = True
            self._wires._clock.callLater(self._wires.latency or 0.001, self._flush)

    def stopWriting(self) -> None:
        self._writing = False

    def _flush(self) -> None:
        self._scheduled = False
        if self.connected and (self.other._reading or self.other.disconnecting):
            if ending := self.doWrite():
                self._close(ending)
            elif self._writing:
                self.startWriting()

    def writeSomeData(self, data: Any) -> int:
        room = max(1, int(self._wires.bandwidth * (self._wires.latency or 0.001)))
        if chunk := bytes(data[:room]):
            self._wires._clock.callLater(0, self.other._receive, chunk)
        return len(chunk)

    def _receive(self, data: bytes) -> None:
        if self.connected and not self.disconnecting:
            self.protocol.dataReceived(data)

    def abortConnection(self) -> None:
        self._wires._clock.callLater(0, self._close, error.ConnectionLost())

    def _close(self, why: Exception) -> None:
        if self.connected:
            self.connectionLost(Failure(why))
            self.protocol.connectionLost(Failure(why))
            self._wires._clock.callLater(0, self.other._close, why)


@implementer(interfaces.IReactorTime, interfaces.IReactorPluggableNameResolver)
class Host:
    """
    One machine, with one ``address``. Pass it wherever a reactor is wanted.

    It has time, UDP and TCP. It knows no host names, and what is meant for a
    thread it does at once.
    """

    def __init__(self, wires: Wires, address: str) -> None:
        self.address = address
        self.nameResolver: Any = self
        self._wires = wires

    def seconds(self) -> float:
        return self._wires._clock.seconds()

    def callLater(
        self, delay: float, callable: Any, *args: object, **kwargs: object
    ) -> Any:
        return self._wires._clock.callLater(delay, callable, *args, **kwargs)

    def getDelayedCalls(self) -> Any:
        return self._wires._clock.getDelayedCalls()

    def listenUDP(self, port: int, protocol: Any, *_: Any, **__: Any) -> Any:
        listening = _Port(self._wires, "UDP", (self.address, port), protocol)
        protocol.makeConnection(listening)
        return listening

    def listenTCP(self, port: int, factory: Any, *_: Any, **__: Any) -> Any:
        return _Port(self._wires, "TCP", (self.address, port), factory)

    def connectTCP(
        self, host: str, port: int, factory: Any, *_: Any, **__: Any
    ) -> None:
        call = self.callLater(self._wires.latency, self._connect, (host, port), factory)
        connector = SimpleNamespace(
            stopConnecting=call.cancel,
            getDestination=lambda: _address("TCP", (host, port)),
        )
        factory.startedConnecting(connector)

    def _connect(self, there: Socket, factory: Any) -> None:
        if (listening := self._wires._ports.get(("TCP", there))) is None:
            factory.clientConnectionFailed(
                None, Failure(error.ConnectionRefusedError())
            )
            return
        near = _Pipe(self._wires, (self.address, next(self._wires._free_ports)))
        far = near.other = _Pipe(self._wires, there)
        far.other = near
        for pipe, maker in ((far, listening.protocol), (near, factory)):
            pipe.protocol = maker.buildProtocol(pipe.getPeer())
            pipe.protocol.makeConnection(pipe)

    def installNameResolver(self, resolver: Any) -> Any:
        previous, self.nameResolver = self.nameResolver, resolver
        return previous

    def resolveHostName(
        self, receiver: Any, name: str, portNumber: int = 0, *_: Any, **__: Any
    ) -> None:
        receiver.resolutionBegan(None)
        if abstract.isIPAddress(name) or abstract.isIPv6Address(name):
            receiver.addressResolved(_address("TCP", (name, portNumber)))
        receiver.resolutionComplete()

    def getThreadPool(self) -> "Host":
        return self

    def callInThreadWithCallback(self, done: Any, work: Any, *args: object) -> None:
        try:
            result = work(*args)
        except Exception:
            done(False, Failure())
        else:
            done(True, result)

    def callFromThread(self, function: Any, *args: object) -> None:
        self.callLater(0, function, *args)
