-- Founds the fleet, restores it when the server comes back empty, and frees what has expired.

-- Every live pod reconnects within this time: to offer its copy, and then to mark its rewards.
local GATHER_MS = 1500
local RESTORE_WITHIN_MS = 15000
-- A fleet younger than this gives way to an older one: its pods still hold all that they sent.
local YOUNG_US = 240e6
local FREED_AT_ONCE = 50
-- A shard of units is swept at most this often.
local SWEEP_MS = 3600e3

local function forget_pod(name)
  call("HDEL", SENT, name)
  call("HDEL", PODS, name)
  call("ZREM", EXPIRY, "p:" .. name)
end

function operations.leave()
  forget_pod(pod)
end

local function sweep_units(shard, floor)
  local entries, soonest = call("HGETALL", PREFIX .. shard), nil
  for i = 1, #entries, 2 do
    local keep_until = struct.unpack(">I6", entries[i + 1])
    if keep_until < floor then
      call("HDEL", PREFIX .. shard, entries[i])
    else
      soonest = math.min(soonest or keep_until, keep_until)
    end
  end
  if soonest then
    call("ZADD", EXPIRY, math.max(soonest, floor + SWEEP_MS), shard)
  end
end

-- What is freed lies below the floor, which never falls, and reports below it are refused.
local function free_expired()
  local floor = now - LONGEST_OUTAGE
  local due = call("ZRANGE", EXPIRY, "-inf", "(" .. string.format("%.0f", floor), "BYSCORE", "LIMIT", 0, FREED_AT_ONCE)
  for _, name in ipairs(due) do
    call("ZREM", EXPIRY, name)
    if name:sub(1, 2) == "p:" then
      forget_pod(name:sub(3))
    elseif name:sub(1, 2) == "u:" then
      sweep_units(name, floor)
    else
      call("DEL", PREFIX .. name)
    end
  end
  if #due > 0 then
    set_meta({ floor = math.max(meta.floor, floor) })
  end
  return #due == FREED_AT_ONCE
end

local function begin(founded, page, page_token, base_bytes)
  set_meta({
    format = FORMAT, founded = founded, epoch = now_us, restored = page, held_until = 0, floor = 0,
    head = page, token = page_token, tail = page, opened = 0, last_edit = 0, log_bytes = 0,
    base_page = page, base_token = page_token, base_bytes = base_bytes, compacting_until = 0,
  })
end

local function wipe()
  for _, name in ipairs(call("ZRANGE", EXPIRY, 0, -1)) do
    call("DEL", PREFIX .. name)
  end
  call("DEL", META, BASE, LOG, OPEN, SENT, PODS, EXPIRY, RECEIPTS)
  meta = {}
end

-- The pod with the newest copy restores it, never the sum of the copies.
local function offer_copy(founded, page)
  if not meta.offers_until or now > meta.offers_until + RESTORE_WITHIN_MS then
    set_meta({ format = FORMAT, founded = founded, offers_until = now + GATHER_MS, best_page = -1 })
  end
  if founded == meta.founded and page > meta.best_page then
    set_meta({ best_page = page, best_pod = "p:" .. pod })
  end
  return (now >= meta.offers_until and meta.best_pod == "p:" .. pod) and "restore" or "wait"
end

function operations.join()
  local founded, page = tonumber(ARGV[3]), tonumber(ARGV[4])
  local has_copy = founded ~= 0
  -- A full server still deletes, and this may be what makes room.
  if meta.epoch then
    free_expired()
  end
  -- A replica or a full server refuses this, before anything is believed of it.
  call("HSET", META, "joined", now)
  if has_copy and meta.epoch and founded < meta.founded and now_us - meta.founded < YOUNG_US then
    -- New pods reached the empty server first.
    local superseded = meta.founded
    wipe()
    set_meta({ superseded = superseded })
  end
  local is_ours = not has_copy or not meta.founded or founded == meta.founded or founded == meta.superseded
  local is_abandoned = not meta.offers_until or now > meta.offers_until + RESTORE_WITHIN_MS
  if not is_ours then
    return { "foreign", 0, 0, 0, "", 0, 0 }
  elseif not meta.epoch and not has_copy and is_abandoned then
    begin(now_us, 0, 0, 0)
  elseif not meta.epoch then
    return { offer_copy(founded, page), 0, 0, 0, "", 0, 0 }
  end
  return { "joined", meta.founded, meta.epoch, meta.restored, call("GET", RECEIPTS) or "", last_sent() }
end

function operations.restore()
  if meta.epoch or meta.best_pod ~= "p:" .. pod then
    return refusal("another pod is restoring it")
  end
  call("MSET", BASE, ARGV[6], RECEIPTS, ARGV[7])
  begin(meta.founded, cursor, token, #ARGV[6])
  set_meta({ held_until = now + GATHER_MS })
end

function operations.keyring()
  return call("GET", KEYRING)
end

function operations.set_keyring()
  call("SET", KEYRING, ARGV[2])
end

function operations.heartbeat()
  local refused = refuse_stranger()
  if refused then
    return refused
  end
  call("ZADD", EXPIRY, now, "p:" .. pod)
  call("HSET", PODS, pod, struct.pack("<dd", now, tonumber(ARGV[7])) .. ARGV[6])
  trim_log()
  return free_expired() and 1 or 0
end

function operations.pods()
  local pods = call("HGETALL", PODS)
  for i = 2, #pods, 2 do
    local heard, backlog, name_at = struct.unpack("<dd", pods[i])
    pods[i] = { math.max(now - heard, 0), backlog, pods[i]:sub(name_at) }
  end
  return pods
end
