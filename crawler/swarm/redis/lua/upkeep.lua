-- Runs, expiry and passes over the records. A pass takes one short step in each call.

-- A worker that joins again has lost whatever it held.
local function reclaim_own()
  local leases = call('HGETALL', key('loans'))
  for at = 1, #leases, 2 do
    local lease = decode(LEASE, leases[at + 1])
    if lease.worker == caller.worker then reclaim(leases[at], lease) end
  end
end

local function read_sitemaps_again()
  state.sitemaps_read, state.site_cursor, state.rereading = now, '0', true
end

-- Gives one more try to each sitemap that used up its tries on passing trouble.
local function retry_busy_sitemaps()
  for _, url in ipairs(call('SMEMBERS', key('busy_sitemaps'))) do
    local site = get_site(site_of(url))
    site.unread = site.unread + call('ZADD', key('unread:' .. site.name), 'NX', 1, url)
    to_schedule[site.name] = true
  end
  call('DEL', key('busy_sitemaps'))
  state.sitemap_retry_at = false
end

-- Gives a new time to the members of a sorted set whose times lie in a range.
local function bring_forward(name, earliest, latest, moment)
  local entries = {}
  for _, member in ipairs(call('ZRANGE', key(name), earliest, latest, 'BYSCORE')) do
    append(entries, moment, member)
  end
  in_batches('ZADD', key(name), entries)
end

-- When the server's clock has been set back, no time that it gave earlier may hold anything up.
local function watch_clock()
  local seconds = state.clock - now
  if seconds < -1 or seconds > CLOCK_SLACK then state.clock = now end
  if seconds <= CLOCK_SLACK then return end
  state.set_back, state.site_cursor = state.set_back + seconds, '0'
  for _, name in ipairs({'started', 'active', 'spared_until', 'held_until', 'answered_at', 'lost_at'}) do
    state[name] = max(state[name] - seconds, 0)
  end
  state.sitemaps_read, state.batch_started = min(state.sitemaps_read, now), min(state.batch_started, now)
  state.sitemap_retry_at = state.sitemap_retry_at and now
  if state.planning or config.mode == 'continuous' then state.plan_at = 0 end
  call('DEL', key('opens'))
  bring_forward('waiting', now, '+inf', now)
  bring_forward('postponed', now, '(inf', 0)
  bring_forward('leases', now, '+inf', math.ceil(now + config.lease_seconds))
end

local function set_site_back(site, seconds)
  site.ready_at = max(site.ready_at - seconds, min(site.ready_at, now + site_delay(site)))
  site.asked_until, site.answered_at = max(site.asked_until - seconds, 0), min(site.answered_at, now)
  if site.suspended_at > now then site.suspended_at = 0 end
end

local function begin_batch()
  state.batch, state.batch_started, state.batches = state.found, now, state.batches + 1
  state.planning = true
  read_sitemaps_again()
end

function ops.begin(run, packed_config, rules, order)
  if run > state.run then
    call('SET', key('config'), packed_config)
    config = unpacked(packed_config)
    state.run, state.started, state.spent, state.site_cursor = run, now, 0, '0'
    state.plan_at, state.plan_mean, state.least_best, state.bytes = 0, 0, 0, 0
    state.answered_at, state.lost_at, state.sitemap_retries = 0, 0, 0
    bring_forward('postponed', '+inf', '+inf', 0) -- the pages that waited for the next run
    retry_busy_sitemaps()
    state.new_rules = state.new_rules or (state.rules and state.rules ~= rules)
    if state.found > 0 and (state.reviewing or state.new_rules or not order or order ~= state.order) then
      state.page_cursor, state.reviewing = '0', true
    end
    state.rules, state.order = rules, order
    if config.mode ~= 'refresh' then state.batch, state.planning = false, false
    elseif not state.batch then begin_batch() end
  end
  reclaim_own()
end

-- A cursor means nothing to a server that has restarted.
function ops.restart_passes()
  state.site_cursor, state.page_cursor = state.site_cursor and '0', state.page_cursor and '0'
end

function ops.revive() wake('aside') end

ops.leave = reclaim_own

function ops.end_batch()
  if caller.run == state.run then state.batch = false end
end

local function sweep_sites()
  local found = call('HSCAN', key('sites'), state.site_cursor, 'COUNT', STEPS)
  for at = 1, #found[2], 2 do
    local site = get_site(found[2][at])
    if state.set_back > 0 then set_site_back(site, state.set_back) end
    if state.rereading then
      local entries = {}
      for position, url in ipairs(call('HKEYS', key('sitemaps:' .. site.name))) do
        append(entries, unread_score(position - 1), url)
      end
      in_batches('ZADD', key('unread:' .. site.name), entries)
    end
    site.unread = call('ZCARD', key('unread:' .. site.name))
    schedule(site)
  end
  state.site_cursor = found[1] ~= '0' and found[1]
  state.rereading = state.rereading and state.site_cursor and true
  if not state.site_cursor then state.set_back = 0 end
end

local function sweep_pages()
  local found = call('HSCAN', key('pages'), state.page_cursor, 'COUNT', STEPS / 2)
  for at = 1, #found[2], 2 do
    local page = read_page(found[2][at], found[2][at + 1])
    local affected = page.state == QUEUED or state.new_rules or page.reason == 'scope'
    if affected and needs_review(page) then postpone(page) end
  end
  state.page_cursor = found[1] ~= '0' and found[1]
end

-- After a gap in the calls, no lease expires for a while: Redis may have been down, so none could be renewed.
local function note_activity()
  if now - state.active > config.lease_seconds / 3 and state.active > 0 then
    state.spared_until = now + config.lease_seconds / 2
  end
  if now - state.active > config.lease_seconds / 30 then state.active = now end
end

-- Returns the tokens whose leases have expired.
function ops.renew(tokens)
  local lost = {}
  note_activity()
  for _, token in ipairs(tokens) do
    if score_of('leases', token) then call('ZADD', key('leases'), math.ceil(now + config.lease_seconds), token)
    else lost[#lost + 1] = token end
  end
  return lost
end

-- One step of all periodic work. Returns the pages that a worker must check.
local function upkeep()
  note_activity()
  for _, token in ipairs(now >= state.spared_until and due_in('leases', now, STEPS) or {}) do
    reclaim(token, get_lease(token))
  end
  if config.mode == 'continuous' and now >= state.sitemaps_read + config.sitemap_seconds then
    read_sitemaps_again()
  end
  if state.sitemap_retry_at and now >= state.sitemap_retry_at then
    state.sitemap_retries = state.sitemap_retries + 1
    retry_busy_sitemaps()
  end
  if state.site_cursor then sweep_sites() end
  local wanted = take_due()
  if state.page_cursor and #wanted == 0 then
    sweep_pages()
    wanted = take_due()
  end
  if state.reviewing and not state.page_cursor and (lowest('postponed') or 1) > 0 then
    state.reviewing, state.new_rules = false, false
  end
  flush_queues()
  wake('waiting')
  if config.mode == 'continuous' then wake('aside') end
  call('ZREMRANGEBYSCORE', key('opens'), '-inf', now - 1)
  return wanted
end
