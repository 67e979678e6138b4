"""The guard itself, and its verdict on an address."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import attrs
from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from gamelobby._guard._addresses import (
    HOSTED,
    Ranges,
    Scope,
    Socket,
    is_loopback,
    origin_of,
    scope_of,
    to_number,
    unmapped,
)
from gamelobby._guard._budget import Budget
from gamelobby._guard._entries import Ban
from gamelobby._guard._patterns import name_keys
from gamelobby._guard._refusals import RefusalLog
from gamelobby._guard._settings import GuardSettings
from gamelobby._guard._tables import Bans, HiddenNames, Invitations, Rules
from gamelobby._guard._traffic import Busiest, Traffic
from gamelobby._guard._view import AddressView
from gamelobby.text import display
from gamelobby.tools import Periodic, Subscribers

_log = Logger()

# The size of each cache. A miss costs only a few microseconds.
_CACHED = 8192
_BUSIEST_IN_SUMMARY = 3
# An address that sends more than this in a minute is named even if nothing was
# refused. It is more than four players send.
_FLOOD = 20_000


@attrs.define(weakref_slot=False)
class Verdict:
    """
    What the guard thinks of an address. It holds until the next ban or reload.

    :ivar host: The address, or ``None`` if a proxy hides it.
    :ivar origin: What limits count it as: an IPv4 address, or an IPv6 /64.
    :ivar metered: Whether its lists are charged to the budget.
    """

    host: str | None
    origin: str
    scope: Scope
    trusted: bool
    ban: Ban | None
    metered: bool


# The verdict on someone behind a proxy that we have not been told to believe.
UNIDENTIFIED = Verdict(
    None, "unidentified", Scope.PUBLIC, trusted=False, ban=None, metered=True
)


class Guard(Service):
    """
    The operator's policy, and the counts that it rests on.

    :param interfaces: The addresses that this server listens on, if not all.
    :ivar verdict: Returns the current :class:`Verdict` on an address.
    :ivar games_changed: Told when the allowed or denied games or the official servers
        have changed.
    :ivar rules_changed: Told of those changes, and of changes to the hidden names.
    :ivar private_address: The private address of ours at which a public asker was last
        received, if that left it without an address for this machine's games.
    """

    def __init__(
        self,
        clock: IReactorTime,
        settings: GuardSettings,
        interfaces: Sequence[str] = (),
    ) -> None:
        self.settings = settings
        self.bans = Bans(clock)
        self.hidden_names, self.denied_games = HiddenNames(), Rules()
        self.invitations = Invitations()
        self.private_address: str | None = None
        self.games_changed: Subscribers[[]] = Subscribers()
        self.rules_changed: Subscribers[[]] = Subscribers()
        self.budget = Budget(clock, settings)
        self.refusals = RefusalLog(clock)
        self.traffic: defaultdict[str, Traffic] = defaultdict(Traffic)
        self.busiest = Busiest()
        self.verdict = lru_cache(_CACHED)(self._judge)
        self._view = lru_cache(_CACHED)(self._make_view)
        self._own_addresses = {*interfaces, *settings.public_address}
        self._mapping = Ranges(settings.map_address)
        self._summaries = Periodic(clock, 60, self._summarise)
        self._allowed: set[str] = set()
        self._official: set[Socket] = set()
        # This subscriber is the first, so that the others see fresh verdicts.
        self.bans.imposed.add(lambda bans: self.verdict.cache_clear())
        self.denied_games.applied.add(lambda added, ended: self.games_changed.tell())
        self.hidden_names.applied.add(lambda added, ended: self.rules_changed.tell())
        self.games_changed.add(self.rules_changed.tell)
        self.reconfigure(settings)

    def reconfigure(self, settings: GuardSettings) -> None:
        self.settings = settings
        self.budget.reconfigure(settings)
        for doubt in settings.doubts():
            _log.warn("{doubt}", doubt=doubt)
        self._trusted = Ranges((network, True) for network in settings.trust)
        self.verdict.cache_clear()
        self.bans.configure(settings.ban)
        self.hidden_names.configure(settings.hide_name)
        self.denied_games.configure(settings.deny_game)
        # Unlike the rules that shut names out, this one must not admit look-alikes.
        allowed = {game.casefold() for game in settings.allow_game}
        if (allowed, set(settings.official)) != (self._allowed, self._official):
            self._allowed, self._official = allowed, set(settings.official)
            self.games_changed.tell()

    def startService(self) -> None:
        Service.startService(self)
        self.bans.deadlines.start()
        self._summaries.start()

    def stopService(self) -> None:
        Service.stopService(self)
        self.bans.deadlines.stop()
        self._summaries.stop()
        self._summarise()

    def _summarise(self) -> None:
        self.busiest.next_minute()
        refused = self.refusals.summary()
        busiest = self.busiest.top(_BUSIEST_IN_SUMMARY)
        if refused or any(each.total > _FLOOD for each in busiest):
            _log.info(
                "Refused in the last minute: {what}."
                " Busiest, though UDP sources can be forged: {busiest}",
                what=refused or "nothing",
                busiest=", ".join(f"{each.address} ({each.total})" for each in busiest)
                or "nobody",
            )

    # Addresses

    def _judge(self, host: str) -> Verdict:
        host = unmapped(host)
        number, scope = to_number(host), scope_of(host)
        trusted = self._trusted.find(number) is not None
        # Anyone can forge a trusted source, but a forged loopback never arrives.
        metered = not (trusted and scope is Scope.LOOPBACK)
        ban = self.bans.covering(number)
        return Verdict(host, origin_of(host), scope, trusted, ban, metered)

    def visitor(self, host: str | None) -> Verdict:
        """
        Return the verdict on someone who came over HTTP, or on one whom a proxy hides.

        Loopback is trusted only if ``--trust`` names it, since a proxy on this machine
        makes every visitor come from there.
        """
        verdict = self.verdict(host) if host else UNIDENTIFIED
        if verdict.trusted and self.settings.trust_is_default:
            return attrs.evolve(verdict, trusted=False, metered=True)
        return verdict

    def outer(self, host: str) -> str | None:
        """Return the ``--map-address`` form of *host*, if it has one."""
        return self._mapping.find(to_number(host))

    def view(self, asker: Verdict, contacted: str) -> AddressView:
        """Return the view for *asker*, who reached us at the address *contacted*."""
        return self._view(asker.scope, contacted, asker.host == contacted)

    def _make_view(self, scope: Scope, contacted: str, is_us: bool) -> AddressView:
        # An asker on this machine can reach what it contacted, and may well not reach
        # the router's public address. Without hairpin, the same holds on the LAN.
        on_lan = self.settings.no_hairpin and scope is Scope.PRIVATE and contacted
        public = () if is_us or on_lan else self.settings.public_address
        view = AddressView(scope, contacted, public, self._mapping)
        if contacted and scope_of(contacted) is Scope.PRIVATE and not view.show(HOSTED):
            self.private_address = contacted
        return view

    # Names

    def decode(self, raw: bytes) -> str:
        """Decode a host's text in the operator's ``--text-encoding``."""
        return display(raw, self.settings.text_encoding)

    def allows(self, game: bytes) -> bool:
        """Say whether a game passes both ``--allow-game`` and the denied games."""
        if self._allowed and self.decode(game).casefold() not in self._allowed:
            return False
        return not self.denies(game)

    def denies(self, game: bytes) -> bool:
        """Say whether the operator has denied a game by its name."""
        denied = self.denied_games.in_force.keys()
        return bool(denied) and not denied.isdisjoint(name_keys(self.decode(game)))

    def hides(self, name: bytes | str) -> str | None:
        """Return the pattern that hides a game's name or a nick, if one does."""
        if not self.hidden_names.in_force:
            return None
        text = self.decode(name) if isinstance(name, bytes) else name
        return self.hidden_names.patterns.find(text)

    def is_official(self, host: str, port: int) -> bool:
        """Say whether ``--official`` names a game, under any address that it has."""
        if not self._official:
            return False
        if host == HOSTED:
            aliases = {"127.0.0.1", "::1", *self._own_addresses}
        elif is_loopback(host):
            aliases = {host, *self.settings.public_address}
        else:
            aliases = {host, self.outer(host) or host}
        return any((alias, port) in self._official for alias in aliases)
