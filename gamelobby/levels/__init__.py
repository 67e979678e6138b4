"""Level archives: checking them, serving them and fetching them."""

from gamelobby.levels._archive import Level, LevelLimits
from gamelobby.levels._cache import LevelCache
from gamelobby.levels._cache_folder import HashMismatch
from gamelobby.levels._copies import load_level
from gamelobby.levels._library import LevelLibrary
from gamelobby.levels._names import check_level_name, level_key, level_url
from gamelobby.levels._resource import LevelResource
from gamelobby.levels._settings import LevelSettings
from gamelobby.levels._settings import parse_url as parse_url

# parse_url is for the command alone, and is not promised.
__all__ = [
    "HashMismatch",
    "Level",
    "LevelCache",
    "LevelLibrary",
    "LevelLimits",
    "LevelResource",
    "LevelSettings",
    "check_level_name",
    "level_key",
    "level_url",
    "load_level",
]
