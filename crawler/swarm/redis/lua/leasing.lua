-- Leasing the best requests that may be sent now, and reporting the partition's status.

local MOST_TIES = 8

local function refusal(site, page)
  if page.state ~= QUEUED and config.mode == 'discover' then return 'mode' end -- an earlier run left it due
  if site.refused and site.refused[1] == state.run then return site.refused[2] end
  if page.state == QUEUED or has(page, ASSET) then return limit(page) end
  return not has(page, SEED) and not in_scope(page, NO_CHECKS) and 'scope'
end

local function refuse(page, rule)
  if page.state == QUEUED then return exclude(page, rule, NO_CHECKS) end
  local wait = min(max(now - visit_of(page).last_visit, config.shortest), config.longest)
  defer_revisit(page, config.mode == 'continuous' and wait)
end

-- Returns the kind of the site's next request, with its page, or else its URL and level.
local function next_request(site, only_assets)
  local entry = best_in('queue:' .. site.name)
  local page = entry and get_page(entry:sub(-KEY_SIZE))
  local is_asset = page and has(page, ASSET)
  if only_assets and not is_asset then return end
  local rule = page and refusal(site, page)
  if rule then return refuse(page, rule) end
  -- Pages and sitemaps take turns, except in a refresh, where sitemaps say which pages are worth the budget.
  local sitemap = not is_asset and wants_sitemaps(site)
    and (not page or has(site, SITEMAP_TURN) or config.mode == 'refresh')
  if not page and not sitemap and not has(site, PROBE) then return end
  if config.delay > 0 and not has(site, RESOLVED) then return ADDRESS_LEASE, nil, site.name .. '/' end
  local has_rules = site.robots_at + ROBOTS_SECONDS > now and site.robots_at <= now + CLOCK_SLACK
    and site.robots_batch == state.batches
  if config.obey_robots and not has_rules then return ROBOTS_LEASE, nil, site.name .. '/robots.txt' end
  if has(site, PROBE) then return PROBE_LEASE, nil, get_page(site.witness_key).url end
  if not sitemap then
    set_flags(site, SITEMAP_TURN)
    return PAGE_LEASE, page, page.url, page.depth
  end
  clear_flags(site, SITEMAP_TURN)
  local url = call('ZRANGE', key('unread:' .. site.name), 0, 0)[1]
  return SITEMAP_LEASE, nil, url, tonumber(call('HGET', key('sitemaps:' .. site.name), url))
end

local function create_lease(token, site, kind, page)
  local lease = {kind = kind, site = site.name, page = page and page.key, worker = caller.worker, at = now}
  lease.run, lease.weight = state.run, weight_of(kind)
  site.load = site.load + lease.weight
  if kind ~= ADDRESS_LEASE then
    local shared, delay = address_delay(site)
    site.ready_at = now + site_delay(site)
    lease.site_free_at = site.ready_at
    lease.address_key, lease.address_free_at = shared, shared and now + delay
    if config.delay > 0 then extend_delay(authority(site.name), site.ready_at) end
    if shared then extend_delay(shared, lease.address_free_at) end
  end
  if page then
    dequeue(page)
    set_flags(page, LEASED)
    lease.asset = has(page, ASSET)
    state.spent, state.out = state.spent + (lease.asset and 0 or 1), state.out + 1
  end
  call('HSET', key('loans'), token, encode(LEASE, lease))
  call('ZADD', key('leases'), math.ceil(now + config.lease_seconds), token)
  return lease
end

-- Leases the site's next request, or else moves the site, or one of its pages, out of the way.
local function lease_from(site, token, only_assets)
  if is_busy(site) or ready_at(site) > now then return schedule(site) end
  if waits_for_address(site) then return end
  local kind, page, url, depth = next_request(site, only_assets)
  local lease = kind and create_lease(token, site, kind, page)
  schedule(site)
  return lease and {
    token, kind, url, depth or 0, encode(SITE, site), page and page_bytes(page) or false,
    page and has(page, VISITED) and encode(VISIT, visit_of(page)) or false,
    lease.address_key or false, lease.address_key and lease.address_free_at - now or 0,
    steered(host_key(site.name))[1] or false, page and not has(page, VISITED) and referrers_of(page) or {},
  }
