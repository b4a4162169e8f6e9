-- The log that every pod reads, and the base snapshot that sums it up to some entry.
--
-- An entry is its hash, the hash of the entry before, its time, a letter for its kind, and a body.
-- Its hash covers all the rest, and so all earlier entries too.

local ENTRY_MS = 100
local MOST_BYTES_PER_REPLY = 1e6
local LEAST_BYTES_TO_COMPACT = 2e5
local COMPACT_WITHIN_MS = 30000
-- Entries outlive the base that sums them, so that a pod need not reload for being a little behind.
local KEEP_ENTRIES_MS = 1500
local TRIMMED_AT_ONCE = 2000

-- Starts a log at the caller's cursor.
local function begin_log(caller)
  set_meta({
    format = FORMAT, founded = caller.founded, held_until = 0, watermark = 0,
    head = caller.entry, hash = caller.hash, tail = caller.entry, opened = 0, last_edit = 0,
    base_entry = caller.entry, base_hash = caller.hash, base_parts = 0, base_bytes = 0,
    log_bytes = 0, compacted = 0, compacting_until = 0,
  })
end

local function append(kind, body, bytes)
  local hashed = struct.pack("<dd", meta.hash, now) .. kind .. body
  local hash = tonumber(redis.sha1hex(hashed):sub(1, 13), 16)
  call("HSET", LOG, meta.head + 1, struct.pack("<d", hash) .. hashed)
  set_meta({ head = meta.head + 1, hash = hash, log_bytes = meta.log_bytes + bytes + 100 })
end

