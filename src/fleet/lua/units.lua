-- The map from a unit to its decision. units.rs packs what these functions unpack, record/unit.rs
-- gives the bytes, and units/local.rs follows the same rules for a lone pod.
--
-- Each stored value starts with the time at which it may be forgotten.

local UNIT_BYTES = 12
-- An alias outlives its record by the time in which a refund may come.
local ALIAS_MS = 30 * 86400e3
local PLAIN, WITH_STAND_IN = 2, 3

local function shard_of(key)
  return "u:" .. key:sub(1, 2)
end

local function get_unit(key)
  return call("HGET", PREFIX .. shard_of(key), key:sub(3))
end

local function put_unit(key, keep_until, value)
  call("HSET", PREFIX .. shard_of(key), key:sub(3), struct.pack(">I6", keep_until) .. value)
  call("ZADD", EXPIRY, "LT", keep_until, shard_of(key))
end

local function read_record(bytes)
  if not bytes then
    return nil
  end
  local keep_until, kind, closes, period, at = struct.unpack(">I6BI6I3", bytes)
  local record = { keep_until = keep_until, closes = closes, period = period, stand_in = "" }
  if kind == WITH_STAND_IN then
    record.stand_in, at = bytes:sub(at, at + 7), at + 8
  elseif kind ~= PLAIN then
    -- Format 1 stored a bare token.
    local issued, window = struct.unpack(">I6I5", bytes, 10)
    record.closes, record.period, at = issued + window, 0, 7
  end
  record.token, record.issued = bytes:sub(at), struct.unpack(">I6", bytes, at + 3)
  return record
end

local function write_record(record)
  if not record then
    return ""
  end
  local kind = record.stand_in == "" and PLAIN or WITH_STAND_IN
  return struct.pack(">BI6I3", kind, record.closes, record.period) .. record.stand_in .. record.token
end

-- An id's `head` is the key of its root, and that root's seed.
local function get_alias(unit)
  local bytes = get_unit(unit .. "@")
  if bytes then
    local keep_until, is_previous, head = struct.unpack(">I6Bc28", bytes)
    return { keep_until = keep_until, is_previous = is_previous == 1, head = head, bytes = bytes:sub(7) }
  end
end

local function keep_alias(unit, keep_until)
  local alias = get_alias(unit)
  if alias and alias.keep_until < keep_until then
    put_unit(unit .. "@", keep_until, alias.bytes)
  end
end

local function key_in(head)
  return head:sub(1, UNIT_BYTES)
end

-- Returns false if it is ignored: a previous id links once, and links never chain.
local function link(packed, keep_until)
  local account, previous, lapsed = struct.unpack(">c28c28I6", packed)
  local own = get_alias(key_in(account))
  if get_alias(key_in(previous)) or (own and own.is_previous) then
    return false
  end
  local function has_decision(head)
    local record = read_record(get_unit(key_in(head)))
    return record and record.issued > lapsed
  end
  local head, other = own and own.head or account, previous
  if not (has_decision(head) or (own and not has_decision(previous))) then
    head, other = other, head
  end
  put_unit(key_in(account) .. "@", keep_until, "\0" .. head .. key_in(other))
  put_unit(key_in(previous) .. "@", keep_until, "\1" .. head .. key_in(account))
  return true
end

-- A record that stays, after a visit.
local function visited(held, visit)
  local closes = math.max(held.closes, visit.closes)
  return {
    token = held.token, period = held.period, closes = closes,
    stand_in = (visit.token == held.token and visit.stand_in ~= "") and visit.stand_in or held.stand_in,
    keep_until = math.max(held.keep_until, closes, held.issued + visit.keep_until - visit.issued),
  }
end

-- Returns the unit's alias and its record afterwards, and whether anything has changed.
local function settle(claim, is_served)
  local visit = claim.record
  local has_changed = claim.link ~= "" and link(claim.link, visit.keep_until + ALIAS_MS)
  local alias = get_alias(claim.unit)
  local root = alias and key_in(alias.head) or claim.unit
  local held = read_record(get_unit(root))
  local after = visit
  if held and held.issued > claim.replaces and held.period >= visit.period then
    after = visited(held, visit)
  elseif root ~= claim.root and not is_served then
    -- It was drawn for another id, so the pod draws again.
    after = held
  end
  local bytes = write_record(after)
  if after and (bytes ~= write_record(held) or after.keep_until ~= held.keep_until) then
    put_unit(root, after.keep_until, bytes)
    has_changed = true
  end
  if after and alias and alias.keep_until < after.keep_until + ALIAS_MS then
    -- Without its alias the root could be linked again, and the record would go with it.
    keep_alias(claim.unit, after.keep_until + ALIAS_MS)
    keep_alias(root, after.keep_until + ALIAS_MS)
    has_changed = true
  end
  return alias, after, has_changed
end

local function unpack_claims(packed)
  local claims = records("<c12c12dBBc0Bc0Hc0", packed)
  for i, fields in ipairs(claims) do
    local unit, root, replaces, is_settled, record, packed_link, deltas = unpack(fields)
    claims[i] = {
      unit = unit, root = root, replaces = replaces, is_settled = is_settled == 1,
      record = read_record(record), link = packed_link, deltas = deltas,
    }
  end
  return claims
end

local function take_claims(claims, adds)
  for _, claim in ipairs(claims) do
    local first, alias, after = #added, settle(claim, true)
    -- A decision that had won is a trial, though the next period's has taken its place by now.
    local had_won = claim.is_settled and after.period > claim.record.period
    if adds and (after.token == claim.record.token or had_won) then
      add_deltas(claim.deltas)
    end
    if is_watching and claim.deltas ~= "" then
      watch((alias and key_in(alias.head) or claim.unit) .. claim.record.period, first, adds)
    end
  end
end

-- Whether another decision holds the credit for a report's event, as it can once the server has lost
-- writes. `credit` is that key, and the serial number of the report's decision.
local function is_credited_elsewhere(credit)
  local record = credit ~= "" and read_record(get_unit(credit:sub(1, UNIT_BYTES)))
  return record and record.token:sub(37, 48) ~= credit:sub(UNIT_BYTES + 1)
end

local function bytes_of(alias)
  return alias and alias.bytes or ""
end

function operations.claim(claims)
  local refused, answers = refuse_while_restoring(), {}
  for i, claim in ipairs(refused and {} or unpack_claims(claims)) do
    local alias, record, has_changed = settle(claim, false)
    local previous = claim.link ~= "" and get_alias(claim.link:sub(29, 28 + UNIT_BYTES))
    answers[i] = { bytes_of(alias), write_record(record), bytes_of(previous), has_changed and 1 or 0 }
  end
  return refused or answers
end

function operations.look_up(units)
  local refused, entries = refuse_while_restoring(), {}
  for at = 1, refused and 0 or #units, UNIT_BYTES do
    local unit = units:sub(at, at + UNIT_BYTES - 1)
    local alias = get_alias(unit)
    local record = get_unit(alias and key_in(alias.head) or unit) or ""
    entries[#entries + 1] = { bytes_of(alias), record:sub(7) }
  end
  return refused or entries
end
