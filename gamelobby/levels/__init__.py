"""Level archives: checking them, serving them and fetching them."""

from importlib import import_module
from typing import TYPE_CHECKING

from gamelobby.levels._archive import Level, LevelLimits
from gamelobby.levels._cache import LevelCache
from gamelobby.levels._cache_folder import HashMismatch
from gamelobby.levels._names import check_level_name, hash_in, level_key, level_url

if TYPE_CHECKING:
    from gamelobby.levels._copies import load_level
    from gamelobby.levels._library import LevelLibrary
    from gamelobby.levels._resource import LevelResource
    from gamelobby.levels._resource import failed_precondition as failed_precondition
    from gamelobby.levels._settings import LevelSettings
    from gamelobby.levels._settings import parse_url as parse_url

# failed_precondition and parse_url are for the site and the command, and not promised.
__all__ = [
    "HashMismatch",
    "Level",
    "LevelCache",
    "LevelLibrary",
    "LevelLimits",
    "LevelResource",
    "LevelSettings",
    "check_level_name",
    "hash_in",
    "level_key",
    "level_url",
    "load_level",
]

# The server's half is imported when it is asked for, so that a client starts quickly.
_SERVER_MODULES = {
    "LevelLibrary": "_library",
    "LevelResource": "_resource",
    "LevelSettings": "_settings",
    "failed_precondition": "_resource",
    "load_level": "_copies",
    "parse_url": "_settings",
}


def __getattr__(name: str) -> object:
    if name not in _SERVER_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_SERVER_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
