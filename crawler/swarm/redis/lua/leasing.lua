-- Leasing the best requests that may be sent now, and saying how the partition stands.

local MOST_TIES = 8

local function refusal(site, page)
  if page.state ~= QUEUED and config.mode == 'discover' then return 'mode' end -- an earlier run left it due
  if site.refused and site.refused[1] == state.run then return site.refused[2] end
  if page.state == QUEUED then return limit(page) end
  return not has(page, SEED) and not in_scope(page, NO_FACTS) and 'scope'
end

local function refuse(page, rule)
  if page.state == QUEUED then return exclude(page, rule, NO_FACTS) end
  local wait = min(max(now - visit_of(page).last_visit, config.shortest), config.longest)
  put_off(page, config.mode == 'continuous' and wait)
end

-- Returns the kind of the site's next request, with its page, or else its URL and level.
local function next_request(site)
  local entry = best_in('queue:' .. site.name)
  local page = entry and get_page(entry:sub(-KEY_SIZE))
  local rule = page and refusal(site, page)
  if rule then return refuse(page, rule) end
  -- Pages and sitemaps take turns, except in a refresh, where sitemaps say which pages are worth the budget.
  local sitemap = wants_sitemaps(site) and (not page or has(site, SITEMAP_TURN) or config.mode == 'refresh')
  if not page and not sitemap then return end
  if config.delay > 0 and not has(site, RESOLVED) then return ADDRESS_LEASE, nil, site.name .. '/' end
  local has_rules = site.robots_at + ROBOTS_SECONDS > now and site.robots_batch == state.batches
  if config.obey_robots and not has_rules then return ROBOTS_LEASE, nil, site.name .. '/robots.txt' end
  if not sitemap then
    raise(site, SITEMAP_TURN)
    return PAGE_LEASE, page, page.url, page.depth
  end
  lower(site, SITEMAP_TURN)
  local url = call('ZRANGE', key('unread:' .. site.name), 0, 0)[1]
  return SITEMAP_LEASE, nil, url, tonumber(call('HGET', key('sitemaps:' .. site.name), url))
end

local function lend(token, site, kind, page)
  local loan = {kind = kind, site = site.name, page = page and page.key, worker = caller.worker, at = now}
  loan.run, loan.weight = state.run, weight_of(kind)
  site.load = site.load + loan.weight
  if kind ~= ADDRESS_LEASE then
    local gate, delay = address_gate(site)
    site.ready_at = now + site_delay(site)
    loan.site_opens, loan.gate, loan.gate_opens = site.ready_at, gate, gate and now + delay
    if config.delay > 0 then close_gate(authority(site.name), site.ready_at) end
    if gate then close_gate(gate, loan.gate_opens) end
  end
  if page then
    dequeue(page)
    raise(page, LEASED)
    state.spent, state.out = state.spent + 1, state.out + 1
  end
  call('HSET', key('loans'), token, encode(LOAN, loan))
  call('ZADD', key('leases'), math.ceil(now + config.lease_seconds), token)
  return loan
end

-- Leases the site's next request, or else moves the site, or one of its pages, out of the way.
local function lease_from(site, token)
  if is_held(site) or ready_at(site) > now then return schedule(site) end
  if stopped_at_gate(site) then return end
  local kind, page, url, depth = next_request(site)
  local loan = kind and lend(token, site, kind, page)
  schedule(site)
  return loan and {
    token, kind, url, depth or 0, encode(SITE, site), page and page_bytes(page) or false,
    page and has(page, VISITED) and encode(VISIT, visit_of(page)) or false,
    loan.gate or false, loan.gate and loan.gate_opens - now or 0, steered(host_key(site.name))[1] or false,
  }
end

-- A high rank leaves a score too few bits for the order of discovery, so a few tied sites are compared exactly.
local function best_site()
  local name, score = best_in('ready')
  if not name then return call('ZRANGE', key('ready'), 0, 0, 'REV')[1] end
  if score < 2 ^ 53 then return name end
  local rank, best = floor(score / PLACES), -1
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

-- The places of the requests that could go now. All partitions favour the same band, by the caller's chance.
local function best_places(most)
  local places = {}
  for turn, band in ipairs(search_order(caller.chance / 2 ^ 31)) do
    local ready, lag = best_between('ready', band, 0, most), turn == 1 and 0 or -2 ^ 32 * PLACES
    for at = 1, #ready, 2 do
      places[#places + 1] = lag + ready[at + 1]
      local spare = config.concurrency > 1 and config.concurrency - get_site(ready[at]).load or 1
      local more = spare > 1 and config.delay == 0 and best_between('queue:' .. ready[at], band, 1, spare - 1) or {}
      for later = 2, #more, 2 do places[#places + 1] = lag + place(more[later], more[later - 1]) end
    end
  end
  if #places == 0 and call('EXISTS', key('ready')) == 1 then places[1] = 0 end -- a lease moves it on
  return places
end

local function next_wake()
  if state.site_cursor or state.reviewing then return now end
  local first = min(lowest('waiting') or math.huge, lowest('postponed') or math.huge)
  if not state.planning and call('EXISTS', key('ready')) == 1 then return now end
  if config.mode == 'continuous' then
    first = min(first, lowest('aside') or first, state.sitemaps_read + config.sitemap_seconds)
  end
  return first < math.huge and first
end

local function standing(reviews, leases, places)
  return encode(STANDING, {
    now = now, reviews = reviews, leases = leases, places = places, wake = next_wake(),
    leased = call('ZCARD', key('leases')), in_transit = call('XLEN', key('outbox')), spent = state.spent,
    out = state.out, version = state.version, planning = state.planning, plan_at = state.plan_at,
    bytes = state.bytes,
  })
end

function ops.look(most)
  local reviews = keep_up()
  return standing(reviews, {}, most > 0 and may_lease() and best_places(most) or {})
end

-- `patient` lets reviews go first, as they can change the order.
function ops.lease(tokens, most, spent_elsewhere, patient)
  local reviews, leases = keep_up(), {}
  if config.max_pages then most = min(most, config.max_pages - spent_elsewhere - state.spent) end
  for _ = 1, may_lease() and not (patient and #reviews > 0) and most + STEPS or 0 do
    local name = #leases < most and best_site()
    if not name then break end
    leases[#leases + 1] = lease_from(get_site(name), tokens .. #leases)
  end
  return standing(reviews, leases, {})
end
