-- Ending a lease. The worker has judged the outcome (verdicts.py), and a verdict counts only while its
-- lease exists. A page's lease lasts until the worker confirms that its copy is on the disk.

local MOST_COOKIES = 3
local NO_LINKS = {keys = {}, news = {}, barred = {}}

local function get_loan(token)
  local raw = call('HGET', key('loans'), token)
  return raw and decode(LOAN, raw)
end

local function drop_loan(token)
  call('HDEL', key('loans'), token)
  call('ZREM', key('leases'), token)
  state.version = state.version + 1
end

local function weight_of(kind) return kind == PAGE_LEASE and 1 or config.concurrency end

local function free(loan, counts)
  local site, page = get_site(loan.site), loan.page and get_page(loan.page)
  site.load, to_schedule[site.name] = site.load - loan.weight, true
  if page then
    lower(page, LEASED)
    touch(page)
    state.out = state.out - 1
    if not counts and loan.run == state.run then state.spent = state.spent - 1 end
  end
  return site, page
end

-- Nothing was sent, so the next request need not wait.
local function take_back_delay(site, loan)
  if site.ready_at == loan.site_opens then site.ready_at = loan.at end
  for gate, moment in pairs({[authority(site.name)] = loan.site_opens, [loan.gate or ''] = loan.gate_opens}) do
    if opens_at(gate) == moment then
      call('ZREM', key('opens'), gate)
      call('ZADD', key('waiting'), 'XX', 0, gate)
    end
  end
end

-- The lease's request may have gone out only just now.
local function wait_again(site)
  site.ready_at = max(site.ready_at, now + site_delay(site))
  if config.delay > 0 then close_gate(authority(site.name), site.ready_at) end
end

local function keep_queued(page)
  if page.state == QUEUED or has(page, REVISIT) then push(page) end
end

-- The copy is gone, so the page must be fetched again, whole.
local function lose(page)
  local visit = visit_of(page)
  visit.worker, visit.etag, visit.modified = 0, false, false
  point_to(page, nil)
  dequeue(page)
  lower(page, REVISIT + HINTED)
  page.attempts = 0
  set_state(page, QUEUED)
  push(page)
end

local function take_back(token, loan)
  drop_loan(token)
  if loan.settled then
    local page = get_page(loan.page)
    if visit_of(page).worker == loan.worker then lose(page) end
    return
  end
  local site, page = free(loan, false)
  wait_again(site)
  if page then keep_queued(page) end
end

function ops.release(releases)
  for _, release in ipairs(releases) do
    local token, gate_opens = unpack(release)
    local loan = get_loan(token)
    if loan and not loan.settled then
      drop_loan(token)
      local site, page = free(loan, false)
      if page then keep_queued(page) end
      if gate_opens then -- another partition has just used its address
        take_back_delay(site, loan)
        close_gate(loan.gate, gate_opens)
      else
        wait_again(site)
      end
    end
  end
end

function ops.confirm(tokens)
  for _, token in ipairs(tokens) do
    local loan = get_loan(token)
    if loan and loan.settled then drop_loan(token) end
  end
end

local function observe(site, health)
  if bit.band(health.flags, ANSWERED) ~= 0 and not has(site, ANSWERED) then
    call('DEL', key('fallbacks:' .. site.name))
  end
  raise(site, health.flags)
  site.address, site.latency, site.failure_score = health.address, health.latency, health.trouble
  site.reason, site.ready_at = health.reason, max(site.ready_at, now + health.pause)
  site.suspended_at = health.aside and now or health.trouble > 0 and site.suspended_at or 0
  if health.asked > 0 then site.asked_until = max(site.asked_until, now + health.asked) end
  if health.reached and config.delay > 0 then close_gate(authority(site.name), site.ready_at) end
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

local function settle_sitemap(site, url, again)
  local unread = key('unread:' .. site.name)
  if not again or tonumber(call('ZINCRBY', unread, -1, url)) < 1 then call('ZREM', unread, url) end
  site.unread = call('ZCARD', unread)
end

local function put_off(page, wait)
  dequeue(page)
  page.attempts = 0
  if wait then postpone(page, now + wait) else lower(page, REVISIT) end
end

-- Returns the first page that had this body.
local function claim(digest, page_key)
  call('HSETNX', key('originals'), digest, page_key)
  return call('HGET', key('originals'), digest)
end

function on.duplicate(digest, page_key, order) call('ZADD', key('duplicates:' .. digest), order, page_key) end

function on.original(page_key, digest, original)
  local page = get_page(page_key)
  if page.state == FETCHED and visit_of(page).digest == digest then point_to(page, original ~= page_key and original) end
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

