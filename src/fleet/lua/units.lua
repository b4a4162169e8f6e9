-- The map from a unit to its decision. units.rs packs what these functions unpack.

local UNIT_BYTES = 12
-- A shard of units is swept at most this often.
local SWEEP_MS = 3600e3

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

local function sweep_units(shard, watermark)
  local records_by_unit, soonest = call("HGETALL", PREFIX .. shard), nil
  for i = 1, #records_by_unit, 2 do
    local keep_until = struct.unpack(">I6", records_by_unit[i + 1])
    if keep_until < watermark then
      call("HDEL", PREFIX .. shard, records_by_unit[i])
    else
      soonest = math.min(soonest or keep_until, keep_until)
    end
  end
  if soonest then
    call("ZADD", EXPIRY, math.max(soonest, watermark + SWEEP_MS), shard)
  end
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
