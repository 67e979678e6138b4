"""An honest user, who is as patient as a real client and no more."""

import http.client
import time
from contextlib import suppress

from benchmarks.browsers import record
from benchmarks.harness import address_of
from benchmarks.masters import Torque
from benchmarks.pages import visit
from benchmarks.players import WebSocketPlayers
from tests.potato.raw import ACCEPT, CONNECT, GAMESTATE, PING, QUIT, READY, frame, pong
from tests.torque.engine import HEARTBEAT, addresses, answer, info

_TRIES = 3
_TRY_SECONDS = 2
_FIND_HONEST = Torque.EVERYONE.replace(b"\5Bench", b"\6Honest")


def _exchange(sock, request):
    """Yield what comes back, sending *request* again when its time has passed."""
    for _ in range(_TRIES):
        sock.send(request)
        end = time.monotonic() + _TRY_SECONDS
        with suppress(TimeoutError):
            while (left := end - time.monotonic()) > 0:
                sock.settimeout(left)
                yield sock.recv(2048)


def _soon(condition):
    return any(condition() or time.sleep(0.2) for _ in range(25))


class User:
    """
    Someone at a new address, who hosts two games and then does what players do.

    Each of ``TASKS`` is a method that says whether it succeeded.
    """

    TASKS = ("listed", "browsed", "joined", "websocket", "downloaded")

    def __init__(self, run, server, peer, level):
        self._run = run
        self._server, self._peer, self._level = server, peer, level
        self._name = f"honest {peer}"
        self._ogc, self._torque, self._potato = (
            run.enter_context(server.udp(name, address_of(peer)))
            for name in ("ogc", "torque", "potato")
        )

    def listed(self):
        # BomberClone announces itself only once.
        game = f"GAME:BomberClone\t0.11.9\t{self._name}\tIPv4\t1\t8\twait"
        self._ogc.send(game.encode())
        for request in _exchange(self._torque, HEARTBEAT):
            if request[0] == 10:
                self._torque.send(answer(request, info(b"Honest")))
                break
        return all(
            _soon(lambda game=game: self._is_listed(game))
            for game in ("bomberclone", "honest")
        )

    def _is_listed(self, game):
        listed = self._server.games(f"game={game}")
        return any(each["host"] == address_of(self._peer) for each in listed)

    def browsed(self):
        entries = _exchange(self._ogc, b"LISTGAMES:BomberClone")
        in_ogc = any(f"\t{self._name}\t".encode() in entry for entry in entries)
        self._ogc.send(b"LISTQUIT:")
        self._ogc.send(b"QUIT:")
        pages = (x for x in _exchange(self._torque, _FIND_HONEST) if x[0] == 8)
        own = self._torque.getsockname()
        return in_ogc and any(own in addresses([page]) for page in pages)

    def joined(self):
        nick = self._name.encode()
        for heard in _exchange(self._potato, frame(CONNECT, nick)):
            if heard[0] == PING:
                self._potato.send(pong(heard))
            elif heard[0] == ACCEPT:
                self._potato.send(frame(READY, nick))
            elif heard[0] == GAMESTATE:
                self._potato.send(frame(QUIT, b"bye"))
                return True
        return False

    def websocket(self):
        end = time.monotonic() + _TRIES * _TRY_SECONDS
        with suppress(OSError), self._run.part() as part:
            player = WebSocketPlayers(part, self._server, 1, self._peer)
            while time.monotonic() < end:
                if player.receive(wait=0.1):
                    player.browsers.sockets[0].send(record("quit"))
                    return True
        return False

    def downloaded(self):
        with suppress(OSError, http.client.HTTPException):
            port = self._server.ports["http"]
            return visit(port, self._peer, "/levels/big.zip") == self._level
        return False
