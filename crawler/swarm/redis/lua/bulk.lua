-- Whole passes that a worker or a command drives: planning revisits, and importing a store.

-- One worker plans at a time. Asking again extends its turn.
function ops.claim_plan()
  if state.plan_at > now and state.planner ~= caller.worker then return false end
  state.planner, state.plan_at = caller.worker, now + config.lease_seconds
  return {state.dividend, state.batch_started, state.planned_revisits, state.plan_mean, importance_scale()}
end

-- `level` is the total importance for each unit of cash minted. Returns the scale that undoes its growth.
function ops.renormalise(level)
  call('HSETNX', key('importance'), 'level', level)
  call('HSET', key('importance'), 'scale', call('HGET', key('importance'), 'level') / level)
  return importance_scale()
end

function ops.survey(cursor)
  local found, rows = call('HSCAN', key('visits'), cursor, 'COUNT', STEPS), {}
  for at = 1, #found[2], 2 do
    local page, visit = get_page(found[2][at]), decode(VISIT, found[2][at + 1])
    local site = get_site(site_name(page))
    local flags = bit.band(page.flags, REVISIT + HINTED + IN_QUEUE) + (has(page, ASSET) and STORED_ASSET or 0)
    rows[#rows + 1] = page.key .. struct.pack(
      SURVEY_FORMAT, page.state, flags, page.rank, importance(page), page.history, visit.status,
      visit.visits, visit.changes, visit.first_visit, visit.last_visit, visit.quiet_seconds,
      visit.dividend_mark, site.changes, site.watched_seconds
    )
  end
  return {found[1], table.concat(rows)}
end

-- A rank of -1 takes the mark away. A page that was visited after the survey is left alone.
function ops.mark(marks)
  for _, entry in ipairs(marks) do
    local page = get_page(entry[1])
    if page.state ~= QUEUED and not has(page, LEASED) and visit_of(page).visits == entry[3] then
      if entry[2] >= 0 then mark(page, entry[2]) else defer_revisit(page, false) end
    end
  end
end

function ops.planned(dividend, plan_at, revisits, mean)
  if caller.run ~= state.run then return end
  state.dividend, state.planning, state.planner = max(state.dividend, dividend), false, 0
  state.plan_at, state.planned_revisits, state.plan_mean, state.least_best = plan_at, revisits, mean, 0
end

function ops.create(id, partition)
  if state.id ~= id then state = decode(PARTITION, partition) end
end

function ops.load_sites(rows)
  for _, row in ipairs(rows) do
    local name, raw, robots, sitemaps, events, model = unpack(row)
    if model then save_model(name, events, model) end
    call('HSET', key('sites'), name, raw)
    if robots then call('HSET', key('robots'), name, robots) end
    for url, sitemap in pairs(sitemaps) do
      call('HSET', key('sitemaps:' .. name), url, sitemap[1])
      if sitemap[2] > 0 then call('ZADD', key('unread:' .. name), sitemap[2], url) end
    end
  end
end

-- The first run reviews every queued page, which is when it enters its queue.
function ops.load_pages(rows)
  for _, row in ipairs(rows) do
    local page_key, raw, visit, links, fallback, assets = unpack(row)
    local page = read_page(page_key, raw)
    pages[page_key], page.visit = page, visit and decode(VISIT, visit)
    state.found = max(state.found, page.order)
    tally_page(page, 1)
    touch(page)
    count('minted', page.cash)
    if page.history > 0 then count_importance(page, page.history * UNIT) end
    if links ~= '' then call('HSET', key('links'), page_key, links) end
    if assets ~= '' then call('HSET', key('assets'), page_key, assets) end
    if LISTED_RULES[page.reason] then call('APPEND', key('forbidden:' .. site_name(page)), page_key) end
    if has(page, POINTS) and page.state == FETCHED then
      send('duplicate', page.visit.digest, page_key, page.order)
    end
    if fallback then on.fallback(page_key, fallback) end
  end
end

function ops.load_roots(rows)
  for _, root in ipairs(rows) do add_root(root) end
end

function ops.load_pairs(rows)
  for _, row in ipairs(rows) do call('HSET', key(row[1]), row[2], row[3]) end
end
