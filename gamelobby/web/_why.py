"""Why an address's games are listed or not. It only reads: it sends no probe."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from gamelobby._lobby import Lobby
from gamelobby._text import display, printable
from gamelobby.net._address import Scope
from gamelobby.net._guard import BANNED, STRANGER, Source
from gamelobby.net._journal import Note, Reason
from gamelobby.registry import Listing

_MAX_LISTINGS = 64

LISTED = Reason("listed", "listed as {detail}", "Nothing needs to change.")
PRIVATE_GAME = Reason(
    "private-game",
    "kept off every list, because the game says that it is private",
    "Make the game public to list it.",
)
PRIVATE_ADDRESS = Reason(
    "private-address",
    "listed as {detail}, but only for local askers, because its address is private",
    "Announce it from a public address, or ask the operator for --map-address.",
)
NOTHING = Reason(
    "nothing-heard",
    "no game has been announced from this address in the last hour",
    "Point the game at this server ({detail}), and check that its firewall lets UDP"
    " out. Ask from the machine that hosts the game, over the same IP version.",
)
WAS_BANNED = Reason(
    "was-banned",
    "dropped, because of a ban that has since ended",
    "Host the game again to list it.",
)
UNKNOWN = Reason(
    "address-unknown",
    "your address is hidden by a proxy",
    "Ask the operator to connect the proxy over TCP, and name it with --http-proxy.",
)


def diagnose(lobby: Lobby, source: Source) -> dict[str, Any]:
    now = lobby.reactor.seconds()
    found = () if source is STRANGER else _notes(lobby, source)
    notes = sorted(found, key=lambda note: -note.time)
    if source.ban and not any(note.reason is BANNED for note in notes):
        notes.insert(0, Note(now, "", 0, "", BANNED, source.ban.reason))
    if not notes:
        ports = (f"{name} on UDP {each.port}" for name, each in lobby.listeners.items())
        reason = UNKNOWN if source is STRANGER else NOTHING
        notes = [Note(now, "", 0, "", reason, ", ".join(ports))]
    return {
        "address": source.host,
        "findings": [_finding(lobby, note) for note in notes],
    }


def _notes(lobby: Lobby, source: Source) -> Iterator[Note]:
    latest: dict[tuple[str, int, bytes], float] = {}
    for count, entry in enumerate(lobby.registry.entries(source.origin)):
        listing, heard = entry.listing, max(claim.heard for claim in entry.claims)
        # A note with no key, such as of a malformed message, is about its whole port.
        for key in (listing.key, b""):
            latest[listing.protocol, listing.port, key] = heard
        if count >= _MAX_LISTINGS:
            continue
        name = f"{display(listing.name)!r} ({display(listing.game) or 'unknown game'})"
        reason = _standing(lobby, listing)
        yield Note(heard, listing.protocol, listing.port, "announcement", reason, name)
    seen = {(protocol, port) for protocol, port, _ in latest}
    for note in reversed(lobby.guard.journal.notes(source.origin)):
        place = (note.protocol, note.port)
        # Progress is outdated by any later word; a refusal, only by being listed.
        if note.reason.refusal:
            outdated = latest.get((*place, note.key), note.time) > note.time
        else:
            outdated = place in seen
        seen.add(place)
        if outdated:
            continue
        if note.reason is not BANNED or source.ban:
            yield note
        elif note.port and not latest:
            yield note._replace(reason=WAS_BANNED)


def _standing(lobby: Lobby, listing: Listing) -> Reason:
    if listing.hidden:
        return PRIVATE_GAME
    source = lobby.guard.source(listing.host)
    shown = lobby.guard.view(STRANGER, "").show(listing.host)
    return PRIVATE_ADDRESS if source.scope is Scope.PRIVATE and not shown else LISTED


def _finding(lobby: Lobby, note: Note) -> dict[str, Any]:
    time = datetime.fromtimestamp(lobby.unix_time(note.time), UTC)
    outcome, advice = (
        text.format(port=note.port, detail=printable(note.detail))
        for text in (note.reason.outcome, note.reason.advice)
    )
    port = f" from port {note.port}" if note.port else ""
    heard = f"{note.protocol} {note.heard}{port} at {time:%H:%M:%S} UTC"
    return {
        "reason": note.reason.code,
        "protocol": note.protocol or None,
        "port": note.port or None,
        "time": int(time.timestamp()),
        "heard": heard if note.heard else None,
        "outcome": outcome,
        "advice": advice,
    }
