"""Queries by proxy, which let a host behind NAT show in the game's browser."""

import math
from collections import Counter
from typing import Any

import attrs

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Socket
from gamelobby.tools import Bounded, Deadlines, FairTable
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._hosts import Hosts
from gamelobby.torque.nat._limits import RequestLimit

# The engine gives up on a host after 3.2 s.
_ANSWER_SECONDS = 3
# A host is put each question at most once in this time, however many ask.
_GAP_SECONDS = 0.1
# One answer goes to at most this many askers.
_ASKERS = 64
# With its headers, the longest answer is then 1,200 bytes, like a page of a list.
_LONGEST_BODY = 1182
# The engine repeats a question after 0.8 s, and then heeds only the answer to that.
_REPEAT_SECONDS = 1
_KEPT_ANSWERS = 4096

_Topic = tuple[Socket, wire.Question]


@attrs.define(eq=False)
class _Query:
    """One question to one host, and the askers who wait for its answer."""

    host: Peer
    question: wire.Question
    askers: FairTable[Peer, wire.ProxyRequest] = attrs.Factory(
        lambda: FairTable(_ASKERS)
    )
    #: The key that the host must return. It is ``None`` while no answer is awaited.
    key: int | None = None
    sent_at: float = -math.inf


class Proxy:
    """
    The go-between that puts an asker's question to a host, and returns the answer.

    Askers who want the same at the same time share one question. The game shows the
    time that an answer took as the host's ping, so a first request always goes to the
    host. A repeated one gets the last answer, or a slow way would always be too late.

    :ivar counts: The requests that were ``asked``, ``answered`` and ``refused``.
    :ivar due: Its timers, for its owner to start and stop.
    """

    def __init__(
        self, server: DatagramServer[Any], lobby: ILobby, hosts: Hosts
    ) -> None:
        self.counts = Counter(asked=0, answered=0, refused=0)
        self._server = server
        self._clock = clock = lobby.reactor
        self._hosts = hosts
        self._random = lobby.random
        # Browsing 500 servers takes 1,000 requests. The total rate also bounds the
        # queries and their askers, since none is kept for long.
        self._limit = RequestLimit(clock, burst=2048, rate=200, total_rate=4000)
        self._queries: dict[_Topic, _Query] = {}
        # The answer that each asker was last given, and until when it may be repeated.
        self._answers: Bounded[tuple[Peer, _Topic], tuple[bytes, float]]
        self._answers = Bounded(_KEPT_ANSWERS)
        self.due: Deadlines[_Query] = Deadlines(clock, self._time_is_up)

    def ask(self, request: wire.ProxyRequest, asker: Peer) -> bool:
        host = self._hosts.named(asker, request.host) if request.host[1] else None
        # The game also names the hosts on its own LAN, so this is nobody's mistake.
        if host is None or not self._hosts.is_shown(host):
            return False
        if refusal := self._limit.refusal(asker):
            self.counts["refused"] += 1
            self._server.explain(asker, "query by proxy", refusal)
            return False
        self.counts["asked"] += 1
        topic = (host.socket, request.question)
        body, until = self._answers.get((asker, topic), (b"", 0))
        if body and self._clock.seconds() < until:
            self._respond(asker, request, body)
            return True
        if (query := self._queries.get(topic)) is None:
            query = self._queries[topic] = _Query(host, request.question)
        query.askers.put(asker, request, asker.origin)
        if self._clock.seconds() >= query.sent_at + _GAP_SECONDS:
            self._send(query)
        return True

    def answer(self, answer: wire.HostAnswer, host: Peer) -> bool:
        topic = (host.socket, answer.question)
        query = self._queries.get(topic)
        if query is None or answer.key != query.key or len(answer.body) > _LONGEST_BODY:
            return False
        until = self._clock.seconds() + _REPEAT_SECONDS
        while query.askers:
            asker, request = query.askers.pop_next()
            self._answers.put((asker, topic), (answer.body, until))
            self._respond(asker, request, answer.body)
        query.key = None
        self.due.set(query, query.sent_at + _GAP_SECONDS)
        return True

    def _respond(self, asker: Peer, request: wire.ProxyRequest, body: bytes) -> None:
        # The answer can be a hundred times the request, so it counts as a list.
        response = wire.proxy_response(request, body)
        self.counts["answered"] += self._server.send_list(asker, [response])

    def _send(self, query: _Query) -> None:
        query.sent_at = now = self._clock.seconds()
        if query.key is None:
            query.key = self._random.getrandbits(32)
            self.due.set(query, now + _ANSWER_SECONDS)
        self._server.send(query.host, wire.question(query.question, query.key))

    def _time_is_up(self, query: _Query) -> None:
        # Those who asked just after an answer have waited for the gap to pass.
        if query.key is None and query.askers and self._hosts.at(query.host.socket):
            self._send(query)
        else:
            del self._queries[query.host.socket, query.question]
