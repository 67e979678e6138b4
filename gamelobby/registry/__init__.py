"""The list of games that all protocols share."""

from gamelobby._guard import HOSTED
from gamelobby.registry._claims import HERE as HERE
from gamelobby.registry._claims import Claim as Claim
from gamelobby.registry._claims import Event as Event
from gamelobby.registry._claims import Slot as Slot
from gamelobby.registry._directory import Directory as Directory
from gamelobby.registry._format import from_json as from_json
from gamelobby.registry._format import to_json as to_json
from gamelobby.registry._ledger import Ledger as Ledger
from gamelobby.registry._listing import Detail, Listing
from gamelobby.registry._listing import Identity as Identity
from gamelobby.registry._listing import identity as identity
from gamelobby.registry._reasons import HIDDEN_NAME as HIDDEN_NAME
from gamelobby.registry._reasons import PRIVATE_GAME as PRIVATE_GAME
from gamelobby.registry._reasons import REMOVED as REMOVED
from gamelobby.registry._registry import Registry
from gamelobby.registry._saving import Saver as Saver

# The other names above are for the rest of gamelobby, and are not promised.
__all__ = ["HOSTED", "Detail", "Listing", "Registry"]
