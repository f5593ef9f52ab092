-- Messages to pages. One for another partition waits in this one's outbox until a worker forwards it.
-- Each partition records the last entry that it received from each other, so a message is applied once.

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

-- Returns whether the messages produced more to forward.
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
