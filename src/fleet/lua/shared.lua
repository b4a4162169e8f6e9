-- The files in this folder are joined into one script. ARGV[1] names the operation, and the rest
-- are its arguments. docs/formats.md lists the keys.
--
-- A script does not roll back. So each operation checks all that it can before it writes, and
-- begins with a write that a full server refuses.

local call, operations = redis.call, {}
local META = KEYS[1]
local PREFIX = META:sub(1, -#"meta" - 1)
local UNIT_KEY, LOG, OPEN = PREFIX .. "unit-key", PREFIX .. "log", PREFIX .. "open"
local SENT, PODS, EXPIRY = PREFIX .. "sent", PREFIX .. "pods", PREFIX .. "expiry"

local time = call("TIME")
local now_us = time[1] * 1e6 + time[2]
local now = math.floor(now_us / 1000)

local meta, stored = {}, call("HGETALL", META)
for i = 1, #stored, 2 do
  meta[stored[i]] = tonumber(stored[i + 1]) or stored[i + 1]
end

local function set_meta(fields)
  local flat = {}
  for name, value in pairs(fields) do
    meta[name], flat[#flat + 1], flat[#flat + 2] = value, name, value
  end
  call("HSET", META, unpack(flat))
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

-- Who is calling, which fleet it has joined, and how far it has read the log.
local function unpack_caller(packed)
  local founded, entry, hash, pod_at = struct.unpack("<ddd", packed)
  return { pod = packed:sub(pod_at), founded = founded, entry = entry, hash = hash }
end

local function has_log()
  return meta.hash ~= nil
end

local function refuse_stranger(caller)
  if not has_log() or meta.founded ~= caller.founded then
    return refusal("it has lost the fleet's data")
  end
end

-- After a restore, new events wait until the pods have marked the rewards that the totals hold.
local function refuse_while_restoring()
  if not has_log() or now < meta.held_until then
    return refusal("it came back empty, and is being restored")
  end
end

local function last_batch_of(pod)
  local sent = call("HGET", SENT, pod)
  return sent and (struct.unpack("<d", sent)) or 0
end

-- Puts off the day on which the pod is forgotten.
local function note_alive(pod)
  call("ZADD", EXPIRY, now, "p:" .. pod)
end

local function run()
  if meta.format and meta.format > FORMAT then
    return refusal("its keys have format " .. meta.format .. ", but this banditd reads " .. FORMAT)
  end
  return operations[ARGV[1]](unpack(ARGV, 2))
end
