"""Printing what came from the network, which must not reach the terminal raw."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from gamelobby.errors import Unreachable
from gamelobby.text import printable, table


def say(line: str, *, err: bool = False) -> None:
    """Print one line, whatever it holds."""
    click.echo(printable(line), err=err)


def trouble_reporter() -> Callable[[Unreachable | None], None]:
    """Return a function that prints each trouble once. The command carries on."""
    reported: set[str] = set()

    def report(trouble: Unreachable | None) -> None:
        if trouble and str(trouble) not in reported:
            reported.add(str(trouble))
            say(f"gamelobby: {trouble}; still trying", err=True)

    return report


def print_json(value: object) -> None:
    """Print one line of JSON. It is ASCII, so that any console or pipe carries it."""
    click.echo(json.dumps(value))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in columns that line up."""
    for line in table(rows):
        click.echo(line)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None]]:
    """Yield a progress callback. Its bar shows on a terminal, during a download."""
    from tqdm import tqdm  # It is slow to import, and few commands need it.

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
