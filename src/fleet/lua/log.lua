-- The log that every pod reads, and the calls that every pod makes all the time.
--
-- An entry is its hash, the hash of the entry before, its time, a letter for its kind, and a body.
-- Its hash covers all the rest, and so all earlier entries too.

-- How long a pod has to sum an entry, or to write a base snapshot, before another may.
local SUM_WITHIN_MS, COMPACT_WITHIN_MS = 300, 30000
local MOST_BYTES_PER_REPLY = 1e6
local LEAST_BYTES_TO_COMPACT = 2e5
-- Entries outlive the base that sums them, so that a pod need not reload for being a little behind.
local KEEP_ENTRIES_MS = 3000

-- Returns the entries that follow the caller's, or nothing if its copy is no part of this log.
local function entries_after(caller)
  local entries, bytes = {}, 0
  if caller.entry >= meta.head or caller.entry < meta.tail then
    return caller.entry == meta.head and caller.hash == meta.hash and entries
  end
  while caller.entry + #entries < meta.head and bytes < MOST_BYTES_PER_REPLY do
    -- A missing entry fails its hash at the pod, as a damaged one does.
    entries[#entries + 1] = call("HGET", LOG, caller.entry + #entries + 1) or ""
    bytes = bytes + #entries[#entries] + 100
  end
  local first = entries[1]
  local follows = #first < 16 or struct.unpack("<d", first, 9) == caller.hash
  return (follows or (caller.entry == meta.base_entry and caller.hash == meta.base_hash)) and entries
end

-- An entry's time never falls, so this holds across a fork of the log too.
local function is_newer(caller, entry_time, entry)
  return caller.time > entry_time or (caller.time == entry_time and caller.entry > entry)
end

local function is_base_old()
  return not is_within(KEEP_ENTRIES_MS, meta.base_version / 1000)
end

-- Returns true for the one pod that is to write the next base snapshot.
local function take_turn_to_compact()
  local is_due = meta.log_bytes > math.max(meta.base_bytes / 2, LEAST_BYTES_TO_COMPACT)
  if is_due and meta.tail == meta.base_entry and not is_within(COMPACT_WITHIN_MS, meta.compacting) then
    set_meta({ compacting = now })
    return true
  end
  return false
end

-- Returns the pieces of the next entry, to the one pod that is to sum them.
local function take_turn_to_sum()
  set_meta({ summing = now })
  local closed = PREFIX .. "closed"
  if call("LLEN", closed) == 0 then
    close_open()
  end
  return call("LINDEX", closed, 0) or ""
end

local function take_batches(caller, last, adds, counts, claims, reports)
  call("HSET", SENT, caller.pod, struct.pack("<d", last))
  local letters = take_events(counts, claims, reports, adds)
  if #added > 0 then
    store_added(caller)
  end
  return letters
end

-- `is_whole` is false if the pod no longer has some of the batches.
local function mark_batches(caller, last, is_whole, claims, reports)
  local unmarked = PREFIX .. "unmarked"
  local restored = tonumber(call("HGET", unmarked, caller.pod)) or 0
  takes_back = last <= restored
  take_batches(caller, last, false, "", claims, reports)
  if takes_back and not is_whole then
    call("HSET", unmarked, "for good", 1)
  end
  if last >= restored and call("HDEL", unmarked, caller.pod) == 1 and call("EXISTS", unmarked) == 0 then
    call("UNLINK", PREFIX .. "watched")
    set_meta({ unmarked_until = 0 })
  end
  if is_restoring() then
    set_meta({ stage_at = now })
  end
end

-- `Synced` in protocol.rs tells what each part means.
local function synced(caller, mode, sent, letters, entries)
  local is_whole, pieces, through = caller.entry + #entries == meta.head, false, meta.summed
  local takes_turns = is_whole and (mode == "usual" or mode == "fresh")
  if meta.opened ~= 0 and mode == "fresh" then
    through = through + math.max(call("LLEN", PREFIX .. "closed") + call("EXISTS", OPEN), 1)
  end
  if takes_turns and meta.opened ~= 0 and not is_within(SUM_WITHIN_MS, meta.summing) then
    pieces = (mode == "fresh" or not is_within(meta.entry_ms, meta.opened)) and take_turn_to_sum()
  end
  local compacts = takes_turns and take_turn_to_compact()
  local flags = (is_whole and 1 or 0) + (compacts and 2 or 0) + (is_restoring() and 4 or 0)
  local numbers = struct.pack("<dddddd", sent, flags, meta.summed, through, meta.unmarked_until, meta.entry_ms)
  return { numbers, letters, entries, pieces }
end

-- Takes a pod's batches only if they follow the last that it sent, so that a call that is
-- repeated, or that runs after it timed out, adds nothing. `Mode` in protocol.rs has the modes.
function operations.sync(packed, mode, span, counts, claims, reports)
  local caller, after, first, last = unpack_caller(packed), struct.unpack("<ddd", span)
  if meta.founded ~= caller.founded then
    return refuse_stranger(caller)
  end
  local entries = entries_after(caller)
  if not entries then
    return is_newer(caller, meta.time, meta.head) and refusal("it has gone back to older data") or false
  end
  local sent = last_batch_of(caller.pod)
  if mode == "read" then
    return synced(caller, mode, sent, "", entries)
  elseif meta.stage == GATHERING or (mode ~= "mark" and counts ~= "" and is_restoring()) then
    return refuse_while_restoring()
  elseif sent ~= after then
    return sent
  end

  local letters = ""
  if mode == "mark" then
    mark_batches(caller, last, first == after + 1, claims, reports)
  elseif counts ~= "" then
    letters = take_batches(caller, last, true, counts, claims, reports)
  end
  if meta.stage == MARKING and not is_restoring() then
    set_meta({ stage = RUNNING })
  end
  return synced(caller, mode, last, letters, entries)
end

-- Most calls end here, and are spared the cost of defining all the functions that follow.
if operations[ARGV[1]] then
  return run()
end
