-- Helpers and state for every operation on a partition. scripts.py joins these files into one script,
-- with the constants that it shares with Python. Records are read once, changed, and written by main.lua.

local call, pack, unpacked = redis.call, cmsgpack.pack, cmsgpack.unpack
local floor, min, max = math.floor, math.min, math.max
local PREFIX = KEYS[1]:sub(1, -#'state' - 1)
local ops = {}

local function key(name) return PREFIX .. name end

local function decode(layout, raw)
  local values, record = raw and unpacked(raw) or layout.defaults, {}
  for at, name in ipairs(layout.names) do
    record[name] = values[at]
    if values[at] == nil then record[name] = layout.defaults[at] end -- a field that an earlier release lacked
  end
  return record
end

local function encode(layout, record)
  local values = {}
  for at, name in ipairs(layout.names) do values[at] = record[name] or false end
  return pack(values)
end

-- `unpack` has room for only a few thousand values.
local function in_batches(command, name, values, option)
  for from = 1, #values, 1000 do
    local to = min(from + 999, #values)
    if option then call(command, name, option, unpack(values, from, to))
    else call(command, name, unpack(values, from, to)) end
  end
end

local function append(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

local function score_of(name, member) return tonumber(call('ZSCORE', key(name), member)) end
local function lowest(name) return tonumber(call('ZRANGE', key(name), 0, 0, 'WITHSCORES')[2]) end
local function due_in(name, moment, limit)
  return call('ZRANGE', key(name), '-inf', moment, 'BYSCORE', 'LIMIT', 0, limit)
end

local caller = decode(CALLER, ARGV[2])
local saved = call('MGET', KEYS[1], key('config'))
local state = decode(PARTITION, saved[1])
local config = saved[2] and unpacked(saved[2]) or {}
local now = caller.now
if not now then
  local time = call('TIME')
  now = time[1] + time[2] / 1e6
end

local gains = {}
local function count(total, amount) gains[total] = (gains[total] or 0) + amount end

local function total_of(name)
  return (tonumber(call('HGET', key('totals'), name)) or 0) + (gains[name] or 0)
end

local function save_totals()
  for total, amount in pairs(gains) do
    if amount ~= 0 then call('HINCRBY', key('totals'), total, string.format('%.0f', amount)) end
  end
end
