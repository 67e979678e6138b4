"""Timers, deadlines, rate limits, bounded tables and logging, for any protocol."""

from gamelobby.tools._deadlines import Deadlines
from gamelobby.tools._logging import BoundedLog, Faults
from gamelobby.tools._part import Answer, BasePart, Health, IPart
from gamelobby.tools._rates import RateLimit, SharedRate
from gamelobby.tools._subscribers import Subscribers
from gamelobby.tools._tables import Bounded, FairTable, Shares, interned
from gamelobby.tools._timing import (
    Periodic,
    cancel,
    cooperator,
    in_thread,
    steady_clock,
    time_slice,
)

__all__ = [
    "Answer",
    "BasePart",
    "Bounded",
    "BoundedLog",
    "Deadlines",
    "FairTable",
    "Faults",
    "Health",
    "IPart",
    "Periodic",
    "RateLimit",
    "SharedRate",
    "Shares",
    "Subscribers",
    "cancel",
    "cooperator",
    "in_thread",
    "interned",
    "steady_clock",
    "time_slice",
]
