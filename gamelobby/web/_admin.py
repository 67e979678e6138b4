"""The admin socket: one line of JSON in, one line out."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import ServerFactory
from twisted.logger import Logger
from twisted.protocols.basic import LineOnlyReceiver

from gamelobby.errors import GamelobbyError
from gamelobby.web._commands import Commands

_log = Logger()

_SOCKET_NAME = "admin.sock"
_MAX_PATH_BYTES = 100


@contextmanager
def socket_path(folder: Path) -> Iterator[str]:
    """Name the socket. Its path must be short, which Linux lets us arrange."""
    path = str(folder / _SOCKET_NAME)
    if len(os.fsencode(path)) <= _MAX_PATH_BYTES or not os.path.isdir("/proc/self/fd"):
        yield path
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_SOCKET_NAME}"
    finally:
        os.close(descriptor)


class _Session(LineOnlyReceiver):
    delimiter = b"\n"

    def __init__(self, commands: Commands) -> None:
        self._commands = commands

    def lineReceived(self, line: bytes) -> None:
        Deferred.fromCoroutine(self._answer(line))

    async def _answer(self, line: bytes) -> None:
        try:
            reply = {"answer": await self._commands.run(*_words(line))}
        except GamelobbyError as error:
            reply = {"error": str(error)}
        except Exception:
            _log.failure("Error in an admin command")
            reply = {"error": "the command failed; see the server's log"}
        transport: Any = self.transport
        self.sendLine(json.dumps(reply).encode())
        transport.loseConnection()


def _words(line: bytes) -> list[str]:
    try:
        words = json.loads(line)
        if isinstance(words, list) and words and all(isinstance(w, str) for w in words):
            return words
    except (ValueError, RecursionError):
        pass
    raise GamelobbyError("expected a JSON list of strings")


class AdminSocket(Service):
    """The state folder is locked by now, so a socket left in it is stale."""

    def __init__(self, reactor: Any, folder: Path, commands: Commands) -> None:
        self._reactor = reactor
        self._folder = folder
        self._commands = commands
        self._open = ExitStack()
        self._port: Any = None

    def startService(self) -> None:
        Service.startService(self)
        factory: Any = ServerFactory.forProtocol(lambda: _Session(self._commands))
        factory.noisy = False
        try:
            (self._folder / _SOCKET_NAME).unlink(missing_ok=True)
            path = self._open.enter_context(socket_path(self._folder))
            self._port = self._reactor.listenUNIX(path, factory, mode=0o600)
        except (OSError, CannotListenError) as error:
            _log.warn("There is no admin socket: {why}", why=str(error))

    def stopService(self) -> Deferred[Any]:
        Service.stopService(self)
        stopped = maybeDeferred(
            self._port.stopListening if self._port else lambda: None
        )
        return stopped.addCallback(lambda _: self._open.close())
