"""
One list on several machines, through Redis.

A node publishes each change as a record. On a timer it also writes again its own games
and all bans, rules and invitations, which is called a round. Rounds repair whatever was
missed or evicted, so no queue has to be complete, and Redis need keep nothing safe.

``_games``, ``_rules`` and ``_notices`` turn this node's state into records and back.
``_exchange`` carries those over one ``_link``, and ``_service`` replaces a failed link.
"""

from gamelobby._cluster._service import Cluster
from gamelobby._cluster._settings import ClusterSettings

__all__ = ["Cluster", "ClusterSettings"]
