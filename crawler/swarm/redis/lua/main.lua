-- While a checkpoint is read, only its own calls are let in.
function ops.hold(seconds)
  state.held_until = seconds > 0 and now + seconds or 0
  return true
end

local op = ARGV[1]
if op ~= 'create' and state.id ~= caller.id then return redis.error_reply('OPICGONE no such crawl') end
if config.mode then watch_clock() end
if op ~= 'hold' and state.held_until > now then return redis.error_reply('OPICHELD by a checkpoint') end
math.randomseed(caller.chance)
-- Most of what a settle allocates lives until it ends, so one garbage collection afterwards is cheapest.
local collects_last = op == 'settle' and caller.partitions == 1
if collects_last then collectgarbage('stop') end
local answer = ops[op](unpack(unpacked(ARGV[3])))
flush_queues()
save_pages()
save_sites()
save_outgoing()
save_totals()
local raw = encode(PARTITION, state)
if raw ~= saved[1] then call('SET', KEYS[1], raw) end
if collects_last then
  pages, changed, sites = nil, nil, nil
  collectgarbage()
end
return pack(answer or false)
