-- The small operations, mostly on what all partitions share. It is a script of its own, and cheap to call.

local op, time = ARGV[1], redis.call('TIME')
local now = tonumber(ARGV[2]) or time[1] + time[2] / 1e6

if op == 'swap' then -- set a key, unless it has changed since it was read
  if (redis.call('GET', KEYS[1]) or '') ~= ARGV[3] then return 0 end
  redis.call('SET', KEYS[1], ARGV[4])
  return 1
elseif op == 'reserve' then -- for each address and delay: whether it may be used now, and when it is next free
  local answers = {}
  redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
  for at = 3, #ARGV, 2 do
    local opens = redis.call('ZSCORE', KEYS[1], ARGV[at])
    -- No delay is this long, so the clock has been set back.
    if opens and opens - now > ARGV[at + 1] + 2 * 60 then opens = false end
    if not opens then redis.call('ZADD', KEYS[1], now + ARGV[at + 1], ARGV[at]) end
    answers[#answers + 1] = {opens and 0 or 1, opens or redis.call('ZSCORE', KEYS[1], ARGV[at])}
  end
  return answers
elseif op == 'unreserve' then -- cancel an address's delay, unless it has been used since
  return redis.call('ZSCORE', KEYS[1], ARGV[3]) == ARGV[4] and redis.call('ZREM', KEYS[1], ARGV[3])
elseif op == 'claim' then -- the first page that had a body
  redis.call('HSETNX', KEYS[1], ARGV[3], ARGV[4])
  return redis.call('HGET', KEYS[1], ARGV[3])
elseif op == 'collect' then -- an outbox's first entries, reserved for a moment to save others the work
  local entries = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', ARGV[4])
  local holder = #entries > 0 and redis.call('SET', KEYS[1] .. ':carrier', ARGV[3], 'NX', 'GET', 'PX', 1000)
  return (not holder or holder == ARGV[3]) and entries or {}
elseif op == 'delivered' then
  redis.call('XTRIM', KEYS[1], 'MINID', ARGV[3])
  return redis.call('DEL', KEYS[1] .. ':carrier')
elseif op == 'lock' then -- for a second, or until its holder gives it up
  local holder = redis.call('GET', KEYS[1])
  if holder and holder ~= ARGV[3] then return 0 end
  if ARGV[4] == '1' then redis.call('SET', KEYS[1], ARGV[3], 'PX', 1000) else redis.call('DEL', KEYS[1]) end
  return 1
end
return redis.call(op, KEYS[1], unpack(ARGV, 3)) -- a small write that must work in a full Redis too
