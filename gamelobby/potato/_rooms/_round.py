"""One round, seen from the server. The work of every tick is here."""

from gamelobby.interfaces import ILobby
from gamelobby.levels import level_url
from gamelobby.potato import _records as records
from gamelobby.potato._author import IMatch
from gamelobby.potato._encodings import BYTES, Encoding
from gamelobby.potato._records import MAX_PIECE, STATE, STATE_HEAD, encode_state
from gamelobby.potato._rooms._rotation import LoadedLevel
from gamelobby.potato._rooms._seat import Seat

_SMALL_VIEW = MAX_PIECE - STATE_HEAD.size


def level_record(lobby: ILobby, number: int, loaded: LoadedLevel) -> records.Level:
    """Return the record that begins round *number*."""
    if (level := loaded.level) is None:
        return records.Level(number, "", "")
    mirror = lobby.levels.levels_url
    url = level_url(mirror, level.name, level.sha256) if mirror else ""
    return records.Level(number, level.name, level.sha256, url, lobby.http_port or 0)


class Round:
    """
    A match, with its level and its players.

    :ivar players: The seats that have joined the match, by id.
    :ivar seconds: How long it has been played.
    """

    def __init__(self, level: records.Level, match: IMatch, encoding: Encoding) -> None:
        self.level = level
        self.match = match
        self.players: dict[int, Seat] = {}
        self.seconds = 0.0
        self._encoding = encoding

    def step(self, steps: int, seconds: float) -> None:
        """Move the match on. Its clock runs only while somebody has joined it."""
        for _ in range(steps if self.players else 0):
            self.seconds += seconds
            self.match.step(seconds)
            if self.match.finished:
                break

    def is_over(self, limit: float | None) -> bool:
        out_of_time = limit is not None and self.seconds >= limit
        return bool(self.players) and (self.match.finished or out_of_time)

    def send_states(self, now: float) -> None:
        """Send each player its view, with the game's time."""
        view_for, head = self.match.view, STATE_HEAD.pack(STATE, now)
        is_bytes = self._encoding is BYTES
        # Deflating is costly, so it is done once for all who see the same.
        large: dict[bytes, bytes] = {}
        for id, seat in self.players.items():
            if seat.loading or seat.away:
                continue
            view = view_for(id)
            if not (is_bytes and type(view) is bytes):
                view = self._encoding.encode(view, f"{type(self.match).__name__}.view")
            if len(view) <= _SMALL_VIEW:  # This saves a call for nearly every state.
                state = head + view
            elif not (state := large.get(view, b"")):
                state = large[view] = encode_state(now, view)
            seat.last_state = state
            seat.link.send_state(state)
