"""What the protocols' clients share: finding a server, and a socket to talk to it."""

import errno
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from twisted.internet.defer import Deferred, maybeDeferred, succeed
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IAddress, IHostResolution, IResolutionReceiver
from twisted.internet.protocol import DatagramProtocol
from zope.interface import implementer

from gamelobby._guard import Socket, join_host_port, parse_host
from gamelobby.errors import ConfigError, MalformedDatagram, Unreachable
from gamelobby.tools import Periodic, cancel

M = TypeVar("M")

# Hosts limit how often they send ICMP errors, so one datagram that draws none is no
# proof that the trouble is over.
_TROUBLE_SECONDS = 5


@implementer(IResolutionReceiver)
class _Resolution:
    """Collects the addresses that Twisted's resolver finds for one name."""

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


async def _look_up(reactor: Any, host: str) -> list[str]:
    if "%" in host:
        raise Unreachable(f"cannot reach {host}: give an address that needs no zone")
    with suppress(ValueError):
        return [parse_host(host)]
    try:
        host.encode("idna")
    except UnicodeError:  # Twisted's resolver would never finish with this name.
        return []
    resolution = _Resolution()
    reactor.nameResolver.resolveHostName(resolution, host, 0, None, "UDP")
    return await resolution.done


async def resolve(reactor: Any, host: str, *, like: str = "") -> str:
    """
    Return an address of *host*: IPv4 if it has one, since most games need that.

    :param like: An IP address. The result is of its family, and is that very address
        if *host* still has it.
    :raises Unreachable: If *host* has no such address, or cannot be looked up.
    """
    if not (found := await _look_up(reactor, host)):
        raise Unreachable(f"unknown host {host}")
    usable = [each for each in found if not like or (":" in each) == (":" in like)]
    if not usable:
        raise Unreachable(f"{host} has no IPv{6 if ':' in like else 4} address")
    return min(usable, key=lambda address: (address != like, ":" in address))


