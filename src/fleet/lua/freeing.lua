-- Frees what has expired, and the units of deleted experiments, a few milliseconds' worth at a time.

local PODS, DELIVERED, DELETED = PREFIX .. "pods", PREFIX .. "delivered", PREFIX .. "deleted"
local FREED_AT_ONCE, FREE_FOR_US = 50, 5000
-- A shard of units is swept at most this often.
local SWEEP_MS = 3600e3
-- A pod that comes back within this time is still told which of its batches arrived.
local KEEP_LAST_BATCH_MS = 30 * 86400e3

-- `deleted` has the generation that follows each deleted experiment's last.
local function is_deleted(field, value, deleted)
  local record = next(deleted) and #field == UNIT_BYTES - 2 and read_record(value)
  local next_generation = record and deleted[record.token:sub(15, 22)]
  if next_generation then
    -- A pod that has not yet joined writes the largest generation.
    local generation = struct.unpack(">I6", record.token, 23)
    return (generation == 2 ^ 48 - 1 and record.issued or generation) < next_generation
  end
end

local function sweep_units(shard, watermark, deleted)
  local records_by_unit, soonest = call("HGETALL", PREFIX .. shard), nil
  for i = 1, #records_by_unit, 2 do
    local keep_until = struct.unpack(">I6", records_by_unit[i + 1])
    if keep_until < watermark or is_deleted(records_by_unit[i], records_by_unit[i + 1], deleted) then
      call("HDEL", PREFIX .. shard, records_by_unit[i])
    else
      soonest = math.min(soonest or keep_until, keep_until)
    end
  end
  if soonest then
    call("ZADD", EXPIRY, math.max(soonest, watermark + SWEEP_MS), shard)
  end
end

local function free(name, watermark)
  local kind, pod = name:sub(1, 2), name:sub(3)
  if kind == "p:" then
    call("HDEL", PODS, pod)
    call("ZREM", DELIVERED, pod)
    call("UNLINK", upload_key(pod))
    call("ZADD", EXPIRY, watermark + KEEP_LAST_BATCH_MS, "s:" .. pod)
  elseif kind == "s:" then
    if not call("ZSCORE", EXPIRY, "p:" .. pod) then
      call("HDEL", SENT, pod)
    end
  elseif kind == "u:" then
    sweep_units(name, watermark, {})
  else
    call("UNLINK", PREFIX .. name)
  end
end

local function has_time_left()
  local later = call("TIME")
  return later[1] * 1e6 + later[2] < now_us + FREE_FOR_US
end

-- Returns true if there is more to free.
local function free_expired(caller)
  local until_time = agreed_time(caller) - LONGEST_OUTAGE
  local bound = string.format("(%.0f", until_time)
  local due = call("ZRANGE", EXPIRY, "-inf", bound, "BYSCORE", "LIMIT", 0, FREED_AT_ONCE, "WITHSCORES")
  for i = 1, #due, 2 do
    local name, kind = due[i], due[i]:sub(1, 2)
    call("ZREM", EXPIRY, name)
    -- Reports below the watermark are refused. It never falls, and rises no further than it must.
    if kind ~= "p:" and kind ~= "s:" and kind ~= "f:" and kind ~= "u:" then
      set_meta({ watermark = math.max(meta.watermark, due[i + 1] + 1) })
    end
    free(name, until_time)
    if not has_time_left() then
      return true
    end
  end
  return #due == 2 * FREED_AT_ONCE
end

local function note_deleted(experiment, next_generation)
  call("HSET", DELETED, experiment, next_generation)
  call("HSET", META, "sweep", 0)
end

-- Goes on through the shards. Returns true if there are more.
local function free_deleted(caller)
  local cursor, deleted = call("HGET", META, "sweep"), {}
  if not cursor then
    return false
  end
  local fields = call("HGETALL", DELETED)
  for i = 1, #fields, 2 do
    deleted[fields[i]] = tonumber(fields[i + 1])
  end
  for _ = 1, 4 * FREED_AT_ONCE do
    local found
    cursor, found = unpack(call("ZSCAN", EXPIRY, cursor, "MATCH", "u:*", "COUNT", 5))
    for i = 1, #found, 2 do
      sweep_units(found[i], agreed_time(caller) - LONGEST_OUTAGE, deleted)
    end
    if cursor == "0" then
      call("DEL", DELETED)
      call("HDEL", META, "sweep")
      return false
    elseif not has_time_left() then
      break
    end
  end
  call("HSET", META, "sweep", cursor)
  return true
end

-- Returns true to the one pod that is to call again soon.
local function take_turn_to_free(caller)
  local pod, since = unpack(call("HMGET", META, "freeing", "freeing_at"))
  if pod and pod ~= caller.pod and is_within(1000, since) then
    return false
  end
  local has_more = free_expired(caller) or free_deleted(caller)
  if has_more then
    call("HSET", META, "freeing", caller.pod, "freeing_at", now)
  end
  return has_more
end
