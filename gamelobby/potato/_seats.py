"""
Who is here, and who has a seat.

A peer that has not answered our PING may be forged. It waits in a table of its
own, may borrow a free seat, and loses that to anyone who is proven.
"""

import secrets
from collections import Counter
from collections.abc import Iterator

import attrs

from gamelobby._text import printable
from gamelobby.net import Peer
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._wire import DATA_BYTES

NICK_BYTES = 32
# A real client leaves this table within a round trip.
MAX_WAITING = 1024
_CHALLENGE_BYTES = 16
_PING_SECONDS = 3
_MAX_LEVEL_WAIT = 8


@attrs.define(eq=False)
class Client:
    id: int
    nick: str
    peer: Peer
    heard_at: float
    challenge: bytes = attrs.Factory(
        lambda: secrets.token_bytes(_CHALLENGE_BYTES).ljust(DATA_BYTES, b"\0")
    )
    proven: bool = False
    # Frames that may yet be sent to it while it is not proven.
    credit: int = 0
    pinged_at: float = 0
    # Whether it has the level. It plays if it has a seat as well.
    ready: bool = False
    # Its next READY may be a routine one, about an older level of the same name.
    outdated: bool = False
    loading_since: float = 0
    level_due: float = 0
    level_wait: float = 0

    def begin_loading(self, now: float) -> None:
        self.ready, self.loading_since = False, now
        self.level_wait, self.level_due = 1, now + 1

    def is_owed_level(self, now: float) -> bool:
        """Say whether to repeat LEVEL now. Each yes doubles the wait for the next."""
        if self.ready or now < self.level_due:
            return False
        self.level_wait = min(2 * self.level_wait, _MAX_LEVEL_WAIT)
        self.level_due += self.level_wait
        return True

    def is_owed_ping(self, now: float, settings: PotatoSettings) -> bool:
        # Often enough that a short time-out never drops a client that answers.
        interval = min(_PING_SECONDS, settings.timeout / 3)
        in_doubt = now - self.heard_at >= interval or not self.proven
        return in_doubt and now - self.pinged_at >= interval

    def lapse(self, now: float, settings: PotatoSettings) -> str | None:
        """Return why it has lost its place by now, if it has."""
        patience = settings.timeout if self.ready else settings.loading_timeout
        if now - self.heard_at > patience:
            return "timed out"
        if not self.ready and now - self.loading_since > settings.loading_limit:
            return "loading took too long"
        return None


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode("utf-8", "ignore").strip()


class Seats:
    def __init__(self) -> None:
        self.by_socket: dict[tuple[str, int], Client] = {}
        self.waiting: dict[int, Client] = {}
        self.seated: dict[int, Client] = {}
        self.proven_at: Counter[str] = Counter()
        self.proven = 0
        self._nicks: set[str] = set()
        self._last_id = 0

    def __iter__(self) -> Iterator[Client]:
        return iter(list(self.by_socket.values()))

    def __len__(self) -> int:
        return len(self.by_socket)

    def enter(self, peer: Peer, wanted_nick: str, now: float) -> Client:
        self._last_id += 1
        client = Client(self._last_id, self._free_nick(wanted_nick), peer, now)
        self.by_socket[peer._socket] = self.waiting[client.id] = client
        self._nicks.add(client.nick.casefold())
        return client

    def _free_nick(self, wanted: str) -> str:
        nick = base = _cut(printable(wanted.strip()), NICK_BYTES) or "Player"
        number = self._last_id
        while nick.casefold() in self._nicks:
            suffix = f"-{number}"
            nick, number = _cut(base, NICK_BYTES - len(suffix)) + suffix, number + 1
        return nick

    def seat(self, client: Client) -> None:
        self.waiting.pop(client.id, None)
        self.seated[client.id] = client

    def prove(self, client: Client) -> None:
        client.proven = True
        self.proven += 1
        self.proven_at[client.peer._source.origin] += 1
        self.seat(client)

    def borrower(self) -> Client | None:
        """Return the newest client with a seat but no proof."""
        return next((c for c in reversed(self.seated.values()) if not c.proven), None)

    def remove(self, client: Client) -> None:
        del self.by_socket[client.peer._socket]
        self.waiting.pop(client.id, None)
        self.seated.pop(client.id, None)
        self._nicks.remove(client.nick.casefold())
        if client.proven:
            self.proven -= 1
            origin = client.peer._source.origin
            self.proven_at[origin] -= 1
            if not self.proven_at[origin]:
                del self.proven_at[origin]
