#!lua
-- Writes one message to a slot's keys, unless its sender has sent it before.

local prefix = KEYS[1]:sub(1, -#'log' - 1)
local sender, number, process, entry, counts, trim, sites = unpack(ARGV, 1, 7)

if redis.call('EXISTS', prefix .. 'hold') == 1 then return redis.error_reply('OPICHELD') end
if tonumber(number) <= (tonumber(redis.call('HGET', prefix .. 'told', sender)) or 0) then return 0 end
redis.call('HSET', prefix .. 'told', sender, number)

if entry ~= '' then redis.call('XADD', KEYS[1], '*', process, entry) end
if counts ~= '' then redis.call('SET', prefix .. 'counts', counts) end
for at = 8, #ARGV, 2 do
  local key = at < 8 + 2 * sites and 'site_rows' or 'site_details'
  redis.call('HSET', prefix .. key, ARGV[at], ARGV[at + 1])
end
if trim ~= '' then
  -- The entry at that position is covered too.
  local time, sequence = trim:match('(%d+)-(%d+)')
  redis.call('XTRIM', KEYS[1], 'MINID', time .. '-' .. (sequence + 1))
end
return 1
