-- The log that every pod reads. A page is the previous page's token, its own, a letter for its
-- kind, then its body. A token is the time at which the page was closed.

local PAGE_MS = 100
local MOST_BYTES_PER_REPLY = 4e6
local LEAST_BYTES_TO_COMPACT = 2e5
local COMPACT_WITHIN_MS = 30000
-- Pages outlive the base that sums them, so that a pod need not reload for being a little behind.
local KEEP_PAGES_US = 1.5e6

local function append(kind, body)
  local page, new_token = meta.head + 1, math.max(now_us, meta.token + 1)
  call("HSET", LOG, page, struct.pack("<dd", meta.token, new_token) .. kind .. body)
  set_meta({ head = page, token = new_token, log_bytes = meta.log_bytes + #body + 100 })
end

local function close_page()
  if meta.opened ~= 0 then
    local parts = call("HGETALL", OPEN)
    for i, part in ipairs(parts) do
      parts[i] = string.char(#part) .. part
    end
    append("s", table.concat(parts))
    call("DEL", OPEN)
    set_meta({ opened = 0 })
  end
end

local function is_in_log()
  if cursor == meta.head then
    return token == meta.token
  end
  local next_page = call("HGET", LOG, cursor + 1)
  return next_page and struct.unpack("<d", next_page) == token
end

local function pages_after(first, most_bytes)
  local pages, bytes = {}, 0
  while first + #pages < meta.head and bytes < most_bytes do
    pages[#pages + 1] = call("HGET", LOG, first + #pages + 1)
    bytes = bytes + #pages[#pages]
  end
  return pages
end

local function trim_log()
  local tail = meta.tail
  while tail < meta.base_page and struct.unpack("<d", call("HGET", LOG, tail + 1), 9) < now_us - KEEP_PAGES_US do
    tail = tail + 1
    call("HDEL", LOG, tail)
  end
  if tail > meta.tail then
    set_meta({ tail = tail })
  end
end

local function take_turn_to_compact()
  local is_due = meta.log_bytes > math.max(meta.base_bytes / 2, LEAST_BYTES_TO_COMPACT)
  if is_due and now >= meta.compacting_until then
    set_meta({ compacting_until = now + COMPACT_WITHIN_MS })
    return 1
  end
  return 0
end

-- Takes a pod's parcels only if they follow the last that it sent, so that a call that is
-- repeated, or that runs after it timed out, adds nothing.
function operations.sync()
  local expected, last, mode = tonumber(ARGV[6]), tonumber(ARGV[7]), ARGV[8]
  local adds = mode ~= "mark"
  local refused = refuse_stranger() or adds and refuse_while_restoring()
  if refused then
    return refused
  end
  local parcel, page = last_sent()
  if parcel ~= expected then
    return { "out of step", parcel, page, "", {}, 0, 0 }
  elseif adds and not is_in_log() then
    return { "lost", parcel, page, "", {}, 0, 0 }
  end

  local judged, overruled = "", false
  if last ~= expected then
    local counts, claims, reports = unpack_events(ARGV[9], ARGV[10], ARGV[11])
    call("ZADD", EXPIRY, now, "p:" .. pod)
    judged, overruled = take_events(counts, claims, reports, adds)
    parcel, page = last, meta.restored
    if adds then
      page = meta.head + 1
      call("HSET", OPEN, "p" .. pod, struct.pack("<d", parcel))
    end
    if adds and meta.opened == 0 then
      set_meta({ opened = now })
    end
    call("HSET", SENT, pod, struct.pack("<dd", parcel, page))
  end
  if not adds then
    set_meta({ held_until = math.max(meta.held_until, now + 1000) })
    return { "done", parcel, page, judged, {}, 1, 0 }
  end

  if mode == "fresh" or overruled or math.abs(now - meta.opened) >= PAGE_MS then
    close_page()
  end
  local pages = pages_after(cursor, MOST_BYTES_PER_REPLY)
  local is_whole = cursor + #pages == meta.head
  return { "done", parcel, page, judged, pages, is_whole and 1 or 0, is_whole and take_turn_to_compact() or 0 }
end

function operations.edit()
  local refused = refuse_stranger() or refuse_while_restoring()
  if refused or meta.last_edit > cursor or not is_in_log() then
    return refused or 0
  end
  close_page()
  append("e", ARGV[6])
  set_meta({ last_edit = meta.head })
  return 1
end

function operations.compact()
  local refused = refuse_stranger()
  if not refused and cursor > meta.base_page and is_in_log() then
    call("SET", BASE, ARGV[6])
    set_meta({ base_page = cursor, base_token = token, base_bytes = #ARGV[6], log_bytes = 0, compacting_until = 0 })
    trim_log()
  end
  return refused
end

function operations.load()
  return refuse_stranger()
    or { call("GET", BASE) or "", meta.base_page, meta.base_token, pages_after(meta.base_page, math.huge), last_sent() }
end
