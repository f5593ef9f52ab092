-- The ways in which a URL arrives: as a seed, in a sitemap, as a link, or at the end of a redirect.

local function seed_root(page, checks)
  return not (page and page.state == FETCHED) and checks.first_root or checks.root
end

-- `order` keeps seeds of different partitions in the order in which they were given.
function on.seed(page_key, url, checks, site_flags, fallback, order)
  local page, site = get_page(page_key), get_site(site_of(url))
  set_flags(site, site_flags)
  site.refused = false
  add_root(seed_root(page, checks))
  if not page then
    state.found = max(state.found, order or 0)
    page = add_page(page_key, url, 0, NO_KEY)
    set_flags(page, SEED)
    mint(page, config.damping == 1 and UNIT or SEED_CASH)
    page.given_rank = checks.rank
    push(page)
    if fallback then on.fallback(page_key, fallback) end
  elseif not has(page, SEED) or page.reason == 'deleted' then
    set_flags(page, SEED)
    if page.reason == 'deleted' then set_state(page, QUEUED) end
    bring_nearer(page, 0, NO_KEY)
    on.linked(page_key, checks)
    if has(page, ASSET) and page.state == QUEUED then make_page(page) end
  end
end

-- Records the http:// seed to add if the site of a seed without a scheme never answers over https.
function on.fallback(page_key, seed)
  local site = get_site(site_name(get_page(page_key)))
  if not has(site, ANSWERED) then call('HSET', key('fallbacks:' .. site.name), page_key, pack(seed)) end
end

local function mark(page, rank)
  set_flags(page, REVISIT)
  page.given_rank = REVISIT_RANK + floor(rank)
  push(page)
end

local function hint(page, lastmod)
  if page.state ~= FETCHED and page.state ~= GONE then return end
  local last_visit, name = visit_of(page).last_visit, site_name(page)
  if lastmod <= last_visit then return end
  if tally(name, FALSE_HINT_TALLY, 0) > FALSE_HINTS + 10 * tally(name, TRUE_HINT_TALLY, 0) then return end
  set_flags(page, HINTED)
  touch(page)
  if state.batch and last_visit < state.batch_started then
    local octaves = math.log(max(importance(page) * importance_scale(), 1e-30)) / math.log(2)
    mark(page, octaves * STEPS_AN_OCTAVE + HINTED_RANK)
  end
end

-- A page of a sitemap that was given as a seed comes with a `prefix` of its own.
function on.listed(page_key, url, checks, lastmod, fits, prefix)
  local rule = not in_scope({url = url}, checks) and 'scope' or checks.rule
  local lacks_prefix = rule == 'scope' and fits and has_site(site_of(url), checks)
  if rule and not lacks_prefix then return count('dropped:' .. rule, 1) end
  local page = get_page(page_key)
  if lacks_prefix and prefix then
    call('SADD', key('roots'), 'p ' .. host_key(site_of(url)) .. prefix)
    roots, rule = {}, checks.rule
    if page and page.state == EXCLUDED then postpone(page) end
  end
  if not page then return admit(add_page(page_key, url, 1, NO_KEY), checks, rule, UNIT) end
  if page.depth > 1 then bring_nearer(page, 1, NO_KEY) end
  on.linked(page_key, checks)
  if lastmod then hint(page, lastmod) end
end

-- The tries that a sitemap has left, plus a fraction that keeps sitemaps in their order of discovery.
local function unread_score(position) return config.retries + 1 + position / 2 ^ 16 end

local function sitemap_level(name, url) return tonumber(call('HGET', key('sitemaps:' .. name), url)) end

function on.sitemap(_, url, checks, level, anywhere)
  local name = site_of(url)
  if not (anywhere or has_site(name, checks)) then return end
  local old = sitemap_level(name, url)
  if old and not (old < GIVEN and GIVEN <= level) then return end
  local known = call('HLEN', key('sitemaps:' .. name))
  if level % GIVEN > MAX_SITEMAP_LEVEL or known >= MAX_SITEMAPS then
    return count('dropped:sitemap_limit', 1)
  end
  local site = get_site(name)
  call('HSET', key('sitemaps:' .. name), url, level)
  local added = call('ZADD', key('unread:' .. name), unread_score(known), url)
  site.unread, to_schedule[name] = site.unread + added, true
end

