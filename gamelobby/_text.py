"""Showing other people's text."""

from collections.abc import Mapping
from typing import Any


def display(raw: bytes) -> str:
    """Decode text that was kept as it arrived."""
    return raw.decode("utf-8", "replace")


def printable(text: str) -> str:
    """Replace whatever could break a line, reorder it or command a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)


def diagnosis_text(diagnosis: Mapping[str, Any]) -> str:
    """Lay out the answer of ``/api/why`` for a terminal."""
    lines = [f"What this server knows of {diagnosis['address'] or 'you'}:"]
    for finding in diagnosis["findings"]:
        heard = f"{finding['heard']}: " if finding["heard"] else ""
        lines += [f"- {heard}{finding['outcome']}.", f"  {finding['advice']}"]
    return "\n".join(map(printable, lines))
