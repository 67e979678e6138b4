"""The geometry of a chart. The template draws it as SVG."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from gamelobby.web._page._history import DAY, Point

# The edges of the plot within the picture.
LEFT, RIGHT, TOP, BOTTOM = 48, 468, 10, 130
# A chart has this many steps from left to right. Even at a week's scale each step
# holds a sample, so that a gap in a line means that none was taken.
_BUCKETS = 144


class Chart(NamedTuple):
    """Two lines as SVG paths, their peaks, and each axis's places and labels."""

    title: str
    players: str
    servers: str
    peak_players: int
    peak_servers: int
    x_ticks: list[tuple[int, str]]
    y_ticks: list[tuple[float, str]]


def _ceiling(peak: int) -> int:
    """Return a round number, at least *peak*, whose half is whole."""
    unit = 10 ** int(math.log10(max(peak, 1)))
    return int(next(n * unit for n in (2, 4, 6, 8, 10) if n * unit >= peak))


def _path(values: dict[int, int], ceiling: int) -> str:
    steps = []
    for bucket, value in values.items():
        x = LEFT + (RIGHT - LEFT) * bucket / (_BUCKETS - 1)
        y = BOTTOM - (BOTTOM - TOP) * value / ceiling
        # "h0" makes a lone sample show, as a dot.
        steps.append(
            f"L{x:.0f} {y:.0f}" if bucket - 1 in values else f"M{x:.0f} {y:.0f}h0"
        )
    return "".join(steps)


def chart(
    title: str, points: Iterable[Point], now: float, span: int, ahead: int = 0
) -> Chart:
    """
    Lay out *points*, which lie in the *span* seconds before *now*.

    :param ahead: The seconds by which the reader's time is ahead of UTC.
    """
    start = now - span
    players: dict[int, int] = {}
    servers: dict[int, int] = {}
    for point in points:
        bucket = min(int((point.time - start) / span * _BUCKETS), _BUCKETS - 1)
        players[bucket] = max(players.get(bucket, 0), point.players)
        servers[bucket] = max(servers.get(bucket, 0), point.servers)
    peaks = max(players.values(), default=0), max(servers.values(), default=0)
    ceiling = _ceiling(max(peaks))
    step, form = (DAY // 4, "%H:%M") if span <= DAY else (DAY, "%a")
    x_ticks = [
        (
            round(LEFT + (RIGHT - LEFT) * (time - ahead - start) / span),
            datetime.fromtimestamp(time, UTC).strftime(form),
        )
        for time in range(
            math.ceil((start + ahead) / step) * step, int(now) + ahead, step
        )
    ]
    y_ticks = [
        (BOTTOM - (BOTTOM - TOP) * n / 2, f"{ceiling * n // 2:,}") for n in range(3)
    ]
    lines = _path(players, ceiling), _path(servers, ceiling)
    return Chart(title, *lines, *peaks, x_ticks, y_ticks)
