"""Why a game is not on the list."""

import attrs

from gamelobby._guard import Reason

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
DENIED = Reason(
    "game-denied",
    "not listed, because the operator has denied the game {detail}",
    "Use another list for this game, or ask the operator of this one why.",
)
HIDDEN_NAME = Reason(
    "name-hidden",
    "kept off every list, because the operator hides names like this one",
    "Give the game another name, or ask the operator of this list why.",
)
PRIVATE_GAME = Reason(
    "private-game",
    "kept off every list, because the game says that it is private",
    "Make the game public to list it.",
)
CROWDED_OUT = Reason(
    "crowded-out",
    "removed, because the list is full and this address had the most listings",
    "Announce the game again when there is room, or ask the operator to raise"
    " --max-listings.",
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
WITHDRAWN = Reason(
    "withdrawn",
    "removed, because this server no longer hears from the game",
    "Make sure that the game is running and can be reached.",
    refusal=False,
)
REMOVED_ELSEWHERE = Reason(
    "removed-elsewhere",
    "removed by another server that shares this list",
    "Ask the server that the game announces itself to.",
    refusal=False,
)


def filled(reason: Reason, detail: str) -> Reason:
    """Return *reason* with the detail in its outcome, which stays a template."""
    if "{detail}" not in reason.outcome:
        return reason
    literal = detail.replace("{", "{{").replace("}", "}}")
    return attrs.evolve(reason, outcome=reason.outcome.replace("{detail}", literal))
