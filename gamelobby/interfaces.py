"""What the author of a protocol implements, and what that protocol may call."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

from zope.interface import Attribute, Interface

from gamelobby.tools import Answer, Health, IPart

if TYPE_CHECKING:
    from twisted.application.service import IService
    from twisted.web.resource import IResource

    from gamelobby.levels import Level
    from gamelobby.net import DatagramServer, Listener, Reason
    from gamelobby.registry import Listing
    from gamelobby.tools import BoundedLog

__all__ = [
    "Answer",
    "Health",
    "IDirectory",
    "ILevelLibrary",
    "ILobby",
    "IPart",
    "IProtocolPlugin",
    "IRegistry",
    "ISavedRecords",
]


class IRegistry(Interface):
    """The list of games that all protocols share. No method waits."""

    def publish(listing: Listing, lifetime: float) -> int | None:
        """
        Add *listing*, or replace the one with its identity, for *lifetime*
        seconds. Return its id, or ``None`` if a limit refused it.
        """

    def renew(id: int, lifetime: float) -> bool:
        """
        Publish again, unchanged, what this node last published under *id*. This is
        cheaper than :meth:`publish`. Return false if there is no such listing.
        """

    def remove(id: int, reason: Reason | None = None, detail: str = "") -> None:
        """
        Remove a listing, on every node of a cluster, if it is still there.

        :param reason: What ``/why`` and the log say. By default, it signed off.
        """

    def withdraw(id: int, reason: Reason | None = None, detail: str = "") -> None:
        """Take back this node's word. The game stays if another node hears it."""

    def lookup(protocol: str, host: str, port: int, key: bytes = b"") -> int | None:
        """Return the id of the listing with this identity, hidden or not."""

    def get(id: int, hidden: bool = False) -> Listing | None:
        """Return a listing, unless it is gone. A hidden one needs *hidden*."""

    def own(id: int) -> Listing | None:
        """
        Return a listing as this node last published it, hidden or not. Return
        ``None`` if it is gone, or if only other nodes hear from the game.
        """

    def deadline(id: int) -> float | None:
        """Return when this node's word on a listing runs out, by the reactor."""

    def ids(game: bytes | None = None) -> list[int]:
        """Return the ids that are not hidden: all, or one game's in any case."""

    def ids_at(origin: str) -> list[int]:
        """Return the ids at a peer's ``origin``, hidden ones included."""

    def own_ids(protocol: str) -> list[int]:
        """Return the ids that this node published for *protocol*, hidden or not."""

    def is_official(id: int) -> bool:
        """Say whether the operator has marked a listing with ``--official``."""

    def subscribe(
        subscriber: Callable[[int, Listing | None, Listing | None], object],
    ) -> Callable[[], None]:
        """
        Call ``subscriber(id, before, after)`` on each change. *before* is
        ``None`` for an addition and *after* for a removal; a hidden listing
        counts as absent. The subscriber must not change the registry.

        Return a function that ends the subscription.
        """


class IDirectory(Interface):
    """Notices from each node of a cluster to the others. No method waits."""

    def post(kind: str, notice: Mapping[str, Any]) -> None:
        """
        Replace this node's notice of one *kind*, which should be the protocol's name.
        It is data for JSON, and must not change. It lapses when this node stops.

        :raises TypeError, ValueError: If JSON cannot hold it, or if this node's notices
            would take over 128 KiB.
        """

    def others(kind: str) -> list[tuple[str, Mapping[str, Any]]]:
        """Return each other node's notice, after the host of that node's game."""


class ISavedRecords(Interface):
    """
    Records of one kind that survive a restart. They reach the disk within a second.

    A key is saved as text. A deadline is a time on the reactor's clock, which is
    converted so that it still holds after a restart. Nothing expires by itself.
    Each value is kept in memory too, so that all can be written again after trouble
    with the disk.
    """

    def restore(take: Callable[[str, Any, Any], object]) -> list[str]:
        """
        Call ``take(key, value, deadline)`` for each record of the last run. Return the
        keys of those at which it raised an error such as ``ValueError``.
        """

    def put(key: object, value: object, deadline: float | None = None) -> None:
        """Save *value*. Another thread will read it, so it must not change."""

    def delete(key: object) -> None:
        """Forget a record, if there is one."""


