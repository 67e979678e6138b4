"""One simulated machine, which serves as a reactor."""

from types import SimpleNamespace
from typing import Any

from twisted.internet import abstract, error, interfaces
from twisted.python.failure import Failure
from zope.interface import implementer

from gamelobby.errors import ConfigError
from gamelobby.net import Socket, Sockets
from gamelobby.testing._links import Links
from gamelobby.testing._ports import (
    ListeningPort,
    Pipe,
    UDPPort,
    Uplink,
    address_of,
)


class _Sockets(Sockets):
    def __init__(self, uplink: Uplink, address: str) -> None:
        super().__init__(uplink.links.clock)
        self._uplink, self._address = uplink, address

    def udp(self, name: str, port: int, protocol: Any, grouped: bool = False) -> Any:
        return self._bind(name, UDPPort, port, protocol)

    def tcp(self, name: str, port: int, factory: Any) -> list[Any]:
        return [self._bind(name, ListeningPort, port, factory)]

    def endpoint(self, description: str) -> None:
        # The description is still checked, unless it names a socket from systemd.
        if "systemd:" not in description.lower():
            super().endpoint(description)

    def _bind(self, name: str, make: Any, port: int, protocol: Any) -> Any:
        try:
            return make(self._uplink, (self._address, port), protocol)
        except error.CannotListenError as busy:
            where, why = f"{make.kind} {port}", busy.socketError.strerror
            raise ConfigError(f"{name} cannot listen on {where}: {why}") from None


@implementer(interfaces.IReactorTime, interfaces.IReactorPluggableNameResolver)
class Host:
    """
    One machine, with one ``address``. Pass it wherever a reactor is wanted.

    It has time, UDP and TCP, and knows the host names in the network's ``names``.
    What is meant for a thread it does at once.
    """

    def __init__(self, links: Links, address: str) -> None:
        self.address = address
        self.nameResolver: Any = self
        #: The environment variables that its HTTP clients see, such as http_proxy.
        self.environment: dict[str, str] = {}
        #: A seeded source of random numbers, for programs that run on it.
        self.random = links.random_for_hosts
        self._links = links
        self._uplink = Uplink(links)
        #: What to give to a ``Lobby`` that runs on it.
        self.sockets: Sockets = _Sockets(self._uplink, address)

    def cut_off(self, seconds: float) -> None:
        """Lose every datagram to and from this machine, and stall its TCP."""
        self._uplink.down_until = self.seconds() + seconds

    def rebind(self) -> None:
        """Give its UDP sockets new ports without telling it, as a NAT may do."""
        for port in list(self._links.ports.values()):
            if isinstance(port, UDPPort) and port.uplink is self._uplink:
                port.rebind()

    def drop_ports(self) -> None:
        """Free its ports without telling their protocols, as when a process ends."""
        for key, port in list(self._links.ports.items()):
            if port.uplink is self._uplink:
                del self._links.ports[key]

    def seconds(self) -> float:
        return self._links.clock.seconds()

    def callLater(
        self, delay: float, callable: Any, *args: object, **kwargs: object
    ) -> Any:
        return self._links.clock.callLater(delay, callable, *args, **kwargs)

    def getDelayedCalls(self) -> Any:
        return self._links.clock.getDelayedCalls()

    def addSystemEventTrigger(self, *trigger: Any) -> object:
        """Accept a trigger, which never fires, since this reactor never stops."""
        return trigger

    def removeSystemEventTrigger(self, trigger: object) -> None:
        pass

    def listenUDP(self, port: int, protocol: Any, *_: Any, **__: Any) -> Any:
        listening = UDPPort(self._uplink, (self.address, port), protocol)
        listening.startListening()
        return listening

    def listenTCP(self, port: int, factory: Any, *_: Any, **__: Any) -> Any:
        return ListeningPort(self._uplink, (self.address, port), factory)

    def connectTCP(
        self, host: str, port: int, factory: Any, *_: Any, **__: Any
    ) -> None:
        latency = self._links.conditions.latency
        call = self.callLater(latency, self._connect, (host, port), factory)
        connector = SimpleNamespace(
            stopConnecting=call.cancel,
            getDestination=lambda: address_of("TCP", (host, port)),
        )
        factory.startedConnecting(connector)

    def _connect(self, there: Socket, factory: Any) -> None:
        links = self._links
        if (listening := links.ports.get(("TCP", there))) is None:
            refusal = Failure(error.ConnectionRefusedError())
            factory.clientConnectionFailed(None, refusal)
            return
        near = Pipe(self._uplink, (self.address, next(links.free_ports)))
        far = near.other = Pipe(listening.uplink, there)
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
        address = self._links.conditions.names.get(name, name)
        if abstract.isIPAddress(address) or abstract.isIPv6Address(address):
            receiver.addressResolved(address_of("TCP", (address, portNumber)))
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
