"""Why an address's games are listed or not. It only reads: it sends no probe."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import attrs

from gamelobby._admin._listings import is_public, shown, utc
from gamelobby._guard import BANNED, UNIDENTIFIED, Ban, Note, Reason, Verdict
from gamelobby.lobby import Lobby
from gamelobby.registry import HIDDEN_NAME, PRIVATE_GAME, Listing
from gamelobby.text import printable

# The most findings about listings. Only a trusted address can have more listings.
_MAX_LISTINGS = 64
# A protocol's note with such a code is standing advice about a game that is listed.
_ADVICE_PREFIX = "listed-"
# The protocol of the notes about requests to the site.
_SITE = "http"

LISTED = Reason("listed", "listed as {detail}", "Nothing needs to change.")
UNREACHABLE = Reason(
    "listed-unreachable",
    "listed, but players may be unable to reach its port",
    "Forward UDP {port} to the game, and allow it through the firewall.",
)
PRIVATE_ADDRESS = Reason(
    "private-address",
    "listed as {detail}, but only for local askers, because its address is private",
    "Announce it from a public address, or ask the operator for --map-address.",
)
NOTHING = Reason(
    "nothing-heard",
    "no game has been announced from this address",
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


def diagnose(lobby: Lobby, verdict: Verdict) -> dict[str, Any]:
    """
    Return the answer of ``/api/why`` for the address that *verdict* is about.

    Its findings are in the order in which a host should read them: problems, then the
    games that are listed, then any trouble with the site itself. Among equals, the
    newest is first. A ban explains everything, so it is the only finding.
    """
    now = lobby.reactor.seconds()
    if verdict is UNIDENTIFIED:
        notes = [Note(now, "", 0, "", UNKNOWN, "")]
    elif verdict.ban:
        notes = [Note(now, "", 0, "", _banned(lobby, verdict.ban), verdict.ban.reason)]
    else:
        notes = _notes(lobby, verdict)
        if all(note.protocol == _SITE for note in notes):
            notes.append(_nothing_heard(lobby))
    return {
        "address": verdict.host or "",
        "findings": [_finding(lobby, note) for note in sorted(notes, key=_urgency)],
    }


def _banned(lobby: Lobby, ban: Ban) -> Reason:
    if ban.until is None:
        return BANNED
    end = utc(lobby.unix_time(ban.until))
    return attrs.evolve(BANNED, outcome=f"{BANNED.outcome} until {end}")


def _nothing_heard(lobby: Lobby) -> Note:
    """Say that no game was announced, but only of the time that the notes cover."""
    now = lobby.reactor.seconds()
    known = int(now - lobby.guard.refusals.since)
    span = f"{known} seconds" if known < 120 else f"{known // 60} minutes"
    span = "hour" if known >= NOTHING.lasts else f"{span}, which is all that is known"
    reason = attrs.evolve(NOTHING, outcome=f"{NOTHING.outcome} in the last {span}")
    ports = (f"{name} on UDP {each.port}" for name, each in lobby.listeners.items())
    return Note(now, "", 0, "", reason, ", ".join(ports))


def _urgency(note: Note) -> tuple[bool, bool, bool, float]:
    reason = note.reason
    return note.protocol == _SITE, reason is LISTED, not reason.refusal, -note.time


def _notes(lobby: Lobby, verdict: Verdict) -> list[Note]:
    """Return a note for each listing, and the recorded notes that still hold."""
    registry = lobby.registry
    recorded = lobby.guard.refusals.notes(verdict.origin)
    advice = {
        (note.protocol, note.port): note
        for note in recorded
        if note.reason.code.startswith(_ADVICE_PREFIX)
    }
    listed = []
    for id in registry.ids_at(verdict.origin):
        if listing := registry.get(id, hidden=True):
            note = advice.get((listing.protocol, listing.port))
            reason, detail = _state_of(lobby, id, listing, note)
            heard = registry.last_heard(id) or 0
            where = listing.protocol, listing.port, "announcement"
            listed.append(
                Note(heard, *where, reason, detail, listing.key, listing.name)
            )
    others = _still_true(recorded, listed)
    return [*others, *sorted(listed, key=_urgency)[:_MAX_LISTINGS]]


def _state_of(
    lobby: Lobby, id: int, listing: Listing, advice: Note | None
) -> tuple[Reason, str]:
    """Return the reason that describes a listing as it is now, and its detail."""
    reachable = listing.details.get("reachable")
    game = shown(lobby, listing.game) or "unknown game"
    title = f'"{shown(lobby, listing.name)}" ({game})'
    if lobby.registry.hidden_by(id):
        return HIDDEN_NAME, ""
    if listing.hidden:
        return PRIVATE_GAME, ""
    if not is_public(lobby, listing.host):
        return PRIVATE_ADDRESS, title
    if advice and reachable is not True:
        return advice.reason, advice.detail
    return UNREACHABLE if reachable is False else LISTED, title


def _still_true(recorded: list[Note], listed: list[Note]) -> Iterator[Note]:
    """Yield the recorded notes that nothing later has overtaken."""
    listed_at: dict[tuple[str, int, bytes], float] = {}
    for each in sorted(listed, key=lambda note: note.time):
        # A note with no key, such as of a malformed message, is about its whole port.
        for key in (each.key, b""):
            listed_at[each.protocol, each.port, key] = each.time
    followed = set()
    for note in reversed(recorded):
        if note.reason.code.startswith(_ADVICE_PREFIX):
            continue
        subject = (note.protocol, note.port, note.key)
        # A refusal is overtaken only by being listed; other news, by any later word.
        heard = listed_at.get(subject, -float("inf"))
        if note.reason.refusal:
            overtaken = heard > note.time
        else:
            overtaken = heard >= note.time or subject in followed
        followed |= {subject, (note.protocol, note.port, b"")}
        if overtaken:
            continue
        if note.reason is not BANNED:
            yield note
        elif note.port and not listed:
            yield note._replace(reason=WAS_BANNED)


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
        "problem": note.reason is not LISTED,
        "name": shown(lobby, note.name) or None,
        "protocol": note.protocol or None,
        "port": note.port or None,
        "time": int(time.timestamp()),
        "heard": heard if note.heard else None,
        "outcome": outcome,
        "advice": advice,
    }


def diagnosis_text(diagnosis: Mapping[str, Any]) -> str:
    """Lay out the answer of ``/api/why``."""
    lines = [f"What this server knows of {diagnosis['address'] or 'you'}:"]
    for finding in diagnosis["findings"]:
        heard, name = finding["heard"], finding["name"]
        if name and f'"{name}"' not in finding["outcome"]:
            heard = f'"{name}", {heard}'
        outcome = f"{heard}: {finding['outcome']}" if heard else finding["outcome"]
        lines += [f"- {outcome}.", f"  {finding['advice']}"]
    if contact := diagnosis.get("contact"):
        lines.append(f"The operator's contact: {contact}")
    return "\n".join(map(printable, lines))
