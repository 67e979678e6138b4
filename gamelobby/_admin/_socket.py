"""
The admin socket: one line of JSON in, one line out.

A request is a list of words and then one object. That may have ``reason``, ``duration``
or ``staging`` for the command, and ``"json": true`` to ask for data instead of text.
The reply has ``answer``, ``data`` or ``error``.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, DeferredList, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import ServerFactory
from twisted.internet.task import deferLater
from twisted.logger import Logger
from twisted.protocols.basic import LineOnlyReceiver

from gamelobby._admin._commands import Commands, text_of
from gamelobby.errors import ConfigError, GamelobbyError, UsageError
from gamelobby.tools import cancel, cooperator

_log = Logger()

# The longest path that a Unix socket may have on every system.
_MAX_PATH_BYTES = 103
# How long a stopping server waits for commands to end.
_STOP_SECONDS = 2


class _Session(LineOnlyReceiver):
    """One connection to the socket, which carries one request."""

    delimiter = b"\n"
    transport: Any
    factory: "AdminSocket"

    def lineReceived(self, line: bytes) -> None:
        # A client may close its own side now, which must not end the connection.
        self.transport.pauseProducing()
        if self not in self.factory.requests:
            self.factory.requests[self] = Deferred.fromCoroutine(self._serve(line))

    def connectionLost(self, reason: object = None) -> None:
        self.factory.requests.pop(self, None)

    def lineLengthExceeded(self, line: bytes) -> None:
        self.lineReceived(b"")

    async def _serve(self, line: bytes) -> None:
        try:
            words, options = _read(line)
            wants_data = options.pop("json", False)
            answer = await self.factory.commands.answer(*words, **options)
            await self._send(
                {"data": answer.data} if wants_data else {"answer": text_of(answer)}
            )
        except GamelobbyError as error:
            usage = {"usage": True} if isinstance(error, UsageError) else {}
            await self._send({"error": str(error), **usage})
        except CancelledError:
            await self._send({"error": "the server stopped before the command ended"})
        except Exception:
            _log.failure("Error in an admin command")
            await self._send({"error": "the command failed; see the server's log"})
        else:
            if words[0].rpartition(".")[2] == "drain" and self.transport.connected:
                # Only the kernel closes this copy, so the client learns when the
                # process has ended, and that its ports and state folder are free.
                os.dup(self.transport.fileno())
                return
        self.transport.loseConnection()

    async def _send(self, reply: Mapping[str, Any]) -> None:
        # A whole list takes too long to encode in one turn of the reactor.
        pieces: list[str] = []
        encoding = map(pieces.append, json.JSONEncoder().iterencode(reply))
        await cooperator(self.factory.reactor).coiterate(encoding)
        self.sendLine("".join(pieces).encode())


def _read(line: bytes) -> tuple[list[str], dict[str, Any]]:
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case [*words, dict(options)] if words:
                given = (value for key, value in options.items() if key != "json")
                if all(isinstance(text, str) for text in (*words, *given)):
                    return words, options
    raise GamelobbyError("expected a JSON list of words and options, within 16 KiB")


class AdminSocket(ServerFactory, Service):
    """
    The service that takes commands on a Unix socket in the state folder.

    Only the server's own user, and root, can open the socket.

    :ivar requests: The request of each connection, which stopping waits for.
    :raises ConfigError: If the folder's path is too long for a socket.
    """

    protocol: Any = _Session
    noisy = False

    def __init__(self, reactor: Any, folder: Path, commands: Commands) -> None:
        self.reactor = reactor
        self.commands = commands
        self.requests: dict[_Session, Deferred[None]] = {}
        self._path = folder / "admin.sock"
        self._port: Any = None
        if len(os.fsencode(self._short_path())) > _MAX_PATH_BYTES:
            raise ConfigError(
                f"the path of {folder} is too long for the admin socket;"
                " start the server nearer to it, or give another --state-dir"
            )

    def _short_path(self) -> str:
        return min(str(self._path), os.path.relpath(self._path), key=len)

    def startService(self) -> None:
        Service.startService(self)
        try:
            # The state folder is locked by now, so a socket left in it is stale.
            self._path.unlink(missing_ok=True)
            self._port = self.reactor.listenUNIX(self._short_path(), self, mode=0o600)
        except (OSError, CannotListenError) as error:
            _log.warn("There is no admin socket: {why}", why=str(error))

    def stopService(self) -> Deferred[Any]:
        Service.stopService(self)
        return Deferred.fromCoroutine(self._stop())

    async def _stop(self) -> None:
        if self._port:
            await maybeDeferred(self._port.stopListening)
        requests = DeferredList(list(self.requests.values()))
        deadline = self.reactor.callLater(_STOP_SECONDS, requests.cancel)
        await requests
        cancel(deadline)
        # One more turn of the reactor sends the last answers.
        await deferLater(self.reactor, 0)
