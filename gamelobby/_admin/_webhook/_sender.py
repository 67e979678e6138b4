"""Sending one webhook's messages, at a pace that the receiver accepts."""

import hashlib
import json
import re
from collections import Counter
from contextlib import suppress

from twisted.application.service import Service
from twisted.internet import defer
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater
from twisted.logger import Logger

from gamelobby import __version__
from gamelobby._admin._webhook._message import message
from gamelobby._admin._webhook._openings import Openings
from gamelobby._cluster import Cluster
from gamelobby._guard import Reason
from gamelobby._http import RequestFailed, Response, request
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.text import name_key, printable
from gamelobby.tools import Faults, RateLimit

_log = Logger()

# Discord may block a client whose User-Agent does not have this form.
_HEADERS = {
    "Content-Type": "application/json",
    "User-Agent": f"DiscordBot (gamelobby, {__version__})",
}
# Games that open within this time of each other share a message.
_GATHER_SECONDS = 5
# After a burst of this many messages, there is only one in each interval.
_BURST = 20
_INTERVAL_SECONDS = 60
_REQUEST_SECONDS = 30
# The waits before a message that failed is sent again. After the last, it is dropped.
_RETRY_SECONDS = (10, 60, 300)
_USUAL_WAIT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 86400
_QUOTED_CHARACTERS = 200
# Discord blocks an address that goes on using a webhook after one of these.
_WITHDRAWN = (401, 403, 404, 410)


class Sender(Service):
    """
    The service that POSTs to one URL when games open.

    One request is under way at a time, and games that open meanwhile join the next.
    The URL is a secret, so it is in no log line, health detail or exception.

    :ivar outcomes: The requests so far, by outcome.
    :ivar problem: Why the last request failed, if it did.
    :ivar title: Says which webhook this is.
    """

    def __init__(self, lobby: Lobby, url: str, cluster: Cluster | None) -> None:
        self.outcomes = Counter[str]()
        self._lobby = lobby
        self._reactor = lobby.reactor
        self._url = with_version(url)
        name = hashlib.sha256(url.encode()).hexdigest()[:16]
        self._openings = Openings(lobby, cluster, name)
        self._sending: Deferred[None] | None = None
        self._rate = RateLimit(lobby.reactor, 1 / _INTERVAL_SECONDS, _BURST)
        self._faults = Faults(_log)
        self._failures = 0
        self.configure([])
        # This subscribes now, to hear of the restored games that expire at start-up.
        lobby.registry.subscribe_to_fates(self._fate)

    def configure(self, games: list[str]) -> None:
        """Tell only of *games*, or of all if there are none. Forget any refusal."""
        self._openings.games = set(map(name_key, games))
        self.title = "the webhook" + (f" for {', '.join(games)}" if games else "")
        self.problem = ""
        self._withdrawn = False
        self._not_before = 0.0

    def stopService(self) -> None:
        Service.stopService(self)
        if self._sending:
            self._sending.cancel()

    def _fate(self, id: int, listing: Listing, why: Reason | None, local: bool) -> None:
        if why:
            self._openings.went(listing)
        elif local and self.running and not self._withdrawn:
            self._openings.opened(id, listing)
            if self._openings and not self._sending:
                self._sending = Deferred.fromCoroutine(self._send_all())

    async def _send_all(self) -> None:
        try:
            while self.running and self._openings and not self._withdrawn:
                await deferLater(self._reactor, _GATHER_SECONDS)
                is_time = self._reactor.seconds() >= self._not_before
                if is_time and self._rate.available() >= 1:
                    await self._send_due()
        except Exception:
            if self.running:  # Otherwise, stopService has cancelled it.
                self._faults.report("posting to the webhook")
        finally:
            self._sending = None

    async def _send_due(self) -> None:
        """Make one request, and settle its games unless it is to be made again."""
        if not (due := await self._openings.due()):
            return
        self._rate.spend()
        body = message([game for _, game in due], self._lobby.site_url)
        posting = Deferred.fromCoroutine(self._post(body))
        try:
            code, wait, said = await posting.addTimeout(_REQUEST_SECONDS, self._reactor)
            problem = f"the answer was {code}" + (f" ({said})" if said else "")
        except (RequestFailed, defer.TimeoutError) as error:
            code, wait = 0, 0
            problem = str(error) if isinstance(error, RequestFailed) else "timed out"

        again = False
        if 200 <= code < 300:
            self._report("sent", "")
        elif code == 429:
            self._report("limited", "the answer was 429, too many requests")
            again = True
        elif code in _WITHDRAWN:
            self._report("failed", f"{problem}, so it is off until a reload")
            self._withdrawn = True
        else:
            self._report("failed", problem)
            if not 300 <= code < 500 and self._failures < len(_RETRY_SECONDS):
                wait, again = max(wait, _RETRY_SECONDS[self._failures]), True
                self._failures += 1
        if not again:
            self._failures = 0
            self._openings.settle(opening for opening, _ in due)
        self._not_before = self._reactor.seconds() + min(wait, _LONGEST_WAIT_SECONDS)

    async def _post(self, body: object) -> tuple[int, float, str]:
        """Return the answer's status, the quiet that it asks for, and what it says."""
        response = await request(
            self._reactor, "POST", self._url, _HEADERS, json.dumps(body).encode()
        )
        with response:
            said = await response.text() if response.code >= 300 else ""
        wait = _asked_wait(response, said)
        # An error page often quotes the path that was asked for.
        for secret in re.findall(r"[^/?&=:@]{4,}", self._url.partition("//")[2]):
            said = said.replace(secret, "...")
        said = printable(" ".join(said.split()))[:_QUOTED_CHARACTERS]
        return response.code, wait, said

    def _report(self, outcome: str, problem: str) -> None:
        """Count a request, and log only a change for better or worse."""
        self.outcomes[outcome] += 1
        if problem and problem != self.problem:
            _log.warn("Cannot post to {hook}: {why}", hook=self.title, why=problem)
        elif self.problem and not problem:
            _log.info("Posting to {hook} works again", hook=self.title)
        self.problem = problem


def with_version(url: str) -> str:
    """
    Add the version of the API to a URL as Discord hands it out. Without one it gets
    an old version, which gives ``Retry-After`` in milliseconds.
    """
    discord = r"^https://(\w+\.)?discord(app)?\.com/api(?=/webhooks/)"
    return re.sub(discord, r"\g<0>/v10", url)


def _asked_wait(response: Response, body: str) -> float:
    """Return the seconds for which the receiver asks to be left alone."""
    with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        if response.header("x-ratelimit-remaining") == "0":
            seconds = float(response.header("x-ratelimit-reset-after"))
        elif response.retry_after is not None or response.code != 429:
            seconds = response.retry_after or 0
        else:
            seconds = float(json.loads(body)["retry_after"])
        if seconds >= 0:
            return seconds
    return _USUAL_WAIT_SECONDS
