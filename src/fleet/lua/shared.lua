-- The files in this folder are joined into one script. ARGV[1] names the operation, and the rest
-- are its arguments. docs/formats.md lists the keys.
--
-- A script does not roll back. So each operation checks all that it can before it writes, and
-- begins with a write that a full server refuses.

local call, operations = redis.call, {}
local META = KEYS[1]
local PREFIX = META:sub(1, -#"meta" - 1)
local LOG, OPEN, SENT, EXPIRY = PREFIX .. "log", PREFIX .. "open", PREFIX .. "sent", PREFIX .. "expiry"

local time = call("TIME")
local now_us = time[1] * 1e6 + time[2]
local now = math.floor(now_us / 1000)

-- Either way, so that a clock that was wrong for a moment cannot make a wait last for days.
local function is_within(milliseconds, since)
  return math.abs(now - since) < milliseconds
end

-- Where the log stands. The numbers are packed, to be read quickly, and stored twice, so that damage
-- shows. `has_news` in script.rs reads the first three.
local NUMBERS = {
  "hash", "opened", "stage", "stage_at", "founded", "head", "time", "tail", "last_edit", "watermark",
  "summed", "summing", "entry_ms", "base_entry", "base_hash", "base_time", "base_parts", "base_bytes",
  "base_version", "log_bytes", "compacting", "restored", "unmarked_until",
}
local LAYOUT = "<" .. string.rep("d", #NUMBERS)
local RUNNING, GATHERING, MARKING = 0, 1, 2

local meta, stored = {}, call("HMGET", META, "format", "numbers", "copy")
if stored[2] and stored[2] == stored[3] then
  local numbers = { struct.unpack(LAYOUT, stored[2]) }
  for i = 1, #NUMBERS do
    meta[NUMBERS[i]] = numbers[i]
  end
end

local function set_meta(changes)
  local numbers = {}
  for i, name in ipairs(NUMBERS) do
    meta[name] = changes[name] or meta[name] or 0
    numbers[i] = meta[name]
  end
  local packed = struct.pack(LAYOUT, unpack(numbers))
  call("HSET", META, "format", FORMAT, "numbers", packed, "copy", packed)
end

local function refusal(cause)
  return redis.error_reply("BANDITD " .. cause)
end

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

-- Who is calling, which fleet it has joined, how far it has read the log, and its clock.
local function unpack_caller(packed)
  local founded, entry, hash, entry_time, clock, pod_at = struct.unpack("<ddddd", packed)
  return { pod = packed:sub(pod_at), founded = founded, entry = entry, hash = hash, time = entry_time, clock = clock }
end

-- A time that has come by two machines' clocks. Nothing is forgotten on the word of one.
local function agreed_time(caller)
  return math.min(now, caller.clock)
end

local function has_log()
  return meta.hash ~= nil
end

local function refuse_stranger(caller)
  if meta.founded ~= caller.founded then
    return refusal("it has lost the fleet's data")
  end
end

-- restore.lua tells how a restore goes.
local function is_restoring()
  return meta.stage ~= RUNNING and (meta.stage ~= MARKING or is_within(GATHER_MS, meta.stage_at))
end

local function refuse_while_restoring()
  if is_restoring() then
    return refusal("it may have lost data, so the pods are checking it against their copies")
  end
end

local function last_batch_of(pod)
  local sent = call("HGET", SENT, pod)
  return sent and (struct.unpack("<d", sent)) or 0
end

local function run()
  local format = tonumber(stored[1])
  if format and format > FORMAT then
    return refusal("its keys have format " .. format .. ", but this banditd reads " .. FORMAT)
  end
  return operations[ARGV[1]](unpack(ARGV, 2))
end
