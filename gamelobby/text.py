"""
Other people's text: decoding it, cutting it, showing it and comparing it.

The lists keep text as the bytes that arrived. These functions are the only places
where those bytes are interpreted, so that every part treats a name alike.
"""

import codecs
import re
import unicodedata

import regex

__all__ = ["cut", "display", "name_key", "parse_encoding", "printable", "readable"]

# Control characters, line breaks, and the direction overrides whose effect reaches
# past the text that holds them. Joiners, direction marks and emoji tags are not here.
_HARMFUL = re.compile(
    "[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufff9-\ufffb]"
)
# Torque's colour codes. Hosts also pad names with the first, to sort them higher.
_COLOUR_CODES = re.compile("[\x01-\x08\x0b\x0c\x0e-\x11]")
# Invisible characters and accents. Japanese voicing marks are kept, since they
# make another syllable.
_IGNORED = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}[\p{Cc}--\s]"
    r"[\p{Script=Inherited}--[\u3099\u309a]]]",
    regex.VERSION1,
)
# Letters such as "ø" and "ł" have an accent that Unicode does not separate.
_PLAIN_LETTERS = {
    code: match[1].lower()
    for code in range(0x80, 0x250)
    if (
        match := re.match(
            r"LATIN SMALL LETTER (\w) WITH", unicodedata.name(chr(code), "")
        )
    )
} | {ord("\N{BRAILLE PATTERN BLANK}"): " "}
# What a reader sees as one character, such as a flag or a letter with its accents.
_GRAPHEME = regex.compile(r"\X")
_LONGEST_CHARACTER_BYTES = 4
_ASCII = bytes(range(128))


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


def name_key(name: str) -> str:
    """
    Return the form in which names are searched, sorted and moderated.

    Two names have the same key if they differ only in case, width, accents, colour
    codes, spacing or invisible characters.
    """
    if not (name.isascii() and name.isprintable()):
        name = unicodedata.normalize("NFKD", _COLOUR_CODES.sub("", name)).casefold()
        name = _IGNORED.sub("", name).translate(_PLAIN_LETTERS)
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
    *whole, _ = _GRAPHEME.findall(fitting + (following or " "))
    return ("".join(whole) or fitting).encode(encoding)
