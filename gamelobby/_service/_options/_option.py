"""One setting as the operator meets it, and the sections that group them."""

import math
import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

import attrs

from gamelobby.config import UNITS, Located, parse_amount
from gamelobby.errors import ConfigError

_WITH_UNITS = {
    "S": "seconds, or a time such as 5m",
    "BYTES": "bytes, or a size such as 256MB",
}


@attrs.frozen
class Section:
    """
    A settings class, with its place in the file and in ``--help``.

    :ivar table: Its TOML table, which is empty for the top level.
    :ivar subtable_class: Picks the class of its subtable, given its other settings.
    """

    table: str
    title: str
    settings: type
    subtable_class: Callable[[Any], type | None] | None = attrs.field(
        default=None, eq=False
    )

    def subtable(self) -> "Subtable | None":
        for field in attrs.fields(self.settings):
            if declared := field.metadata.get("gamelobby.subtable"):
                return Subtable(field.name, *declared)
        return None


class Subtable(NamedTuple):
    """A field that ``config.subtable`` declared, whose class is not yet known."""

    field: str
    table: str
    title: str


# An instance of each section's class.
Settings = Mapping[Section, Any]


@attrs.frozen
class Option:
    """One setting. ``config.setting`` explains the attributes that follow *key*."""

    section: Section
    field: "attrs.Attribute[Any]" = attrs.field(eq=False)
    key: str
    _help: str
    _metavar: str
    parse: Callable[[str], Any]
    low: float
    high: float
    live: bool
    secret: bool

    @property
    def metavar(self) -> str:
        usual = {bool: "", int: "N", float: "N", Path: "PATH"}.get(self.kind, "TEXT")
        return usual if self._metavar == "N" else self._metavar

    @property
    def dotted_key(self) -> str:
        return f"{self.section.table}.{self.key}".lstrip(".")

    @property
    def flag(self) -> str:
        """The flag that changes it from its default."""
        if self.key == "enabled" and self.field.default:
            return f"--no-{self.section.table}"
        if self.field.default is True:
            return "--" + f"{self.section.table}-no-{self.key}".lstrip("-")
        return "--" + self.dotted_key.replace(".", "-")

    @property
    def repeatable(self) -> bool:
        return get_origin(self.field.type) is tuple

    @property
    def kind(self) -> Any:
        """The annotation, less any ``tuple[..., ...]`` or ``| None``."""
        if get_origin(self.field.type) in (tuple, UnionType):
            return get_args(self.field.type)[0]
        return self.field.type

    @property
    def help(self) -> str:
        text = self._help
        if self.key == "enabled":
            return text.replace("this part", self.section.title)
        if self.repeatable:
            return f"{text} May be repeated."
        if self.kind is bool or self.field.default in (None, ""):
            return text
        return f"{text} Default: {self.field.default}."

    def read(self, given: object, folder: Path, *, typed: bool) -> object:
        """
        Convert what the operator gave, or raise ``ConfigError``.

        :param folder: What a relative path starts from.
        :param typed: Whether it comes from TOML, where "1" is not a number.
        """
        try:
            if not self.repeatable:
                return self._read_one(given, folder, typed)
            items = given if isinstance(given, list) else [given]
            values = (self._read_one(item, folder, typed) for item in items)
            return tuple(value for value in values if value is not None)
        except ValueError as error:
            name = self.dotted_key if typed else self.flag
            raise ConfigError(f"{name}: {error}") from None

    def _read_one(self, given: object, folder: Path, typed: bool) -> object:
        if self.kind is bool:
            if not isinstance(given, bool):
                raise ValueError(f"expected true or false, not {given!r}")
            return given
        if self.kind in (int, float):
            return self._read_number(given, typed)
        if not isinstance(given, str):
            raise ValueError("expected text in quotes")
        if not (text := given.strip().replace("\r\n", "\n")):
            raise ValueError("is empty")
        allowed = {"\n"} if self._metavar == "TEXT" else set()
        if {"Cc", "Cs"} & set(map(unicodedata.category, set(text) - allowed)):
            raise ValueError("holds a control character, or bytes that are not text")
        if self.kind is Path:
            return folder / os.path.expanduser(text)
        if self.kind is Located:
            located = Located(self.parse(text))
            located.folder = folder
            return located
        return self.parse(text)

    def _read_number(self, given: Any, typed: bool) -> float:
        low, high = self.low, self.high
        units, is_text = UNITS.get(self.metavar), isinstance(given, str)
        with suppress(ValueError, TypeError, OverflowError):
            if units and is_text:
                number: float = self.kind(parse_amount(given, units))
                exact = True
            else:
                number = self.kind(given)
                exact = not typed or type(given) in (int, self.kind)
            if exact and math.isfinite(number) and low <= number <= high:
                return number
        noun = "a whole number" if self.kind is int else "a number"
        span = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
        if units:
            span += f" (in {_WITH_UNITS[self.metavar]})"
        elif typed and is_text:
            span += ", without quotes"
        raise ValueError(f"expected {noun} {span}, not {given!r}")


def options_of(section: Section) -> Iterator[Option]:
    for field in attrs.fields(attrs.resolve_types(section.settings)):
        if declared := field.metadata.get("gamelobby.setting"):
            yield Option(section, field, field.name.replace("_", "-"), *declared)


def keep_fixed(running: Settings, wanted: Settings) -> tuple[Settings, list[str]]:
    """Return *wanted* less the changes that need a restart, and their keys."""
    held_back: list[str] = []

    def merge(section: Section, old: Any, new: Any) -> Any:
        kept = {}
        for option in options_of(section):
            if not option.live:
                name = option.field.name
                kept[name] = getattr(old, name)
                if kept[name] != getattr(new, name):
                    held_back.append(option.dotted_key)
        if subtable := section.subtable():
            inner, new_inner = (getattr(each, subtable.field) for each in (old, new))
            if inner is not None and type(inner) is type(new_inner):
                its_section = Section(subtable.table, subtable.title, type(inner))
                inner = merge(its_section, inner, new_inner)
            kept[subtable.field] = inner
        return attrs.evolve(new, **kept)

    merged = {each: merge(each, running[each], wanted[each]) for each in wanted}
    return merged, held_back
