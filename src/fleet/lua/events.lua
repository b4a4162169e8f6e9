-- Decides which events are new, and adds those to the open entry of the log.
--
-- A delta is an address and a vector, and means nothing more here. A vector is a list of
-- (index, number) pairs, in which the numbers of one index add up.

local BITMAP_BYTES = 1000
local UNIT_BYTES = 12

-- Splits packed records into tables of their values.
local function records(format, packed)
  local all, at = {}, 1
  while at <= #packed do
    local record = { struct.unpack(format, packed, at) }
    at = table.remove(record)
    all[#all + 1] = record
  end
  return all
end

-- By address. Beside each sum is its rounding error, which makes it twice as precise as a double.
local sums = {}

-- Knuth's two-sum finds the rounding error of an addition exactly.
local function add_vector(sum, vector, factor)
  local high, low = sum.high, sum.low
  for at = 1, #vector, 9 do
    local index, number = struct.unpack("<Bd", vector, at)
    number = number * factor
    local before = high[index] or 0
    local after = before + number
    local taken = after - before
    high[index], low[index] = after, (low[index] or 0) + ((before - (after - taken)) + (number - taken))
  end
end

local function add_deltas(deltas, factor)
  local at = 1
  while at <= #deltas do
    local address, vector, next_at = struct.unpack("<Bc0Bc0", deltas, at)
    if not sums[address] then
      sums[address] = { high = {}, low = {} }
      add_vector(sums[address], call("HGET", OPEN, "d" .. address) or "", 1)
    end
    add_vector(sums[address], vector, factor)
    at = next_at
  end
end

-- Many reports have the same deltas. Those are added in powers of two, by which a product is exact.
local function add_repeated(times_by_deltas)
  for deltas, times in pairs(times_by_deltas) do
    local factor = 1
    while times > 0 do
      if times % 2 == 1 then
        add_deltas(deltas, factor)
      end
      times, factor = math.floor(times / 2), factor * 2
    end
  end
end

local function store_sums()
  for address, sum in pairs(sums) do
    local vector = ""
    for index, high in pairs(sum.high) do
      local low = sum.low[index]
      vector = vector .. struct.pack(low == 0 and "<Bd" or "<BdBd", index, high, index, low)
    end
    call("HSET", OPEN, "d" .. address, vector)
  end
end

-- A further order changes a reward that is in the sums already. Each pod works that out for itself.
local function add_further_order(deltas, value, earlier)
  local address = struct.unpack("<Bc0", deltas)
  call("HSET", OPEN, "o" .. call("HLEN", OPEN), struct.pack("<dd", value, earlier) .. address)
end

local function shard_of(unit)
  return "u:" .. unit:sub(1, 2)
end

-- A unit's record is when it may be forgotten, then its decision, whose time is at byte 10.
-- Returns the record that the unit has afterwards.
local function claim(unit, replaces, record)
  local shard, field = shard_of(unit), unit:sub(3)
  local held = call("HGET", PREFIX .. shard, field)
  if held and struct.unpack(">I6", held, 10) > replaces then
    return held
  end
  call("HSET", PREFIX .. shard, field, record)
  call("ZADD", EXPIRY, "LT", (struct.unpack(">I6", record)), shard)
  return record
end

local function decision_in(record)
  return record:sub(7)
end

local function unpack_claims(packed)
  return records("<c12dBc0Hc0", packed)
end

-- Returns true if a claim has lost that its pod took for a trial.
local function take_claims(claims, adds)
  local has_lost = false
  for _, fields in ipairs(claims) do
    local unit, replaces, record, deltas = unpack(fields)
    if decision_in(claim(unit, replaces, record)) ~= decision_in(record) then
      has_lost = has_lost or deltas ~= ""
    elseif adds then
      add_deltas(deltas, 1)
    end
  end
  return has_lost
end

-- Returns whether the report is new, and what its decision had earned before, if anything.
local function remember(key, offset, value, order)
  if order == "" then
    return call("SETBIT", key, offset, 1) == 0
  end
  local decision = struct.pack("<H", offset)
  if call("HSETNX", key, decision .. order, "") == 0 then
    return false
  end
  local earned = call("HGET", key, decision)
  local earlier = earned and struct.unpack("<d", earned)
  call("HSET", key, decision, struct.pack("<d", (earlier or 0) + value))
  return true, earlier
end

-- Returns a letter for each report: n for new, d for a duplicate, x if it is too old to tell.
local function take_reports(reports, adds)
  local letters, deadlines, times = {}, {}, {}
  for i, fields in ipairs(reports) do
    local chunk, offset, deadline, value, order, deltas = unpack(fields)
    letters[i] = "x"
    if deadline >= meta.watermark then
      if not deadlines[chunk] and order == "" then
        -- At its full length at once, since a string that grows is given room to spare.
        call("SETRANGE", PREFIX .. chunk, BITMAP_BYTES, "\0")
      end
      deadlines[chunk] = math.max(deadlines[chunk] or 0, deadline)
      local is_new, earlier = remember(PREFIX .. chunk, offset, value, order)
      letters[i] = is_new and "n" or "d"
      if adds and is_new and earlier then
        add_further_order(deltas, value, earlier)
      elseif adds and is_new then
        times[deltas] = (times[deltas] or 0) + 1
      end
    end
  end
  for chunk, deadline in pairs(deadlines) do
    call("ZADD", EXPIRY, "GT", deadline, chunk)
  end
  add_repeated(times)
  return table.concat(letters)
end

-- Without `adds`, the events are only remembered. Returns the letters of take_reports, and whether
-- the pod has counted something that the fleet has not.
local function take_events(counts, claims, reports, adds)
  add_deltas(adds and counts or "", 1)
  local has_lost = take_claims(unpack_claims(claims), adds)
  local letters = take_reports(records("<Bc0HddBc0Hc0", reports), adds)
  store_sums()
  return letters, has_lost or letters:find("[dx]") ~= nil
end

function operations.claim(claims)
  local refused, decisions = refuse_while_restoring(), {}
  for i, fields in ipairs(refused and {} or unpack_claims(claims)) do
    decisions[i] = decision_in(claim(unpack(fields)))
  end
  return refused or decisions
end

function operations.look_up(units)
  local refused, decisions = refuse_while_restoring(), {}
  for at = 1, refused and 0 or #units, UNIT_BYTES do
    local unit = units:sub(at, at + UNIT_BYTES - 1)
    decisions[#decisions + 1] = decision_in(call("HGET", PREFIX .. shard_of(unit), unit:sub(3)) or "")
  end
  return refused or decisions
end
