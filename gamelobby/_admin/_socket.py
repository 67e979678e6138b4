"""
The admin socket: one line of JSON in, one line out.

A request is a list of words. An object may follow them, with ``reason``, ``duration``
or ``staging`` for the command, and ``"json": true`` to ask for data instead of text.
The reply has ``answer``, ``data`` or ``error``.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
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
from gamelobby.errors import GamelobbyError, UsageError
from gamelobby.tools import cancel, cooperator

_log = Logger()

_SOCKET_NAME = "admin.sock"
_MAX_PATH_BYTES = 100
# How long a stopping server waits for commands to end.
_STOP_SECONDS = 2
# After the answer to drain, the server has this long to begin stopping.
_LINGER_SECONDS = 1


@contextmanager
def socket_path(folder: Path) -> Iterator[str]:
    """Yield a path to the socket in *folder*, by /proc if its own is too long."""
    path = str(folder / _SOCKET_NAME)
    if len(os.fsencode(path)) <= _MAX_PATH_BYTES or not os.path.isdir("/proc/self/fd"):
        yield path
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_SOCKET_NAME}"
    finally:
        os.close(descriptor)


def is_drain(command: str) -> bool:
    """Say whether a command may take as long as it likes, and end the process."""
    return command.rpartition(".")[2] == "drain"


class _Session(LineOnlyReceiver):
    """One connection to the socket, which carries one request."""

    delimiter = b"\n"
    transport: Any

    def __init__(self, socket: "AdminSocket") -> None:
        self._socket = socket
        self._has_asked = False

    def lineReceived(self, line: bytes) -> None:
        # A client may close its own side now, which must not end the connection.
        self.transport.pauseProducing()
        if not self._has_asked:
            self._has_asked = True
            self._socket.track(Deferred.fromCoroutine(self._serve(line)))

    def lineLengthExceeded(self, line: bytes) -> None:
        self.lineReceived(b"")

    async def _serve(self, line: bytes) -> None:
        reactor = self._socket.reactor
        try:
            words, options = _read(line)
            wants_data = options.pop("json", False)
            answer = await self._socket.commands.answer(*words, **options)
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
            if is_drain(words[0]) and self.transport.connected:
                # Only the kernel closes this copy, so the client learns when the
                # process has ended, and that its ports and state folder are free.
                copy = os.dup(self.transport.fileno())
                reactor.callLater(_LINGER_SECONDS, self._hang_up_unless_stopping, copy)
                return
        self.transport.loseConnection()

    async def _send(self, reply: Mapping[str, Any]) -> None:
        # A whole list takes too long to encode in one turn of the reactor.
        pieces: list[str] = []
        encoding = map(pieces.append, json.JSONEncoder().iterencode(reply))
        await cooperator(self._socket.reactor).coiterate(encoding)
        self.sendLine("".join(pieces).encode())

    def _hang_up_unless_stopping(self, copy: int) -> None:
        if self._socket.running:  # Then the command was a plugin's own.
            os.close(copy)
            self.transport.loseConnection()


def _read(line: bytes) -> tuple[list[str], dict[str, Any]]:
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        request = None
    words, options = request if isinstance(request, list) else [], {}
    if words and isinstance(words[-1], dict):
        options = words.pop()
    texts = [*words, *(value for key, value in options.items() if key != "json")]
    if not (words and all(isinstance(text, str) for text in texts)):
        raise GamelobbyError("expected a JSON list of strings, of at most 16 KiB")
    return words, options


class AdminSocket(Service):
    """
    The service that takes commands on a Unix socket in the state folder.

    Only the server's own user, and root, can open the socket.
    """

    def __init__(self, reactor: Any, folder: Path, commands: Commands) -> None:
        self.reactor = reactor
        self.commands = commands
        self._requests: set[Deferred[None]] = set()
        self._folder = folder
        self._open = ExitStack()
        self._port: Any = None

    def track(self, request: Deferred[None]) -> None:
        """Note a request that is under way, so that stopping can wait for it."""
        self._requests.add(request)
        request.addCallback(lambda _: self._requests.discard(request))

    def startService(self) -> None:
        Service.startService(self)
        factory: Any = ServerFactory.forProtocol(lambda: _Session(self))
        factory.noisy = False
        try:
            # The state folder is locked by now, so a socket left in it is stale.
            (self._folder / _SOCKET_NAME).unlink(missing_ok=True)
            path = self._open.enter_context(socket_path(self._folder))
            self._port = self.reactor.listenUNIX(path, factory, mode=0o600)
        except (OSError, CannotListenError) as error:
            _log.warn("There is no admin socket: {why}", why=str(error))

    def stopService(self) -> Deferred[Any]:
        Service.stopService(self)
        return Deferred.fromCoroutine(self._stop())

    async def _stop(self) -> None:
        if self._port:
            await maybeDeferred(self._port.stopListening)
        self._open.close()
        requests = DeferredList(list(self._requests))
        deadline = self.reactor.callLater(_STOP_SECONDS, requests.cancel)
        await requests
        cancel(deadline)
        # One more turn of the reactor sends the last answers.
        await deferLater(self.reactor, 0)
