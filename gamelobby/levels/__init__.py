"""Level archives, and fetching them."""

from gamelobby.levels._archive import Level, LevelLimits
from gamelobby.levels._cache import LevelCache

__all__ = ["Level", "LevelCache", "LevelLimits"]
