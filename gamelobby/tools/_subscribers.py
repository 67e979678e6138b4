"""Telling others of a change, without knowing who they are."""

from collections.abc import Callable
from functools import partial
from typing import Generic, ParamSpec

from twisted.logger import Logger

from gamelobby.tools._logging import Faults

P = ParamSpec("P")

_log = Logger()


class Subscribers(Generic[P]):
    """
    A list of functions to call when something happens.

    A subscriber that raises is logged, and the others are still called.
    """

    def __init__(self) -> None:
        self._functions: dict[object, Callable[P, object]] = {}
        self._faults = Faults(_log)

    def add(self, subscriber: Callable[P, object]) -> Callable[[], None]:
        """Subscribe, and return a function that ends the subscription."""
        # The dict is replaced, not changed, as tell() may be going through it.
        token = object()
        self._functions = {**self._functions, token: subscriber}
        return partial(self._remove, token)

    def _remove(self, token: object) -> None:
        self._functions = {k: f for k, f in self._functions.items() if k is not token}

    def tell(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """Call each subscriber, in the order in which they were added."""
        for subscriber in self._functions.values():
            try:
                subscriber(*args, **kwargs)
            except Exception:
                self._faults.report("telling a subscriber of a change")
