"""
Real clients and a real server, joined in memory.

Nothing here opens a socket or waits: time passes only in :meth:`Network.advance`
and :meth:`Network.run`, and the same seed loses the same datagrams.
"""

import ipaddress
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.logger import LogEvent, globalLogPublisher
from twisted.python.failure import Failure

from gamelobby import potato
from gamelobby._assembly import (
    GENERAL,
    Assembly,
    GeneralSettings,
    configuration,
    find_protocols,
)
from gamelobby._simulation import Datagram, Host, Wires
from gamelobby.interfaces import IProtocolPlugin, IRegistry
from gamelobby.levels import LevelCache

__all__ = ["Datagram", "Host", "Network", "Server"]

T = TypeVar("T")

# A range that is set aside for tests, and that gamelobby treats as public.
_FIRST_ADDRESS = ipaddress.IPv4Address("198.18.0.1")


class Server:
    """A running ``twistd gamelobby``. :meth:`Network.serve` makes one."""

    def __init__(self, network: "Network", address: str, assembly: Assembly) -> None:
        #: Its IP address.
        self.address = address
        #: The UDP port of each protocol, by name.
        self.ports = {
            name: each.port for name, each in assembly.lobby.listeners.items()
        }
        #: What it lists.
        self.registry: IRegistry = assembly.lobby.registry
        self._network = network
        self._assembly = assembly

    def admin(self, command: str, *arguments: str) -> str:
        """Run a ``gamelobby admin`` command, such as ``level`` or ``kick``."""
        return self._network.run(self._assembly.commands.run(command, *arguments))

    def stop(self) -> None:
        if self._assembly.running:
            self._network.run(maybeDeferred(self._assembly.stopService))


class Network(Wires):
    """
    Use it in a ``with`` block. On leaving, it stops what it started, and raises
    the first error that was logged, such as an exception in a world.

    *loss*, *duplication* and *reordering* apply to each datagram, either way.
    They are attributes, and may be changed at any time.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        loss: float = 0,
        duplication: float = 0,
        reordering: float = 0,
    ) -> None:
        super().__init__(seed)
        self.loss, self.duplication, self.reordering = loss, duplication, reordering
        #: The errors logged so far. Clear it to accept them.
        self.errors: list[BaseException] = []
        self._hosts = 0
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        observer: Any = self._observe
        globalLogPublisher.addObserver(observer)
        self._exit.callback(globalLogPublisher.removeObserver, observer)
        self._folder = Path(self._exit.enter_context(tempfile.TemporaryDirectory()))
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._exit.close()
        if self.errors:
            raise self.errors[0]

    def _observe(self, event: LogEvent) -> None:
        if failure := event.get("log_failure"):
            self.errors.append(failure.value)

    @property
    def now(self) -> float:
        """Seconds since the network was made."""
        return self._clock.seconds()

    def host(self, address: str | None = None) -> Host:
        """Return a reactor for a machine at *address*, or at a new public one."""
        self._hosts += 1
        return Host(self, address or str(_FIRST_ADDRESS + self._hosts - 1))

    def serve(
        self,
        *options: str,
        address: str | None = None,
        plugins: Sequence[IProtocolPlugin] = (),
    ) -> Server:
        """
        Start a server with the options of ``twistd gamelobby``.

        :param plugins: Protocols to run besides those that are installed.
        :raises ConfigError: Where twistd would exit.
        """
        host, protocols = self.host(address), find_protocols(plugins)
        config = configuration(protocols)
        config.parse(options)
        settings = config.load()
        folder = settings[GENERAL].state_dir
        if folder == GeneralSettings().state_dir:
            folder = self._folder / f"state-{self._hosts}"
        folder.mkdir(parents=True, exist_ok=True)
        assembly = Assembly(host, host.seconds, config, protocols, settings, folder)
        assembly.startService()
        server = Server(self, host.address, assembly)
        self._exit.callback(server.stop)
        return server

    def join(self, server: Server, nick: str, **options: Any) -> potato.Player:
        """
        Join the server's game from a new machine with an empty level cache, and
        return once it has accepted. *options* are those of :func:`.potato.join`.
        """
        host, port = self.host(), server.ports["potato"]
        options.setdefault(
            "cache", LevelCache(host, self._folder / f"cache-{self._hosts}")
        )
        joining = potato.join(host, server.address, port, nick=nick, **options)
        player = self.run(joining)
        self._exit.callback(lambda: self.run(player.quit()))
        return player

    def advance(self, seconds: float) -> None:
        """Let time pass, with everything happening at its own moment."""
        end = self.now + seconds
        while self._step(end):
            pass
        self._clock.advance(max(0, end - self.now))

    def until(self, condition: Callable[[], object], timeout: float = 60) -> None:
        """Let time pass until *condition* holds, or raise ``TimeoutError``."""
        end = self.now + timeout
        while not condition():
            if not self._step(end):
                raise TimeoutError(f"still waiting after {timeout} s")

    def run(self, work: Awaitable[T], timeout: float = 60) -> T:
        """Let time pass until a coroutine or Deferred is done; return its result."""

        async def wait() -> T:
            return await work

        outcome: list[T | Failure] = []
        Deferred.fromCoroutine(wait()).addBoth(outcome.append)
        self.until(lambda: outcome, timeout)
        if isinstance(outcome[0], Failure):
            outcome[0].raiseException()
        return outcome[0]

    def _step(self, end: float) -> bool:
        calls = self._clock.getDelayedCalls()
        due = min((call.getTime() for call in calls), default=None)
        if due is None or due > end:
            return False
        self._clock.rightNow = max(due, self.now)
        self._clock.advance(0)
        return True
