"""Servers and players on a simulated network."""

import argparse
import itertools
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, Self, TypeVar

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.logger import LogEvent, globalLogPublisher
from twisted.python.failure import Failure

from gamelobby import potato
from gamelobby._admin import text_of
from gamelobby._service import (
    GENERAL,
    Assembly,
    GeneralSettings,
    configuration,
    find_protocols,
)
from gamelobby.interfaces import IProtocolPlugin
from gamelobby.levels import LevelCache
from gamelobby.testing._host import Host
from gamelobby.testing._links import Conditions, Links

T = TypeVar("T")

# This range is set aside for tests, and gamelobby treats it as public.
_FIRST_ADDRESS = IPv4Address("198.18.0.1")
# A command may wait for this much simulated time, as drain does.
_COMMAND_SECONDS = 86400
# The flags of ``gamelobby admin`` that reach a command.
_FLAGS = argparse.ArgumentParser(
    add_help=False,
    allow_abbrev=False,
    exit_on_error=False,
    argument_default=argparse.SUPPRESS,
)
_FLAGS.add_argument("--for", dest="duration")
_FLAGS.add_argument("--reason")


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
        self.registry = assembly.lobby.registry
        self._network = network
        self._assembly = assembly

    @property
    def running(self) -> bool:
        """Whether it has neither been stopped nor finished draining."""
        return bool(self._assembly.running)

    @property
    def rooms(self) -> list[potato.Room]:
        """The game's open rooms, oldest first, each with its handler and match."""
        listener = self._assembly.lobby.listeners.get("potato")
        game = listener.server if listener else None
        return game.rooms if isinstance(game, potato.PotatoServer) else []

    def admin(self, command: str, *arguments: str) -> str:
        """Run a ``gamelobby admin`` command, and let time pass until it answers."""
        answer = self.start_admin(command, *arguments)
        return self._network.run(answer, _COMMAND_SECONDS)

    def start_admin(self, command: str, *arguments: str) -> Deferred[str]:
        """Begin a command without waiting, to see what happens during ``drain``."""
        flags, words = _FLAGS.parse_known_args(arguments)
        answer = self._assembly.commands.answer(command, *words, **vars(flags))
        return Deferred.fromCoroutine(answer).addCallback(text_of)

    def stop(self) -> None:
        """Stop it, as SIGTERM would."""
        if self._assembly.running:
            self._network.run(maybeDeferred(self._assembly.stopService))


class Network(Conditions):
    """
    A simulated network, on which servers can be started and players can join them.

    Use it in a ``with`` block. On leaving, it stops what it started, and raises
    the first error that was logged, such as an exception in a world.

    *loss*, *duplication*, *reordering* and *latency* apply to each datagram, either
    way. They are attributes, and may be changed at any time.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        loss: float = 0,
        duplication: float = 0,
        reordering: float = 0,
        latency: float = Conditions.latency,
    ) -> None:
        super().__init__()
        self.loss, self.duplication, self.reordering = loss, duplication, reordering
        self.latency = latency
        #: The errors logged so far. Clear it to accept them.
        self.errors: list[BaseException] = []
        self._links = Links(self, seed)
        self._public_addresses = (str(_FIRST_ADDRESS + n) for n in itertools.count())
        self._folders = itertools.count(1)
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

    def host(self, address: str | None = None) -> Host:
        """Return a reactor for a machine at *address*, or at a new public one."""
        unused = next(self._public_addresses)
        return Host(self._links, address or unused)

    @property
    def now(self) -> float:
        """The seconds since the network was made."""
        return self._links.clock.seconds()

    def advance(self, seconds: float) -> None:
        """Let time pass, with everything happening at its own moment."""
        self._links.clock.advance(seconds)

    def until(self, condition: Callable[[], object], timeout: float = 60) -> None:
        """Let time pass until *condition* holds, or raise ``TimeoutError``."""
        end = self.now + timeout
        while not condition():
            if not self._links.clock.step(end):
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

    def serve(
        self,
        *options: str,
        address: str | None = None,
        plugins: Sequence[IProtocolPlugin] = (),
        world: Any = None,
    ) -> Server:
        """
        Start a server with the options of ``twistd gamelobby``.

        :param plugins: Protocols to run besides those that are installed.
        :param world: The game's rules, as an instance, in place of ``--potato-world``.
        :raises ConfigError: Where twistd would exit.
        """
        if world is not None:
            plugins = [*plugins, potato.PotatoPlugin(world)]
        host, protocols = self.host(address), find_protocols(plugins)
        config = configuration(protocols)
        config.parse(options)
        settings = config.load()
        folder = settings[GENERAL].state_dir
        if folder == GeneralSettings().state_dir:
            folder = self._folder / f"state-{next(self._folders)}"
        folder.mkdir(parents=True, exist_ok=True)

        def shut_down() -> None:
            host.callLater(0, lambda: assembly.running and assembly.stopService())

        with ExitStack() as on_error:
            on_error.callback(host.drop_ports)  # A server that cannot start exits.
            assembly: Assembly = Assembly(
                host,
                host.seconds,
                config,
                protocols,
                settings,
                folder,
                shut_down,
                host.random,
                host.sockets,
            )
            on_error.pop_all()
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
        folder = self._folder / f"cache-{next(self._folders)}"
        options.setdefault("cache", LevelCache(host, folder, random=host.random))
        joining = potato.join(host, server.address, port, nick=nick, **options)
        player = self.run(joining)
        self._exit.callback(lambda: self.run(player.quit()))
        return player

    def outage(self, player: potato.Player, seconds: float) -> None:
        """Cut a player's machine off for the next *seconds*. No time passes here."""
        player.reactor.cut_off(seconds)

    def rebind(self, player: potato.Player) -> None:
        """Change a player's port without telling it, as a NAT may do."""
        player.reactor.rebind()
