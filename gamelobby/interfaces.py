"""What the author of a protocol implements, and what that protocol may call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import attrs
from twisted.application.service import IService
from zope.interface import Attribute, Interface

if TYPE_CHECKING:
    from prometheus_client import Metric

    from gamelobby.net import DatagramServer
    from gamelobby.registry import Listing

__all__ = ["Health", "ILobby", "IPart", "IProtocolPlugin", "IRegistry"]


@attrs.frozen
class Health:
    """How a part is doing. ``down`` turns ``/healthz`` into a 503."""

    state: Literal["ok", "degraded", "down"] = "ok"
    detail: str = ""


class IRegistry(Interface):
    """The list of games that all protocols share. No method waits."""

    def publish(listing: Listing, lifetime: float) -> int | None:
        """
        Add *listing*, or replace the one with its identity, for *lifetime*
        seconds. Return its id, or ``None`` if a limit refused it.
        """

    def remove(id: int) -> None:
        """Remove a listing, if it is still there."""

    def find(listing: Listing) -> int | None:
        """Return the id of the listing with the same identity."""

    def get(id: int) -> Listing | None:
        """Return a listing, unless it is gone or hidden."""

    def ids(game: bytes | None = None) -> list[int]:
        """Return the ids that are not hidden: all, or one game's in any case."""

    def subscribe(
        subscriber: Callable[[int, Listing | None, Listing | None], object],
    ) -> Callable[[], None]:
        """
        Call ``subscriber(id, before, after)`` on each change. *before* is
        ``None`` for an addition and *after* for a removal; a hidden listing
        counts as absent. The subscriber must not change the registry.

        Return a function that ends the subscription.
        """


class ILobby(Interface):
    """What a protocol is given to work with."""

    reactor: Any = Attribute("The reactor, which is also the clock.")
    registry: IRegistry = Attribute("The shared :class:`IRegistry`.")

    def listen(server: DatagramServer[Any], port: int) -> IService:
        """
        Bind a UDP port on the operator's interfaces, and return the service
        that runs *server* there. That service provides :class:`IPart`.
        """


class IPart(Interface):
    """What a service offers to the operator."""

    def health() -> Health:
        """Return the state for ``/healthz``."""

    def metrics() -> Iterable[Metric]:
        """Return prometheus_client metrics for ``/metrics``."""

    def commands() -> Mapping[str, Callable[..., str]]:
        """
        Return ``gamelobby admin`` commands by name. Each takes its arguments
        as text, and returns its answer or raises ``CommandError``.
        """

    def reconfigure(settings: Any) -> None:
        """Take on reloaded settings, or raise ``ConfigError``."""


class IProtocolPlugin(Interface):
    """A protocol. Twisted finds it only if it provides ``IPlugin`` as well."""

    name: str = Attribute("The TOML table's name, and the prefix of the flags.")
    title: str = Attribute("The heading in ``--help``.")
    settings: type = Attribute("An attrs subclass of ``PartSettings``.")

    def makeService(settings: Any, lobby: ILobby) -> IService:
        """
        Return the protocol's service, which may provide :class:`IPart`.

        This runs before twistd forks, so start no thread or timer here. Raise
        ``ConfigError`` to stop start-up with one line.
        """
