"""What the protocols' clients share: finding a host, a socket, and retrying."""

import socket
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IAddress, IHostResolution, IResolutionReceiver
from twisted.internet.protocol import DatagramProtocol
from zope.interface import implementer

from gamelobby.errors import ConfigError, MalformedDatagram, Unreachable
from gamelobby.net._address import join_host_port, parse_host
from gamelobby.net._timing import cancel

M = TypeVar("M")


@implementer(IResolutionReceiver)
class _Resolution:
    def __init__(self) -> None:
        self._hosts: list[str] = []
        self.done: Deferred[list[str]] = Deferred(lambda _: None)

    def resolutionBegan(self, resolutionInProgress: IHostResolution) -> None:
        pass

    def addressResolved(self, address: IAddress) -> None:
        self._hosts.append(address.host)  # type: ignore[attr-defined]

    def resolutionComplete(self) -> None:
        if not self.done.called:
            self.done.callback(self._hosts)


async def resolve(reactor: Any, host: str) -> str:
    """Return an address for *host*: IPv4 if it has one, as most games need."""
    try:
        return parse_host(host)
    except ValueError:
        resolution = _Resolution()
    try:
        # Twisted's resolver never finishes with a name that cannot be encoded.
        host.encode("idna")
    except UnicodeError:
        raise Unreachable(f"unknown host {host}") from None
    reactor.nameResolver.resolveHostName(resolution, host, 0, None, "UDP")
    if not (found := await resolution.done):
        raise Unreachable(f"unknown host {host}")
    return min(found, key=lambda address: ":" in address)


class ClientSocket(DatagramProtocol, Generic[M]):
    """A UDP socket that delivers decoded messages and drops the rest."""

    noisy = False

    def __init__(
        self,
        reactor: Any,
        decode: Callable[[bytes], M],
        deliver: Callable[[M, Any], object],
    ) -> None:
        self._reactor = reactor
        self._decode = decode
        self._deliver = deliver
        self._port: Any = None
        self._waiting: list[Deferred[bool]] = []
        self._remote = ""
        self._connection: tuple[int, str, tuple[str, int]] | None = None
        self.refused = False

    def bind(self, family_of: str, port: int = 0, interface: str = "") -> None:
        interface = interface or ("::" if ":" in family_of else "0.0.0.0")
        try:
            self._port = self._reactor.listenUDP(port, self, interface)
        except CannotListenError as error:
            where, why = join_host_port(interface, port), error.socketError.strerror
            raise ConfigError(f"cannot use UDP {where}: {why}") from None

    async def connect(self, host: str, port: int, interface: str = "") -> str:
        """Talk to one server, and hear no other. Return its address."""
        address = await resolve(self._reactor, host)
        self._remote = join_host_port(host, port)
        self.bind(address, interface=interface)
        try:
            self._port.connect(address, port)
        except OSError as error:
            await self.close()
            why = f"cannot reach {self._remote}: {error.strerror}"
            raise Unreachable(why) from None
        self._connection = (self._port.getHost().port, interface, (address, port))
        return address

    def make_room(self, size: int) -> None:
        """Ask for a receive buffer that holds a burst of *size* bytes."""
        if handle := getattr(self._port, "getHandle", None):
            handle().setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)

    def send(self, datagram: bytes, address: Any = None) -> None:
        if self._port is None:
            return
        try:
            if self.transport is None and self._connection:
                local_port, interface, remote = self._connection
                self.bind(remote[0], local_port, interface)
                self._port.connect(*remote)
            self._port.write(datagram, address)
        except (OSError, ConfigError):
            return  # As good as lost on the way, which every caller survives.

    def stopProtocol(self) -> None:
        # With epoll, Twisted closes a connected port whose datagram was refused.
        # The server may come back, so the next send opens the same port again.
        if self._port is not None:
            self.refused = True

    def datagramReceived(self, datagram: bytes, addr: Any) -> None:
        if self._port is None:
            return
        self.refused = False
        try:
            message = self._decode(datagram)
        except MalformedDatagram:
            return
        self._deliver(message, addr)

    def connectionRefused(self) -> None:
        self.refused = True

    def wake(self) -> None:
        """End every current :meth:`wait`."""
        for waiting in list(self._waiting):
            if not waiting.called:
                waiting.callback(True)

    async def wait(self, seconds: float) -> bool:
        """Wait for :meth:`wake`, and say whether it came in time."""
        waiting: Deferred[bool] = Deferred()
        self._waiting.append(waiting)
        timer = self._reactor.callLater(seconds, waiting.callback, False)
        try:
            return await waiting
        finally:
            self._waiting.remove(waiting)
            cancel(timer)

    async def insist(
        self, ask: Callable[[], object], interval: float, timeout: float
    ) -> None:
        """Call *ask* every *interval* until woken, or raise ``Unreachable``."""
        while timeout > 0:
            ask()
            if await self.wait(min(interval, timeout)):
                return
            timeout -= interval
        raise self.silence()

    def silence(self) -> Unreachable:
        if self.refused:
            return Unreachable(f"nothing is listening on UDP {self._remote}")
        return Unreachable(f"no answer from {self._remote}")

    def close(self) -> Deferred[Any]:
        port, self._port = self._port, None
        return maybeDeferred(port.stopListening if port else lambda: None)
