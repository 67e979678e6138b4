"""What a part of the server offers to the operator."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import attrs
from zope.interface import Interface, implementer

if TYPE_CHECKING:
    from prometheus_client import Metric


@attrs.frozen
class Health:
    """How a part is doing. ``down`` turns ``/healthz`` into a 503."""

    state: Literal["ok", "degraded", "down"] = "ok"
    #: A few words on what is wrong. Anyone can read them.
    detail: str = ""


@attrs.frozen
class Answer:
    """What an admin command returns: data, and a way to lay it out for people."""

    #: What ``--json`` prints.
    data: Mapping[str, Any]
    #: A function that turns the data into lines for a terminal.
    render: Callable[[Any], str]


class IPart(Interface):
    """What a service offers to the operator."""

    def health() -> Health:
        """Return the state for ``/healthz``."""

    def metrics() -> Iterable["Metric"]:
        """Return prometheus_client metrics for ``/metrics``."""

    def commands() -> Mapping[str, Callable[..., Any]]:
        """
        Return ``gamelobby admin`` commands by name. Each takes its arguments as text,
        and returns an :class:`Answer` or plain text, or raises ``CommandError``. It
        may be async. One named ``status`` adds to ``admin status``.
        """

    def reconfigure(settings: Any) -> None:
        """Take on reloaded settings, or raise ``ConfigError``."""


@implementer(IPart)
class BasePart:
    """An ``IPart`` that is healthy, and has no metrics, commands or live settings."""

    def health(self) -> Health:
        return Health()

    def metrics(self) -> Iterable["Metric"]:
        return ()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return {}

    def reconfigure(self, settings: Any) -> None:
        pass
