"""The list of games that all protocols share."""

from gamelobby._guard import HOSTED
from gamelobby.registry._cluster import Cluster as Cluster
from gamelobby.registry._cluster import ClusterSettings as ClusterSettings
from gamelobby.registry._directory import Directory as Directory
from gamelobby.registry._listing import Detail, Listing
from gamelobby.registry._reasons import HIDDEN_NAME as HIDDEN_NAME
from gamelobby.registry._reasons import PRIVATE_GAME as PRIVATE_GAME
from gamelobby.registry._reasons import REMOVED as REMOVED
from gamelobby.registry._registry import Registry
from gamelobby.registry._saving import Saver as Saver

# The other names above are for the rest of gamelobby, and are not promised.
__all__ = ["HOSTED", "Detail", "Listing", "Registry"]
