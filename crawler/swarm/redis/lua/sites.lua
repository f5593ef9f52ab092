-- The upper level of the frontier: which site may go now. A site with work waits in one lane: `ready` by
-- its best page, `waiting` or `aside` by time, or behind the gate of its address. A gate stands in
-- `waiting` for all the sites behind it and lets them out one at a time.

-- Scores are whole numbers where they can be: Redis keeps a small set's fractions as text, and parses them
-- all at each change. A site's score is its best page's rank times this, plus its order of discovery.
local PLACES = 2 ^ 33
local EVERYTHING, REVISITS = {0, 2 ^ 32}, {REVISIT_BAND, 2 ^ 32}
local GATE_RECHECK = 0.02

local sites, to_schedule, steering = {}, {}, {}

local function site_of(url) return url:match('^[^/]+//[^/]+') end
local function authority(name) return name:match('//(.*)') end
local function host_key(name) return (authority(name):gsub('^www%.', '')) end
local function has(record, flag) return record.flags % (2 * flag) >= flag end
local function raise(record, flags) record.flags = bit.bor(record.flags, flags) end
local function lower(record, flags) record.flags = bit.band(record.flags, bit.bnot(flags)) end

local function get_site(name)
  local site = sites[name]
  if not site then
    local raw = call('HGET', key('sites'), name)
    site = decode(SITE, raw)
    site.name, site.raw, sites[name] = name, raw, site
  end
  return site
end

local function save_sites()
  local changed = {}
  for name, site in pairs(sites) do
    local raw = encode(SITE, site)
    if raw ~= site.raw then append(changed, name, raw) end
  end
  in_batches('HSET', key('sites'), changed)
end

local function tally(name, what, step) return call('HINCRBY', key('tallies'), name .. ' ' .. what, step) end

local function take_quota(name, what, quota)
  return tally(name, what, 0) < quota and tally(name, what, 1) > 0
end

-- What `opic set` says of a host: its delay, and whether it is blocked.
local function steered(host)
  if not state.steered then return {} end
  if not steering[host] then
    local raw = call('HGET', key('steered'), host)
    steering[host] = raw and unpacked(raw) or {}
  end
  return steering[host]
end

local function adaptive_delay(site) return min(site.latency * LATENCY_FACTOR, LONGEST_ADAPTIVE_DELAY) end

local function site_delay(site)
  local host = host_key(site.name)
  local delay = steered(host)[1] or config.site_delays[host] or config.delay
  return max(delay, config.obey_robots and site.crawl_delay or 0, delay > 0 and adaptive_delay(site) or 0)
end

local function address_gate(site)
  if config.delay == 0 or config.address_delay == 0 or site.address == NO_ADDRESS then return nil end
  local slowdown = max(1, adaptive_delay(site) / config.delay)
  return '@' .. site.address, min(config.address_delay * slowdown, max(config.address_delay, 5))
end

local function opens_at(gate) return score_of('opens', gate) or 0 end

local function close_gate(gate, moment)
  call('ZADD', key('opens'), 'GT', moment, gate)
  call('ZADD', key('waiting'), 'XX', moment, gate)
end

local function visited(site) return site.fetched + site.redirected + site.failed + site.gone end
local function is_full(site) return config.max_site_pages and visited(site) >= config.max_site_pages end
local function is_aside(site) return site.suspended_at > 0 and site.suspended_at >= state.started end

local function is_held(site)
  local most = config.max_site_pages
  return site.load >= config.concurrency
    or (site.load > 0 and most and visited(site) + site.load >= most)
    or steered(host_key(site.name))[2]
end

local function ready_at(site)
  local moment = max(site.ready_at, config.delay > 0 and opens_at(authority(site.name)) or 0)
  return is_aside(site) and max(moment, site.suspended_at + SUSPENSION_SECONDS) or moment
end

local function wants_sitemaps(site)
  return site.unread > 0 and config.sitemaps and config.max_depth > 0 and not is_full(site)
end

local function search_order(chance)
  if config.mode == 'discover' then return {EVERYTHING} end
  local new = {config.mode == 'refresh' and FOUND_BAND or 0, REVISIT_BAND}
  return (chance or math.random()) < config.revisit_share and {REVISITS, new} or {new, REVISITS}
