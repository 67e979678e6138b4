"""
The Lua that runs in Redis, where each script is one atomic step.

The manual names the commands that they use, for operators who write an ACL.
"""

# KEYS: the epoch. ARGV: a fresh epoch, the channel. The empty message shows that
# the subscription is alive. A different epoch shows that Redis lost its data.
BEAT = b"""
local epoch = redis.call('GET', KEYS[1])
if not epoch then
  epoch = ARGV[1]
  redis.call('SET', KEYS[1], epoch)
end
redis.call('PUBLISH', ARGV[2], '')
local now = redis.call('TIME')
return {now[1], now[2], epoch}
"""

# KEYS: the index of removed games, then each record's key. ARGV: the channel, the
# sender, the most removals in all and for one origin, the lead that makes a stamp
# impossible, and then the records.
#
# A record that loses is answered with the winner. The others are published, even
# if there is no room to store them. The reply is how many games found no room, and
# those winners.
WRITE = b"""
local removed = KEYS[1]
local impossible = tonumber(redis.call('TIME')[1]) + 1 + tonumber(ARGV[5])
local published, winners, unstored, room = {ARGV[2]}, {}, 0, 0

-- This stores nothing, but is refused at maxmemory. Once a script has deleted a
-- key, Redis lets it finish, so from here on it must keep within bounds by itself.
local probe = redis.pcall('SET', removed .. ':', '', 'XX')
local full = type(probe) == 'table' and probe.err ~= nil
if full and not string.find(probe.err, 'OOM') then return probe end

local function stamp_of(line)
  return tonumber(string.match(line, '"stamp":([^,}]+)') or '')
end

local function origin_of_removal(line)
  return string.match(line, '"value":null,"origin":"([^"]*)"}$')
end

local function drop_oldest_removal(index)
  local key = redis.call('ZPOPMIN', index)[1]
  -- An origin's index may name a game that has come back since.
  if key and (index == removed or redis.call('ZREM', removed, key) == 1) then
    local origin = origin_of_removal(redis.call('GET', key) or '')
    if origin then redis.call('ZREM', removed .. ':' .. origin, key) end
    redis.call('DEL', key)
  end
  return key
end

local function make_room(bytes)
  while room < bytes do
    local key = drop_oldest_removal(removed)
    if not key then return false end
    room = room + 3 * #key
  end
  room = room - bytes
  return true
end

local function store(key, line, origin)
  redis.call('SET', key, line)
  local keys = {key}
  if origin then
    keys = {key, removed, removed .. ':' .. origin}
    for i = 2, 3 do
      redis.call('ZADD', keys[i], stamp_of(line), key)
      while redis.call('ZCARD', keys[i]) > tonumber(ARGV[i + 1]) do
        drop_oldest_removal(keys[i])
      end
    end
  end
  local expiry = tonumber(string.match(line, '"until":([^,}]+)'))
  for _, each in ipairs(expiry and keys or {}) do
    redis.call('PEXPIREAT', each, string.format('%.0f', expiry * 1000))
  end
end

for i = 2, #KEYS do
  local key, line = KEYS[i], ARGV[i + 4]
  local old = redis.call('MGET', key)[1] or ''
  local old_stamp = stamp_of(old)
  if old_stamp and old_stamp > stamp_of(line) and old_stamp < impossible then
    winners[#winners + 1] = old
  else
    published[#published + 1] = line
    local origin = origin_of_removal(line)
    redis.call('DEL', key)
    local was_removal = redis.call('ZREM', removed, key) == 1
    if not (full and string.find(key, ':record:game ', 1, true)) then
      store(key, line, origin)
    elseif not origin then
      local is_update = old ~= '' and not was_removal
      if make_room(is_update and #line - #old - 16 or #key + #line) then
        store(key, line)
      else
        unstored = unstored + 1
      end
    end
  end
end
if #published > 1 then
  redis.call('PUBLISH', ARGV[1], table.concat(published, '\\n'))
end
return {unstored, table.concat(winners, '\\n')}
"""

# ARGV: a cursor, a pattern, a count. The records come back as one text, since
# txredisapi spends longer on each item of a reply than we do on applying it.
SCAN = b"""
local cursor, keys = unpack(
  redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3]))
local lines = {}
for _, key in ipairs(keys) do
  lines[#lines + 1] = redis.call('MGET', key)[1] or nil
end
return {cursor, table.concat(lines, '\\n')}
"""