class ILevelLibrary(Interface):
    """The levels that this server offers. Their keys come from ``level_key``."""

    levels_url: str | None = Attribute("The operator's ``--levels-url``, if any.")

    def bundle(folder: str | os.PathLike[str]) -> None:
        """
        Offer a folder of levels that come with a protocol. Call it in ``makeService``.

        The operator's levels replace them, and ``--no-bundled-levels`` leaves them out.
        """

    def latest() -> dict[str, Level]:
        """Return the newest good version of each level, by key."""

    def problems() -> dict[str, str]:
        """Return a sentence for each level that could not be published, by key."""

    def get(name: str, sha256: str | None = None) -> Level | None:
        """
        Return the version that ``/levels/NAME.zip`` serves: the one held longest, or
        else the newest. With *sha256*, return that version if it is held or newest.
        """

    def hold(level: Level) -> Callable[[], None]:
        """Go on serving a version until the returned function is called."""

    def subscribe(subscriber: Callable[[], Awaitable[None]]) -> Callable[[], None]:
        """
        Call *subscriber* after each change. A reload waits for its result.

        Return a function that ends the subscription.
        """


class ILobby(Interface):
    """What a protocol is given to work with. The built-in ones get no more."""

    reactor: Any = Attribute("The reactor, which is also the clock.")
    random: Random = Attribute("The source of keys and codes. The kit's is seeded.")
    registry: IRegistry = Attribute("The shared :class:`IRegistry`.")
    directory: IDirectory = Attribute("The shared :class:`IDirectory`.")
    levels: ILevelLibrary = Attribute("The shared :class:`ILevelLibrary`.")
    interfaces: Sequence[str] = Attribute("The addresses to listen on; none for all.")
    http_port: int | None = Attribute(
        "The TCP port that serves the levels over plain HTTP, once all is running."
    )
    site_url: str | None = Attribute("The ``--site-url``, with no slash at its end.")
    own_files: Sequence[Path] = Attribute(
        "The real paths of the state folder, keys and settings. Never serve these."
    )
    text_encoding: str = Attribute("The encoding of the text in listings.")
    activity: BoundedLog = Attribute(
        "The log of what hosts and players do. Give a peer's ``origin`` as the owner."
    )
    guard: Any = Attribute("What ``DatagramServer`` consults. It is not public.")

    def listen(server: DatagramServer[Any], port: int) -> Listener:
        """
        Bind a UDP port on the operator's interfaces, and return the service that runs
        *server* there. That service provides :class:`IPart`. Players are told of the
        first port under each protocol's name.

        :raises ConfigError: If the port cannot be had.
        """

    def open_port(server: DatagramServer[Any], port: int) -> Listener:
        """
        Run *server* on a further port at once, without a word in the log. It is for
        ports that come and go. Close it with the result's ``stopService``. While
        such ports are busy, their datagrams gather for 2 ms between reads.

        :raises ConfigError: If the port cannot be had.
        """

    def saved_records(
        kind: str, encode: Callable[[Any], object] | None = None
    ) -> ISavedRecords:
        """
        Return the saved records of one *kind*, which should start with the protocol's
        name. Each kind may be asked for once.

        :param encode: Turns a value into data for JSON, on the writing thread.
        """

    def add_route(name: str, resource: IResource) -> None:
        """Serve *resource* at ``/NAME``. Call this from ``makeService``."""

    def add_api(name: str, answer: Callable[[], Mapping[str, Any]]) -> None:
        """Serve ``answer()`` as JSON at ``/api/NAME``, to anyone who is not banned."""

    def allows_game(game: bytes) -> bool:
        """Say whether the operator lets this game be listed."""

    def hides_name(name: bytes | str) -> bool:
        """Say whether one of the operator's patterns hides a name or a nick."""

    def subscribe_to_rules(subscriber: Callable[[], object]) -> Callable[[], None]:
        """
        Call *subscriber* when allowed games, hidden names or official servers change.

        Return a function that ends the subscription.
        """

    def shut_down() -> None:
        """Stop the whole server cleanly, with exit status 0."""


class IProtocolPlugin(Interface):
    """
    A protocol. Twisted finds it only if it provides ``IPlugin`` as well.

    It may also have these:

    ``serves_levels``
        If this is true, HTTP takes the number of the protocol's ``port`` by default,
        since its clients look for levels there.
    ``subtable_class(settings)``
        This returns the class for the settings' :func:`~gamelobby.config.subtable`,
        or ``None`` if there is none.
    """

    name: str = Attribute("The TOML table's name, and the prefix of the flags.")
    title: str = Attribute("The heading in ``--help``.")
    settings: type = Attribute("An attrs subclass of ``PartSettings``.")

    def makeService(settings: Any, lobby: ILobby) -> IService:
        """
        Return the protocol's service, which may provide :class:`IPart`.

        This runs before twistd forks, so start no thread or timer here. Raise
        ``ConfigError`` to stop start-up with one line.
        """
