"""Patterns for names, in which ``*`` is any text and ``?`` is any one character."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import cached_property

from gamelobby.text import name_key, readable

# A name key turns characters such as the full-width asterisk into wildcards. So the
# real ones pass through it as two code points that Unicode reserves for internal use.
_ANY, _ONE = "\ufdd0", "\ufdd1"
_WILDCARD = re.compile(f"[{_ANY}{_ONE}]")
_TO_GLOB = str.maketrans({_ANY: "*", _ONE: "?", "*": "[*]", "?": "[?]", "[": "[[]"})
# The length of the pieces of text under which patterns are filed.
_PIECE = 3


def name_keys(name: str) -> tuple[str, ...]:
    """Return the key of a name as it arrived, and as it is shown if that differs."""
    if name.isprintable():
        return (name_key(name),)
    return name_key(name), name_key(readable(name))


def _marked(text: str) -> str:
    return text.replace("*", _ANY).replace("?", _ONE)


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(len(text) - _PIECE + 1)]


class _Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        # The marks would send ASCII, which needs none, the slow way to its key.
        plain = text.isascii()
        self._key = _marked(name_key(text)) if plain else name_key(_marked(text))
        # The longest text that every matching name holds.
        self.literal = max(_WILDCARD.split(self._key), key=len)

    def matches(self, name_key: str) -> bool:
        # Compiling is slow, and most patterns never get that far.
        return self.literal in name_key and bool(self._regex.match(name_key))

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(fnmatch.translate(self._key.translate(_TO_GLOB)))


class Patterns:
    """
    A set of patterns, against which a name is matched in about the same time however
    many there are.

    Each is filed under one piece of its text, and is tried only on names that hold
    that piece. A short one is filed under the empty piece, which every name holds.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._by_piece: dict[str, list[_Pattern]] = {}
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        pattern, filed = _Pattern(text), self._by_piece
        pieces = _pieces(pattern.literal) or [""]
        rarest = min(pieces, key=lambda piece: len(filed.get(piece, ())))
        filed.setdefault(rarest, []).append(pattern)

    def remove(self, text: str) -> None:
        for piece in _pieces(_Pattern(text).literal) or [""]:
            filed = self._by_piece.pop(piece, ())
            if others := [pattern for pattern in filed if pattern.text != text]:
                self._by_piece[piece] = others

    def find(self, name: str) -> str | None:
        """Return a pattern that matches the whole of *name*, if one does."""
        for key in name_keys(name):
            # Look for our pieces in the name, or for its pieces in ours if fewer.
            filed = self._by_piece
            for piece in filed if len(filed) < len(key) else ("", *_pieces(key)):
                for pattern in filed.get(piece, ()) if piece in key else ():
                    if pattern.matches(key):
                        return pattern.text
        return None


def matcher(pattern: str) -> Callable[[str], bool]:
    """Return a function that says whether *pattern* matches a name."""
    match = _Pattern(pattern).matches
    return lambda name: any(map(match, name_keys(name)))
