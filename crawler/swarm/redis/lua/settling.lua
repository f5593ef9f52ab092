-- Settling leases. The worker decides the action (worker/disposition.py), and its message is applied only
-- while the lease exists. A page stays leased until the worker confirms that its copy is on disk.

local MOST_COOKIES = 3
local NO_LINKS = {keys = {}, new_links = {}, barred = {}}

-- Keeps the site's witness, and the pages that it has refused since it last showed one.
local function apply_verdict(site, page, health)
  if health.works then site.witness_key = page.key end
  if health.suspect then
    site.suspects = site.suspects or {}
    table.insert(site.suspects, page.key)
    if #site.suspects > MOST_SUSPECTS then table.remove(site.suspects, 1) end
  elseif health.banned or (site.refusals > 0 and health.refusals == 0) then
    for _, page_key in ipairs(health.banned and site.suspects or {}) do
      local suspect = get_page(page_key)
      if suspect.state == FAILED and not has(suspect, LEASED) then requeue_lost(suspect) end
    end
    site.suspects = false
  end
  if health.banned then site.robots_at = 0 end -- a refused robots.txt was taken to allow everything
  if health.address_pause > 0 then extend_delay('@' .. health.address, now + health.address_pause) end
  state.answered_at = max(state.answered_at, health.outage[1])
  state.lost_at = max(state.lost_at, health.outage[2])
end

local function observe(site, page, health)
  apply_verdict(site, page, health)
  site.refusals, site.suspended_for, site.answered_at = health.refusals, health.suspended_for, health.answered_at
  if health.probed then clear_flags(site, PROBE) end
  if bit.band(health.flags, ANSWERED) ~= 0 and not has(site, ANSWERED) then
    call('DEL', key('fallbacks:' .. site.name))
  end
  set_flags(site, health.flags)
  site.address, site.latency, site.failure_score = health.address, health.latency, health.failure_score
  site.reason, site.ready_at = health.reason, max(site.ready_at, now + health.pause)
  site.suspended_at = health.suspended and now or health.failure_score > 0 and site.suspended_at or 0
  if health.asked > 0 then site.asked_until = max(site.asked_until, now + health.asked) end
  if health.reached and config.delay > 0 then extend_delay(authority(site.name), site.ready_at) end
  if health.cookies then
    site.cookies = site.cookies or {}
    table.insert(site.cookies, health.cookies)
    if #site.cookies > MOST_COOKIES then table.remove(site.cookies, 1) end
  end
end

local function save_robots(site, robots)
  if call('HGET', key('robots'), site.name) ~= robots.body then
    call('HSET', key('robots'), site.name, robots.body)
    reconsider_listed('forbidden:' .. site.name)
  end
  site.robots_at, site.robots_batch, site.crawl_delay = now, state.batches, robots.crawl_delay
end

local function settle_sitemap(site, url, level, again)
  if level < GIVEN and GIVEN <= (sitemap_level(site.name, url) or 0) then return end -- it is read again as a seed
  local unread = key('unread:' .. site.name)
  if not again or tonumber(call('ZINCRBY', unread, -1, url)) < 1 then
    call('ZREM', unread, url)
    call(again and 'SADD' or 'SREM', key('busy_sitemaps'), url)
    if again and not state.sitemap_retry_at then
      state.sitemap_retry_at = now + SITEMAP_RETRY_SECONDS * 2 ^ state.sitemap_retries
    end
  end
  site.unread = call('ZCARD', unread)
end

-- Returns the first page that had this body.
local function claim(digest, page_key)
  call('HSETNX', key('originals'), digest, page_key)
  return call('HGET', key('originals'), digest)
end

function on.duplicate(digest, page_key, order) call('ZADD', key('duplicates:' .. digest), order, page_key) end

function on.original(page_key, digest, original)
  local page = get_page(page_key)
  if page.state == FETCHED and visit_of(page).digest == digest then
    point_to(page, original ~= page_key and original)
  end
end

-- A page no longer has this body. If it was the original, the duplicate that was found first takes over.
function on.disclaim(digest, page_key)
  local duplicates = key('duplicates:' .. digest)
  call('ZREM', duplicates, page_key)
  if call('HGET', key('originals'), digest) ~= page_key then return end
  call('HDEL', key('originals'), digest)
  local copies = call('ZRANGE', duplicates, 0, -1)
  if not copies[1] then return end
  claim(digest, call('ZPOPMIN', duplicates)[1])
  for _, copy in ipairs(copies) do send('original', copy, digest, copies[1]) end
end

