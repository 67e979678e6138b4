"""
Other people's text: decoding it, cutting it, laying it out and comparing it.

The lists keep text as the bytes that arrived. These functions are the only places
where those bytes are interpreted, so that every part treats a name alike.
"""

import codecs
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

__all__ = [
    "cut",
    "display",
    "name_key",
    "parse_encoding",
    "printable",
    "readable",
    "table",
]

# Control characters, line breaks, and the direction overrides whose effect reaches
# past the text that holds them. Joiners, direction marks and emoji tags are not here.
_HARMFUL = re.compile(
    "[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufff9-\ufffb]"
)
# Torque's colour codes. Hosts also pad names with the first, to sort them higher.
_COLOUR_CODES = re.compile("[\x01-\x08\x0b\x0c\x0e-\x11]")
# Invisible characters and accents. Japanese voicing marks are kept, since they
# make another syllable.
_IGNORED = (
    r"[\p{Default_Ignorable_Code_Point}[\p{Cc}--\s]"
    r"[\p{Script=Inherited}--[\u3099\u309a]]]"
)
# What a reader sees as one character, such as a flag or a letter with its accents.
_GRAPHEME = r"\X"
_LONGEST_CHARACTER_BYTES = 4
_ASCII = bytes(range(128))
# In a table, a longer cell pushes out the rest of its own row, and not every row.
_MAX_COLUMN = 48


@cache
def _compiled(pattern: str) -> Any:
    """Compile a pattern that ``re`` cannot. Many programs never need this import."""
    import regex

    return regex.compile(pattern, regex.VERSION1)


@cache
def _plain_letters() -> dict[int, str]:
    """Map letters such as "ø" and "ł", whose accents Unicode does not separate."""
    names = {code: unicodedata.name(chr(code), "") for code in range(0x80, 0x250)}
    return {
        code: match[1].lower()
        for code, name in names.items()
        if (match := re.match(r"LATIN SMALL LETTER (\w) WITH", name))
    } | {ord("\N{BRAILLE PATTERN BLANK}"): " "}


def parse_encoding(text: str) -> str:
    """Return the name of an encoding that lists can use, or raise ``ValueError``."""
    try:
        # The protocols' own words and separators are ASCII, and must stay so.
        plain = _ASCII.decode()
        if _ASCII.decode(text) == plain and plain.encode(text) == _ASCII:
            return codecs.lookup(text).name
    except (LookupError, UnicodeError):
        pass
    raise ValueError(f"{text!r} is not an encoding such as utf-8, latin-1 or cp1251")


def display(raw: bytes, encoding: str = "utf-8") -> str:
    """Decode text that was kept as it arrived. Bad bytes become U+FFFD."""
    return raw.decode(encoding, "replace")


def printable(text: str) -> str:
    """Replace whatever could break a line, reorder it or command a terminal."""
    return _HARMFUL.sub("\N{REPLACEMENT CHARACTER}", text)


def readable(name: str) -> str:
    """Return a name as people should see it: printable, less colours and padding."""
    return printable(_COLOUR_CODES.sub("", name).strip())


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Return lines whose columns line up, though a character may be wide or unseen."""
    # This import is slow, and most programs print no table.
    from wcwidth import wcswidth

    cells = [[readable(str(cell)) for cell in row] for row in rows]
    widths = [
        min(_MAX_COLUMN, max(map(wcswidth, column)))
        for column in zip(*cells, strict=True)
    ]
    return [
        "  ".join(
            cell + " " * (width - wcswidth(cell))
            for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def name_key(name: str) -> str:
    """
    Return the form in which names are searched, sorted and moderated.

    Two names have the same key if they differ only in case, width, accents, colour
    codes, spacing or invisible characters.
    """
    if not (name.isascii() and name.isprintable()):
        name = unicodedata.normalize("NFKD", _COLOUR_CODES.sub("", name)).casefold()
        name = _compiled(_IGNORED).sub("", name).translate(_plain_letters())
        name = unicodedata.normalize("NFC", name)
    return " ".join(name.lower().split())


def cut(raw: bytes, size: int, encoding: str = "utf-8") -> bytes:
    """
    Return at most *size* bytes of *raw*, ending on a whole character.

    Bytes that are not text in *encoding* are cut at exactly *size*.
    """
    if len(raw) <= size or raw.isascii():
        return raw[:size]
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        fitting = decoder.decode(raw[:size])
        following = decoder.decode(raw[size : size + _LONGEST_CHARACTER_BYTES])[:1]
    except UnicodeError:
        return raw[:size]
    # The last of these is the one that does not fit, or the first that is left out.
    *whole, _ = _compiled(_GRAPHEME).findall(fitting + (following or " "))
    return ("".join(whole) or fitting).encode(encoding)
