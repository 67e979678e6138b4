"""Showing other people's text."""

import unicodedata
from collections.abc import Mapping
from typing import Any


def display(raw: bytes) -> str:
    """Decode text that was kept as it arrived."""
    return raw.decode("utf-8", "replace")


def printable(text: str) -> str:
    """Replace whatever could break a line, reorder it or command a terminal."""
    if text.isprintable():
        return text
    return "".join(c if _is_harmless(c) else "\N{REPLACEMENT CHARACTER}" for c in text)


def _is_harmless(character: str) -> bool:
    # Python's own test fails wide spaces, and the joiners of Persian and emoji.
    space = unicodedata.category(character) == "Zs"
    return character.isprintable() or space or character in "\u200c\u200d"


def diagnosis_text(diagnosis: Mapping[str, Any]) -> str:
    """Lay out the answer of ``/api/why`` for a terminal."""
    lines = [f"What this server knows of {diagnosis['address'] or 'you'}:"]
    for finding in diagnosis["findings"]:
        heard = f"{finding['heard']}: " if finding["heard"] else ""
        lines += [f"- {heard}{finding['outcome']}.", f"  {finding['advice']}"]
    return "\n".join(map(printable, lines))
