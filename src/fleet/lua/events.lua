-- Decides which events are new, and sums those into the open page.

local LAST_BIT = 7999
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

local function unpack_claims(packed)
  return records("<c12c54dBc0", packed)
end

-- A field's sums: decisions; rewards; the first value; the sum of the distances from it and of
-- their squares; the sum of further orders, and what they add to the sum of squares.
local sums = {}

local function sums_of(field)
  if not sums[field] then
    local packed = call("HGET", OPEN, "f" .. field) or ""
    sums[field] = { struct.unpack("<ddddddd", packed .. string.rep("\0", 56 - #packed)) }
  end
  return sums[field]
end

local function add_decisions(field, count)
  local sum = sums_of(field)
  sum[1] = sum[1] + count
end

local function add_reward(field, value)
  local sum = sums_of(field)
  if sum[2] == 0 then
    sum[3] = value
  end
  local distance = value - sum[3]
  sum[2], sum[4], sum[5] = sum[2] + 1, sum[4] + distance, sum[5] + distance * distance
end

local function add_order(field, value, so_far)
  local sum = sums_of(field)
  sum[6], sum[7] = sum[6] + value, sum[7] + value * (2 * so_far + value)
end

local function store_sums()
  for field, sum in pairs(sums) do
    local used = 7
    while used > 1 and sum[used] == 0 do
      used = used - 1
    end
    call("HSET", OPEN, "f" .. field, struct.pack("<" .. string.rep("d", used), unpack(sum, 1, used)))
  end
end

local function shard_of(unit)
  return "u:" .. unit:sub(1, 2)
end

-- An entry is when the unit may be forgotten, then its ticket, which has its time of issue at byte 4.
local function claim(unit, entry, replaces)
  local shard, field = shard_of(unit), unit:sub(3)
  local held = call("HGET", PREFIX .. shard, field)
  if held and struct.unpack(">I6", held, 10) > replaces then
    return held
  end
  call("HSET", PREFIX .. shard, field, entry)
  call("ZADD", EXPIRY, "LT", (struct.unpack(">I6", entry)), shard)
  return entry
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
  local so_far = earned and struct.unpack("<d", earned)
  call("HSET", key, decision, struct.pack("<d", (so_far or 0) + value))
  return true, so_far
end

-- Returns a letter for each report: new, duplicate, or too old to tell.
local function take_reports(reports, adds)
  local judged, deadlines = {}, {}
  for i, report in ipairs(reports) do
    local chunk, offset, deadline, value, order, field, lag = unpack(report)
    judged[i] = "x"
    if deadline >= meta.floor then
      if not deadlines[chunk] and order == "" then
        -- At its full length at once, since a string that grows is given room to spare.
        call("SETRANGE", PREFIX .. chunk, (LAST_BIT + 1) / 8, "\0")
      end
      deadlines[chunk] = math.max(deadlines[chunk] or 0, deadline)
      local is_new, so_far = remember(PREFIX .. chunk, offset, value, order)
      judged[i] = is_new and "n" or "d"
      if adds and is_new and so_far then
        add_order(field, value, so_far)
      elseif adds and is_new then
        add_reward(field, value)
        if lag ~= "" then
          add_reward(lag, 0)
        end
      end
    end
  end
  for chunk, deadline in pairs(deadlines) do
    call("ZADD", EXPIRY, "GT", deadline, chunk)
  end
  return table.concat(judged)
end

local function unpack_events(counts, claims, reports)
  return records("<Bc0d", counts), unpack_claims(claims), records("<Bc0HddBc0Bc0Bc0", reports)
end

-- Returns the letters of take_reports, and whether the pod has assumed something that is not so.
local function take_events(counts, claims, reports, adds)
  local overruled = false
  for _, count in ipairs(adds and counts or {}) do
    add_decisions(count[1], count[2])
  end
  for _, record in ipairs(claims) do
    local unit, entry, replaces, field = unpack(record)
    local wins = claim(unit, entry, replaces):sub(7) == entry:sub(7)
    if adds and wins and field ~= "" then
      add_decisions(field, 1)
    end
    overruled = overruled or (not wins and field ~= "")
  end
  local judged = take_reports(reports, adds)
  store_sums()
  return judged, overruled or judged:find("[dx]") ~= nil
end

function operations.claim()
  local refused, tickets = refuse_while_restoring(), {}
  for i, record in ipairs(refused and {} or unpack_claims(ARGV[2])) do
    tickets[i] = claim(unpack(record)):sub(7)
  end
  return refused or tickets
end

function operations.look_up()
  local refused, tickets = refuse_while_restoring(), {}
  for at = 1, refused and 0 or #ARGV[2], UNIT_BYTES do
    local unit = ARGV[2]:sub(at, at + UNIT_BYTES - 1)
    tickets[#tickets + 1] = (call("HGET", PREFIX .. shard_of(unit), unit:sub(3)) or ""):sub(7)
  end
  return refused or tickets
end
