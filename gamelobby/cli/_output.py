"""Printing what came from the network, which must not reach the terminal raw."""

import json
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import click
from tqdm import tqdm

from gamelobby._text import display, printable

_MAX_COLUMN = 48


def say(line: str, *, err: bool = False) -> None:
    click.echo(printable(line), err=err)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def plain(value: Any) -> dict[str, Any]:
    """Return an attrs value's fields, with its bytes as text."""
    return {
        name: display(field) if isinstance(field, bytes) else field
        for name, field in attrs.asdict(value).items()
    }


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(bool(unicodedata.combining(c)) for c in text)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [
        min(_MAX_COLUMN, max(map(_width, column)))
        for column in zip(*cells, strict=True)
    ]
    for row in cells:
        padded = (c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True))
        click.echo("  ".join(padded).rstrip())


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None]]:
    """Yield a progress callback. Its bar shows on a terminal, during a download."""
    bars: list[Any] = []

    def progress(done: int, total: int | None) -> None:
        if not bars:
            bars.append(
                tqdm(total=total, initial=done, unit="B", unit_scale=True, disable=None)
            )
        bars[0].update(done - bars[0].n)
        if done == total:
            bars.pop().close()

    try:
        yield progress
    finally:
        for bar in bars:
            bar.close()
