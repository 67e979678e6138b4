"""Sending the webhook's messages, at a pace that the receiver accepts."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily
from twisted.application.service import Service
from twisted.internet import defer
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater
from twisted.logger import Logger

from gamelobby import __version__
from gamelobby._admin._settings import AdminSettings
from gamelobby._admin._webhook._message import message
from gamelobby._admin._webhook._openings import Openings
from gamelobby._cluster import Cluster
from gamelobby._guard import Reason
from gamelobby._http import RequestFailed, Response, request
from gamelobby.interfaces import Health
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.text import name_key
from gamelobby.tools import BasePart, Faults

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
_MAX_REPLY_BYTES = 4096
# Discord blocks an address that goes on using a webhook after one of these.
_WITHDRAWN = (401, 403, 404, 410)


class Webhook(BasePart, Service):
    """
    The part that POSTs to ``--webhook`` when games open.

    One request is under way at a time, and games that open meanwhile join the next.
    The URL is a secret, so it is in no log line, health detail or exception.
    """

    def __init__(self, lobby: Lobby, url: str, cluster: Cluster | None = None) -> None:
        self._reactor = lobby.reactor
        self._url = url
        self._openings = Openings(lobby, cluster)
        self._sending: Deferred[None] | None = None
        self._outcomes = Counter(sent=0, limited=0, failed=0)
        self._faults = Faults(_log)
        self._problem = ""
        self._withdrawn = False
        self._failures = 0
        self._not_before = 0.0
        # When the requests so far would have ended, had each taken a whole interval.
        self._paid_until = 0.0
        # This subscribes now, to hear of the restored games that expire at start-up.
        lobby.registry.subscribe_to_fates(self._fate)

    def reconfigure(self, settings: AdminSettings) -> None:
        self._openings.games = set(map(name_key, settings.webhook_game))
        self._withdrawn, self._problem = False, ""

    def stopService(self) -> None:
        Service.stopService(self)
        if self._sending:
            self._sending.cancel()

    def health(self) -> Health:
        # /healthz is public, so the cause is only for the log and for admin.
        return Health("degraded", "cannot post") if self._problem else Health()

    def commands(self) -> Mapping[str, Any]:
        return {"status": lambda: self._problem}

    def metrics(self) -> Iterable[Metric]:
        posts = CounterMetricFamily(
            "gamelobby_webhook_posts", "Requests to the webhook.", labels=["outcome"]
        )
        for outcome, count in self._outcomes.items():
            posts.add_metric([outcome], count)
        yield posts

    def _fate(
        self, id: int, listing: Listing, reason: Reason | None, local: bool
    ) -> None:
        if reason is not None:
            self._openings.went(listing)
        elif local and self.running and not self._withdrawn:
            self._openings.opened(id, listing)
            if self._openings and not self._sending:
                self._sending = Deferred.fromCoroutine(self._send_all())

    async def _send_all(self) -> None:
        try:
            while self.running and self._openings and not self._withdrawn:
                wait = max(_GATHER_SECONDS, self._not_before - self._reactor.seconds())
                await deferLater(self._reactor, wait)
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
        posting = Deferred.fromCoroutine(self._post(message([game for _, game in due])))
        try:
            code, wait = await posting.addTimeout(_REQUEST_SECONDS, self._reactor)
            problem = f"the answer was {code}"
        except (RequestFailed, defer.TimeoutError) as error:
            code, wait = 0, 0
            problem = str(error) if isinstance(error, RequestFailed) else "timed out"

        again = False
        if 200 <= code < 300:
            self._report("sent", "")
        elif code == 429:
            self._report("limited", f"{problem}, too many requests")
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
        self._pace(wait)

    async def _post(self, body: object) -> tuple[int, float]:
        """Return the answer's status, and the seconds of quiet that it asks for."""
        response = await request(
            self._reactor, "POST", self._url, _HEADERS, json.dumps(body).encode()
        )
        wait = response.retry_after
        if response.code == 429 and wait is None:
            return response.code, await _wait_in_body(response)
        response.discard()
        if wait is None and response.header("x-ratelimit-remaining") == "0":
            wait = _seconds(response.header("x-ratelimit-reset-after"))
        return response.code, wait or 0

    def _pace(self, wait: float) -> None:
        """Hold the next request back for *wait*, or longer if the burst is spent."""
        now = self._reactor.seconds()
        self._paid_until = max(self._paid_until, now) + _INTERVAL_SECONDS
        self._not_before = max(
            now + min(wait, _LONGEST_WAIT_SECONDS),
            self._paid_until - (_BURST - 1) * _INTERVAL_SECONDS,
        )

    def _report(self, outcome: str, problem: str) -> None:
        """Count a request, and log only a change for better or worse."""
        self._outcomes[outcome] += 1
        if problem and problem != self._problem:
            _log.warn("Cannot post to the webhook: {problem}", problem=problem)
        elif self._problem and not problem:
            _log.info("The webhook works again")
        self._problem = problem


async def _wait_in_body(response: Response) -> float:
    try:
        return _seconds(
            json.loads(await response.read(_MAX_REPLY_BYTES))["retry_after"]
        )
    except (RequestFailed, ValueError, LookupError, TypeError, RecursionError):
        return _USUAL_WAIT_SECONDS


def _seconds(value: Any) -> float:
    try:
        seconds = float(value)
    except (ValueError, OverflowError):
        return _USUAL_WAIT_SECONDS
    return seconds if seconds >= 0 else _USUAL_WAIT_SECONDS
