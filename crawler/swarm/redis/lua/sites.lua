-- The site queue, the frontier's upper level. A site with work is in one sorted set, its lane: `ready` by
-- its best page, `waiting` or `aside` (suspended) by time, or `@ADDRESS` while its address's delay runs.
-- Sites share the delay of their host and of their address, and `opens` says when each such delay ends.
-- An address has one member in `waiting` for all its sites, and wakes them one at a time.

-- Scores are whole numbers where they can be: Redis keeps a small set's fractions as text, and parses them
-- all at each change. A site's score is its best page's rank times this, plus its order of discovery.
local RANK_SCALE = 2 ^ 33
local ADDRESS_RECHECK = 0.02

local sites, to_schedule, steering = {}, {}, {}

local function site_of(url) return url:match('^[^/]+//[^/]+') end
local function authority(name) return name:match('//(.*)') end
local function host_key(name) return (authority(name):gsub('^www%.', '')) end
local function has(record, flag) return record.flags % (2 * flag) >= flag end
local function set_flags(record, flags) record.flags = bit.bor(record.flags, flags) end
local function clear_flags(record, flags) record.flags = bit.band(record.flags, bit.bnot(flags)) end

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

-- A host's settings from `opic set`: its delay, and whether it is blocked.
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

local function address_delay(site)
  if config.delay == 0 or config.address_delay == 0 or site.address == NO_ADDRESS then return nil end
  local slowdown = max(1, adaptive_delay(site) / config.delay)
  return '@' .. site.address, min(config.address_delay * slowdown, max(config.address_delay, 5))
end

local function free_at(shared) return score_of('opens', shared) or 0 end

local function extend_delay(shared, moment)
  call('ZADD', key('opens'), 'GT', moment, shared)
  call('ZADD', key('waiting'), 'XX', moment, shared)
end

local function visited(site) return site.fetched + site.redirected + site.failed + site.gone end
local function is_full(site) return config.max_site_pages and visited(site) >= config.max_site_pages end
local function is_suspended(site) return site.suspended_at > 0 and site.suspended_at >= state.started end

local function is_busy(site)
  local most = config.max_site_pages
  return site.load >= config.concurrency
    or (site.load > 0 and most and visited(site) + site.load >= most)
    or steered(host_key(site.name))[2]
end

local function ready_at(site)
  local moment = max(site.ready_at, config.delay > 0 and free_at(authority(site.name)) or 0)
  return is_suspended(site) and max(moment, site.suspended_at + max(site.suspended_for, SUSPENSION_SECONDS)) or moment
end

local function wants_sitemaps(site)
  return site.unread > 0 and config.sitemaps and config.max_depth > 0 and not is_full(site)
end

local function search_order(chance)
  local top = config.assets and ASSET_RANK or 2 ^ 32
  local order, revisits = {{0, top}}, {REVISIT_RANK, top}
  if config.mode ~= 'discover' then
    local new = {config.mode == 'refresh' and FOUND_RANK or 0, REVISIT_RANK}
    order = (chance or math.random()) < config.revisit_share and {revisits, new} or {new, revisits}
  end
  if config.assets then table.insert(order, 1, {ASSET_RANK, 2 ^ 32}) end
  return order
end

local function best_between(name, range, skipped, most)
  local scale = name == 'ready' and RANK_SCALE or 1
  local top, bottom = (range[2] - 0.25) * scale, range[1] * scale
  return call('ZRANGE', key(name), top, bottom, 'BYSCORE', 'REV', 'LIMIT', skipped, most, 'WITHSCORES')
end

local function best_in(name)
  for _, range in ipairs(search_order()) do
    local best = best_between(name, range, 0, 1)
    if best[1] then return best[1], tonumber(best[2]) end
  end
end

-- Among equal ranks, the page that was found first goes first. Its entry begins with that order.
local function sort_key(rank, entry) return rank * RANK_SCALE + struct.unpack('>I4', entry) end

local function best_sort_key(site)
  local entry, rank = best_in('queue:' .. site.name)
  local best = entry and sort_key(rank, entry)
  local has_other_work = wants_sitemaps(site) or has(site, PROBE)
  return has_other_work and max(best or 0, (config.sitemap_rank + 0.5) * RANK_SCALE) or best
end

local function enter(site, lane, score)
  if site.lane and site.lane ~= lane then
    call('ZREM', key(site.lane), site.name)
    local is_address = site.lane:byte() == string.byte('@')
    if is_address and call('EXISTS', key(site.lane)) == 0 then call('ZREM', key('waiting'), site.lane) end
  end
  site.lane = lane
  if lane then call('ZADD', key(lane), score, site.name) end
end

local function schedule(site)
  to_schedule[site.name] = nil
  local best = not is_busy(site) and best_sort_key(site)
  if not best then return enter(site, false) end
  local moment = ready_at(site)
  if moment <= now then return enter(site, 'ready', best) end
  enter(site, is_suspended(site) and 'aside' or 'waiting', moment)
end

local function waits_for_address(site)
  local shared = address_delay(site)
  local moment = shared and free_at(shared) or 0
  if moment <= now then return false end
  enter(site, shared, best_sort_key(site) or 0)
  call('ZADD', key('waiting'), moment, shared)
  return true
end

local function wake(lane)
  for _, name in ipairs(due_in(lane, now, STEPS)) do
    if name:byte() ~= string.byte('@') then
      schedule(get_site(name))
    else
      call('ZADD', key('waiting'), now + ADDRESS_RECHECK, name) -- in case the site sends nothing
      local best = call('ZRANGE', key(name), 0, 0, 'REV')[1]
      if best then schedule(get_site(best)) else call('ZREM', key('waiting'), name) end
    end
  end
end

-- Applies a new delay to the current wait, unless that wait is a Retry-After or a backoff.
local function change_wait(site, old, new)
  local least = site.asked_until
  if site.ready_at > now + old or (least <= now and site.failure_score >= SITE_FAILURE) then least = site.ready_at end
  if site.ready_at > 0 then site.ready_at = max(min(site.ready_at - old, now) + new, least) end
end

local function steer_host(host, wanted)
  local known, old, delays = {}, {}, {}
  for _, start in ipairs({'https://', 'https://www.', 'http://', 'http://www.'}) do
    if call('HEXISTS', key('sites'), start .. host) == 1 then
      known[#known + 1] = get_site(start .. host)
      old[#known] = site_delay(known[#known])
    end
  end
  steering[host] = wanted
  for at, site in ipairs(known) do
    if site_delay(site) ~= old[at] then
      change_wait(site, old[at], site_delay(site))
      delays[authority(site.name)] = max(site.ready_at, delays[authority(site.name)] or 0)
    end
    to_schedule[site.name] = true
  end
  for shared, moment in pairs(delays) do call('ZADD', key('opens'), 'XX', moment, shared) end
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
