"""Motion between states. gamelobby.js does the same."""

from collections import deque
from collections.abc import Collection
from itertools import pairwise
from typing import Any

_KEPT_STATES = 32
# The picture is this many states behind, so that one may be lost or late.
_STATES_BEHIND = 2
_LEAST_DELAY = 0.05


class History:
    """The latest states of a round, each with the server's time and our own."""

    def __init__(self) -> None:
        self._states: deque[tuple[float, float, Any]] = deque(maxlen=_KEPT_STATES)
        self._shown = -float("inf")

    def add(self, time: float, arrived: float, state: Any) -> None:
        self._states.append((time, arrived, state))

    def smooth(self, now: float, keys: Collection[str]) -> Any:
        """Return the state of a moment before *now*, or ``None`` if there is none."""
        if not (states := self._states):
            return None
        # The state that came quickest tells best how the two clocks differ.
        offset = max(time - arrived for time, arrived, _ in states)
        gaps = sorted(b[0] - a[0] for a, b in pairwise(states)) or [0]
        delay = max(_LEAST_DELAY, _STATES_BEHIND * gaps[len(gaps) // 2])
        wanted = min(now + offset - delay, states[-1][0])
        self._shown = shown = max(self._shown, wanted, states[0][0])
        for (start, _, before), (end, _, after) in pairwise(states):
            if start <= shown < end:
                return _blend(before, after, (shown - start) / (end - start), keys)
        return states[-1][2]


def _blend(
    before: Any, after: Any, part: float, keys: Collection[str], named: bool = False
) -> Any:
    """Return *before*, with each number under one of *keys* moved towards *after*'s."""
    if named and {type(before), type(after)} <= {int, float}:
        return before + (after - before) * part
    if type(before) is dict and type(after) is dict:
        return {
            key: _blend(value, after.get(key), part, keys, named or key in keys)
            for key, value in before.items()
        }
    if type(before) is list and type(after) is list:
        later = {_identity(item, index): item for index, item in enumerate(after)}
        return [
            _blend(item, later.get(_identity(item, index)), part, keys, named)
            for index, item in enumerate(before)
        ]
    return before


def _identity(item: Any, index: int) -> object:
    """Return what an item of a list is known by in the next state."""
    return str(item["id"]) if type(item) is dict and "id" in item else index
