"""Counts of traffic: by protocol for the metrics, and by address for the operator."""

from collections import Counter
from operator import itemgetter
from typing import NamedTuple

import attrs

# Addresses that are counted at once, and those that stay when that is reached.
_MAX_ADDRESSES = 2048
_KEPT_ADDRESSES = 512


@attrs.define
class Tally:
    """A number of things, and their bytes."""

    count: int = 0
    bytes: int = 0

    def add(self, size: int, count: int = 1) -> None:
        self.count += count
        self.bytes += size


@attrs.define
class Traffic:
    """One protocol's datagrams, by what became of them."""

    handled: Tally = attrs.Factory(Tally)
    ignored: Tally = attrs.Factory(Tally)
    malformed: Tally = attrs.Factory(Tally)
    banned: Tally = attrs.Factory(Tally)
    error: Tally = attrs.Factory(Tally)
    sent: Tally = attrs.Factory(Tally)
    unsent: Tally = attrs.Factory(Tally)
    withheld: Tally = attrs.Factory(Tally)


class _TopCounter(dict[str, int]):
    """A counter that forgets its smallest counts when full, and so never overstates."""

    def __missing__(self, origin: str) -> int:
        if len(self) >= _MAX_ADDRESSES:
            kept = sorted(self.items(), key=itemgetter(1))[-_KEPT_ADDRESSES:]
            self.clear()
            self.update(kept)
        return 0


class AddressLoad(NamedTuple):
    """What one address has sent."""

    address: str
    datagrams: int
    requests: int

    @property
    def total(self) -> int:
        return self.datagrams + self.requests


class Busiest:
    """
    Who has sent the most lately, in bounded memory.

    Callers count with ``datagrams[origin] += 1`` and ``requests[origin] += 1``.
    """

    def __init__(self) -> None:
        self.datagrams = _TopCounter()
        self.requests = _TopCounter()
        self._last_minute: tuple[dict[str, int], dict[str, int]] = ({}, {})

    def next_minute(self) -> None:
        self._last_minute = (dict(self.datagrams), dict(self.requests))
        self.datagrams.clear()
        self.requests.clear()

    def top(self, count: int) -> list[AddressLoad]:
        """Return the busiest addresses of this minute and the last, together."""
        datagrams = Counter(self.datagrams) + Counter(self._last_minute[0])
        requests = Counter(self.requests) + Counter(self._last_minute[1])
        return [
            AddressLoad(origin, datagrams[origin], requests[origin])
            for origin, _ in (datagrams + requests).most_common(count)
        ]
