-- Remembers orders and refunds, and each decision's balance. orders.rs reads the records that this
-- adds. A refund is an order whose value is below 0.

-- As `Reward::balance`.
local function balance(earlier, value)
  local sum = (earlier or 0) + value
  return math.abs(sum) < 1e-9 * math.abs(value) and 0 or sum
end

-- Returns whether the order is new, and its decision's balance before, if it had one.
local function remember_order(key, decision, value, order)
  if call("HSETNX", key, decision .. order, "") == 0 then
    return false
  end
  local earned = call("HGET", key, decision)
  local earlier = earned and struct.unpack("<d", earned)
  call("HSET", key, decision, struct.pack("<d", balance(earlier, value)))
  return true, earlier
end

-- Returns whether the order is new. Without `adds`, it is only remembered.
local function take_order(key, offset, value, order, deltas, adds)
  local decision = struct.pack("<H", offset)
  if value == 0 then
    return call("HEXISTS", key, decision .. order) == 0
  end
  local is_new, earlier = remember_order(key, decision, value, order)
  if adds and is_new and earlier then
    -- It changes a reward that may be in the sums already.
    add_record(struct.pack("<dd", value, earlier) .. deltas)
  elseif adds and is_new and value > 0 then
    add_deltas(deltas)
  end
  return is_new
end