local function close_entry()
  if meta.opened ~= 0 then
    local parts = call("HGETALL", OPEN)
    for i, part in ipairs(parts) do
      parts[i] = string.char(#part) .. part
    end
    local body = table.concat(parts)
    append("s", body, #body)
    call("DEL", OPEN)
    set_meta({ opened = 0 })
  end
end

local function is_in_log(caller)
  if caller.entry == meta.head then
    return caller.hash == meta.hash
  end
  local next_entry = call("HGET", LOG, caller.entry + 1)
  return next_entry and struct.unpack("<d", next_entry, 9) == caller.hash
end

-- Returns the entries, and whether they reach the end of the log.
local function entries_after(first)
  local entries, bytes = {}, 0
  while first + #entries < meta.head and bytes < MOST_BYTES_PER_REPLY do
    -- A missing entry fails its hash at the pod, as a damaged one does.
    entries[#entries + 1] = call("HGET", LOG, first + #entries + 1) or ""
    bytes = bytes + #entries[#entries] + 100
  end
  return entries, first + #entries == meta.head
end

local function trim_log()
  local tail = math.min(meta.base_entry, meta.tail + TRIMMED_AT_ONCE)
  if tail > meta.tail and math.abs(now - meta.compacted) > KEEP_ENTRIES_MS then
    for entry = meta.tail + 1, tail do
      call("HDEL", LOG, entry)
      call("UNLINK", PREFIX .. "edit:" .. entry)
    end
    set_meta({ tail = tail })
  end
end

-- Returns true for the one pod that is to write the next base snapshot.
local function take_turn_to_compact()
  local is_due = meta.log_bytes > math.max(meta.base_bytes / 2, LEAST_BYTES_TO_COMPACT)
  if is_due and math.abs(now - meta.compacted) > KEEP_ENTRIES_MS and now >= meta.compacting_until then
    trim_log()
    set_meta({ compacting_until = now + COMPACT_WITHIN_MS })
    return true
  end
  return false
end

local function take_batches(pod, last, adds, counts, claims, reports)
  note_alive(pod)
  local letters, overruled = take_events(counts, claims, reports, adds)
  call("HSET", SENT, pod, struct.pack("<d", last))
  if adds then
    call("HSET", OPEN, "a" .. pod, last)
  end
  if adds and meta.opened == 0 then
    set_meta({ opened = now })
  end
  return letters, overruled
end

local function extend_hold()
  set_meta({ held_until = math.max(meta.held_until, now + 1000) })
end

-- Takes a pod's batches only if they follow the last that it sent, so that a call that is
-- repeated, or that runs after it timed out, adds nothing. `Mode` in protocol.rs has the modes.
function operations.sync(packed, mode, after, last, counts, claims, reports)
  local caller = unpack_caller(packed)
  local refused = refuse_stranger(caller)
  if refused then
    return refused
  end
  local sent = last_batch_of(caller.pod)
  if not is_in_log(caller) then
    return { "lost", sent, "", {}, 0, 0 }
  elseif mode == "read" then
    local entries, is_whole = entries_after(caller.entry)
    return { "done", sent, "", entries, is_whole and 1 or 0, 0 }
  elseif sent ~= tonumber(after) then
    return { "out of step", sent, "", {}, 0, 0 }
  elseif mode == "mark" then
    take_batches(caller.pod, last, false, counts, claims, reports)
    if now < meta.held_until then
      extend_hold()
    end
    return { "done", tonumber(last), "", {}, 0, 0 }
  elseif now < meta.held_until then
    return refuse_while_restoring()
  end

  local letters, overruled = "", false
  if last ~= after then
    letters, overruled = take_batches(caller.pod, last, true, counts, claims, reports)
  end
  if mode == "fresh" or overruled or math.abs(now - meta.opened) >= ENTRY_MS then
    close_entry()
  end
  local entries, is_whole = entries_after(caller.entry)
  local compacts = is_whole and take_turn_to_compact()
  return { "done", tonumber(last), letters, entries, is_whole and 1 or 0, compacts and 1 or 0 }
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
end

local function has_uploaded(pod, parts)
  return parts == "0" or call("LLEN", upload_key(pod)) == tonumber(parts)
end

local function store_base(caller, parts, last_part, bytes)
  operations.upload(caller.pod, parts, last_part)
  call("UNLINK", PREFIX .. "base:" .. meta.base_entry)
  call("RENAME", upload_key(caller.pod), PREFIX .. "base:" .. caller.entry)
  set_meta({
    base_entry = caller.entry, base_hash = caller.hash, base_parts = parts + 1, base_bytes = tonumber(bytes),
    log_bytes = 0, compacted = now, compacting_until = 0,
  })
end

-- An edit is taken only from a pod that had read every earlier edit when it planned this one.
function operations.edit(packed, parts, last_part, bytes)
  local caller = unpack_caller(packed)
  local refused = refuse_stranger(caller) or refuse_while_restoring()
  if refused or meta.last_edit > caller.entry or not is_in_log(caller) or not has_uploaded(caller.pod, parts) then
    return refused or 0
  end
  close_entry()
  append("e", struct.pack("<d", parts) .. last_part, bytes)
  if parts ~= "0" then
    call("RENAME", upload_key(caller.pod), PREFIX .. "edit:" .. meta.head)
  end
  set_meta({ last_edit = meta.head })
  return 1
end

function operations.compact(packed, parts, last_part, bytes)
  local caller = unpack_caller(packed)
  local refused = refuse_stranger(caller)
  if refused or caller.entry <= meta.base_entry or not is_in_log(caller) or not has_uploaded(caller.pod, parts) then
    return refused or 0
  end
  store_base(caller, parts, last_part, bytes)
  return 1
end

function operations.base(packed)
  return refuse_stranger(unpack_caller(packed)) or { meta.base_entry, meta.base_hash, meta.base_parts }
end

-- Returns nothing if the part has been dropped, since a newer base sums it.
function operations.download(kind, entry, index)
  local part = call("LINDEX", PREFIX .. kind .. ":" .. entry, index)
  if not has_log() then
    return refuse_while_restoring()
  elseif not part and tonumber(entry) >= meta.base_entry + (kind == "edit" and 1 or 0) then
    return refusal("its key " .. PREFIX .. kind .. ":" .. entry .. " is missing or cut short")
  elseif now < meta.held_until then
    -- This pod can mark its rewards only once it has the restored base.
    extend_hold()
  end
  return part
end
