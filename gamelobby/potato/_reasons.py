"""Why a client gets no seat, in the words of ``/why`` and of QUIT."""

from gamelobby.net import Reason

_PREFIX = "not seated: "


class NotSeated(Exception):
    """A client is turned away for one of the reasons below."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(goodbye(reason, detail))
        self.reason = reason
        self.detail = detail


def goodbye(reason: Reason, detail: str = "") -> str:
    """Return the text for QUIT. If the game gave its own, that is all of it."""
    return detail or reason.outcome.removeprefix(_PREFIX)


def _reason(code: str, outcome: str, advice: str) -> Reason:
    return Reason(code, _PREFIX + outcome, advice)


FULL = _reason("server-full", "the server is full", "Try again later.")
LOCKED = _reason(
    "rooms-locked",
    "the server is full, except for locked or private rooms",
    "Try again later, or join with a room's code.",
)
ROOM_FULL = _reason("room-full", "that room is full", "Try again later.")
CROWDED = _reason(
    "too-many-players",
    "too many players from this address",
    "Ask the operator to trust this address, or to raise --potato-max-address-players.",
)
NO_SUCH_ROOM = _reason(
    "no-such-room",
    "there is no room with that code",
    "Check the code. A room closes when its last player leaves.",
)
GUESSING = _reason(
    "too-many-guesses",
    "too many wrong room codes from this address",
    "Wait a minute, and check the code.",
)
TOO_MANY_ROOMS = _reason(
    "too-many-rooms",
    "too many private rooms for this address",
    "Leave one, or ask the operator to raise --potato-max-address-rooms.",
)
NO_PRIVATE_PLACE = _reason(
    "no-private-room",
    "the server has no place for another private room",
    "Try again later, or ask the operator to raise --potato-rooms.",
)
NO_PRIVATE_ROOMS = _reason(
    "no-private-room",
    "this server has no private rooms",
    "Ask the operator for --potato-rooms of 2 or more, and for"
    " --potato-max-address-rooms of 1 or more.",
)
HIDDEN_NICK = _reason(
    "hidden-nick", "that nick is not allowed here", "Choose another nick."
)
DRAINING = _reason(
    "draining", "the server is about to shut down", "Try again in a few minutes."
)
REFUSED = _reason(
    "refused-by-game",
    "the game said: {detail}",
    "The game's own rules decide this, not the server's settings.",
)
FAILED = _reason(
    "game-failed", "the game failed", "Tell the operator, whose log has the error."
)
DISPLACED = _reason(
    "seat-taken",
    "the seat went to a player who answered PING",
    "Use a client that answers PING, and check that UDP gets through both ways.",
)
PUSHED_OUT = _reason(
    "too-many-waiting",
    "too many clients were waiting to answer PING, and this one was forgotten",
    "Try again. If that fails, check that UDP gets through both ways.",
)

DRAINED = Reason(
    "drained",
    "removed, because the server is draining",
    "It is listed again when the server next starts.",
    refusal=False,
)
