-- Founds the fleet, restores it when the server comes back empty, and frees what has expired.

-- Every live pod reconnects within this time: to offer its copy, and then to mark its rewards.
local GATHER_MS = 1500
local RESTORE_WITHIN_MS = 30000
-- A fleet younger than this gives way to an older one: its pods still hold all that they sent.
local YOUNG_US = 240e6
local FREED_AT_ONCE = 50

local function forget_pod(pod)
  call("HDEL", SENT, pod)
  call("HDEL", PODS, pod)
  call("UNLINK", upload_key(pod))
end

-- What is freed lies below the watermark, which never falls, and reports below it are refused.
-- Returns true if there is more to free.
local function free_expired()
  local watermark = now - LONGEST_OUTAGE
  local due = call("ZRANGE", EXPIRY, "-inf", string.format("(%.0f", watermark), "BYSCORE", "LIMIT", 0, FREED_AT_ONCE)
  for _, name in ipairs(due) do
    call("ZREM", EXPIRY, name)
    if name:sub(1, 2) == "p:" then
      forget_pod(name:sub(3))
    elseif name:sub(1, 2) == "u:" then
      sweep_units(name, watermark)
    else
      call("DEL", PREFIX .. name)
    end
  end
  if #due > 0 then
    set_meta({ watermark = math.max(meta.watermark, watermark) })
  end
  return #due == FREED_AT_ONCE
end

local function wipe()
  for _, name in ipairs(call("ZRANGE", EXPIRY, 0, -1)) do
    call("UNLINK", name:sub(1, 2) == "p:" and upload_key(name:sub(3)) or PREFIX .. name)
  end
  for entry = meta.tail + 1, meta.last_edit do
    call("UNLINK", PREFIX .. "edit:" .. entry)
  end
  call("UNLINK", META, LOG, OPEN, SENT, PODS, EXPIRY, PREFIX .. "base:" .. meta.base_entry)
  meta = {}
end

local function is_restore_under_way()
  return meta.offers_until and now <= meta.offers_until + RESTORE_WITHIN_MS
end

-- The pod with the newest copy restores it, never the sum of the copies.
local function offer_copy(caller)
  if not is_restore_under_way() or meta.format ~= FORMAT then
    set_meta({ format = FORMAT, founded = caller.founded, offers_until = now + GATHER_MS, best_entry = -1 })
  end
  if caller.founded == meta.founded and caller.entry > meta.best_entry then
    set_meta({ best_entry = caller.entry, best_pod = "p:" .. caller.pod })
  end
  return (now >= meta.offers_until and meta.best_pod == "p:" .. caller.pod) and "restore" or "wait"
end

-- The caller's `founded` is 0 if it has no copy of the fleet's state.
function operations.join(packed, keyring)
  local caller = unpack_caller(packed)
  local has_copy = caller.founded ~= 0
  -- A full server still deletes, and this may be what makes room.
  if has_log() then
    free_expired()
  end
  -- A replica or a full server refuses this, before anything is believed of it. A pod that knows
  -- nothing may still read from one.
  local written = redis.pcall("HSET", META, "joined", now)
  if type(written) == "table" then
    return (has_log() and not has_copy) and { "joined", meta.founded, 0, {} } or written
  end

  if has_copy and has_log() and caller.founded < meta.founded and now_us - meta.founded < YOUNG_US then
    -- New pods reached the empty server first.
    local superseded = meta.founded
    wipe()
    set_meta({ superseded = superseded })
  end
  if has_copy and meta.founded and caller.founded ~= meta.founded and caller.founded ~= meta.superseded then
    return { "foreign", 0, 0, {} }
  end
  if keyring ~= "" then
    call("SET", UNIT_KEY, keyring)
  end
  if has_format_1() then
    return join_format_1()
  elseif not has_log() and not has_copy and not is_restore_under_way() then
    begin_log({ founded = now_us, entry = 0, hash = now_us })
  elseif not has_log() then
    return { offer_copy(caller), 0, 0, {} }
  end
  return { "joined", meta.founded, last_batch_of(caller.pod), {} }
end

function operations.restore(packed, parts, last_part, bytes)
  local caller = unpack_caller(packed)
  if has_log() or meta.best_pod ~= "p:" .. caller.pod or not has_uploaded(caller.pod, parts) then
    return 0
  end
  begin_log(caller)
  store_base(caller, parts, last_part, bytes)
  set_meta({ held_until = now + GATHER_MS })
  return 1
end

-- Returns whether it has format 1, and the keyring.
function operations.keyring()
  if has_format_1() then
    return { 1, format_1_keyring() }
  end
  return { 0, call("GET", UNIT_KEY) or "" }
end

-- Returns whether there is more to free and, if asked, each pod's line.
function operations.heartbeat(packed, name, backlog, lists_pods)
  local caller = unpack_caller(packed)
  local refused = refuse_stranger(caller)
  if refused then
    return refused
  end
  note_alive(caller.pod)
  call("HSET", PODS, caller.pod, struct.pack("<dd", now, backlog) .. name)
  trim_log()
  local pods = lists_pods == "1" and call("HGETALL", PODS) or {}
  for i = 2, #pods, 2 do
    local heard, its_backlog, name_at = struct.unpack("<dd", pods[i])
    pods[i] = { math.max(now - heard, 0), its_backlog, pods[i]:sub(name_at) }
  end
  return { free_expired() and 1 or 0, pods }
end

-- The number of its last batch stays, since the pod may come back with the same data folder.
function operations.leave(pod)
  call("HDEL", PODS, pod)
end
