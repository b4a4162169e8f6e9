-- Adds to the log: sums, edits, and the base snapshot that sums it up to some entry.

local BASE = PREFIX .. "base-parts"
-- A large fleet's entries are few and long, since all pods read each of them.
local SHORT_ENTRY_MS, LONG_ENTRY_MS, BYTES_PER_MS = 100, 250, 1000
local TRIMMED_AT_ONCE = 2000

-- Starts a log at the caller's cursor.
local function begin_log(caller)
  set_meta({
    founded = caller.founded, head = caller.entry, hash = caller.hash, time = caller.time, tail = caller.entry,
    base_entry = caller.entry, base_hash = caller.hash, base_time = caller.time, last_edit = 0,
    entry_ms = SHORT_ENTRY_MS,
  })
end

local function append(caller, kind, body, bytes)
  local entry_time = math.max(meta.time + 1, agreed_time(caller))
  local hashed = struct.pack("<dd", meta.hash, entry_time) .. kind .. body
  local hash = tonumber(redis.sha1hex(hashed):sub(1, 13), 16)
  call("HSET", LOG, meta.head + 1, struct.pack("<d", hash) .. hashed)
  set_meta({ head = meta.head + 1, hash = hash, time = entry_time, log_bytes = meta.log_bytes + bytes + 100 })
end

local function trim_log()
  local tail = math.min(meta.base_entry, meta.tail + TRIMMED_AT_ONCE)
  if tail > meta.tail and is_base_old() then
    for entry = meta.tail + 1, tail do
      call("HDEL", LOG, entry)
      call("UNLINK", PREFIX .. "edit:" .. entry)
    end
    set_meta({ tail = tail })
  end
end

-- Takes the sum of the oldest closed pieces, which had `bytes`, unless the log has moved on meanwhile.
-- Returns whether it did, and what a sync would.
function operations.sum(packed, body, bytes)
  local caller = unpack_caller(packed)
  local refused = refuse_stranger(caller) or (meta.stage == GATHERING and refuse_while_restoring())
  if refused then
    return refused
  end
  local is_taken = caller.entry == meta.head and caller.hash == meta.hash
  if is_taken then
    append(caller, "s", body, #body)
    call("LPOP", PREFIX .. "closed")
    -- What has come since began to come when the turn was taken. A queue is due at once.
    local opened = call("EXISTS", PREFIX .. "closed") == 1 and 1 or call("EXISTS", OPEN) * math.max(meta.summing, 1)
    local entry_ms = math.min(math.max(bytes / BYTES_PER_MS, SHORT_ENTRY_MS), LONG_ENTRY_MS)
    set_meta({ summed = meta.summed + 1, summing = 0, opened = opened, entry_ms = entry_ms })
    trim_log()
  end
  local entries = entries_after(caller)
  return { is_taken and 1 or 0, entries and synced(caller, "read", last_batch_of(caller.pod), "", entries) }
end

-- Puts off the day on which the pod is forgotten.
local function note_alive(pod)
  call("ZADD", EXPIRY, now, "p:" .. pod)
end

-- A base snapshot or a large edit comes a part at a time, so that no call takes long. The last part
-- comes with the operation that puts it in force.
local function upload_key(pod)
  return PREFIX .. "upload:" .. pod
end

function operations.upload(pod, index, part)
  note_alive(pod)
  if index == "0" then
    call("UNLINK", upload_key(pod))
  end
  call("RPUSH", upload_key(pod), part)
  if call("HGET", META, "restorer") == pod then
    call("HSET", META, "restorer_heard", now)
  end
end

local function has_uploaded(pod, parts)
  return parts == "0" or call("LLEN", upload_key(pod)) == tonumber(parts)
end

local function store_base(caller, parts, last_part, bytes)
  operations.upload(caller.pod, parts, last_part)
  call("UNLINK", BASE)
  call("RENAME", upload_key(caller.pod), BASE)
  set_meta({
    base_entry = caller.entry, base_hash = caller.hash, base_time = caller.time, base_parts = parts + 1,
    base_bytes = tonumber(bytes), base_version = now_us, log_bytes = 0, compacting = 0,
  })
end

-- An edit is taken only from a pod that had read every earlier edit when it planned this one.
function operations.edit(packed, parts, last_part, bytes)
  local caller = unpack_caller(packed)
  local refused = refuse_stranger(caller) or refuse_while_restoring()
  if refused or meta.last_edit > caller.entry or not entries_after(caller) or not has_uploaded(caller.pod, parts) then
    return refused or 0
  end
  append(caller, "e", struct.pack("<d", parts) .. last_part, bytes)
  if parts ~= "0" then
    call("RENAME", upload_key(caller.pod), PREFIX .. "edit:" .. meta.head)
  end
  -- A pod that is summing has not read this entry, so its turn is over.
  set_meta({ last_edit = meta.head, summing = 0 })
  return 1
end

function operations.compact(packed, parts, last_part, bytes)
  local caller = unpack_caller(packed)
  local refused = refuse_stranger(caller)
  if refused or caller.entry <= meta.base_entry or not entries_after(caller) or not has_uploaded(caller.pod, parts) then
    return refused or 0
  end
  store_base(caller, parts, last_part, bytes)
  return 1
end

function operations.base(packed)
  return refuse_stranger(unpack_caller(packed))
    or { meta.base_entry, meta.base_hash, meta.base_time, meta.base_parts, meta.base_version }
end

-- `number` is a base's version or an edit's entry. Returns nothing if a newer base has taken its place.
function operations.download(kind, number, index)
  if not has_log() then
    return refuse_while_restoring()
  elseif kind == "base" and tonumber(number) ~= meta.base_version or kind == "edit" and tonumber(number) <= meta.tail then
    return false
  elseif meta.stage == MARKING and is_restoring() then
    -- This pod can mark its rewards only once it has the restored base. A full server still lets it read.
    pcall(set_meta, { stage_at = now })
  end
  -- A missing part fails its checksum at the pod, as a damaged one does.
  return call("LINDEX", kind == "base" and BASE or PREFIX .. "edit:" .. number, index) or ""
end
