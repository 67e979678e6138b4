"""A Torque server as a listing, whose ``data`` is its info response."""

from collections.abc import ItemsView, Iterator, Mapping
from functools import lru_cache

from gamelobby._text import display
from gamelobby.registry._listing import Detail, Listing, shared
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire

PROTOCOL = "torque"


class _Details(Mapping[str, Detail]):
    """Read from the response when wanted. A dict would be a quarter of a listing."""

    __slots__ = ("_data",)

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __getitem__(self, key: str) -> Detail:
        return _details(self._data)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(_details(self._data))

    def __len__(self) -> int:
        return len(_details(self._data))

    def items(self) -> ItemsView[str, Detail]:
        return _details(self._data).items()


@lru_cache(1)
def _details(data: bytes) -> dict[str, Detail]:
    info = wire.decode_info(data)
    return {
        "mission_type": display(info.mission_type),
        "regions": info.regions,
        "bots": info.bots,
        "cpu_mhz": info.cpu,
        "dedicated": bool(info.status & messages.DEDICATED),
        "password": bool(info.status & messages.PASSWORD),
        "linux": bool(info.status & messages.LINUX),
    }


def describe(
    socket: tuple[str, int], info: messages.Info, old: Listing | None
) -> Listing:
    data = wire.encode_info(info)
    return Listing(
        protocol=PROTOCOL,
        host=socket[0],
        port=socket[1],
        game=shared(info.game_type),
        name=old.name if old else b"",
        version=shared(b"%d" % info.version),
        status=old.status if old else b"",
        players=info.players,
        max_players=info.max_players,
        verified=True,
        hidden=info.private,
        details=_Details(data),
        data=data,
    )
