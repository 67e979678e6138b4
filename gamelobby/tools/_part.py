"""A base for parts that have only some things to offer."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from prometheus_client import Metric
from zope.interface import implementer

from gamelobby.interfaces import Health, IPart


@implementer(IPart)
class BasePart:
    """An ``IPart`` that is healthy, and has no metrics, commands or live settings."""

    def health(self) -> Health:
        return Health()

    def metrics(self) -> Iterable[Metric]:
        return ()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return {}

    def reconfigure(self, settings: Any) -> None:
        pass
