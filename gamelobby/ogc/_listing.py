"""An OGC game as a listing, whose ``data`` is the port that announced it."""

from types import MappingProxyType

from gamelobby.net import AddressView, Peer
from gamelobby.ogc import _wire as wire
from gamelobby.registry import Listing
from gamelobby.tools import interned

PROTOCOL = "ogc"

_DETAILS = {each: MappingProxyType({"nettype": each}) for each in wire.NETTYPES}


def _key(transport: bytes, game: bytes, netname: bytes) -> bytes:
    return b"%b\t%b\t%b" % (transport, game.lower(), netname)


def describe(game: wire.Game, peer: Peer, verified: bool = False) -> Listing:
    """Return the listing for what *peer* has announced."""
    transport = b"tcp" if game.nettype.startswith("TCP") else b"udp"
    return Listing(
        protocol=PROTOCOL,
        host=peer.host,
        port=game.port or peer.port,
        key=_key(transport, game.game, game.netname),
        game=interned(game.game),
        name=game.netname,
        version=interned(game.version),
        status=interned(game.status),
        players=game.players,
        max_players=game.max_players,
        verified=verified,
        details=_DETAILS[game.nettype],
        data=interned(b"%d" % peer.port),
    )


def entry_for(id: int, listing: Listing, view: AddressView) -> wire.Entry | None:
    """Return the ENTRY for any protocol's listing, unless *view* cannot reach it."""
    if (host := view.show(listing.host)) is None:
        return None
    nettype = listing.details.get("nettype") or ("UDP6" if ":" in host else "UDP4")
    return wire.Entry(
        id,
        host,
        listing.port,
        listing.game or b"unknown",
        listing.version,
        str(nettype),
        listing.name or b"Unnamed game",  # BomberClone cannot join one without.
        listing.status,
        listing.players,
        listing.max_players,
    )


def is_meant(listing: Listing, quit: wire.Quit, peer: Peer) -> bool:
    """Say whether *peer*'s QUIT is about a listing."""
    if (listing.protocol, listing.host) != (PROTOCOL, peer.host):
        return False
    # Every BomberClone sends a bare QUIT when it leaves, hosting or not. If
    # that spoke for its whole address, it would delist its neighbours.
    if not quit.game:
        return listing.data == b"%d" % peer.port
    return listing.key in (_key(x, quit.game, quit.netname) for x in (b"udp", b"tcp"))
