"""Where the levels are, and how large they may be."""

from pathlib import Path
from urllib.parse import urlsplit

import attrs

from gamelobby.config import setting
from gamelobby.levels._archive import LevelLimits

_USUAL = LevelLimits()


def parse_url(text: str) -> str:
    """Return *text* if it is an http or https URL, or else raise ``ValueError``."""
    parts = urlsplit(text)
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or not text.isascii()
    ):
        raise ValueError(f"{text!r} is not an http or https URL")
    return text


@attrs.frozen(kw_only=True)
class LevelSettings:
    """The settings of a :class:`LevelLibrary`. Changing one takes a restart."""

    levels: tuple[Path, ...] = setting(
        (),
        "A folder of NAME.zip files, or of folders, which are served as zips."
        " They are added to the bundled levels.",
        metavar="DIR",
    )
    bundled_levels: bool = setting(True, "Leave out the racer's bundled levels.")
    levels_url: str | None = setting(
        None,
        "Where players find the archives, if a proxy or CDN serves them.",
        metavar="URL",
        parse=parse_url,
    )
    levels_max_size: int = setting(
        _USUAL.max_size, "The size of a level archive.", metavar="BYTES"
    )
    levels_max_unpacked: int = setting(
        _USUAL.max_unpacked, "The size of a level's contents.", metavar="BYTES"
    )
    levels_max_members: int = setting(
        _USUAL.max_members, "Files and folders in a level."
    )


def limits_in(settings: LevelSettings) -> LevelLimits:
    return LevelLimits(
        max_size=settings.levels_max_size,
        max_unpacked=settings.levels_max_unpacked,
        max_members=settings.levels_max_members,
    )
