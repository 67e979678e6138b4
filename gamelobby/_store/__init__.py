"""State that survives a restart, in SQLite, for whoever has something to keep."""

from gamelobby._store._store import FILE_NAME, Store
from gamelobby._store._tables import SavedRecords, Table, to_text

__all__ = ["FILE_NAME", "SavedRecords", "Store", "Table", "to_text"]
