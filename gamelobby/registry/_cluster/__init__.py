"""
One list on several machines, through Redis.

What is shared is a map from names to records, in which the record with the
later stamp wins. A removal is a record too, so that it can win. Every node
holds the whole map, and any node can refill an empty Redis.
"""
