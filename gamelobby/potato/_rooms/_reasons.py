"""Why a client gets no seat, in the words of ``/why`` and of QUIT."""

from gamelobby.net import Reason

_PREFIX = "not seated: "

# Why a player who had a seat is sent away.
SHUTTING_DOWN = "the server is shutting down"
BANNED = "this address is banned"
TAKEN_OVER = "this seat was taken over from another window or device"


class NotSeated(Exception):
    """A client is turned away for one of the reasons below."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(goodbye(reason, detail))
        self.reason = reason
        self.detail = detail


def goodbye(reason: Reason, detail: str = "") -> str:
    """Return what the player is told. If the game gave a text, that is all of it."""
    return detail or reason.outcome.removeprefix(_PREFIX)


def _reason(code: str, outcome: str, advice: str) -> Reason:
    return Reason(code, _PREFIX + outcome, advice)


FULL = _reason("server-full", "the server is full", "Try again later.")
LOCKED = _reason(
    "rooms-locked",
    "the server is full, except for rooms that are locked, private or of another kind",
    "Try again later.",
)
ROOM_LOCKED = _reason("room-locked", "that room is locked", "Try again later.")
ROOM_FULL = _reason("room-full", "that room is full", "Try again later.")
CROWDED = _reason(
    "too-many-players",
    "too many players from this address",
    "Ask the operator to trust this address, or to raise --potato-max-address-players."
    " Behind a proxy, all browsers share one address until --http-proxy names it.",
)
NO_SUCH_ROOM = _reason(
    "no-such-room",
    "there is no room with that code",
    "Check the code. A room closes when its last player leaves.",
)
GUESSING = _reason(
    "too-many-guesses",
    "too many wrong codes or refusals for this address",
    "Wait a minute, and check the code or the password.",
)
TOO_MANY_ATTEMPTS = _reason(
    "too-many-attempts",
    "too many attempts to join at once from this address",
    "Wait a few seconds, and try again.",
)
BAD_REQUEST = _reason(
    "bad-request",
    "{detail}",
    "Check the client against the manual's page on the protocol.",
)
NEEDS_BETTER_CLIENT = _reason(
    "plain-client",
    "this game needs a client with sessions, or a browser",
    "The game's states are JSON, which the published frames are too small for.",
)
TOO_MANY_ROOMS = _reason(
    "too-many-rooms",
    "too many rooms for this address",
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
TOO_SLOW = _reason(
    "game-too-slow",
    "the game took too long to identify this player",
    "Try again. If that fails, tell the operator.",
)
NO_PONG = _reason(
    "no-pong",
    "the client did not answer PING in time",
    "Use a client that answers PING, and check that UDP gets through both ways.",
)

DRAINED = Reason(
    "drained",
    "removed, because the server is draining",
    "It is listed again when the server next starts.",
    refusal=False,
)
