"""
Declaring settings.

A setting is one field of an attrs class. Its flag, its TOML key, its help text
and its entry in the reference all come from that field.
"""

import math
from collections.abc import Callable
from typing import Any

import attrs

__all__ = ["PartSettings", "setting"]


@attrs.frozen
class _Declaration:
    help: str
    metavar: str
    parse: Callable[[str], object]
    low: float
    high: float
    live: bool


def setting(
    default: object,
    help: str,
    *,
    metavar: str = "N",
    parse: Callable[[str], object] = str,
    low: float = 1,
    high: float = math.inf,
    live: bool = False,
) -> Any:
    """
    Declare a setting. The field's annotation decides how it is read.

    ``bool`` is a flag without a value. ``int`` and ``float`` must lie between
    *low* and *high*. A relative ``Path`` in a file is relative to that file.
    ``tuple[X, ...]`` may be repeated. Anything else is text, which *parse*
    converts or rejects with :exc:`ValueError`.

    :param live: Whether a reload may change it. Otherwise it needs a restart.
    """
    declaration = _Declaration(help, metavar, parse, low, high, live)
    return attrs.field(default=default, metadata={_Declaration: declaration})


@attrs.frozen(kw_only=True)
class PartSettings:
    """The base of a part's settings. It provides ``--no-NAME``."""

    enabled: bool = setting(True, "Switch this part off.")

    @property
    def wanted(self) -> bool:
        """Whether the part's service is to be made at all."""
        return self.enabled