local function record_visit(page, message)
  local old, visit = visit_of(page), decode(VISIT, message.visit)
  visit.dividend_mark = has(page, VISITED) and old.dividend_mark or state.dividend
  visit.points_to, visit.worker = old.points_to, message.stored and caller.worker or old.worker
  if old.digest and old.digest ~= visit.digest then send('disclaim', old.digest, page.key) end
  if has(page, HINTED) then tally(site_name(page), message.changed and TRUE_HINT_TALLY or FALSE_HINT_TALLY, 1) end
  if has(page, VISITED) then count('revisits', 1) end
  local site = get_site(site_name(page))
  site.changes, site.watched_seconds = site.changes + message.changes, site.watched_seconds + message.watched
  page.visit, page.attempts = visit, message.attempts
  clear_flags(page, REVISIT + HINTED)
  set_flags(page, VISITED)
end

local actions = {keep = keep_queued, again = retry_with_cookies}

function actions.later(page, message)
  page.attempts = message.attempts
  postpone(page, now + message.wait)
end

function actions.defer_revisit(page, message)
  if page.state == QUEUED then push(page) else defer_revisit(page, message.wait) end
  page.attempts = message.attempts or page.attempts
end

function actions.discount(page, message)
  page.flags = page.flags % DISCOUNT_UNIT + message.discount * DISCOUNT_UNIT
  push(page)
end

function actions.exclude(page, message) exclude(page, message.reason, NO_CHECKS) end

function actions.unchanged(page, message)
  if page.state ~= FETCHED then return push(page) end -- the 304 is about a copy that has been lost
  record_visit(page, message)
  local links = links_of(page)
  load_pages(links)
  share_cash(page, links, nil, message.relays)
  revisit_assets(page)
end

function actions.visit(page, message)
  record_visit(page, message)
  set_state(page, message.state, message.reason)
  if message.state == FETCHED then set_asset(page, message.asset) end
  local digest = page.visit.digest
  local original = digest and (message.original or claim(digest, page.key))
  point_to(page, original ~= page.key and original)
  if has(page, POINTS) then send('duplicate', digest, page.key, page.order) end
  follow_links(page, message.found or NO_LINKS, message.relays)
  if config.assets then follow_assets(page, message.assets or {}) end
  if has(page, ASSET) and message.state == EXCLUDED then -- it was leased as a page, and has been needed since
    set_state(page, QUEUED)
    push(page)
  end
end

function actions.redirect(page, message)
  local page_key, url, checks = unpack(message.target)
  if closes_loop(page, page_key, message.has_cookies) then
    on.redirect(page_key, url, checks, page.key, page.depth, page.hops, false)
    local visit = visit_of(page)
    visit.etag, visit.modified = false, false -- the worker may have dropped its copy, so a 304 would not do
    message.if_loop.relays, message.if_loop.reason = message.relays, 'redirect_loop'
    return actions[message.if_loop.action](page, message.if_loop)
  end
  record_visit(page, message)
  set_state(page, REDIRECTED, message.reason)
  redirect(page, message.target, message.has_cookies, message.relays)
end

local function settle(token, lease, message)
  local site, page = free(lease, message.reached)
  state.bytes = state.bytes + message.bytes
  if message.stored then
    lease.settled = true
    call('HSET', key('loans'), token, encode(LEASE, lease))
  else
    drop_lease(token)
  end
  if lease.kind == ADDRESS_LEASE then
    set_flags(site, RESOLVED)
    site.address = message.address or site.address
    return
  end
  if message.robots then save_robots(site, message.robots) end
  if lease.kind == SITEMAP_LEASE and not message.unreachable then
    settle_sitemap(site, message.url, message.level, message.again)
  end
  if message.root then add_root(message.root) end
  for _, sitemap in ipairs(message.sitemaps) do
    table.insert(sitemap, lease.kind == SITEMAP_LEASE or has_site(site.name, NO_CHECKS)) -- `anywhere`
    send(unpack(sitemap))
  end
  for name, amount in pairs(message.dropped) do count('dropped:' .. name, amount) end
  if message.health then observe(site, page, message.health) else cancel_delay(site, lease) end
  if not message.health and not page and lease.kind ~= SITEMAP_LEASE then clear_flags(site, PROBE) end
  if not message.health and lease.kind == ROBOTS_LEASE then
    site.refused, site.unread = {state.run, message.reason}, 0
  end
  learn(site, message)
  if page then
    actions[message.action](page, message)
    choose_role(page)
  end
  if message.unreachable and not has(site, ANSWERED) then fall_back_to_http(site, message.relays) end
end

function ops.settle(messages)
  local settled = {}
  for at, message in ipairs(messages) do
    local lease = get_lease(message.token)
    settled[at] = lease and not lease.settled
    if settled[at] then settle(message.token, lease, message) end
  end
  state.version = state.version + 1
  return settled
end

function ops.forget(cursor, worker)
  local found, lost = call('HSCAN', key('visits'), cursor, 'COUNT', STEPS), 0
  for at = 1, #found[2], 2 do
    local page = decode(VISIT, found[2][at + 1]).worker == worker and get_page(found[2][at])
    if page and page.reason ~= 'deleted' then
      requeue_lost(page)
      lost = lost + 1
    end
  end
  return {found[1], lost}
end
