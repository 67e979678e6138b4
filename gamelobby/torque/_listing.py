"""A Torque server as a listing, whose ``data`` is the body of its info response."""

from collections.abc import ItemsView, Iterator, Mapping
from functools import lru_cache

from gamelobby.net import Socket
from gamelobby.registry import Detail, Listing
from gamelobby.text import display
from gamelobby.tools import interned
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire

PROTOCOL = "torque"


class _Details(Mapping[str, Detail]):
    """
    A listing's details, which are read from its data when they are wanted.

    A dict for each listing would add a third to the memory that listings take.
    """

    __slots__ = ("_data", "_encoding", "_reachable")

    def __init__(self, data: bytes, encoding: str, reachable: bool | None) -> None:
        self._data = data
        self._encoding = encoding
        self._reachable = reachable

    def __getitem__(self, key: str) -> Detail:
        return self._read()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def items(self) -> ItemsView[str, Detail]:
        return self._read().items()

    def _read(self) -> dict[str, Detail]:
        return _details(self._data, self._encoding, self._reachable)


@lru_cache(1)
def _details(data: bytes, encoding: str, reachable: bool | None) -> dict[str, Detail]:
    info = wire.decode_info(data)
    details: dict[str, Detail] = {
        "mission_type": display(info.mission_type, encoding),
        "regions": info.regions,
        "bots": info.bots,
        "cpu_mhz": info.cpu,
        "dedicated": bool(info.status & messages.DEDICATED),
        "password": bool(info.status & messages.PASSWORD),
        "linux": bool(info.status & messages.LINUX),
    }
    if reachable is not None:
        details["reachable"] = reachable
    return details


def describe(
    socket: Socket,
    info: messages.Info,
    old: Listing | None,
    encoding: str,
    reachable: bool | None,
) -> Listing:
    """
    Return the listing for a verified server. It never holds the invite code.

    :param old: Its last listing, for the name and mission, which *info* lacks.
    :param reachable: Whether strangers can reach it, if that is known.
    """
    data = wire.encode_info(info)
    return Listing(
        protocol=PROTOCOL,
        host=socket[0],
        port=socket[1],
        game=interned(info.game_type),
        name=old.name if old else b"",
        version=interned(b"%d" % info.version),
        status=old.status if old else b"",
        players=info.players,
        max_players=info.max_players,
        verified=True,
        hidden=info.private,
        details=_Details(data, encoding, reachable),
        data=data,
    )
