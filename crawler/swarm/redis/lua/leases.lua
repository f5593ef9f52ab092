-- Ending a lease, and what becomes of its page when there is no outcome.

local function get_lease(token)
  local raw = call('HGET', key('loans'), token)
  return raw and decode(LEASE, raw)
end

local function drop_lease(token)
  call('HDEL', key('loans'), token)
  call('ZREM', key('leases'), token)
  state.version = state.version + 1
end

local function weight_of(kind) return kind == PAGE_LEASE and 1 or config.concurrency end

local function free(lease, counts)
  local site, page = get_site(lease.site), lease.page and get_page(lease.page)
  site.load, to_schedule[site.name] = site.load - lease.weight, true
  if page then
    clear_flags(page, LEASED)
    touch(page)
    state.out = state.out - 1
    if not counts and lease.run == state.run and not lease.asset then state.spent = state.spent - 1 end
  end
  return site, page
end

-- Nothing was sent, so the next request need not wait.
local function cancel_delay(site, lease)
  if site.ready_at == lease.site_free_at then site.ready_at = lease.at end
  local ends = {[authority(site.name)] = lease.site_free_at, [lease.address_key or ''] = lease.address_free_at}
  for shared, moment in pairs(ends) do
    if free_at(shared) == moment then
      call('ZREM', key('opens'), shared)
      call('ZADD', key('waiting'), 'XX', 0, shared)
    end
  end
end

-- Restarts the site's delay, since the lease's request may have been sent only just now.
local function restart_delay(site)
  site.ready_at = max(site.ready_at, now + site_delay(site))
  if config.delay > 0 then extend_delay(authority(site.name), site.ready_at) end
end

local function keep_queued(page)
  if page.state == QUEUED or has(page, REVISIT) then push(page) end
end

-- The copy is gone, so the page must be fetched again, whole.
local function requeue_lost(page)
  local visit = visit_of(page)
  visit.worker, visit.etag, visit.modified = 0, false, false
  point_to(page, nil)
  dequeue(page)
  clear_flags(page, REVISIT + HINTED)
  page.attempts = 0
  set_state(page, QUEUED)
  push(page)
end

local function reclaim(token, lease)
  drop_lease(token)
  if lease.settled then
    local page = get_page(lease.page)
    if visit_of(page).worker == lease.worker then requeue_lost(page) end
    return
  end
  local site, page = free(lease, false)
  restart_delay(site)
  if page then keep_queued(page) end
end

function ops.release(releases)
  for _, release in ipairs(releases) do
    local token, address_free_at = unpack(release)
    local lease = get_lease(token)
    if lease and not lease.settled then
      drop_lease(token)
      local site, page = free(lease, false)
      if page then keep_queued(page) end
      if address_free_at then -- another partition has just used its address
        cancel_delay(site, lease)
        extend_delay(lease.address_key, address_free_at)
      else
        restart_delay(site)
      end
    end
  end
end

function ops.confirm(tokens)
  for _, token in ipairs(tokens) do
    local lease = get_lease(token)
    if lease and lease.settled then drop_lease(token) end
  end
end

local function defer_revisit(page, wait)
  dequeue(page)
  page.attempts = 0
  if wait then postpone(page, now + wait) else clear_flags(page, REVISIT) end
end
