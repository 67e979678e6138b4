"""Asking the world who a guest is, which may take a while."""

from twisted.internet.defer import Deferred, maybeDeferred

from gamelobby.potato._author import Identity
from gamelobby.potato._rooms import _reasons as reasons
from gamelobby.potato._rooms._game import Game
from gamelobby.potato._rooms._reasons import NotSeated
from gamelobby.potato._rooms._seat import Seat, plain_nick
from gamelobby.potato._world import wrong_result
from gamelobby.tools import FairTable, cancel

IDENTIFY_SECONDS = 10
_MAX_IN_PROGRESS = 256


class Identities:
    """
    The calls to the world's ``identify`` that are in progress.

    A call keeps its place until it ends or its time is up, even if its guest has gone.
    Otherwise a client could start any number by leaving at once.
    """

    def __init__(self, game: Game) -> None:
        self._game = game
        self._in_progress: FairTable[Seat, Deferred[object]] = FairTable(
            _MAX_IN_PROGRESS
        )

    async def identify(self, seat: Seat) -> None:
        """Give *seat* its identity, or raise ``NotSeated`` or the world's error."""
        identify, peer = self._game.world.identify, seat.link.peer
        if identify is None:
            return
        most = self._game.settings.max_address_players
        if self._in_progress.shares[peer.origin] >= most and not peer.trusted:
            raise NotSeated(reasons.TOO_MANY_ATTEMPTS)

        # The world's own call may ignore being cancelled, so this stands before it.
        def give_up(_: object) -> None:
            outcome.errback(NotSeated(reasons.TOO_SLOW))
            call.cancel()

        def finish(result: object) -> None:
            if not outcome.called:
                outcome.callback(result)

        outcome: Deferred[object] = Deferred(give_up)
        call = maybeDeferred(identify, seat.guest).addBoth(finish)
        for _, oldest in self._in_progress.put(seat, outcome, peer.origin):
            oldest.cancel()
        timer = self._game.lobby.reactor.callLater(IDENTIFY_SECONDS, outcome.cancel)
        try:
            identity = await outcome
        finally:
            self._in_progress.pop(seat)
            cancel(timer)
        if not isinstance(identity, Identity | None):
            owner = getattr(identify, "__self__", identify)
            raise wrong_result(owner, "identify", "an Identity or None", identity)
        seat.identity = identity
        if identity and identity.nick is not None:
            seat.wanted_nick, seat.nick = identity.nick, plain_nick(identity.nick)

    def stop(self) -> None:
        for outcome in list(self._in_progress.values()):
            outcome.cancel()
