-- The part of the fleet's script that knows format 1. valkey.rs, beside it, tells how a migration goes.

-- A pod of format 1 is heard from every four seconds.
local FORMAT_1_SILENT_MS = 10000
-- Valkey itself may have been away, so a silent pod gets this long to come back.
local FORMAT_1_GRACE_MS = 3000

-- Format 1 has a field of `meta` for each number.
local old = {}

local function has_format_1()
  local fields = has_log() and {} or call("HGETALL", META)
  for i = 1, #fields, 2 do
    old[fields[i]] = tonumber(fields[i + 1])
  end
  -- Without an epoch it came back empty, and pods of format 1 may be choosing a copy to restore.
  return old.migrating or (old.format == 1 and (old.epoch or now < old.offers_until + 15000))
end

local function format_1_keyring()
  return call("GET", PREFIX .. "keyring") or ""
end

-- The names of the pods that may still be running.
local function format_1_pods()
  local alive, silent, lines = {}, {}, call("HVALS", PODS)
  for _, line in ipairs(lines) do
    local heard, _, name_at = struct.unpack("<dd", line)
    table.insert(now - heard < FORMAT_1_SILENT_MS and alive or silent, line:sub(name_at))
  end
  if #alive > 0 or not old.all_silent_since then
    old.all_silent_since = now
    call("HSET", META, "all_silent_since", now)
  end
  if now < old.held_until + FORMAT_1_GRACE_MS then
    table.insert(alive, "the pods that restored it")
  end
  return (#alive > 0 or now >= old.all_silent_since + FORMAT_1_GRACE_MS) and alive or silent
end

local function join_format_1()
  if not old.epoch then
    return { "wait", 0, 0, {} }
  end
  local pods = old.migrating and {} or format_1_pods()
  if #pods == 0 then
    -- The script of format 1 refuses to touch keys of another format.
    call("HSET", META, "format", FORMAT, "migrating", 1)
  end
  return { "format 1", old.founded, old.head, pods }
end

function operations.read_format_1()
  if not has_format_1() or not old.epoch then
    return refusal("another pod has just migrated its keys")
  end
  local pages, open = {}, call("HGETALL", OPEN)
  for page = old.base_page + 1, old.head do
    pages[#pages + 1] = call("HGET", LOG, page) or ""
  end
  for i, part in ipairs(open) do
    open[i] = string.char(#part) .. part
  end
  pages[#pages + 1] = struct.pack("<dd", 0, 0) .. "s" .. table.concat(open)
  local base = call("GET", PREFIX .. "base")
  if not base and old.base_bytes > 0 then
    return refusal("its key " .. PREFIX .. "base is missing")
  end
  return { old.migrating or 0, old.head + 1, now, base or "", pages, call("HGETALL", SENT) }
end

function operations.migrate(packed, parts, last_part, bytes, keyring)
  local caller = unpack_caller(packed)
  if not has_format_1() or not old.migrating or not has_uploaded(caller.pod, parts) then
    return 0
  end
  note_alive(caller.pod)
  call("UNLINK", META, LOG, OPEN, PODS, PREFIX .. "base", PREFIX .. "receipts", PREFIX .. "keyring")
  call("SET", PREFIX .. "unit-key", keyring)
  begin_log(caller)
  store_base(caller, parts, last_part, bytes)
  set_meta({ watermark = old.floor })
  return 1
end
