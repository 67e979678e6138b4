"""
Declaring settings.

A setting is one field of an attrs class. Its flag, its TOML key, its help text
and its entry in the reference all come from that field.
"""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

__all__ = ["Located", "PartSettings", "parse_duration", "setting", "subtable"]

_DAY = 86400
# Each unit's spellings, and what it is worth.
_SECONDS = {
    "ms": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": _DAY,
    "w|weeks?": 7 * _DAY,
    "months?": 30 * _DAY,
    "y|years?": 365 * _DAY,
}
_BYTES = {
    "b|bytes?": 1,
    "kb": 1000,
    "mb": 1000**2,
    "gb": 1000**3,
    "k|kib": 1024,
    "m|mib": 1024**2,
    "g|gib": 1024**3,
}
# The metavars whose numbers may have units.
UNITS: dict[str, Mapping[str, float]] = {"S": _SECONDS, "BYTES": _BYTES}
_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) *([a-z]+) *")
_LONGEST_SECONDS = 100 * 365 * _DAY


class Located(str):
    """
    Text that knows where it was given, for a setting that may name a file.

    Annotate a setting with this instead of ``str``.
    """

    #: The folder of the configuration file that holds it. For a flag or a default,
    #: it is the current folder.
    folder: Path = Path()


def setting(
    default: object,
    help: str,
    *,
    metavar: str = "N",
    parse: Callable[[str], object] = str,
    low: float = 1,
    high: float = math.inf,
    live: bool = False,
    secret: bool = False,
) -> Any:
    """
    Declare a setting. The field's annotation decides how it is read.

    - ``bool`` is a flag without a value. If the default is true, ``--no-KEY`` or
      ``--PART-no-KEY`` turns it off.
    - ``int`` and ``float`` must lie between *low* and *high*. With the metavar ``S``
      or ``BYTES`` they may be given with a unit, such as ``5m`` or ``256MB``.
    - A relative ``Path`` in a file is relative to that file.
    - ``tuple[X, ...]`` may be repeated.
    - Anything else is text, which *parse* converts or rejects with ``ValueError``.
      With the metavar ``TEXT`` it may have several lines.

    :param metavar: The value's name in the help. For what is not a number, the
        default is shown as ``PATH`` or ``TEXT``.
    :param live: Whether a reload may change it. Otherwise it needs a restart.
    :param secret: Whether it may also come from the systemd credential that is named
        after its key, with one value on each line.
    """
    declared = help, metavar, parse, low, high, live, secret
    return attrs.field(default=default, metadata={"gamelobby.setting": declared})


def subtable(table: str, title: str) -> Any:
    """
    Declare a field for further settings, whose class depends on the other fields.

    The plugin's ``subtable_class(settings)`` names that class. Its settings get the
    TOML table *table* and flags that start with ``--TABLE-``. The field holds an
    instance of the class, or ``None`` if there is no class.
    """
    return attrs.field(default=None, metadata={"gamelobby.subtable": (table, title)})


@attrs.frozen(kw_only=True)
class PartSettings:
    """The base of a part's settings. It provides ``--no-NAME``."""

    enabled: bool = setting(True, "Switch this part off.")

    @property
    def wanted(self) -> bool:
        """Whether the part's service is to be made at all."""
        return self.enabled


def parse_amount(text: str, units: Mapping[str, float]) -> float:
    """Read a plain number, or amounts with units such as 1h30m. Else return NaN."""
    text = text.strip().lower()
    with suppress(ValueError):
        return float(text)

    def worth(unit: str) -> float:
        return next((units[key] for key in units if re.fullmatch(key, unit)), math.nan)

    if not text or _AMOUNT.sub("", text):
        return math.nan
    return sum(float(number) * worth(unit) for number, unit in _AMOUNT.findall(text))


def parse_duration(text: str) -> float:
    """Read a time such as 90, 30m, 12h or 7d as seconds, or raise ``ValueError``."""
    if not 0 < (seconds := parse_amount(text, _SECONDS)) <= _LONGEST_SECONDS:
        raise ValueError(f"{text.strip()!r} is not a time such as 90, 30m, 12h or 7d")
    return seconds