end

local function best_between(name, band, skipped, most)
  local scale = name == 'ready' and PLACES or 1
  local top, bottom = (band[2] - 0.25) * scale, band[1] * scale
  return call('ZRANGE', key(name), top, bottom, 'BYSCORE', 'REV', 'LIMIT', skipped, most, 'WITHSCORES')
end

local function best_in(name)
  for _, band in ipairs(search_order()) do
    local best = best_between(name, band, 0, 1)
    if best[1] then return best[1], tonumber(best[2]) end
  end
end

-- Among equal ranks, the page that was found first goes first. Its entry begins with that order.
local function place(rank, entry) return rank * PLACES + struct.unpack('>I4', entry) end

local function best_place(site)
  local entry, rank = best_in('queue:' .. site.name)
  local best = entry and place(rank, entry)
  return wants_sitemaps(site) and max(best or 0, (config.sitemap_rank + 0.5) * PLACES) or best
end

local function enter(site, lane, score)
  if site.lane and site.lane ~= lane then
    call('ZREM', key(site.lane), site.name)
    local is_gate = site.lane:byte() == string.byte('@')
    if is_gate and call('EXISTS', key(site.lane)) == 0 then call('ZREM', key('waiting'), site.lane) end
  end
  site.lane = lane
  if lane then call('ZADD', key(lane), score, site.name) end
end

local function schedule(site)
  to_schedule[site.name] = nil
  local best = not is_held(site) and best_place(site)
  if not best then return enter(site, false) end
  local moment = ready_at(site)
  if moment <= now then return enter(site, 'ready', best) end
  enter(site, is_aside(site) and 'aside' or 'waiting', moment)
end

local function stopped_at_gate(site)
  local gate = address_gate(site)
  local moment = gate and opens_at(gate) or 0
  if moment <= now then return false end
  enter(site, gate, best_place(site) or 0)
  call('ZADD', key('waiting'), moment, gate)
  return true
end

local function wake(lane)
  for _, name in ipairs(due_in(lane, now, STEPS)) do
    if name:byte() ~= string.byte('@') then
      schedule(get_site(name))
    else
      call('ZADD', key('waiting'), now + GATE_RECHECK, name) -- in case the site does not close it again
      local best = call('ZRANGE', key(name), 0, 0, 'REV')[1]
      if best then schedule(get_site(best)) else call('ZREM', key('waiting'), name) end
    end
  end
end

-- The wait under way changes too, unless the site asked for it or is being backed off from.
local function move_turn(site, old, new)
  local least = site.asked_until
  if site.ready_at > now + old or (least <= now and site.failure_score >= SITE_FAILURE) then least = site.ready_at end
  if site.ready_at > 0 then site.ready_at = max(min(site.ready_at - old, now) + new, least) end
end

local function steer_host(host, wanted)
  local known, old, gates = {}, {}, {}
  for _, start in ipairs({'https://', 'https://www.', 'http://', 'http://www.'}) do
    if call('HEXISTS', key('sites'), start .. host) == 1 then
      known[#known + 1] = get_site(start .. host)
      old[#known] = site_delay(known[#known])
    end
  end
  steering[host] = wanted
  for at, site in ipairs(known) do
    if site_delay(site) ~= old[at] then
      move_turn(site, old[at], site_delay(site))
      gates[authority(site.name)] = max(site.ready_at, gates[authority(site.name)] or 0)
    end
    to_schedule[site.name] = true
  end
  for gate, moment in pairs(gates) do call('ZADD', key('opens'), 'XX', moment, gate) end
end

function ops.steer(version, hosts)
  if version <= state.steering then return end
  state.steering, state.steered = version, true
  for _, host in ipairs(call('HKEYS', key('steered'))) do
    if not hosts[host] then
      steer_host(host, {})
      call('HDEL', key('steered'), host)
    end
  end
  for host, wanted in pairs(hosts) do
    steer_host(host, wanted)
    call('HSET', key('steered'), host, pack(wanted))
  end
  state.steered = next(hosts) ~= nil
end
