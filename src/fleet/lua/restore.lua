-- Founds the fleet, and restores it when the server is empty, stale or damaged.
--
-- 1. Gathering. New events wait while each pod offers its copy, if that is newer than the server's.
-- 2. The pod with the newest copy uploads it as the base snapshot of a new log.
-- 3. Marking. New events wait a little longer, while each pod sends again the batches that the copy
--    holds and the server has forgotten. Those only set their bits.

local UNIT_KEY = PREFIX .. "unit-key"
-- The pod that restores must be heard from this often.
local RESTORE_WITHIN_MS = 10000
-- A fleet younger than this gives way to an older one: its pods still hold all that they sent.
local YOUNG_MS = 240e3
local WIPED_AT_ONCE = 1000

local function end_gathering()
  call("HDEL", META, "gathering", "restorer", "restorer_copy", "restorer_heard", "damaged")
end

local function begin_gathering()
  end_gathering()
  call("HSET", META, "format", FORMAT, "gathering", now)
  if has_log() then
    set_meta({ stage = GATHERING })
  end
end

-- The first call on each connection. After a restart or a failover the server may lack what some pod
-- has read, and no other pod must write before that one has had its say.
function operations.greet(server)
  local known = call("HGET", META, "server")
  -- A replica or a full server refuses the write, and then also the call that follows.
  if known ~= server and type(redis.pcall("HSET", META, "server", server)) ~= "table" then
    if known and has_log() and call("EXISTS", PODS) == 1 then
      begin_gathering()
    end
  end
end

local function drop_log()
  for entry = math.max(meta.tail or 0, (meta.last_edit or 0) - TRIMMED_AT_ONCE) + 1, meta.last_edit or 0 do
    call("UNLINK", PREFIX .. "edit:" .. entry)
  end
  call("UNLINK", LOG)
end

-- Deletes a fleet that has given way, over several calls. Returns true when it is gone.
local function wipe()
  drop_log()
  call("HDEL", META, "numbers", "copy")
  call("HSET", META, "wiping", 1)
  meta = {}
  local names = call("ZPOPMIN", EXPIRY, WIPED_AT_ONCE)
  for i = 1, #names, 2 do
    call("UNLINK", names[i]:sub(1, 2) == "p:" and upload_key(names[i]:sub(3)) or PREFIX .. names[i])
  end
  if #names > 0 then
    return false
  end
  call("UNLINK", OPEN, SENT, PODS, DELIVERED, BASE, UNIT_KEY, PREFIX .. "closed", PREFIX .. "unmarked")
  call("HDEL", META, "wiping")
  begin_gathering()
  return true
end

local function is_young(founded, entry_time)
  return math.abs(entry_time - founded / 1000) < YOUNG_MS
end

-- Whether the caller's fleet takes the place of the one that was founded at `founded`.
local function outranks(caller, founded, entry_time)
  local gives_way = is_young(founded, entry_time) or is_within(YOUNG_MS, founded / 1000)
  return gives_way and (caller.founded < founded or not is_young(caller.founded, caller.time))
end

local function offer_copy(caller, packed)
  local best = call("HGET", META, "restorer_copy")
  best = best and unpack_caller(best)
  local is_best = not best
    or best.pod == caller.pod
    or best.founded == caller.founded and is_newer(caller, best.time, best.entry)
    or best.founded ~= caller.founded and outranks(caller, best.founded, best.time)
  if is_best then
    call("HSET", META, "restorer", caller.pod, "restorer_copy", packed, "restorer_heard", now)
  end
end

-- Returns what the caller is to do, unless the log is sound and it can join.
local function gather(caller, packed, is_damaged)
  local since, heard, was_damaged = unpack(call("HMGET", META, "gathering", "restorer_heard", "damaged"))
  is_damaged = is_damaged or was_damaged
  local has_better_copy = caller.founded ~= 0
    and (not has_log() or caller.founded == meta.founded
      and (is_damaged or is_newer(caller, meta.time, meta.head) and not entries_after(caller)))
  if not since and meta.stage ~= GATHERING and not has_better_copy and not is_damaged then
    return
  elseif not since or (heard and not is_within(RESTORE_WITHIN_MS, heard)) then
    begin_gathering()
    since = now
  end
  if is_damaged then
    call("HSET", META, "damaged", 1)
  end
  if has_better_copy then
    offer_copy(caller, packed)
  end

  local restorer = call("HGET", META, "restorer")
  if is_within(GATHER_MS, since) or (restorer and restorer ~= caller.pod) then
    -- A pod that knows nothing had better serve from an old copy than not at all.
    return (caller.founded ~= 0 or is_damaged or not has_log()) and "wait" or nil
  elseif restorer then
    return "restore"
  end
  end_gathering()
  if has_log() then
    set_meta({ stage = RUNNING })
  end
