"""
The connection to Redis. txredisapi is used here and nowhere else.

Its protocols are used without its factory, which would queue commands during an
outage and run them long afterwards. A Link that fails is simply replaced.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import txredisapi
from twisted.internet.defer import CancelledError, Deferred, TimeoutError
from twisted.internet.endpoints import HostnameEndpoint, wrapClientTLS
from twisted.internet.protocol import Factory, connectionDone
from twisted.internet.ssl import optionsForClientTLS
from twisted.python.failure import Failure

from gamelobby._cluster._settings import RedisAddress
from gamelobby.errors import Unreachable

_TIMEOUT = 3

# The manual names the commands that these scripts use, for operators who write an ACL.

# KEYS: an unused key, then each record's. ARGV: the channel, the sender, the records.
# They are published even if there is no room to store them.
_WRITE = b"""
-- This stores nothing, but is refused at maxmemory.
local probe = redis.pcall('SET', KEYS[1], '', 'XX')
local full = type(probe) == 'table' and probe.err ~= nil
if full and not string.find(probe.err, 'OOM') then return probe end
local now = redis.call('TIME')
for i = 2, #KEYS do
  local key, line = KEYS[i], ARGV[i + 1]
  local expiry = tonumber(string.match(line, '"until":([^,}]+)'))
  if expiry and expiry <= tonumber(now[1]) then
    redis.call('DEL', key)
  elseif not full then
    redis.call('SET', key, line)
    if expiry then
      redis.call('PEXPIREAT', key, string.format('%.0f', expiry * 1000))
    end
  end
end
redis.call('PUBLISH', ARGV[1], table.concat(ARGV, '\\n', 2))
return {now[1], now[2], full and 1 or 0}
"""

# ARGV: a cursor, a pattern, a count. The records come back as one text, since
# txredisapi spends longer on each item of a reply than we do on applying it.
_SCAN = b"""
local cursor, keys = unpack(
  redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3]))
local lines = {}
for _, key in ipairs(keys) do
  lines[#lines + 1] = redis.call('MGET', key)[1] or nil
end
return {cursor, table.concat(lines, '\\n')}
"""


class _Connection(txredisapi.SubscriberProtocol):  # type: ignore[misc]
    """
    One connection to Redis.

    :ivar deliver: Is given each published message, once there is a subscription.
    :ivar lost: Why the connection ended, if it has.
    """

    def __init__(self) -> None:
        super().__init__(charset=None, convertNumbers=False)
        self.deliver: Callable[[bytes], object] | None = None
        self.lost = ""

    def replyReceived(self, reply: Any) -> None:
        if self.deliver and isinstance(reply, list) and reply[0] == b"message":
            self.deliver(reply[2])
        else:
            self.replyQueue.put(reply)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.lost = reason.getErrorMessage()
        super().connectionLost(reason)


class _Quiet(Factory):
    """A factory that, unlike connectProtocol's, logs nothing for each attempt."""

    noisy = False

    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def buildProtocol(self, addr: object) -> Any:
        return self._connection


class Link:
    """
    Two connections to Redis, one to ask and one to listen, and the names of its keys.

    Any failure is raised as ``Unreachable``.
    """

    def __init__(
        self, reactor: Any, address: RedisAddress, trust_root: Any, prefix: str
    ) -> None:
        self._reactor = reactor
        self._address = address
        self._trust_root = trust_root
        self._prefix = prefix.encode()
        # Channels, unlike keys, are shared by all of a server's databases.
        self._channel = b"%b:changes:%d" % (self._prefix, address.database)
        self._asking = _Connection()
        self._listening = _Connection()
        self._is_open = False

    async def open(self, deliver: Callable[[bytes], object]) -> None:
        """Connect, and from now on give each published message to *deliver*."""
        address = self._address
        for connection in (self._asking, self._listening):
            endpoint: Any = HostnameEndpoint(self._reactor, address.host, address.port)
            if address.tls:
                options = optionsForClientTLS(address.host, self._trust_root)
                endpoint = wrapClientTLS(options, endpoint)
            await self._patiently(connection, endpoint.connect(_Quiet(connection)))
            if address.credentials:
                await self._call(connection, b"AUTH", *address.credentials)
        if address.database:
            await self._call(self._asking, b"SELECT", b"%d" % address.database)
        self._listening.deliver = deliver
        await self._call(self._listening, b"SUBSCRIBE", self._channel)
        self._is_open = True

    def close(self) -> None:
        self._is_open, self._listening.deliver = False, None
        for connection in (self._asking, self._listening):
            if connection.transport is not None and not connection.lost:
                connection.transport.abortConnection()

    async def write(
        self, sender: bytes, records: Sequence[tuple[str, bytes]]
    ) -> tuple[float, bool]:
        """
        Store and publish *records*, which are names with their lines.

        Return Redis's time, and whether it is too full to store anything.
        """
        if self._listening.lost:
            raise Unreachable("the subscription was lost")
        keys = [self._prefix + b":probe"]
        keys += (self._prefix + b":record:" + name.encode() for name, _ in records)
        lines = (line for _, line in records)
        reply = await self._eval(_WRITE, keys, self._channel, sender, *lines)
        seconds, micros, full = map(int, reply)
        return seconds + micros / 1e6, bool(full)

    async def first_to(self, deed: str, seconds: float) -> bool:
        """Say whether no node has asked about *deed* in the last *seconds*."""
        if not self._is_open:
            raise Unreachable("not connected")
        digest = hashlib.sha256(deed.encode()).hexdigest()[:32]
        key, lifetime = self._prefix + b":first:" + digest.encode(), seconds * 1000
        words = (b"SET", key, b"", b"NX", b"PX", b"%d" % max(1, lifetime))
        return await self._call(self._asking, *words) is not None

    async def scan(self, cursor: bytes, count: int) -> tuple[bytes, list[bytes]]:
        """Return the next cursor, which is ``0`` at the end, and some records."""
        pattern = self._prefix + b":record:*"
        arguments = (cursor, pattern, b"%d" % count)
        cursor, text = await self._eval(_SCAN, [], *arguments)
        return cursor, text.splitlines()

    async def _eval(self, script: bytes, keys: list[bytes], *arguments: bytes) -> Any:
        words = (b"EVAL", script, b"%d" % len(keys), *keys, *arguments)
        return await self._call(self._asking, *words)

    async def _call(self, connection: _Connection, *words: bytes) -> Any:
        if connection.lost:
            raise Unreachable(connection.lost)
        return await self._patiently(connection, connection.execute_command(*words))

    async def _patiently(self, connection: _Connection, result: Deferred[Any]) -> Any:
        try:
            return await result.addTimeout(_TIMEOUT, self._reactor)
        except CancelledError:
            self.close()
            raise
        except TimeoutError:
            # A late reply would be taken for that of the next command.
            self.close()
            raise Unreachable("no answer") from None
        except Exception as error:
            why = connection.lost or str(error)
            # An old Redis repeats the arguments of a command that it rejects.
            for secret in self._address.credentials[-1:]:
                why = why.replace(secret.decode("utf-8", "replace"), "***")
            raise Unreachable(why) from None
