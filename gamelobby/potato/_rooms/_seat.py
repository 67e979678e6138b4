"""One player's place in a room, which may outlast several links."""

from collections.abc import Mapping

from gamelobby.potato import _wire as wire
from gamelobby.potato._author import Guest, Identity
from gamelobby.potato._link import Link
from gamelobby.potato._records import Connect
from gamelobby.potato._settings import PotatoSettings
from gamelobby.text import name_key, printable

_PING_SECONDS = 2
_BEHIND_BYTES = 128 * 1024
# More of a nick than this is never looked at.
_READ_NICK_CHARACTERS = 256


def plain_nick(wanted: str) -> str:
    """Return a nick that is printable, visible and short enough."""
    nick = wire.shortened(printable(wanted.strip()), wire.NICK_BYTES).strip()
    return nick if name_key(nick) else "Player"


class Seat:
    """
    A player who has a seat, or asks for one. Its times are the ticker's.

    :ivar wanted_nick: The nick as it was asked for, or as ``identify`` gave it.
    :ivar resume: The seconds for which it may be away.
    :ivar loading: Whether it has yet to say that it has this round's level.
    :ivar away: Whether its link has failed, and its time to resume is running.
    :ivar held_back: Whether its records are waiting, because it has sent too many.
    :ivar dismissal: Why it is to be dropped at the next tick, if it is.
    :ivar read_at: When a record of its was last read, by the reactor's clock.
    :ivar input_debt: The seconds that its recent inputs have taken.
    """

    def __init__(self, id: int, link: Link, request: Connect, resume: float) -> None:
        self.id = id
        self.link = link
        self.wanted_nick = request.nick[:_READ_NICK_CHARACTERS]
        self.nick = plain_nick(self.wanted_nick)
        self.options: Mapping[str, str] = request.options
        self.resume = resume
        self.identity: Identity | None = None
        self.guest = Guest(self)
        self.ticket = self.dismissal = ""
        self.loading = self.away = self.held_back = False
        self.read_at = self.input_debt = 0.0
        self.last_state = b""
        self._heard_at = self._pinged_at = self._loading_since = self._away_until = 0.0
        self._drained_at = 0.0

    def begin(self, now: float) -> None:
        """Begin afresh, on a link that has just been heard from."""
        self.away = self.held_back = False
        self._heard_at = self._pinged_at = now

    @property
    def behind(self) -> bool:
        """Whether so much waits to be sent to it that senders should be slowed."""
        return self.link.outbox.size > _BEHIND_BYTES

    def begin_loading(self, now: float) -> None:
        # A client that never finishes gains no time from changes of level.
        if not self.loading:
            self.loading, self._loading_since = True, now

    def keep_in_touch(self, now: float, settings: PotatoSettings) -> None:
        """Ping it if that is due, and note whether it has gone away or come back."""
        link = self.link
        if link.heard:
            link.heard, self.away, self._heard_at = False, False, now
        if self.resume and not self.away and self._is_lost(now, settings):
            self.away, self._away_until = True, now + self.resume
        if self.away or link.outbox.moved or not link.outbox.records:
            link.outbox.moved, self._drained_at = False, now
        # This is often enough that a short time-out drops no client that answers.
        if now - self._pinged_at >= min(_PING_SECONDS, settings.timeout / 3):
            self._pinged_at = now
            link.ping()

    def reason_to_drop(self, now: float, settings: PotatoSettings) -> str:
        """Return why it has lost its seat by now, if it has."""
        link = self.link
        if link.outbox.overflowed:
            return "too many messages were waiting for this player"
        if link.fault:
            return link.fault
        if now - self._drained_at > 2 * settings.timeout:
            return "this client does not acknowledge its messages"
        if self.held_back:
            return ""  # What its link has acknowledged is read before it can time out.
        if now > self._away_until if self.away else self._is_lost(now, settings):
            return "the connection was closed" if link.cut else "timed out"
        if self.loading and now - self._loading_since > settings.loading_limit:
            return "loading took too long"
        return ""

    def _is_lost(self, now: float, settings: PotatoSettings) -> bool:
        # A client that was silent before LEVEL is not busy with the level.
        was_silent = self._loading_since - self._heard_at > 2 * _PING_SECONDS
        is_busy = self.loading and not was_silent
        patience = settings.loading_timeout if is_busy else settings.timeout
        return self.link.cut or now - self._heard_at > patience