class ClientSocket(DatagramProtocol, Generic[M]):
    """
    A client's UDP socket, which talks to one server.

    It does what every client must: it finds the server, drops what is malformed,
    repeats a request until it is answered, and knows why no answer came. It outlasts
    the server's absence and changes of this machine's network.

    :param decode: Turns a datagram into a message, or raises ``MalformedDatagram``.
    :param deliver: Called with each message and its sender's address and port.
    :param receive_buffer: Room in bytes for a burst that the system's default would
        not hold.
    """

    noisy = False

    def __init__(
        self,
        reactor: Any,
        decode: Callable[[bytes], M],
        deliver: Callable[[M, Socket], object] = lambda message, sender: None,
        *,
        receive_buffer: int = 0,
    ) -> None:
        #: The function that is given the messages. It may be replaced.
        self.deliver = deliver
        #: The server's IP address and port, once connected.
        self.server: Socket = ("", 0)
        #: This socket's own port, once connected.
        self.local_port = 0
        #: What the system has lately said is wrong, such as that nothing listens.
        self.trouble: Unreachable | None = None
        self._reactor = reactor
        self._decode = decode
        self._receive_buffer = receive_buffer
        self._host = self._interface = ""
        self._hear_anyone = self._open = False
        self._trouble_at = 0.0
        self._port: Any = None
        self._port_closed: Deferred[Any] = succeed(None)
        self._waiting: list[Deferred[bool]] = []
        self._following: Periodic | None = None
        self._looking = False

    async def connect(
        self,
        host: str,
        port: int,
        interface: str = "",
        *,
        local_port: int = 0,
        hear_anyone: bool = False,
    ) -> str:
        """
        Find the server and open the socket. Return the server's IP address.

        :param interface: The local address to send from, or any.
        :param local_port: The local port to send from, or any.
        :param hear_anyone: Deliver what others send too, as a game's own port must.
        :raises Unreachable: If the host is unknown, or there is no route to it.
        :raises ConfigError: If the local address or port cannot be had.
        """
        address = await resolve(self._reactor, host, like=interface)
        self.server = address, port
        self._interface = interface or ("::" if ":" in address else "0.0.0.0")
        self._host, self.local_port, self._hear_anyone = host, local_port, hear_anyone
        try:
            self._open_port()
        except CannotListenError as error:
            where = join_host_port(self._interface, local_port)
            why = error.socketError.strerror
            raise ConfigError(f"cannot use UDP {where}: {why}") from None
        except OSError as error:
            await self.close()
            raise self._explain(error) from None
        self._open = True
        return address

    def follow(self, interval: float) -> None:
        """Look the server's name up every *interval* seconds, and move with it."""
        self._following = Periodic(
            self._reactor, interval, lambda: Deferred.fromCoroutine(self._look_again())
        )
        self._following.start()

    def send(self, datagram: bytes, address: Socket | None = None) -> None:
        """
        Send to the server, or to the *address* of a sender.

        A datagram that cannot be sent counts as lost, and :attr:`trouble` says why.
        """
        if not self._open:
            return
        if self._reactor.seconds() > self._trouble_at + _TROUBLE_SECONDS:
            self.trouble = None
        to_server = address in (None, self.server)
        try:
            if self.transport is None:
                self._open_port()
            if self._port is not None:
                self._port.write(datagram, address or self.server)
        except CannotListenError as error:
            self._note(error.socketError)
        except OSError as error:
            if to_server and error.errno not in (errno.EWOULDBLOCK, errno.ENOBUFS):
                self._note(error)
                # A connected port keeps its source address, which may be gone.
                if not isinstance(error, ConnectionError):
                    self._disconnect()

    def wake(self) -> None:
        """End every current :meth:`wait` and :meth:`insist`."""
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
        """
        Call *ask* every *interval* seconds until :meth:`wake` is called.

        :raises Unreachable: After *timeout* seconds, as :meth:`silence` words it.
        """
        while timeout > 0:
            ask()
            if await self.wait(min(interval, timeout)):
                return
            timeout -= interval
        raise self.silence()

    def silence(self) -> Unreachable:
        """Return the error for a server that has not answered, with any known cause."""
        return self.trouble or Unreachable(f"no answer from {self._name}")

    def close(self) -> Deferred[None]:
        """Stop sending and delivering. The result fires when the port is free."""
        self._open = False
        if self._following:
            self._following.stop()
        self._close_port()
        closed: Deferred[None] = Deferred()
        self._port_closed.addCallback(lambda _: closed.callback(None))
        return closed

    def datagramReceived(self, datagram: bytes, addr: Any) -> None:
        from_server = addr[:2] == self.server
        if not self._open or not (from_server or self._hear_anyone):
            return
        if from_server:
            self.trouble = None
        try:
            message = self._decode(datagram)
        except MalformedDatagram:
            return
        self.deliver(message, addr)

    def connectionRefused(self) -> None:
        self._note(ConnectionRefusedError())

    def stopProtocol(self) -> None:
        # With epoll, Twisted closes a connected port on any ICMP error, without
        # reading it. The server may come back, so the next send opens the port again.
        port, self._port = self._port, None
        if port is not None:
            code = port.getHandle().getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if code:
                self._note(OSError(code, os.strerror(code)))

    @property
    def _name(self) -> str:
        return join_host_port(self._host, self.server[1])

    def _open_port(self) -> None:
        self._port = self._reactor.listenUDP(self.local_port, self, self._interface)
        self.local_port = self._port.getHost().port
        if self._receive_buffer:
            self._port.getHandle().setsockopt(
                socket.SOL_SOCKET, socket.SO_RCVBUF, self._receive_buffer
            )
        # Only a connected port is told of ICMP errors.
        if not self._hear_anyone:
            self._port.connect(*self.server)

    def _disconnect(self) -> None:
        """Have the next send connect afresh. Twisted needs a new port for that."""
        if not self._hear_anyone:
            self._close_port()

    def _close_port(self) -> None:
        port, self._port = self._port, None
        if port is not None:
            self._port_closed = maybeDeferred(port.stopListening)

    async def _look_again(self) -> None:
        if self._looking:
            return
        (old, port), self._looking = self.server, True
        # While the name cannot be looked up, its last address is the best guess.
        with suppress(Unreachable):
            if (new := await resolve(self._reactor, self._host, like=old)) != old:
                self.server = new, port
                self._disconnect()
        self._looking = False

    def _explain(self, error: OSError) -> Unreachable:
        # Windows reports a closed UDP port as a reset connection.
        if isinstance(error, ConnectionRefusedError | ConnectionResetError):
            return Unreachable(f"nothing is listening on UDP {self._name}")
        return Unreachable(f"cannot reach {self._name}: {error.strerror}")

    def _note(self, error: OSError) -> None:
        self.trouble, self._trouble_at = self._explain(error), self._reactor.seconds()
