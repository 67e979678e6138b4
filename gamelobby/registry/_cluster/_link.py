"""
The connection to Redis. txredisapi is used here and nowhere else.

Its protocols are used without its factory, which would queue commands during an
outage and run them long afterwards. A Link that fails is simply replaced.
"""

from collections.abc import Callable, Mapping
from typing import Any

import txredisapi
from twisted.internet.defer import CancelledError, Deferred, TimeoutError
from twisted.internet.endpoints import HostnameEndpoint, wrapClientTLS
from twisted.internet.protocol import Factory, connectionDone
from twisted.internet.ssl import optionsForClientTLS
from twisted.python.failure import Failure

from gamelobby.errors import Unreachable
from gamelobby.registry._cluster._replica import MAX_REMOVALS
from gamelobby.registry._cluster._settings import RedisAddress

_TIMEOUT = 3

# KEYS: the epoch. ARGV: a fresh epoch, the channel. The empty message shows that
# the subscription is alive. A different epoch shows that Redis lost its data.
_BEAT = b"""
redis.call('SET', KEYS[1], ARGV[1], 'NX')
redis.call('PUBLISH', ARGV[2], '')
local now = redis.call('TIME')
return {now[1], now[2], redis.call('GET', KEYS[1])}
"""

# KEYS: the index of removed games, then each record's key. ARGV: the channel,
# the sender, the index's size, then the records. Only winners are published.
_WRITE = b"""
local winners = {ARGV[2]}
for i = 2, #KEYS do
  local line = ARGV[i + 2]
  local new = cjson.decode(line)
  local readable, loses = pcall(function()
    return cjson.decode(redis.call('GET', KEYS[i])).stamp > new.stamp
  end)
  if not (readable and loses) then
    redis.call('SET', KEYS[i], line)
    if new['until'] ~= cjson.null then
      local ms = string.format('%.0f', new['until'] * 1000)
      redis.call('PEXPIREAT', KEYS[i], ms)
    end
    if new.value == cjson.null and string.sub(new.name, 1, 5) == 'game ' then
      redis.call('ZADD', KEYS[1], new.stamp, KEYS[i])
    else
      redis.call('ZREM', KEYS[1], KEYS[i])
    end
    winners[#winners + 1] = line
  end
end
while redis.call('ZCARD', KEYS[1]) > tonumber(ARGV[3]) do
  redis.call('DEL', redis.call('ZPOPMIN', KEYS[1])[1])
end
if #winners > 1 then
  redis.call('PUBLISH', ARGV[1], table.concat(winners, '\\n'))
end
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
    """Hands published messages to *deliver*, and all other replies to their callers."""

    def __init__(self, deliver: Callable[[bytes], object]) -> None:
        super().__init__(charset=None, convertNumbers=False)
        self.deliver = deliver
        self.subscribed = False
        self.lost = ""

    def replyReceived(self, reply: Any) -> None:
        if self.subscribed and isinstance(reply, list) and reply[0] == b"message":
            self.deliver(reply[2])
        else:
            self.replyQueue.put(reply)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.lost = reason.getErrorMessage()
        super().connectionLost(reason)


class _Quiet(Factory):
    """connectProtocol would log two lines for each attempt during an outage."""

    noisy = False

    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def buildProtocol(self, addr: object) -> Any:
        return self._connection


class Link:
    """Two connections: one to ask, one to listen. Any failure is ``Unreachable``."""

    def __init__(
        self,
        reactor: Any,
        address: RedisAddress,
        trust_root: Any,
        prefix: str,
        deliver: Callable[[bytes], object],
    ) -> None:
        self._reactor = reactor
        self._address = address
        self._trust_root = trust_root
        self._prefix = prefix.encode()
        # Channels, unlike keys, are shared by all of a server's databases.
        self._channel = b"%b:changes:%d" % (self._prefix, address.database)
        self._asking = _Connection(deliver)
        self._listening = _Connection(deliver)

    async def open(self) -> None:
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
        self._listening.subscribed = True
        await self._call(self._listening, b"SUBSCRIBE", self._channel)

    def close(self) -> None:
        for connection in (self._asking, self._listening):
            if connection.transport is not None and not connection.lost:
                connection.transport.abortConnection()

    async def beat(self, new_epoch: bytes) -> tuple[float, bytes]:
        """Return Redis's time and its epoch."""
        if self._listening.lost:
            raise Unreachable("the subscription was lost")
        keys = [self._prefix + b":epoch"]
        seconds, micros, epoch = await self._eval(_BEAT, keys, new_epoch, self._channel)
        return int(seconds) + int(micros) / 1e6, epoch

    async def write(self, sender: bytes, lines: Mapping[str, bytes]) -> None:
        keys = [self._prefix + b":removed"]
        keys += (self._prefix + b":record:" + name.encode() for name in lines)
        most = b"%d" % MAX_REMOVALS
        await self._eval(_WRITE, keys, self._channel, sender, most, *lines.values())

    async def scan(self, cursor: bytes, count: int) -> tuple[bytes, list[bytes]]:
        """Return the next cursor, which is ``0`` at the end, and some records."""
        pattern = self._prefix + b":record:*"
        cursor, text = await self._eval(_SCAN, [], cursor, pattern, b"%d" % count)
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
            raise
        except TimeoutError:
            raise Unreachable("no answer") from None
        except Exception as error:
            why = connection.lost or str(error)
            # An old Redis repeats the arguments of a command that it rejects.
            for secret in self._address.credentials[-1:]:
                why = why.replace(secret.decode("utf-8", "replace"), "***")
            raise Unreachable(why) from None
