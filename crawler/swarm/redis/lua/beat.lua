#!lua flags=allow-oom
-- A member's heartbeat. It renews and changes the member's slots, grants it budget and turns at shared
-- addresses, and finds the end of the crawl. `redis/heartbeat.py` describes what goes in and comes out.

local call, prefix, ask = redis.call, KEYS[1]:sub(1, -#'generation' - 1), cjson.decode(ARGV[1])
local ALONE_TERM, SHARED_TERM, LEAD, CONTENTION = 3, 0.1, 0.05, 60 -- seconds, at an address

if call('GET', KEYS[1]) ~= ask.generation then return redis.error_reply('OPICGONE') end

local function hash(name)
  local found, flat = {}, call('HGETALL', prefix .. name)
  for at = 1, #flat, 2 do found[flat[at]] = flat[at + 1] end
  return found
end

local time, state = call('TIME'), hash('sync')
local now, activity = time[1] + time[2] / 1e6, tonumber(state.activity) or 0
local has_ended, has_news = state.ended == tostring(activity), ask.has_news

-- While Redis was away nobody could renew anything, so that time does not count.
local away = ask.was_cut_off and math.max(now - (tonumber(state.heard) or now), 0) or 0
local members, count = {}, 1
for name, text in pairs(hash('present')) do
  local one = cjson.decode(text)
  one.ends = one.ends + away
  if name == ask.name then
    has_ended = has_ended and one.process == ask.process
  elseif one.ends > now and one.ends < now + one.lease + 60 then
    members[name], count = one, count + 1
    if away > 0 then call('HSET', prefix .. 'present', name, cjson.encode(one)) end
  else
    call('HDEL', prefix .. 'present', name)
  end
end
if ask.is_first then has_ended, has_news = false, true end

-- A slot has its owner's name, or that name after a minus sign once it was given up.
local owners, wanted, owned, gained, abandoned, all_owned = hash('slots'), {}, {}, {}, {}, true
for _, slot in ipairs(ask.slots) do wanted[slot] = true end
for slot = 0, ask.partitions - 1 do
  local owner = owners[tostring(slot)]
  local last = owner and owner:gsub('^%-', '')
  if owner == ask.name and not wanted[slot] then
    call('HSET', prefix .. 'slots', slot, '-' .. ask.name)
    has_news, all_owned = true, false
  elseif owner == ask.name then
    owned[#owned + 1] = slot
  elseif not members[owner] then
    if wanted[slot] and (not last or last == ask.name or members[last] or ask.takes_from_absent) then
      call('HSET', prefix .. 'slots', slot, ask.name)
      owned[#owned + 1], gained[#gained + 1], has_news = slot, slot, true
      if owner and owner == last then abandoned[#abandoned + 1] = slot end
    else
      all_owned = false
    end
  end
end

-- Each process holds a total of tokens, so asking twice is harmless. Grants shrink towards the end.
local tokens, left = 0, false
if ask.max_pages then
  if state.run ~= tostring(ask.run) then
    call('DEL', prefix .. 'tokens')
    call('HSET', prefix .. 'sync', 'run', ask.run, 'spent', 0)
    state.spent = 0
  end
  local held = tonumber(call('HGET', prefix .. 'tokens', ask.process)) or 0
  left = ask.max_pages - state.spent
  local more = math.min(ask.tokens - held, math.ceil(left / (2 * count - 1)))
  if more ~= 0 then
    call('HINCRBY', prefix .. 'tokens', ask.process, more)
    call('HINCRBY', prefix .. 'sync', 'spent', more)
  end
  has_news = has_news or (more < 0 and left == 0)
  tokens, left = held + more, left - more
end

-- A turn is a time in which only this member sends to the address. It is short if others want one too.
local turns = {}
for at, wish in ipairs(ask.addresses) do
  local key, delay = prefix .. 'address:' .. wish[1], wish[2]
  local last = cjson.decode(call('GET', key) or '{"opens": 0, "contended": 0}')
  local is_mine = last.name == ask.name
  local contended = last.name and not is_mine and last.opens > now - ALONE_TERM and now + CONTENTION or last.contended
  local start = is_mine and contended < now and now or math.max(now + LEAD, math.min(last.opens, now + 3600))
  local ends = start + (contended > now and SHARED_TERM or ALONE_TERM)
  local turn = {name = ask.name, opens = math.max(ends + delay, is_mine and last.opens or 0), contended = contended}
  call('SET', key, cjson.encode(turn), 'EX', math.ceil(turn.opens - now + CONTENTION))
  turns[at] = {start - now, ends - now}
end

if has_news and not has_ended then activity = call('HINCRBY', prefix .. 'sync', 'activity', 1) end
local added = call('HKEYS', prefix .. 'added')
if ask.is_leaving then
  call('HDEL', prefix .. 'present', ask.name)
else
  local own = {process = ask.process, ends = now + ask.lease, lease = ask.lease, idle = ask.idle, best = ask.best}
  call('HSET', prefix .. 'present', ask.name, cjson.encode(own))
end
-- The crawl ends when every slot has an owner that has read all the news and has nothing to do.
local is_over = all_owned and #added == 0 and ask.idle == activity
for _, one in pairs(members) do is_over = is_over and one.idle == activity end
if is_over then call('HSET', prefix .. 'sync', 'ended', activity) end
call('HSET', prefix .. 'sync', 'heard', tostring(now))

local best = {}
for name, one in pairs(members) do best[name] = one.best end
return cjson.encode({
  activity = activity, has_ended = has_ended or is_over, others = best, owned = owned, gained = gained,
  abandoned = abandoned, tokens = tokens, left = left, turns = turns, added = added,
  questions = call('HVALS', prefix .. 'questions'),
  steering = call('GET', prefix .. 'steering'), forgotten = call('GET', prefix .. 'forgotten'),
})
