-- Messages to a page. One for another partition waits in this one's stream until a worker carries it over.
-- Each partition remembers the last entry that it took from each other, so a message counts once.

local CARRY_SECONDS = 1

local on, outgoing = {}, {}

local function send(kind, page_key, ...)
  if is_local(page_key) then return on[kind](page_key, ...) end
  local to = partition_of(page_key)
  outgoing[to] = outgoing[to] or {}
  table.insert(outgoing[to], {kind, page_key, ...})
end

local function save_outgoing()
  for to, messages in pairs(outgoing) do
    state.sent = state.sent + 1
    call('XADD', key('outbox'), string.format('%.0f-0', state.sent), to, pack(messages))
  end
end

function ops.receive(messages)
  local page_keys = {}
  for at, message in ipairs(messages) do page_keys[at] = message[2] end
  load_pages(page_keys)
  for _, message in ipairs(messages) do on[message[1]](unpack(message, 2)) end
  state.version = state.version + 1
end

-- Reserving the stream for a moment only saves workers from carrying the same entries.
function ops.collect(limit)
  if state.carried_until > now and state.carrier ~= caller.worker then return {} end
  local entries = {}
  for at, entry in ipairs(call('XRANGE', key('outbox'), '-', '+', 'COUNT', limit)) do
    entries[at] = {tonumber(entry[1]:match('%d+')), tonumber(entry[2][1]), entry[2][2]}
  end
  if #entries > 0 then state.carrier, state.carried_until = caller.worker, now + CARRY_SECONDS end
  return entries
end

function ops.deliver(entries)
  for _, entry in ipairs(entries) do
    local source, number, messages = unpack(entry)
    if number > (tonumber(call('HGET', key('delivered'), source)) or 0) then
      call('HSET', key('delivered'), source, string.format('%.0f', number))
      ops.receive(unpacked(messages))
    end
  end
  return next(outgoing) ~= nil
end

function ops.forget_delivered(last)
  call('XTRIM', key('outbox'), 'MINID', string.format('%.0f-0', last + 1))
  state.carried_until = 0
end
