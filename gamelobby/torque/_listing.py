"""A Torque server as a listing, whose ``data`` is the body of its info response."""

from gamelobby.net import Socket
from gamelobby.registry import Detail, Listing
from gamelobby.text import display
from gamelobby.tools import interned
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire

PROTOCOL = "torque"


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
        details=details,
        data=wire.encode_info(info),
    )
