"""Combining flags, credentials, the TOML file and the defaults, in that order."""

import argparse
import difflib
import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import attrs

from gamelobby._service._options._groups import grouped
from gamelobby._service._options._option import Option, Section, Settings, options_of
from gamelobby.errors import ConfigError

_Document = dict[str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(message)


class Configuration:
    """
    A command line, which can be combined with its file again at each reload.

    The settings are read in two passes, since a subtable's class is known only once
    its section has been read.

    :ivar path: The file that ``--config`` names, if any.
    """

    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = tuple(sections)
        self._subtables = _subtables(sections)
        self._arguments: Sequence[str] = ()
        self._folder = Path.cwd()
        self.path: Path | None = None
        # What the file held, if it is a pipe and so cannot be read again.
        self._piped: _Document | None = None

    def parse(self, arguments: Sequence[str]) -> None:
        """Take in the flags. Paths are fixed now, since twistd changes directory."""
        self._arguments, self._folder = arguments, Path.cwd()
        known, _ = _parser(self._sections).parse_known_args(arguments)
        if "config" in known:
            self.path = Path(os.path.expanduser(known.config)).absolute()
        if "help" in known:
            print(self.help(), end="")
            raise SystemExit(0)

    def help(self) -> str:
        sections = self._sections
        with suppress(ConfigError):
            sections = self.sections()
        return _parser(sections).format_help()

    def sections(self) -> tuple[Section, ...]:
        """Return every section, each followed by the subtable that it now has."""
        first = self._read(self._document(), self._sections, self._subtables)
        return _with_subtables(first)

    def load(self) -> Settings:
        """Return the settings, or raise ``ConfigError``."""
        document = self._document()
        first = self._read(document, self._sections, self._subtables)
        # The subtable of a part that is switched off is not looked at.
        unused = _subtables(each for each in first if not _wanted(first[each]))
        read = self._read(document, _with_subtables(first), unused)
        by_table = {section.table: settings for section, settings in read.items()}
        settings = {section: read[section] for section in self._sections}
        for section in self._sections:
            if subtable := section.subtable():
                field = {subtable.field: by_table.get(subtable.table)}
                settings[section] = attrs.evolve(settings[section], **field)
        return settings

    def _document(self) -> _Document:
        if self.path is None or self._piped is not None:
            return self._piped or {}
        with _reading(self.path):
            document = tomllib.loads(self.path.read_text("utf-8-sig"))
        if self.path.is_fifo():
            self._piped = document
        return document

    def _read(
        self, document: _Document, sections: tuple[Section, ...], skipped: set[str]
    ) -> Settings:
        """Read *sections*. Anything else is an error, unless its table is *skipped*."""
        values = self._read_document(document, sections, skipped)
        values |= _read_credentials(sections) | self._read_flags(sections, skipped)
        return {
            section: section.settings(
                **{o.field.name: v for o, v in values.items() if o.section == section}
            )
            for section in sections
        }

    def _read_flags(
        self, sections: tuple[Section, ...], skipped: set[str]
    ) -> dict[Option, object]:
        options = _options_by_key(sections)
        known, unknown = _parser(sections).parse_known_args(self._arguments)
        prefixes = tuple(f"--{table}-" for table in skipped)
        # A plain word after a skipped flag may be its value.
        for word in [*unknown[:1], *(x for x in unknown if x.startswith("--"))]:
            if not word.startswith(prefixes):
                flag = word.partition("=")[0]
                flags = [option.flag for option in options.values()]
                raise ConfigError(f"unknown option {flag}{_hint(flag, flags)}")
        return {
            options[key]: options[key].read(value, self._folder, typed=False)
            for key, value in vars(known).items()
            if key in options
        }

    def _read_document(
        self, document: _Document, sections: Sequence[Section], skipped: set[str]
    ) -> dict[Option, object]:
        if self.path is None:
            return {}
        options, values = _options_by_key(sections), {}
        tables = {section.table for section in sections} | self._subtables
        with _reading(self.path):
            for typed_key, value in _flatten(document, tables):
                key = typed_key.lower().replace("_", "-")
                if "." in key and key.partition(".")[0] in skipped:
                    continue
                if key not in options:
                    hint = _hint(key, list(options))
                    raise ConfigError(f"unknown key {typed_key}{hint}")
                if (option := options[key]) in values:
                    raise ConfigError(f"{key} is set twice")
                values[option] = option.read(value, self.path.parent, typed=True)
        return values


def _wanted(settings: object) -> bool:
    return getattr(settings, "wanted", True)


def _subtables(sections: Iterable[Section]) -> set[str]:
    return {subtable.table for each in sections if (subtable := each.subtable())}


def _with_subtables(read: Settings) -> tuple[Section, ...]:
    """Follow each section with the subtable that its settings call for, if any."""
    found = []
    for section, settings in read.items():
        found.append(section)
        subtable, choose = section.subtable(), section.subtable_class
        if subtable and choose and _wanted(settings) and (chosen := choose(settings)):
            found.append(Section(subtable.table, subtable.title, chosen))
    return tuple(found)


def _options_by_key(sections: Sequence[Section]) -> dict[str, Option]:
    return {o.dotted_key: o for section in sections for o in options_of(section)}


@lru_cache(8)  # The testing kit would otherwise build it five times for each server.
def _parser(sections: tuple[Section, ...]) -> argparse.ArgumentParser:
    parser = _Parser(
        usage="twistd [TWISTD OPTIONS] gamelobby [OPTIONS]",
        epilog="S is seconds, or a time such as 5m. BYTES may be such as 256MB.",
        add_help=False,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("-h", "--help", action="store_true", help="Show this and exit.")
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="A TOML file, where --PART-KEY is KEY in the table [PART].",
    )
    for title, options in grouped(sections).items():
        group = parser.add_argument_group(title)
        for option in options:
            how: dict[str, Any] = {"dest": option.dotted_key}
            if option.kind is bool:
                how |= {"action": "store_const", "const": not option.field.default}
            else:
                action = "append" if option.repeatable else "store"
                how |= {"action": action, "metavar": option.metavar}
            group.add_argument(option.flag, help=option.help.replace("%", "%%"), **how)
    return parser


def _read_credentials(sections: Sequence[Section]) -> dict[Option, object]:
    """Read the secrets that systemd hands to a service as files."""
    if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
        return {}
    values = {}
    for key, option in _options_by_key(sections).items():
        if option.secret and (path := Path(folder, key)).exists():
            with _reading(path):
                if text := path.read_text("utf-8-sig").strip():
                    lines = [line for line in text.splitlines() if line.strip()]
                    given = lines if option.repeatable else text
                    values[option] = option.read(given, path.parent, typed=False)
    return values


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into one line that names it."""
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: save this file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        # The line is not quoted, since it may hold a password.
        rules = "text and units need quotes, and true and false are lower case"
        raise ConfigError(f"{path}: {error}; in TOML, {rules}") from None
    except (ValueError, RecursionError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _flatten(document: _Document, tables: set[str]) -> Iterator[tuple[str, object]]:
    for name, value in document.items():
        if isinstance(value, dict) and (value or name.lower() in tables):
            yield from ((f"{name}.{key}", item) for key, item in value.items())
        else:
            yield name, value


def _hint(word: str, choices: Sequence[str]) -> str:
    close = difflib.get_close_matches(word, choices, 1)
    return f" (did you mean {close[0]}?)" if close else ""
