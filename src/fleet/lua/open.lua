-- The open entry: what the pods have sent and no entry of the log holds yet.
--
-- It is a string of pieces, which the script only joins. A pod sums them later, so a batch costs
-- Valkey nearly the same however many cells it touches. sum.rs has the kinds of pieces.

-- An entry is closed at this size, so that no call takes long.
local MOST_OPEN_BYTES = 3e6
-- After a restore, so many events are watched for so long. A pod keeps its batches no longer.
local MOST_WATCHED, WATCH_MS = 200000, 600e3

local added = {}

local function piece(kind, body)
  return struct.pack("<c1I4", kind, #body) .. body
end

-- `deltas` is a piece that a pod has packed.
local function add_deltas(deltas)
  added[#added + 1] = deltas
end

-- For what the pod that sums must work out. `further_order` in orders.rs reads it.
local function add_record(record)
  added[#added + 1] = piece("R", record)
end

local function close_open()
  local open = call("GET", OPEN)
  if open then
    call("RPUSH", PREFIX .. "closed", open)
    call("DEL", OPEN)
  end
end

local function store_added(caller)
  if call("APPEND", OPEN, table.concat(added)) > MOST_OPEN_BYTES then
    close_open()
  end
  if meta.opened == 0 then
    set_meta({ opened = now, time = math.max(meta.time, agreed_time(caller)) })
  end
end

-- After a restore, the totals hold events that Valkey does not know of until their pod has marked
-- them. A retry that comes first counts again. So what such an event adds is noted under its id, and
-- a mark for that id takes it back.
local is_watching = has_log() and meta.unmarked_until ~= 0 and meta.time < meta.unmarked_until + WATCH_MS
local takes_back = false

-- `first` is the length that `added` had before the event was taken.
local function watch(id, first, adds)
  local key = PREFIX .. "watched"
  if adds and #added > first and call("HLEN", key) < MOST_WATCHED then
    call("HSET", key, id, table.concat(added, "", first + 1))
  elseif takes_back then
    local counted = call("HGET", key, id)
    if counted then
      call("HDEL", key, id)
      added[#added + 1] = piece("N", counted)
    end
  end
end
