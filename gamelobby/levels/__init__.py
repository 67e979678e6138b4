"""Level archives: checking them, serving them and fetching them."""

from importlib import import_module
from typing import TYPE_CHECKING

from gamelobby.levels._archive import Level, LevelLimits
from gamelobby.levels._cache import LevelCache
from gamelobby.levels._copies import load_level
from gamelobby.levels._library import LevelLibrary
from gamelobby.levels._names import check_level_name, hash_in, level_key, level_url
from gamelobby.levels._settings import LevelSettings
from gamelobby.levels._settings import parse_url as parse_url

if TYPE_CHECKING:
    from gamelobby.levels._resource import LevelResource
    from gamelobby.levels._resource import failed_precondition as failed_precondition
    from gamelobby.levels._sender import Sender as Sender

# Sender, failed_precondition and parse_url are for our own packages, and not promised.
__all__ = [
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


def __getattr__(name: str) -> object:
    # twisted.web is slow to import, and a game's client has no use for it.
    if name in ("LevelResource", "Sender", "failed_precondition"):
        return getattr(import_module("gamelobby.levels._resource"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
