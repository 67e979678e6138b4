"""The list of games that all protocols share."""

from gamelobby._guard import HOSTED
from gamelobby.registry._claims import HERE, Claim, Event, Slot
from gamelobby.registry._directory import Directory, check_notices
from gamelobby.registry._format import from_json, to_json
from gamelobby.registry._ledger import Ledger
from gamelobby.registry._listing import Detail, Identity, Listing, identity
from gamelobby.registry._reasons import HIDDEN_NAME, PRIVATE_GAME, REMOVED
from gamelobby.registry._registry import Registry
from gamelobby.registry._saving import Saver

__all__ = [  # noqa: RUF022
    # For protocols
    "HOSTED",
    "Detail",
    "Listing",
    "Registry",
    # For the operator's commands
    "HIDDEN_NAME",
    "PRIVATE_GAME",
    "REMOVED",
    # For the lobby and the cluster
    "HERE",
    "Claim",
    "Directory",
    "Event",
    "Identity",
    "Ledger",
    "Saver",
    "Slot",
    "check_notices",
    "from_json",
    "identity",
    "to_json",
]
