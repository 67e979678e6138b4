"""
A Redis in memory, behind the methods of ``Link``.

The real scripts are tested on a real Redis, in tests/e2e.
"""

import json
import random
from functools import partial

from twisted.internet.task import deferLater

from gamelobby._cluster import _link
from gamelobby.errors import Unreachable


class Redis:
    """
    :ivar cut_off: The addresses of the nodes that cannot reach it.
    :ivar skew: How far its clock is ahead of the nodes'.
    :ivar evicting: Whether it drops each record as soon as it is stored.
    """

    def __init__(self, net, monkeypatch, seed=0):
        self.net, self.dice = net, random.Random(seed)
        self.cut_off, self.links, self.skew = set(), [], 1e9
        self.evicting = False
        self.flush()
        monkeypatch.setattr(_link, "Link", partial(Link, self))

    def flush(self):
        self.lines, self.firsts = {}, {}

    def restart(self):
        self.flush()
        for link in self.links[:]:
            link.close()

    def time(self):
        return self.net.now + self.skew

    def get(self, name):
        until = json.loads(self.lines.get(name, "{}")).get("until")
        return self.lines.get(name) if until is None or until > self.time() else None

    def publish(self, message):
        for link in self.links[:]:
            link.hear(message)


class Link:
    def __init__(self, redis, reactor, *settings):
        self.redis, self.reactor = redis, reactor
        self.delay = redis.dice.uniform(0, 0.02)

    def hear(self, message):
        if self.reactor.address in self.redis.cut_off:
            self.close()
        else:
            self.reactor.callLater(self.delay, self.deliver_if_open, message)

    def deliver_if_open(self, message):
        if self in self.redis.links:
            self.deliver(message)

    async def travel(self):
        """Either half of a command takes a while, and may be lost."""
        await deferLater(self.reactor, self.redis.dice.uniform(0.0001, 0.02))
        if self.reactor.address in self.redis.cut_off or self not in self.redis.links:
            raise Unreachable("no answer")

    async def open(self, deliver):
        self.deliver = deliver
        self.redis.links.append(self)
        await self.travel()

    def close(self):
        if self in self.redis.links:
            self.redis.links.remove(self)

    async def write(self, sender, records):
        await self.travel()
        redis = self.redis
        redis.lines.update(records)
        if redis.evicting:
            redis.lines.clear()
        redis.publish(b"\n".join([sender, *(line for _, line in records)]))
        time = redis.time()
        await self.travel()
        return time, False

    async def scan(self, cursor, count):
        """The cursor is the last name seen. Pieces are small, to let changes in."""
        await self.travel()
        names = [n for n in sorted(self.redis.lines) if n > cursor.decode()][:8]
        lines = list(filter(None, map(self.redis.get, names)))
        await self.travel()
        return names[-1].encode() if names else b"0", lines

    async def first_to(self, deed, seconds):
        await self.travel()
        if first := self.redis.firsts.get(deed, 0) <= self.redis.time():
            self.redis.firsts[deed] = self.redis.time() + seconds
        return first
