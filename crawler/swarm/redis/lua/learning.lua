-- What has been learned of each site: a snapshot of its model, and the list of events since then. Workers
-- apply the events in order and make every decision (frontier/learning); these are only bytes here.

local function snapshot_events(name) return tonumber(call('HGET', key('model_events'), name)) or 0 end

local function save_model(name, events, model)
  local base = snapshot_events(name)
  if events <= base then return end
  call('LTRIM', key('events:' .. name), events - base, -1)
  call('HSET', key('models'), name, model)
  call('HSET', key('model_events'), name, events)
end

-- Each request is a site, how many of its events the worker has applied, and perhaps its model to save.
function ops.catch_up(requests)
  local answers = {}
  for at, request in ipairs(requests) do
    local name, applied, model = unpack(request)
    local base, list = snapshot_events(name), key('events:' .. name)
    -- A worker is ahead if Redis has lost its latest writes.
    local in_step = applied >= base and applied <= base + call('LLEN', list)
    local snapshot = not in_step and (call('HGET', key('models'), name) or '')
    answers[at] = {name, snapshot, base, call('LRANGE', list, in_step and applied - base or 0, -1)}
    if model and in_step then save_model(name, applied, model) end
  end
  return answers
end

-- The URLs that led to a page on its own site, nearest first.
local function referrers_of(page)
  local urls, name = {}, site_name(page)
  while #urls < CREDITED_REFERRERS and page.referrer ~= NO_KEY and is_local(page.referrer) do
    page = get_page(page.referrer)
    if not page or site_name(page) ~= name then break end
    urls[#urls + 1] = page.url
  end
  return urls
end

local function learn(site, message)
  if message.event then call('RPUSH', key('events:' .. site.name), message.event) end
  if message.revives then reconsider_listed('forbidden:' .. site.name) end
end

function ops.reconsider(names)
  for _, name in ipairs(names) do reconsider_listed('forbidden:' .. name) end
  state.version = state.version + 1
end
