"""
Declaring settings.

A setting is one field of an attrs class. Its flag, its TOML key, its help text
and its entry in the reference all come from that field.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

__all__ = ["Located", "PartSettings", "parse_duration", "setting", "subtable"]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_SECONDS = 100 * 365 * 86400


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
    - ``int`` and ``float`` must lie between *low* and *high*.
    - A relative ``Path`` in a file is relative to that file.
    - ``tuple[X, ...]`` may be repeated.
    - Anything else is text, which *parse* converts or rejects with ``ValueError``.

    :param metavar: The value's name in the help. For what is not a number, the
        default is shown as ``PATH`` or ``TEXT``.
    :param live: Whether a reload may change it. Otherwise it needs a restart.
    :param secret: Whether it may also come from the systemd credential that is named
        after its key, with one value on each line.
    """
    declared = {
        "help": help,
        "metavar": metavar,
        "parse": parse,
        "low": low,
        "high": high,
        "live": live,
        "secret": secret,
    }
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


def parse_duration(text: str) -> float:
    """Read a time such as 90, 30m, 12h or 7d as seconds, or raise ``ValueError``."""
    text = text.strip()
    unit = _UNITS.get(text[-1:].lower())
    try:
        seconds = float(text[:-1]) * unit if unit else float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise ValueError(f"{text!r} is not a time such as 90, 30m, 12h or 7d")
    return seconds
