-- Page records and each site's page queue, the frontier's lower level. A page has an entry in its site's
-- queue exactly when its IN_QUEUE flag is set, at the rank in its record.

local BEST_KEPT = 100

local pages, changed, moved = {}, {}, {}
local is_only_partition = caller.partitions == 1

local function partition_of(page_key) return page_key:byte() % caller.partitions end
local function is_local(page_key) return is_only_partition or partition_of(page_key) == caller.partition end

-- This runs for nearly every link. With more than sixteen fields, the table would cost twice as much.
local function read_page(page_key, raw)
  if not raw then return false end
  local cash, history, page_state, flags, depth, rank, hops, attempts, order, referrer, reason, at =
    struct.unpack(PAGE_FORMAT, raw)
  return {
    key = page_key, cash = cash, history = history, state = page_state, flags = flags, depth = depth,
    rank = rank, hops = hops, attempts = attempts, order = order, referrer = referrer, reason = reason,
    url = raw:sub(at), changed = false, moved = false,
  }
end

local function page_bytes(p)
  return struct.pack(
    PAGE_FORMAT .. 'c0', p.cash, p.history, p.state, p.flags, p.depth, p.rank, p.hops, p.attempts, p.order,
    p.referrer, p.reason, p.url
  )
end

local function load_pages(page_keys)
  local missing = {}
  for _, page_key in ipairs(page_keys) do
    if pages[page_key] == nil and is_local(page_key) then missing[#missing + 1] = page_key end
  end
  for from = 1, #missing, 1000 do
    local found = call('HMGET', key('pages'), unpack(missing, from, min(from + 999, #missing)))
    for at, raw in ipairs(found) do pages[missing[from + at - 1]] = read_page(missing[from + at - 1], raw) end
  end
end

local function get_page(page_key)
  if pages[page_key] == nil then pages[page_key] = read_page(page_key, call('HGET', key('pages'), page_key)) end
  return pages[page_key]
end

local function touch(page)
  if not page.changed then page.changed, changed[#changed + 1] = true, page end
end

-- Marks a page whose rank may have changed.
local function move(page)
  if not page.changed then page.changed, changed[#changed + 1] = true, page end
  if not page.moved then page.moved, moved[#moved + 1] = true, page end
end

local function visit_of(page)
  page.visit = page.visit or decode(VISIT, call('HGET', key('visits'), page.key))
  return page.visit
end

local function site_name(page) return site_of(page.url) end

local function tally_page(page, step)
  local name, site = STATE_NAMES[page.state + 1], get_site(site_name(page))
  if page.state == QUEUED or not has(page, ASSET) then site[name] = site[name] + step end
  if has(page, ASSET) then name = 'asset ' .. name end
  count(page.reason == '' and name or name .. ':' .. page.reason, step)
end

local function set_state(page, page_state, reason)
  tally_page(page, -1)
  page.state, page.reason = page_state, reason or ''
  tally_page(page, 1)
  touch(page)
end

local function add_page(page_key, url, depth, referrer)
  state.found = state.found + 1
  local page = {
    key = page_key, cash = 0, history = 0, state = QUEUED, flags = 0, depth = depth, rank = 0, hops = 0,
    attempts = 0, order = state.found, referrer = referrer, reason = '', url = url,
  }
  pages[page_key] = page
  tally_page(page, 1)
  touch(page)
  return page
end

local function entry_of(page) return struct.pack('>I4', 0xFFFFFFFF - page.order) .. page.key end
local function importance(page) return page.history + page.cash / UNIT end
local function importance_scale() return tonumber(call('HGET', key('importance'), 'scale')) or 1 end

local function push(page)
  if has(page, LEASED) then return end
  page.entering = not has(page, IN_QUEUE)
  move(page)
end

local function dequeue(page)
  page.entering = false
  if has(page, IN_QUEUE) then
    clear_flags(page, IN_QUEUE)
    call('ZREM', key('queue:' .. site_name(page)), entry_of(page))
    to_schedule[site_name(page)] = true
  end
  touch(page)
end

local function postpone(page, moment) call('ZADD', key('postponed'), 'GT', moment or 0, page.key) end

local function cash_rank(cash)
  local _, bits = math.frexp(cash)
  local shift = bits - PRECISION_BITS
  return shift <= 0 and cash or shift * 2 ^ (PRECISION_BITS - 1) + floor(cash / 2 ^ shift)
end

local function rank_of(page)
  if has(page, ASSET) then
    call('SADD', key('asset_sites'), site_name(page))
    return ASSET_RANK
  end
  if page.state ~= QUEUED then return page.given_rank or max(page.rank, REVISIT_RANK) end
  local order, rank = config.order, nil
  -- A page whose copy was lost is ranked with its history, so it is fetched again as early as before.
  local history = page.attempts == 0 and floor(page.history * UNIT) or 0
  if order == 'opic' then rank = cash_rank(floor((page.cash + history) / 2 ^ floor(page.flags / DISCOUNT_UNIT)))
  elseif order == 'bfs' then rank = FOUND_RANK - 1 - page.depth
  elseif order == 'dfs' then rank = min(page.order, FOUND_RANK - 1)
  else rank = page.given_rank or page.rank % FOUND_RANK end
  -- Only a worker can rank by URL, and a revisit has overwritten that rank.
  local overwritten = order == 'location' and page.rank >= REVISIT_RANK
  if (order == 'custom' or overwritten) and not page.reviewed then postpone(page) end
  local found = state.batch and (page.order > state.batch or has(page, VISITED) or page.rank >= FOUND_RANK)
  return found and rank + FOUND_RANK or rank
end

local function flush_queues()
  local entries, best = {}, {}
  for _, page in ipairs(moved) do
    page.moved = false
    local rank = (page.entering or has(page, IN_QUEUE)) and rank_of(page)
    if rank and (page.entering or rank ~= page.rank) then
      local name, entry = site_name(page), entry_of(page)
      local may_wake_site = page.entering and get_site(name).lane ~= 'ready'
      if may_wake_site or not page.entering and rank < page.rank then to_schedule[name] = true end
      set_flags(page, IN_QUEUE)
      page.rank, page.entering = rank, false
      entries[name] = entries[name] or {}
      append(entries[name], rank, entry)
      best[name] = max(best[name] or 0, sort_key(rank, entry))
    end
  end
  moved = {}
  for name, list in pairs(entries) do
    in_batches('ZADD', key('queue:' .. name), list)
    -- A revisit's higher rank must not hide a site's new pages.
    if config.mode == 'continuous' then to_schedule[name] = true end
    if not to_schedule[name] then call('ZADD', key('ready'), 'XX', 'GT', best[name], name) end
  end
  for name in pairs(to_schedule) do schedule(get_site(name)) end
end

local site_gains = {}
local function count_importance(page, cash)
  local name = site_name(page)
  site_gains[name] = (site_gains[name] or 0) + cash
end

-- The best pages are kept as they change, so that the console never has to read every record.
local function note_best(best)
  for name, cash in pairs(site_gains) do call('ZINCRBY', key('best_sites'), floor(cash), name) end
  in_batches('ZADD', key('best'), best)
  if #best > 0 and call('ZCARD', key('best')) > 2 * BEST_KEPT then
    call('ZREMRANGEBYRANK', key('best'), 0, -BEST_KEPT - 1)
    state.least_best = lowest('best')
  end
end

local function save_pages()
  local records, visits, best = {}, {}, {}
  for _, page in ipairs(changed) do
    append(records, page.key, page_bytes(page))
    if page.visit and has(page, VISITED) then append(visits, page.key, encode(VISIT, page.visit)) end
    local worth = page.state == FETCHED and page.history * UNIT + page.cash or 0
    if worth > state.least_best and bit.band(page.flags, POINTS + ASSET) == 0 then append(best, floor(worth), page.key) end
  end
  in_batches('HSET', key('pages'), records)
  in_batches('HSET', key('visits'), visits)
  note_best(best)
end

local function split_keys(joined)
  local page_keys = {}
  for at = 1, #(joined or ''), KEY_SIZE do page_keys[#page_keys + 1] = joined:sub(at, at + KEY_SIZE - 1) end
  return page_keys
end

local function links_of(page) return split_keys(call('HGET', key('links'), page.key)) end

local function set_links(page, page_keys)
  if #page_keys == 0 then call('HDEL', key('links'), page.key)
  else call('HSET', key('links'), page.key, table.concat(page_keys)) end
end