function on.link(page_key, url, checks, depth, referrer, start, weighted)
  local page = get_page(page_key)
  if not page then
    page = add_page(page_key, url, depth, referrer)
    return admit(page, checks, barring_rule(page, checks), start)
  end
  if weighted and (page.entering or has(page, IN_QUEUE) or has(page, LEASED)) and not has(page, VISITED) then
    mint(page, max(start - page.cash, 0)) -- a page starts with the cash of its best link
  end
  if page.depth > depth then bring_nearer(page, depth, referrer) end
  if has(page, ASSET) then
    on.linked(page_key, checks)
  elseif page.hops > 0 then
    page.hops = 0
    touch(page)
    if page.reason == 'redirect_chain' then postpone(page) end
  end
end

-- Whether another partition bars a link is not known here, so the worker's forecast decides.
local function without_barred(links, weights, barred)
  local kept, kept_weights = {}, weights and {}
  for at, page_key in ipairs(links) do
    if is_local(page_key) or not barred[at] then
      kept[#kept + 1] = page_key
      if weights then kept_weights[#kept] = weights[at] end
    end
  end
  return kept, kept_weights
end

local function follow_links(page, found, relays)
  load_pages(found.keys)
  local start, depth = has(page, POINTS) and 0 or UNIT, min(page.depth + 1, 0xFFFF)
  local links, weights = found.keys, found.weights
  for _, link in ipairs(found.new_links) do
    local at, url, checks = link[1], link[2], link[3] or NO_CHECKS
    local amount = weights and floor(start * min(weights[at], 1)) or start
    send('link', links[at], url, checks, depth, page.key, amount, weights and true)
  end
  if next(found.barred) then links, weights = without_barred(links, weights, found.barred) end
  set_links(page, links)
  share_cash(page, links, weights, relays)
end

local function point_to(page, page_key)
  visit_of(page).points_to = page_key or false
  if page_key then set_flags(page, POINTS) else clear_flags(page, POINTS) end
  touch(page)
end

function on.redirect(page_key, url, checks, source, depth, hops, has_cookies, is_link)
  local page = get_page(page_key)
  if depth == 0 and is_link ~= false then add_root(seed_root(page, checks)) end
  if not page then
    page = add_page(page_key, url, depth, source)
    page.hops = min(hops + 1, 255)
    return admit(page, checks, barring_rule(page, checks), 0)
  end
  if page.depth > depth then bring_nearer(page, depth, source) end
  if is_link then on.linked(page_key, checks) end
  local again = has_cookies and page.attempts < COOKIE_TRIES and page_key
  on.trace(page_key, source, again, config.max_redirects + 1)
end

-- Follows a chain of redirects, across partitions too, to see if it leads back to `source`.
-- Some sites do that to set a cookie.
function on.trace(page_key, source, again, steps)
  local page = get_page(page_key)
  if not page or page.state ~= REDIRECTED or steps < 0 then return end
  if page_key ~= source then return send('trace', visit_of(page).points_to, source, again, steps - 1) end
  if again then return send('again', again) end
  point_to(page, nil)
  set_links(page, {})
  set_state(page, FAILED, 'redirect_loop')
end

local function retry_with_cookies(page)
  page.attempts = page.attempts + 1
  if page.state == REDIRECTED then
    point_to(page, nil)
    set_state(page, QUEUED)
  end
  push(page)
end

function on.again(page_key)
  if get_page(page_key).state == REDIRECTED then retry_with_cookies(get_page(page_key)) end
end

-- Whether a redirect would close a loop within this partition, with no cookie left to try.
local function closes_loop(page, page_key, has_cookies)
  local target = is_local(page_key) and get_page(page_key)
  if not target or has_cookies and target.attempts < COOKIE_TRIES then return false end
  for _ = 0, config.max_redirects do
    if not target or target == page or target.state ~= REDIRECTED then break end
    target = is_local(visit_of(target).points_to) and get_page(target.visit.points_to)
  end
  return target == page
end

local function redirect(page, target, has_cookies, relays)
  local page_key, url, checks = unpack(target)
  point_to(page, page_key)
  set_links(page, {page_key})
  if has(page, ASSET) then send('need', page_key, url, checks, as_source(page)) end
  send('redirect', page_key, url, checks, page.key, page.depth, page.hops, has_cookies, not has(page, ASSET))
  share_cash(page, {}, nil, relays)
end

local function fall_back_to_http(site, relays)
  local seeds = call('HGETALL', key('fallbacks:' .. site.name))
  for at = 1, #seeds, 2 do
    local page, seed = get_page(seeds[at]), unpacked(seeds[at + 1])
    if page.state == QUEUED and not has(page, LEASED) then
      on.seed(unpack(seed))
      dequeue(page)
      set_flags(page, VISITED)
      visit_of(page).dividend_mark = state.dividend
      set_state(page, REDIRECTED, 'https_unreachable')
      redirect(page, seed, false, relays)
    end
  end
end
