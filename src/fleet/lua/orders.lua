-- Remembers orders, and what each decision has earned. orders.rs reads the records that this adds.

-- Returns whether the order is new, and what its decision had earned before, if anything.
local function remember_order(key, offset, value, order)
  local decision = struct.pack("<H", offset)
  if call("HSETNX", key, decision .. order, "") == 0 then
    return false
  end
  local earned = call("HGET", key, decision)
  local earlier = earned and struct.unpack("<d", earned)
  call("HSET", key, decision, struct.pack("<d", (earlier or 0) + value))
  return true, earlier
end

-- Returns whether the order is new. Without `adds`, it is only remembered.
local function take_order(key, offset, value, order, deltas, adds)
  local is_new, earlier = remember_order(key, offset, value, order)
  if adds and is_new and earlier then
    -- It changes a reward that is in the sums already. Each pod works that out for itself.
    add_record(struct.pack("<dd", value, earlier) .. struct.unpack("<Bc0", deltas))
  elseif adds and is_new then
    add_deltas(deltas, 1)
  end
  return is_new
end
