"""Telling a community's chat that a game has opened."""

from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily
from twisted.application.service import MultiService

from gamelobby._admin._settings import AdminSettings
from gamelobby._admin._webhook._sender import Sender
from gamelobby._cluster import Cluster
from gamelobby.interfaces import Health
from gamelobby.lobby import Lobby
from gamelobby.tools import BasePart


class Webhooks(BasePart, MultiService):
    """A sender for each URL that ``--webhook`` names, however many games it has."""

    def __init__(
        self, lobby: Lobby, settings: AdminSettings, cluster: Cluster | None
    ) -> None:
        MultiService.__init__(self)
        urls = dict.fromkeys(url for _, url in settings.webhook)
        self._senders = {url: Sender(lobby, url, cluster) for url in urls}
        for sender in self._senders.values():
            sender.setServiceParent(self)
        self.reconfigure(settings)

    def reconfigure(self, settings: AdminSettings) -> None:
        for url, sender in self._senders.items():
            games = [game for game, each in settings.webhook if each == url]
            if "" in games:
                others = filter(None, games) if settings.webhook_game else ()
                games = [*settings.webhook_game, *others]
            sender.configure(games)

    def _problems(self) -> str:
        failing = (each for each in self._senders.values() if each.problem)
        return "\n".join(f"{each.title}: {each.problem}" for each in failing)

    def health(self) -> Health:
        # /healthz is public, so the cause is only for the log and for admin.
        return Health("degraded", "cannot post") if self._problems() else Health()

    def commands(self) -> Mapping[str, Any]:
        return {"status": self._problems}

    def metrics(self) -> Iterable[Metric]:
        posts = CounterMetricFamily(
            "gamelobby_webhook_posts", "Requests to webhooks.", labels=["outcome"]
        )
        for outcome in ("sent", "limited", "failed"):
            count = sum(each.outcomes[outcome] for each in self._senders.values())
            posts.add_metric([outcome], count)
        yield posts
