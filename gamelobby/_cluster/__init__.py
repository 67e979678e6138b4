"""
One list on several machines, through Redis.

What is shared is a map from names to records, in which the record with the later
stamp wins. A removal is a record too, so that it can win. Every node holds the whole
map, and so any node can refill an empty Redis. A node that sees an outdated record
answers with its own, which is how the nodes come to agree after any fault.

From the inside out: ``_games`` and ``_orders`` turn the registry and the operator's
commands into records and back, ``_replica`` joins those two, ``_conversation`` keeps
the replica in step over one ``_link``, and ``_service`` replaces links that fail.
"""

from gamelobby._cluster._service import Cluster
from gamelobby._cluster._settings import ClusterSettings

__all__ = ["Cluster", "ClusterSettings"]
