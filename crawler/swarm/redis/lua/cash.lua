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
  count_importance(page, weight * cash)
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

-- As `shares` in cash.py.
local function weighted_shares(cash, weights)
  local top, whole, shares, left = 0, 0, {}, cash
  for _, weight in ipairs(weights) do top = max(top, weight) end
  for at, weight in ipairs(weights) do
    shares[at] = top > 0 and floor(weight / top * UNIT) or 0
    whole = whole + shares[at]
  end
  for at, part in ipairs(shares) do
    shares[at] = min(floor(cash * part / max(whole, 1)), left)
    left = left - shares[at]
  end
  return shares
end

local function pay_links(page, links, weights)
  local held = collect(page)
  if has(page, POINTS) then return pay(visit_of(page).points_to, held, 0) end
  local takers, taking, kept_weights = {}, 0, weights and {}
  for at = 1, #links do
    local target = pages[links[at]]
    if not target or target.flags % (2 * BARRED) < BARRED then
      taking = taking + 1
      takers[taking] = links[at]
      if weights then kept_weights[taking] = weights[at] end
    end
  end
  local cash, spent = floor(held * config.damping), 0
  local shares, each = weights and weighted_shares(cash, kept_weights), floor(cash / max(taking, 1))
  for at = 1, taking do
    local target, amount = pages[takers[at]], shares and shares[at] or each
    if target and target.flags % (2 * POINTS) < POINTS then -- `pay` written out, for the usual link
      target.cash, spent, paid[#paid + 1] = target.cash + amount, spent + amount, target
      if not target.moved then move(target) end
    else
      pay(takers[at], amount, 0)
    end
  end
  count('virtual', -spent)
end

-- The richest fetched pages that were just paid pass their cash on along their stored links.
local function relay(least, times)
  for _ = 1, times do
    local due, richest = {}, nil
    for at = 1, #paid do
      local page = paid[at]
      local rich = page.cash >= least and page.cash >= page.history * UNIT / 4
      if rich and page.state == FETCHED and bit.band(page.flags, POINTS + IN_QUEUE + LEASED) == 0 then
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
  if has(page, ASSET) then return end
  local least, notified = max(page.cash, 1), {}
  paid = {}
  pay_links(page, links, weights)
  for _, page_key in ipairs(relays > 0 and caller.partitions > 1 and links or {}) do
    if not is_local(page_key) and not notified[partition_of(page_key)] then
      notified[partition_of(page_key)] = true
      send('relay', page_key, least)
    end
  end
  relay(least, relays)
end
