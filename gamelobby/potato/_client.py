"""One client, as the server sees it. docs/potato.rst has the table of its states."""

from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING

import attrs

from gamelobby.net import Peer
from gamelobby.potato import _session_wire as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._channel import Channel
from gamelobby.potato._settings import PotatoSettings

if TYPE_CHECKING:
    from gamelobby.potato._room import LiveRoom

# The frames that an unproven client may save up.
_MAX_CREDIT = 60
_PLAIN_PING_SECONDS = 3
_SESSION_PING_SECONDS = 2
_MAX_LEVEL_WAIT = 8

# The same JOIN or PART goes to everyone in a room, again and again.
_frame_of = lru_cache(4096)(wire.encode)


class State(Enum):
    """Where a client is in its life."""

    #: It has been sent LEVEL, and has not answered READY.
    LOADING = auto()
    #: It is ready, but has neither proved its address nor found a free seat.
    STANDING = auto()
    #: It is in the match, and gets states.
    PLAYING = auto()
    #: It has timed out, but asked to resume, so its seat is held.
    AWAY = auto()
    #: It is out of its room. A session may still be getting its last messages.
    GONE = auto()


@attrs.define(eq=False)
class Client:
    """
    A peer whose CONNECT has been accepted.

    A *plain* client has no channel, and is known by its address and port. Until it
    is *proven*, by answering our PING, that address may be forged. A client with a
    channel has a *session*: it is always proven, and is known by its token.

    Its times are the ticker's, unless they say otherwise.
    """

    id: int
    peer: Peer
    request: wire.Connect
    send: Callable[[Peer, bytes], object]
    # The secret in the PINGs that prove an address.
    challenge: bytes
    heard_at: float
    room: "LiveRoom" = attrs.field(init=False)
    nick: str = ""
    state: State = State.LOADING
    # Why it is to be dropped at the next tick, if it is.
    dismissal: str = ""
    pinged_at: float = 0
    loading_since: float | None = None

    # For a plain client:
    proven: bool = False
    # The frames that may yet be sent to it while it is not proven.
    credit: int = 0
    # When the last PING left, by the reactor's clock, and what such a PING took.
    ping_left_at: float = 0
    rtt: float | None = None
    # Whether its next READY may be a routine one, about an older level of this name.
    outdated: bool = False
    level_due: float = 0
    level_wait: float = 0

    # For a session:
    channel: Channel | None = None
    # Whether it has used its token, which shows that ACCEPT arrived.
    confirmed: bool = False
    # The seconds for which it may be away, and when they run out if it is.
    resume: int = 0
    away_until: float = 0
    # The bytes of its recent messages. Time takes them off again.
    spent: float = 0

    # Sending

    def write(self, frame: bytes) -> bool:
        """Send a frame to a plain client. Return false if it has not earned one."""
        if not self.proven:
            if not self.credit:
                return False
            self.credit -= 1
        self.send(self.peer, frame)
        return True

    def earn(self, frames: int) -> None:
        self.credit = min(self.credit + frames, _MAX_CREDIT)

    def tell(self, news: wire.Join | wire.Part) -> bool:
        """Send news of another player. Return false if that must be tried again."""
        if self.channel is None:
            return self.write(_frame_of(news))
        self.channel.queue(session.encode_record(news))
        return True

    def flush(self, seconds: float) -> None:
        """Send what a session's channel has due at *seconds* on the reactor's clock."""
        for datagram in self.channel.datagrams(seconds) if self.channel else ():
            self.send(self.peer, datagram)

    def ping(self, now: float, seconds: float) -> None:
        if self.channel:
            self.channel.ping()
            self.pinged_at = now
        elif self.write(wire.encode(wire.Ping(self.challenge))):
            self.pinged_at, self.ping_left_at = now, seconds

    def acceptance(self) -> bytes:
        """Return its ACCEPT. Only a client that asked for more is told more."""
        token = self.channel.token.hex() if self.channel else ""
        code = self.room.code if self.request.session or self.request.room else ""
        return wire.encode(wire.Accept(self.nick, self.id, token, code, self.resume))

    # Time

    def begin_loading(self, now: float) -> None:
        if self.state is not State.AWAY:
            self.state = State.LOADING
        # A client that never finishes gains no time from changes of level.
        if self.loading_since is None:
            self.loading_since = now
        self.level_wait, self.level_due = 1, now + 1

    def is_owed_level(self, now: float) -> bool:
        """Say whether to repeat LEVEL now. Each yes doubles the wait for the next."""
        if self.state is not State.LOADING or self.channel or now < self.level_due:
            return False
        self.level_wait = min(2 * self.level_wait, _MAX_LEVEL_WAIT)
        self.level_due += self.level_wait
        return True

    def is_owed_ping(self, now: float, settings: PotatoSettings) -> bool:
        usual = _SESSION_PING_SECONDS if self.channel else _PLAIN_PING_SECONDS
        # This is often enough that a short time-out drops no client that answers.
        interval = min(usual, settings.timeout / 3)
        if now - self.pinged_at < interval:
            return False
        return bool(self.channel) or not self.proven or now - self.heard_at >= interval

    def has_timed_out(self, now: float, settings: PotatoSettings) -> bool:
        since = self.loading_since
        is_loading = since is not None
        if since is not None and self.channel:
            # A session that was silent before LEVEL is not busy with the level.
            was_silent = since - self.heard_at > 2 * _SESSION_PING_SECONDS
            is_loading = self.confirmed and not was_silent
        patience = settings.loading_timeout if is_loading else settings.timeout
        return now - self.heard_at > patience

    def has_loaded_too_long(self, now: float, settings: PotatoSettings) -> bool:
        since = self.loading_since
        return since is not None and now - since > settings.loading_limit
