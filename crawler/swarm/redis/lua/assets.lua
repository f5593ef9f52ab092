-- Assets, as in frontier/assets.py. A visit's `role` is what its media type allows the URL to be.

local function set_asset(page, is_asset)
  if has(page, ASSET) == is_asset then return end
  tally_page(page, -1)
  if is_asset then set_flags(page, ASSET) else clear_flags(page, ASSET + BARRED) end
  tally_page(page, 1)
  touch(page)
end

local function make_page(page)
  dequeue(page)
  set_asset(page, false)
  clear_flags(page, REVISIT)
  page.rank, page.hops = 0, 0
  if page.state == QUEUED then push(page) end
end

-- An asset that is also linked becomes a page, if it proves to be HTML or of the crawl's types.
local function choose_role(page)
  if not has(page, ASSET) or has(page, BARRED) then return end
  if page.state == REDIRECTED then return send('linked', visit_of(page).points_to, NO_CHECKS) end
  if page.state ~= FETCHED or page.depth > config.max_depth or visit_of(page).role == ONLY_ASSET then return end
  if page.visit.role == HTML_ROLE then set_state(page, QUEUED) end
  make_page(page)
end

function on.linked(page_key, checks)
  local page = get_page(page_key)
  if not (page and has(page, ASSET) and has(page, BARRED)) or scope_rule(page, checks) then return end
  clear_flags(page, BARRED)
  mint(page, UNIT)
  choose_role(page)
end

local function may_become_asset(page)
  if has(page, VISITED) and (visit_of(page).digest or page.visit.role == HTML_ROLE) then return false end
  if page.state == QUEUED then return not has(page, SEED) end
  return page.state == EXCLUDED and PAGE_RULES[page.reason]
end

-- Once in a refresh, and once a shortest interval in a continuous crawl.
local function is_due(page)
  local asked_at = max(visit_of(page).last_visit, tonumber(call('HGET', key('asked'), page.key)) or 0)
  if config.mode == 'refresh' then return asked_at < state.batch_started end
  return config.mode == 'continuous' and math.abs(now - asked_at) >= config.shortest
end

local function note_queued(page)
  if config.mode ~= 'discover' then call('HSET', key('asked'), page.key, string.format('%.17g', now)) end
end

function on.wait(page_key, seconds)
  local site = get_site(site_name(get_page(page_key)))
  site.ready_at, to_schedule[site.name] = max(site.ready_at, now + seconds), true
end

local function keep_pace(asset, source, source_site)
  local site = get_site(site_name(asset))
  if site.name == source_site or site.queued <= ASSET_BACKLOG or site.failure_score > 0 then return end
  local behind = call('ZCOUNT', key('queue:' .. site.name), ASSET_RANK, '+inf') - ASSET_BACKLOG
  local seconds = behind * max(site_delay(site), site.latency / config.concurrency)
  if seconds > 0 then send('wait', source, min(seconds, LONGEST_ASSET_WAIT)) end
end

-- `source` is the key, site, depth and hops of what needs it. A known URL may come without `url`.
function on.need(page_key, url, checks, source)
  local page, source_key, source_site, depth, hops = get_page(page_key), unpack(source)
  local is_new = not page
  if is_new and not url then return end
  if is_new then
    page = add_page(page_key, url, min(depth + 1, 0xFFFF), source_key)
    set_flags(page, BARRED)
  end
  local is_asset = has(page, ASSET)
  if not is_asset and page.state == REDIRECTED and hops < MOST_ASSET_HOPS then
    return send('need', visit_of(page).points_to, false, NO_CHECKS, {source_key, source_site, depth, hops + 1})
  elseif not is_asset and may_become_asset(page) or page.reason == 'asset_chain' and hops < page.hops then
    set_asset(page, true)
    set_state(page, QUEUED)
    page.hops = hops
    note_queued(page)
    admit(page, checks, barring_rule(page, checks), 0)
  elseif is_asset and page.state ~= QUEUED and page.state ~= EXCLUDED and not has(page, REVISIT) and is_due(page) then
    set_flags(page, REVISIT)
    note_queued(page)
    push(page)
  end
  if has(page, ASSET) and page.state == QUEUED then keep_pace(page, source_key, source_site) end
end

local function as_source(page)
  return {page.key, site_name(page), page.depth, has(page, ASSET) and page.hops + 1 or 0}
end

local function follow_assets(page, assets)
  local page_keys = {}
  for at, asset in ipairs(assets) do
    page_keys[at] = asset[1]
    send('need', asset[1], asset[2], asset[3], as_source(page))
  end
  if #assets == 0 then call('HDEL', key('assets'), page.key)
  else call('HSET', key('assets'), page.key, table.concat(page_keys)) end
end

local function revisit_assets(page)
  for _, page_key in ipairs(config.assets and split_keys(call('HGET', key('assets'), page.key)) or {}) do
    send('need', page_key, false, NO_CHECKS, as_source(page))
  end
end

-- When the next asset can be leased, for a run that has spent its budget and only completes its pages.
local function next_asset_at()
  local first = math.huge
  for _, name in ipairs(call('SMEMBERS', key('asset_sites'))) do
    local site = get_site(name)
    if call('ZCOUNT', key('queue:' .. name), ASSET_RANK, '+inf') == 0 then call('SREM', key('asset_sites'), name)
    elseif not is_suspended(site) and not steered(host_key(name))[2] then first = min(first, ready_at(site)) end
  end
  local retries = call('ZRANGE', key('postponed'), 0, STEPS, 'WITHSCORES')
  for at = 1, #retries, 2 do
    if has(get_page(retries[at]), ASSET) then first = min(first, tonumber(retries[at + 1])) end
  end
  return first < math.huge and first
end
