-- The pods' heartbeats, and the keys of units that a pod had guessed wrong.

-- For so long, a silent pod is expected back with the units that it has served.
local AWAIT_POD_MS = 3600e3
local CLOCKS_AGREE_MS = 120e3

-- Returns the pods' lines, and what each of their experiments files defines.
local function list_pods()
  local lines, files, is_listed = call("HGETALL", PODS), {}, {}
  for i = 2, #lines, 2 do
    local file = lines[i]:sub(17, 32)
    if not is_listed[file] then
      is_listed[file] = true
      files[#files + 1] = file
      files[#files + 1] = call("GET", PREFIX .. "f:" .. file) or ""
    end
  end
  return lines, files
end

-- `Heartbeat` and `Heard` in protocol.rs tell what the arguments and the reply mean.
function operations.heartbeat(packed, name, backlog, behind, file, definitions, keyring, deleted, lists_pods)
  local caller = unpack_caller(packed)
  local refused = refuse_stranger(caller)
  if refused then
    return refused
  end
  call("ZADD", EXPIRY, now, "p:" .. caller.pod, now, "f:" .. file)
  call("HSET", PODS, caller.pod, struct.pack("<dd", now, backlog) .. file .. name)
  if definitions ~= "" then
    call("SET", PREFIX .. "f:" .. file, definitions)
  end
  if keyring ~= "" then
    call("SET", PREFIX .. "unit-key", keyring)
  end
  call("ZADD", DELIVERED, now - behind, caller.pod)
  local slowest = call("ZRANGE", DELIVERED, now - AWAIT_POD_MS, "+inf", "BYSCORE", "LIMIT", 0, 1, "WITHSCORES")[2]

  local is_vouched = is_within(CLOCKS_AGREE_MS, caller.clock)
  if is_vouched then
    call("HSET", META, "vouched", now)
  else
    is_vouched = is_within(15000, tonumber(call("HGET", META, "vouched")) or 0)
  end
  for _, fields in ipairs(records("<c8d", deleted)) do
    note_deleted(unpack(fields))
  end
  trim_log()
  if meta.restored ~= 0 and not is_watching and not is_within(2 * GATHER_MS, meta.restored) then
    call("UNLINK", PREFIX .. "watched")
    set_meta({ restored = 0 })
  end

  local lines, files = {}, {}
  if lists_pods == "1" then
    lines, files = list_pods()
  end
  local fleet_behind = math.max(now - (slowest or now), 0)
  return { now, is_vouched and 1 or 0, take_turn_to_free(caller) and 1 or 0, fleet_behind, lines, files }
end

-- The number of its last batch stays, since the pod may come back with the same data folder.
function operations.leave(pod)
  call("HDEL", PODS, pod)
  call("ZREM", DELIVERED, pod)
end

-- Each wrong key becomes an alias of its unit, as the id from before a login does.
function operations.rename(renamed)
  for _, fields in ipairs(records("<c12c12c16", renamed)) do
    local wrong, right, seed = unpack(fields)
    local alias = get_alias(right)
    put_unit(wrong .. "@", now + ALIAS_MS, "\1" .. (alias and alias.head or right .. seed) .. right)
  end
end