end

local function answer(status)
  return { status, 0, 0, {} }
end

-- The caller's `founded` is 0 if it has no copy of the fleet's state. It has seen the keyring `theirs`,
-- and has `ours`.
function operations.join(packed, theirs, ours, has_found_damage)
  local caller = unpack_caller(packed)
  local has_copy = caller.founded ~= 0
  -- A full server still deletes, and this may be what makes room.
  if has_log() then
    free_expired(caller)
  end
  -- A replica or a full server refuses this, before anything is believed of it. A pod that knows
  -- nothing may still read from one.
  local written = redis.pcall("HSET", META, "joined", now)
  if type(written) == "table" then
    return (has_log() and not has_copy) and { "joined", meta.founded, 0, {} } or written
  elseif has_format_1() then
    return join_format_1()
  elseif (call("GET", UNIT_KEY) or "") ~= theirs then
    return answer("again")
  end

  local is_stranger = has_copy and has_log() and caller.founded ~= meta.founded
  if call("HEXISTS", META, "wiping") == 1 or (is_stranger and outranks(caller, meta.founded, meta.time)) then
    -- New pods reached the empty server first.
    wipe()
    return answer("again")
  elseif is_stranger and not is_young(caller.founded, caller.time) then
    return answer("foreign")
  end

  -- Damage that was found before the last restore has been mended.
  local is_damaged = has_found_damage == "1" and has_log() and not is_within(2 * GATHER_MS, meta.restored)
  local status = gather(caller, packed, is_damaged)
  if status == "restore" then
    call("SET", UNIT_KEY, ours)
  end
  if status then
    return answer(status)
  elseif not has_log() and call("EXISTS", SENT, LOG, BASE) > 0 then
    return refusal("its key " .. META .. " is missing or damaged, and no pod has a copy of the fleet's state; "
      .. "start a pod that has, or delete the keys " .. PREFIX .. "* and import a snapshot")
  elseif not has_log() then
    call("SET", UNIT_KEY, ours)
    begin_log({ founded = now_us, entry = 0, hash = now_us, time = agreed_time(caller) })
    return answer("again")
  end
  return { "joined", meta.founded, last_batch_of(caller.pod), {} }
end

-- Notes who has batches to mark. `acknowledgements` is each pod's last batch in the restored copy.
local function await_marks(caller, acknowledgements, was_empty)
  local unmarked = PREFIX .. "unmarked"
  call("UNLINK", PREFIX .. "watched")
  if was_empty then
    call("HSET", unmarked, "for good", 1)
  end
  for _, fields in ipairs(records("<Bc0d", acknowledgements)) do
    local pod, batch = unpack(fields)
    local sent = last_batch_of(pod)
    if sent < batch then
      call("HSET", unmarked, pod, batch)
    elseif sent > batch then
      -- Unless the open entry has them, those batches are lost, and the pod that sums it counts them.
      added[#added + 1] = piece("A", struct.pack("<d", sent) .. pod)
    end
  end
  if #added > 0 then
    store_added(caller)
  end
  return call("EXISTS", unmarked) * math.max(now, caller.clock)
end

function operations.restore(packed, parts, last_part, bytes, acknowledgements)
  local caller, was_empty = unpack_caller(packed), not has_log()
  if call("HGET", META, "restorer") ~= caller.pod or not has_uploaded(caller.pod, parts) then
    return 0
  end
  note_alive(caller.pod)
  drop_log()
  begin_log(caller)
  store_base(caller, parts, last_part, bytes)
  end_gathering()
  local unmarked_until = await_marks(caller, acknowledgements, was_empty)
  set_meta({
    stage = MARKING, stage_at = now, restored = now, unmarked_until = unmarked_until, summing = 0,
    opened = call("EXISTS", OPEN, PREFIX .. "closed"), time = caller.time,
  })
  return 1
end

-- Returns whether it has format 1, the fleet that it holds, and that fleet's keyring.
function operations.keyring()
  if has_format_1() then
    return { 1, 0, format_1_keyring() }
  end
  return { 0, meta.founded or 0, call("GET", UNIT_KEY) or "" }
end
