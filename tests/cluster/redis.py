"""
A Redis in memory, behind the methods of ``Link``.

It keeps the rules by which the real scripts order and publish records. Those scripts,
and their bounds, are tested on a real Redis in tests/e2e.
"""

import json
import random
from functools import partial

from twisted.internet.task import deferLater

from gamelobby._cluster import _link
from gamelobby._cluster._record import IMPOSSIBLE_LEAD
from gamelobby.errors import Unreachable


class Redis:
    """
    :ivar cut_off: The addresses of the nodes that cannot reach it.
    :ivar skew: How far its clock is ahead of the nodes'.
    """

    def __init__(self, net, monkeypatch, seed=0):
        self.net, self.dice = net, random.Random(seed)
        self.cut_off, self.links, self.skew = set(), [], 1e9
        self.written = 0
        self.flush()
        monkeypatch.setattr(_link, "Link", partial(Link, self))

    def flush(self):
        self.lines, self.firsts, self.epoch = {}, {}, None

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

    async def beat(self, new_epoch):
        await self.travel()
        self.redis.epoch = self.redis.epoch or new_epoch
        self.redis.publish(b"")
        reply = self.redis.time(), self.redis.epoch
        await self.travel()
        return reply

    async def write(self, sender, records):
        await self.travel()
        redis, published, winners = self.redis, [], []
        redis.written += len(records)
        for name, line in records:
            old, impossible = redis.get(name), redis.time() + IMPOSSIBLE_LEAD
            if (
                old
                and json.loads(line)["stamp"] < json.loads(old)["stamp"] < impossible
            ):
                winners.append(old)
            else:
                redis.lines[name] = line
                published.append(line)
        if published:
            redis.publish(b"\n".join([sender, *published]))
        await self.travel()
        return 0, winners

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