end

-- A high rank leaves a score too few bits for the order of discovery, so tied sites are compared exactly.
local function best_site(only_assets)
  local name, score = best_in('ready')
  if only_assets and (score or 0) < ASSET_RANK * RANK_SCALE then return nil end
  if not name then return call('ZRANGE', key('ready'), 0, 0, 'REV')[1] end
  if score < 2 ^ 53 then return name end
  local rank, best = floor(score / RANK_SCALE), -1
  local tied = call('ZRANGE', key('ready'), score, score, 'BYSCORE', 'LIMIT', 0, MOST_TIES)
  for _, other in ipairs(#tied > 1 and tied or {}) do
    local entry = best_between('queue:' .. other, {rank, rank + 1}, 0, 1)[1]
    local is_sitemap = rank == config.sitemap_rank and wants_sitemaps(get_site(other))
    local order = is_sitemap and 2 ^ 32 or entry and struct.unpack('>I4', entry) or 0
    if order > best then name, best = other, order end
  end
  return name
end

local function may_lease() return caller.run == state.run and not state.reviewing and not state.planning end

-- The sort keys of the requests that could go now. The caller's random number gives all partitions one order.
local function best_sort_keys(most)
  local sort_keys = {}
  for turn, range in ipairs(search_order(caller.chance / 2 ^ 31)) do
    local is_first = turn <= (config.assets and 2 or 1) -- assets have the highest keys anyway
    local ready, lag = best_between('ready', range, 0, most), is_first and 0 or -2 ^ 32 * RANK_SCALE
    for at = 1, #ready, 2 do
      sort_keys[#sort_keys + 1] = lag + ready[at + 1]
      local spare = config.concurrency > 1 and config.concurrency - get_site(ready[at]).load or 1
      local has_room = spare > 1 and config.delay == 0
      local more = has_room and best_between('queue:' .. ready[at], range, 1, spare - 1) or {}
      for later = 2, #more, 2 do sort_keys[#sort_keys + 1] = lag + sort_key(more[later], more[later - 1]) end
    end
  end
  if #sort_keys == 0 and call('EXISTS', key('ready')) == 1 then sort_keys[1] = 0 end -- a lease moves it on
  return sort_keys
end

local function next_wake()
  if state.site_cursor or state.reviewing then return now end
  local first = min(lowest('waiting') or math.huge, lowest('postponed') or math.huge)
  if not state.planning and call('EXISTS', key('ready')) == 1 then return now end
  if config.mode == 'continuous' then
    first = min(first, lowest('aside') or first, state.sitemaps_read + config.sitemap_seconds)
    first = min(first, state.sitemap_retry_at or first)
  end
  return first < math.huge and first
end

local function status(reviews, leases, sort_keys)
  return encode(STATUS, {
    now = now, reviews = reviews, leases = leases, sort_keys = sort_keys, wake = next_wake(),
    leased = call('ZCARD', key('leases')), in_transit = call('XLEN', key('outbox')), spent = state.spent,
    out = state.out, version = state.version, planning = state.planning, plan_at = state.plan_at,
    bytes = state.bytes, started = state.started, answered_at = state.answered_at, lost_at = state.lost_at,
    asset_at = config.assets and config.max_pages and next_asset_at(),
  })
end

function ops.poll(most)
  local reviews = upkeep()
  return status(reviews, {}, most > 0 and may_lease() and best_sort_keys(most) or {})
end

-- With `reviews_first`, nothing is leased while pages await a review, which can change the order.
function ops.lease(tokens, most, spent_elsewhere, reviews_first, most_pages)
  local reviews, leases = upkeep(), {}
  local last = min(state.spent + most_pages, (config.max_pages or math.huge) - spent_elsewhere)
  for _ = 1, may_lease() and not (reviews_first and #reviews > 0) and most + STEPS or 0 do
    local name = #leases < most and best_site(state.spent >= last)
    if not name then break end
    leases[#leases + 1] = lease_from(get_site(name), tokens .. #leases, state.spent >= last)
  end
  return status(reviews, leases, {})
end
