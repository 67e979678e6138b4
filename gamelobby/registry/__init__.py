"""The list of games that all protocols share."""

# mypy: implicit-reexport
# ruff: noqa: F401

from gamelobby._guard import HOSTED
from gamelobby.registry._claims import HERE, Claim, Event, Slot
from gamelobby.registry._directory import Directory, check_notices
from gamelobby.registry._format import from_json, to_json
from gamelobby.registry._ledger import Ledger
from gamelobby.registry._listing import Detail, Identity, Listing, identity
from gamelobby.registry._reasons import HIDDEN_NAME, PRIVATE_GAME, REMOVED
from gamelobby.registry._registry import Registry
from gamelobby.registry._saving import Saver

# The other names are for the lobby, the cluster and the operator's commands.
__all__ = ["HOSTED", "Detail", "Listing", "Registry"]
