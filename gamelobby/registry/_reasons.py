"""Why a game is not on the list."""

from gamelobby.net._journal import Reason

QUOTA = Reason(
    "quota",
    "not listed, because this address already has {detail} listings",
    "Stop a game that you no longer need, or ask the operator to trust this address.",
)
FULL = Reason(
    "list-full",
    "not listed, because the list is full",
    "Try again later, or ask the operator to raise --max-listings.",
)
NOT_ALLOWED = Reason(
    "game-not-allowed",
    "not listed, because this list does not carry the game {detail}",
    "Check the game's name, or ask the operator to allow it.",
)
DISPLACED = Reason(
    "displaced",
    "removed, to make room for a verified server",
    "Announce the game again when there is room.",
)
EXPIRED = Reason(
    "expired",
    "removed, because nothing more was heard in time",
    "Make sure that the game is running and announces itself regularly.",
    refusal=False,
)
SIGNED_OFF = Reason(
    "signed-off",
    "removed, because the game signed off",
    "Host the game again to list it.",
    refusal=False,
)
REMOVED = Reason(
    "removed",
    "removed by the operator",
    "Ask the operator of this list why.",
    refusal=False,
)
