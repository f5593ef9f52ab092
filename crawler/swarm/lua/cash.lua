-- OPIC, as in frontier/cash.py. In each partition: minted + received == virtual + sent + its pages' cash.

local paid = {}

local function mint(page, amount)
  page.cash = page.cash + amount
  count('minted', amount)
  move(page)
end

local function collect(page)
  local visit, weight = visit_of(page), 1
  local ticks = state.dividend - visit.dividend_mark
  if ticks > 0 then
    local dividend = min(ticks * UNIT / TICKS, total_of('virtual'))
    page.cash, visit.dividend_mark = page.cash + dividend, state.dividend
    count('virtual', -dividend)
    page.history, weight = page.history * max(1 - ticks / TICKS, 0), min(TICKS / ticks, 1)
  end
  local cash = page.cash
  page.cash, page.history = 0, page.history + weight * cash / UNIT
  count('virtual', cash)
  if cash > 0 then call('ZINCRBY', key('best_sites'), weight * cash / UNIT, site_name(page)) end
  touch(page)
  return cash
end

-- Pays from the virtual page. A redirect or a duplicate passes its share straight on.
local function pay(page_key, amount, forwards)
  if not is_local(page_key) then
    count('virtual', -amount)
    count('sent', amount)
    return send('cash', page_key, amount, forwards)
  end
  local page = get_page(page_key)
  if not page then return end
  if forwards < LONGEST_FORWARDING and has(page, POINTS) then
    return pay(visit_of(page).points_to, amount, forwards + 1)
  end
  count('virtual', -amount)
  page.cash, paid[#paid + 1] = page.cash + amount, page
  move(page)
end

function on.cash(page_key, amount, forwards)
  count('received', amount)
  count('virtual', amount)
  local page = get_page(page_key)
  if page and not has(page, BARRED) then pay(page_key, amount, forwards) end
end

local function pay_links(page, links, weights)
  local held = collect(page)
  if has(page, POINTS) then return pay(visit_of(page).points_to, held, 0) end
  local takers, parts, top, whole = {}, {}, 0, 0
  for at, page_key in ipairs(links) do
    local target = pages[page_key]
    if not (target and has(target, BARRED)) then
      takers[#takers + 1], parts[#takers + 1] = page_key, weights and weights[at] or 1
      top = max(top, parts[#takers])
    end
  end
  for at, part in ipairs(parts) do
    parts[at] = weights and top > 0 and floor(part / top * UNIT) or part
    whole = whole + parts[at]
  end
  local cash = floor(held * config.damping)
  local left = cash
  for at, page_key in ipairs(takers) do
    local amount = min(floor(cash * parts[at] / max(whole, 1)), left)
    left = left - amount
    pay(page_key, amount, 0)
  end
end

-- The richest fetched pages that were just paid pass their cash on along their stored links.
local function relay(least, times)
  for _ = 1, times do
    local due, richest = {}, nil
    for _, page in ipairs(paid) do
      local rich = page.cash >= least and page.cash >= page.history * UNIT / 4
      if rich and page.state == FETCHED and not has(page, POINTS + IN_QUEUE + LEASED) then
        due[#due + 1] = page
        if not richest or page.cash > richest.cash then richest = page end
      end
    end
    if not richest then break end
    local links = links_of(richest)
    if #links > MOST_RELAY_LINKS then links = {} end
    load_pages(links)
    paid = due
    pay_links(richest, links)
  end
  paid = {}
end

function on.relay(_, least) relay(least, 1) end

local function share_cash(page, links, weights, relays)
  local least, told = max(page.cash, 1), {}
  paid = {}
  pay_links(page, links, weights)
  for _, page_key in ipairs(relays > 0 and caller.partitions > 1 and links or {}) do
    if not is_local(page_key) and not told[partition_of(page_key)] then
      told[partition_of(page_key)] = true
      send('relay', page_key, least)
    end
  end
  relay(least, relays)
end

local function stale_starting_cash(links) return floor(UNIT / min(STALE_DIVISOR + links, LARGEST_DIVISOR)) end

local function forfeit_start(page)
  if page.cash >= UNIT then
    local amount = UNIT - stale_starting_cash(0)
    page.cash = page.cash - amount
    count('virtual', amount)
  end
end