local function record_visit(page, verdict)
  local old, visit = visit_of(page), decode(VISIT, verdict.visit)
  visit.dividend_mark = has(page, VISITED) and old.dividend_mark or state.dividend
  visit.points_to, visit.worker = old.points_to, verdict.stored and caller.worker or old.worker
  if old.digest and old.digest ~= visit.digest then send('disclaim', old.digest, page.key) end
  if has(page, HINTED) then tally(site_name(page), verdict.changed and TRUE_HINT_TALLY or FALSE_HINT_TALLY, 1) end
  if has(page, VISITED) then count('revisits', 1) end
  local site = get_site(site_name(page))
  site.changes, site.watched_seconds = site.changes + verdict.changes, site.watched_seconds + verdict.watched
  page.visit, page.attempts = visit, verdict.attempts
  lower(page, REVISIT + HINTED)
  raise(page, VISITED)
end

local fates = {keep = keep_queued, again = retry_with_cookies}

function fates.later(page, verdict)
  page.attempts = verdict.attempts
  postpone(page, now + verdict.wait)
end

function fates.put_off(page, verdict)
  if page.state == QUEUED then push(page) else put_off(page, verdict.wait) end
end

function fates.exclude(page, verdict) exclude(page, verdict.reason, NO_FACTS) end

function fates.unchanged(page, verdict)
  if page.state ~= FETCHED then return push(page) end -- the copy that the 304 vouches for has been lost
  record_visit(page, verdict)
  local links = links_of(page)
  load_pages(links)
  share_cash(page, links, nil, verdict.relays)
end

function fates.visit(page, verdict)
  record_visit(page, verdict)
  set_state(page, verdict.state, verdict.reason)
  local digest = page.visit.digest
  local original = digest and (verdict.original or claim(digest, page.key))
  point_to(page, original ~= page.key and original)
  if has(page, POINTS) then send('duplicate', digest, page.key, page.order) end
  follow_links(page, verdict.found or NO_LINKS, verdict.relays)
end

function fates.redirect(page, verdict)
  local page_key, url, facts = unpack(verdict.target)
  if closes_loop(page, page_key, verdict.has_cookies) then
    on.redirect(page_key, url, facts, page.key, page.depth, page.hops, false)
    local visit = visit_of(page)
    visit.etag, visit.modified = false, false -- the worker may have dropped its copy, so a 304 would not do
    verdict.if_loop.relays, verdict.if_loop.reason = verdict.relays, 'redirect_loop'
    return fates[verdict.if_loop.fate](page, verdict.if_loop)
  end
  record_visit(page, verdict)
  set_state(page, REDIRECTED, verdict.reason)
  redirect(page, verdict.target, verdict.has_cookies, verdict.relays)
end

local function settle(token, loan, verdict)
  local site, page = free(loan, verdict.reached)
  state.bytes = state.bytes + verdict.bytes
  if verdict.stored then
    loan.settled = true
    call('HSET', key('loans'), token, encode(LOAN, loan))
  else
    drop_loan(token)
  end
  if loan.kind == ADDRESS_LEASE then
    raise(site, RESOLVED)
    site.address = verdict.address or site.address
    return
  end
  if verdict.robots then save_robots(site, verdict.robots) end
  if loan.kind == SITEMAP_LEASE then settle_sitemap(site, verdict.url, verdict.again) end
  for _, message in ipairs(verdict.messages) do send(unpack(message)) end
  for name, amount in pairs(verdict.dropped) do count('dropped:' .. name, amount) end
  if verdict.health then observe(site, verdict.health) else take_back_delay(site, loan) end
  if not verdict.health and loan.kind == ROBOTS_LEASE then
    site.refused, site.unread = {state.run, verdict.reason}, 0
  end
  if page then fates[verdict.fate](page, verdict) end
  if verdict.unreachable and not has(site, ANSWERED) then fall_back_to_http(site, verdict.relays) end
end

function ops.settle(verdicts)
  local settled = {}
  for at, verdict in ipairs(verdicts) do
    local loan = get_loan(verdict.token)
    settled[at] = loan and not loan.settled
    if settled[at] then settle(verdict.token, loan, verdict) end
  end
  state.version = state.version + 1
  return settled
end

function ops.forget(cursor, worker)
  local found, lost = call('HSCAN', key('visits'), cursor, 'COUNT', STEPS), 0
  for at = 1, #found[2], 2 do
    local page = decode(VISIT, found[2][at + 1]).worker == worker and get_page(found[2][at])
    if page and page.reason ~= 'deleted' then
      lose(page)
      lost = lost + 1
    end
  end
  return {found[1], lost}
end
