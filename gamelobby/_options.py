"""Reading settings: flags override the TOML file, which overrides defaults."""

import argparse
import difflib
import math
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any, NoReturn, get_args, get_origin

import attrs

from gamelobby.config import _Declaration
from gamelobby.errors import ConfigError


@attrs.frozen
class Section:
    """A settings class, and its TOML table: empty for the top level."""

    table: str
    title: str
    settings: type


Settings = Mapping[Section, Any]


@attrs.frozen
class Option:
    """One setting, as the operator meets it."""

    section: Section
    field: "attrs.Attribute[Any]" = attrs.field(eq=False)
    key: str

    @property
    def declared(self) -> _Declaration:
        declaration: _Declaration = self.field.metadata[_Declaration]
        return declaration

    @property
    def dotted_key(self) -> str:
        return f"{self.section.table}.{self.key}".lstrip(".")

    @property
    def flag(self) -> str:
        if self.key == "enabled":
            return f"--no-{self.section.table}"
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
        text, default = self.declared.help, self.field.default
        if self.repeatable:
            return f"{text} May be repeated."
        if self.kind is bool or default is None:
            return text
        return f"{text} Default: {default}."

    def read(self, given: object, folder: Path, *, typed: bool) -> object:
        """
        Convert what the operator gave.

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
        if not given.strip():
            raise ValueError("is empty")
        if {"Cc", "Cs"} & set(map(unicodedata.category, given.strip())):
            raise ValueError("holds a control character, or bytes that are not text")
        if self.kind is Path:
            return folder / os.path.expanduser(given.strip())
        return self.declared.parse(given.strip())

    def _read_number(self, given: Any, typed: bool) -> float:
        low, high = self.declared.low, self.declared.high
        try:
            number: float = self.kind(given)
            exact = not typed or type(given) in (int, self.kind)
            if exact and math.isfinite(number) and low <= number <= high:
                return number
        except (ValueError, TypeError, OverflowError):
            pass
        noun = "a whole number" if self.kind is int else "a number"
        span = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
        hint = ", without quotes" if typed and isinstance(given, str) else ""
        raise ValueError(f"expected {noun} {span}{hint}, not {given!r}")


def options_of(section: Section) -> Iterator[Option]:
    for field in attrs.fields(attrs.resolve_types(section.settings)):
        yield Option(section, field, field.name.replace("_", "-"))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(message)


@attrs.define
class Configuration:
    """A command line, which can be combined with its file again and again."""

    sections: Sequence[Section]
    _flags: dict[Option, object] = attrs.Factory(dict)
    _file: Path | None = None

    @cached_property
    def _options(self) -> dict[str, Option]:
        return {o.dotted_key: o for s in self.sections for o in options_of(s)}

    def parser(self) -> argparse.ArgumentParser:
        parser = _Parser(
            usage="twistd [TWISTD OPTIONS] gamelobby [OPTIONS]",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        parser.add_argument(
            "--config",
            metavar="FILE",
            help="A TOML file, where --PART-KEY is KEY in the table [PART].",
        )
        for section in self.sections:
            group = parser.add_argument_group(section.title)
            for option in options_of(section):
                how: dict[str, Any]
                if option.kind is bool:
                    how = {"action": "store_const", "const": not option.field.default}
                else:
                    action = "append" if option.repeatable else "store"
                    how = {"action": action, "metavar": option.declared.metavar}
                text = option.help.replace("%", "%%")
                group.add_argument(
                    option.flag, dest=option.dotted_key, help=text, **how
                )
        return parser

    def parse(self, arguments: Sequence[str]) -> None:
        """Take in the flags. Paths are fixed now, since twistd changes directory."""
        known, unknown = self.parser().parse_known_args(arguments)
        if unknown:
            flag = unknown[0].partition("=")[0]
            flags = [option.flag for option in self._options.values()]
            raise ConfigError(f"unknown option {flag}{_hint(flag, flags)}")
        given = vars(known)
        if "config" in given:
            self._file = Path(given.pop("config")).absolute()
        for key, value in given.items():
            option = self._options[key]
            self._flags[option] = option.read(value, Path.cwd(), typed=False)

    def load(self) -> Settings:
        values = self._read_file() | self._flags
        return {
            section: section.settings(
                **{o.field.name: v for o, v in values.items() if o.section == section}
            )
            for section in self.sections
        }

    def _read_file(self) -> dict[Option, object]:
        if self._file is None:
            return {}
        values: dict[Option, object] = {}
        try:
            document = _parse_toml(self._file.read_text("utf-8-sig"))
            for typed_key, value in self._flatten(document):
                key = typed_key.lower().replace("_", "-")
                if key not in self._options:
                    hint = _hint(key, list(self._options))
                    raise ConfigError(f"unknown key {typed_key}{hint}")
                option = self._options[key]
                if option in values:
                    raise ConfigError(f"{key} is set twice")
                values[option] = option.read(value, self._file.parent, typed=True)
        except OSError as error:
            raise ConfigError(f"cannot read {self._file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{self._file}: save this file as UTF-8") from None
        except (ValueError, RecursionError, ConfigError) as error:
            raise ConfigError(f"{self._file}: {error}") from None
        return values

    def _flatten(self, document: dict[str, Any]) -> Iterator[tuple[str, object]]:
        tables = {section.table for section in self.sections}
        for name, value in document.items():
            if isinstance(value, dict) and (value or name.lower() in tables):
                yield from ((f"{name}.{key}", item) for key, item in value.items())
            else:
                yield name, value


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # tomllib names only the line, whose value may be a password.
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1 if at else -1]
        if key := re.match(r"\s*([\w.-]+)\s*=", line):
            bare = str(error).startswith("Invalid value")
            hint = "; text needs quotes, and true and false lower case" if bare else ""
            raise ValueError(f"{key[1]}: {error}{hint}") from None
        raise


def _hint(word: str, choices: Sequence[str]) -> str:
    close = difflib.get_close_matches(word, choices, 1)
    return f" (did you mean {close[0]}?)" if close else ""


def keep_fixed(running: Settings, wanted: Settings) -> tuple[Settings, list[str]]:
    """Return *wanted* less the changes that need a restart, and their keys."""
    result, held_back = {}, []
    for section, settings in wanted.items():
        kept = {}
        for option in options_of(section):
            name = option.field.name
            current = getattr(running[section], name)
            if not option.declared.live and current != getattr(settings, name):
                kept[name] = current
                held_back.append(option.dotted_key)
        result[section] = attrs.evolve(settings, **kept)
    return result, held_back
