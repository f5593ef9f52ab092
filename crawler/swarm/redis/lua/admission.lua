-- Whether a URL may be queued, as in frontier/discovery.py. A worker sends the `checks` that depend on
-- the URL alone (worker/url_checks.py). Whatever depends on shared state is decided here.

local NO_CHECKS = {}

local roots = {}

local function has_root(root)
  if roots[root] == nil then roots[root] = call('SISMEMBER', key('roots'), root) == 1 end
  return roots[root]
end

local function has_site(name, checks)
  if config.scope == 'web' then return true end
  if config.scope ~= 'domain' then return has_root('h ' .. host_key(name)) end
  if checks.domain then return has_root('d ' .. checks.domain) end
  local host = authority(name):match('^%[(.*)%]') or authority(name):match('^[^:]*')
  while host and not has_root('d ' .. host) do host = host:match('%.(.*)') end
  return host ~= nil
end

local function in_scope(page, checks)
  local name = site_name(page)
  if not has_site(name, checks) then return false end
  if config.scope ~= 'prefix' then return true end
  local path, start = page.url:sub(#name + 1):match('^[^?]*') .. '/', 'p ' .. host_key(name)
  for at in path:gmatch('()/') do
    if has_root(start .. path:sub(1, at)) then return true end
  end
  return false
end

local function scope_rule(page, checks)
  if has(page, SEED) then return nil end
  if not in_scope(page, checks) then return 'scope' end
  if checks.rule == 'allow' and page.depth == 0 then return checks.rule_from_seed end
  return checks.rule
end

-- Of the scope, only `deny` and the trap rules hold for an asset.
local function barring_rule(page, checks)
  if not has(page, ASSET) then return scope_rule(page, checks) end
  if checks.rule == 'allow' then return checks.rule_from_seed end
  return checks.rule
end

local function limit(page)
  if has(page, ASSET) then return not config.assets and 'assets' or page.hops > MOST_ASSET_HOPS and 'asset_chain' end
  if page.depth > config.max_depth then return 'max_depth' end
  if page.hops > config.max_redirects then return 'redirect_chain' end
  return is_full(get_site(site_name(page))) and 'max_site_pages' or nil
end

-- An excluded page is listed under its host or site, so that a seed, robots.txt or a revival can readmit it.
local function exclude(page, rule, checks)
  dequeue(page)
  set_state(page, EXCLUDED, rule)
  if BARRING_RULES[rule] then set_flags(page, BARRED) end
  if rule == 'scope' then
    call('APPEND', key('outside:' .. (checks.domain or host_key(site_name(page)))), page.key)
  elseif LISTED_RULES[rule] then
    call('APPEND', key('forbidden:' .. site_name(page)), page.key)
  end
end

local function reconsider_listed(list)
  local entries = {}
  for _, page_key in ipairs(split_keys(call('GETDEL', key(list)))) do append(entries, 0, page_key) end
  in_batches('ZADD', key('postponed'), entries, 'NX')
end

local function add_root(root)
  local host, prefix, domain = unpack(root)
  if call('SADD', key('roots'), 'p ' .. host .. prefix, 'h ' .. host, 'd ' .. domain) > 0 then
    roots = {}
    reconsider_listed('outside:' .. (config.scope == 'domain' and domain or host))
  end
end

local function admit(page, checks, rule, starting_cash)
  if not rule then mint(page, starting_cash) end
  page.given_rank, rule = checks.rank, rule or limit(page)
  if rule then exclude(page, rule, checks) else push(page) end
end

local function bring_nearer(page, depth, referrer)
  page.depth, page.referrer = depth, referrer
  move(page)
  if (page.entering or has(page, IN_QUEUE)) and not has(page, VISITED) then return end
  if page.state ~= EXCLUDED or depth == 0 or page.reason == 'max_depth' then postpone(page) end
end

function on.nearer(page_key, depth, referrer)
  local page = get_page(page_key)
  if page and page.depth > depth then bring_nearer(page, depth, referrer) end
end

local function readmit(page, checks)
  local starts = has(page, BARRED) and page.cash == 0 and not has(page, ASSET)
  if not has(page, ASSET) then clear_flags(page, BARRED) end
  page.flags = page.flags % DISCOUNT_UNIT
  set_state(page, QUEUED)
  admit(page, checks, barring_rule(page, checks), starts and UNIT or 0)
end

local function needs_review(page)
  if has(page, LEASED) then return false end
  return page.state == QUEUED or page.state == EXCLUDED and REVERSIBLE[page.reason]
end

local function pass_depth_on(page)
  local depth, links = page.depth + (page.state == REDIRECTED and 0 or 1), links_of(page)
  load_pages(links)
  for _, page_key in ipairs(links) do send('nearer', page_key, depth, page.key) end
end

-- Requeues the postponed pages that are due. Returns those that a worker must check first.
local function take_due()
  local due, wanted = due_in('postponed', now, STEPS / 2), {}
  load_pages(due)
  for _, page_key in ipairs(due) do
    local page = pages[page_key]
    if needs_review(page) then
      wanted[#wanted + 1] = page_bytes(page)
    else
      call('ZREM', key('postponed'), page_key)
      if has(page, REVISIT) then push(page) end
      pass_depth_on(page)
    end
  end
  return wanted
end

function on.review(page_key, checks)
  local page, due = get_page(page_key), score_of('postponed', page_key)
  if not (due and due <= now and needs_review(page)) then return end
  call('ZREM', key('postponed'), page_key)
  page.reviewed = true
  if page.state == EXCLUDED then readmit(page, checks)
  else admit(page, checks, barring_rule(page, checks), 0) end
  if has(page, VISITED) then pass_depth_on(page) end
end
