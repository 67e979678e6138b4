"""State that survives a restart, in SQLite, for whoever has something to keep."""

from gamelobby._store._records import SavedRecords, Stored, to_text
from gamelobby._store._store import Store

__all__ = ["SavedRecords", "Store", "Stored", "to_text"]
