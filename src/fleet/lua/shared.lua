-- The files in this folder are joined into one script. ARGV[1] names the operation.
--
-- The keys, after "{prefix}:". None has a TTL, since an evicted bitmap would count retries twice.
--   meta     hash: where the log stands, the floor, and the state of a restore
--   keyring  the key that units are hashed with, wrapped under the fleet's secrets
--   base     the experiments and totals as of one page
--   log      hash: page number -> page
--   open     hash: the page that is being filled: each field's sums, and each pod's last parcel
--   receipts each pod's last parcel in the copy that the server was last restored from
--   sent     hash: pod -> its last parcel, and the page that took it
--   pods     hash: pod -> when it was last heard from, its backlog and its name
--   b:...    a bitmap of the decisions that have been rewarded
--   o:...    hash: the orders of a run of decisions, and what each has earned
--   u:...    hash: the decisions of the units whose key starts alike
--   expiry   sorted set: when each of the last three, and each pod, is due to be freed
--
-- A script does not roll back. So each operation checks all that it can before it writes, and
-- begins with a write that a full server refuses.

local call, operations = redis.call, {}
local META = KEYS[1]
local PREFIX = META:sub(1, -#"meta" - 1)
local KEYRING, BASE, LOG, OPEN = PREFIX .. "keyring", PREFIX .. "base", PREFIX .. "log", PREFIX .. "open"
local SENT, PODS, EXPIRY = PREFIX .. "sent", PREFIX .. "pods", PREFIX .. "expiry"
local RECEIPTS = PREFIX .. "receipts"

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

-- The first arguments of most operations: who is calling, and how far it has read.
local pod, epoch, cursor, token = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])

local function refuse_stranger()
  if meta.epoch ~= epoch then
    return refusal("it has lost the fleet's data")
  end
end

-- After a restore, new events wait until the pods have said which rewards the totals hold.
local function refuse_while_restoring()
  if not meta.epoch or now < meta.held_until then
    return refusal("it came back empty, and is being restored")
  end
end

local function last_sent()
  local sent = call("HGET", SENT, pod)
  if not sent then
    return 0, 0
  end
  local parcel, page = struct.unpack("<dd", sent)
  return parcel, page
end

local function run()
  if meta.format and meta.format ~= FORMAT then
    return refusal("its keys have format " .. meta.format .. ", but this banditd reads " .. FORMAT)
  end
  return operations[ARGV[1]]()
end
