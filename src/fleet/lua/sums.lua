-- Adds deltas to the open entry of the log.
--
-- A delta is an address and a vector, and means nothing more here. A vector is a list of
-- (index, number) pairs, in which the numbers of one index add up.

-- By address. Beside each sum is its rounding error, which makes it twice as precise as a double.
local sums = {}

-- Knuth's two-sum finds the rounding error of an addition exactly.
local function add_vector(sum, vector, factor)
  local high, low = sum.high, sum.low
  for at = 1, #vector, 9 do
    local index, number = struct.unpack("<Bd", vector, at)
    number = number * factor
    local before = high[index] or 0
    local after = before + number
    local taken = after - before
    high[index], low[index] = after, (low[index] or 0) + ((before - (after - taken)) + (number - taken))
  end
end

local function add_deltas(deltas, factor)
  local at = 1
  while at <= #deltas do
    local address, vector, next_at = struct.unpack("<Bc0Bc0", deltas, at)
    if not sums[address] then
      sums[address] = { high = {}, low = {} }
      add_vector(sums[address], call("HGET", OPEN, "d" .. address) or "", 1)
    end
    add_vector(sums[address], vector, factor)
    at = next_at
  end
end

-- Many reports have the same deltas. Those are added in powers of two, by which a product is exact.
local function add_repeated(times_by_deltas)
  for deltas, times in pairs(times_by_deltas) do
    local factor = 1
    while times > 0 do
      if times % 2 == 1 then
        add_deltas(deltas, factor)
      end
      times, factor = math.floor(times / 2), factor * 2
    end
  end
end

local function store_sums()
  for address, sum in pairs(sums) do
    local vector = ""
    for index, high in pairs(sum.high) do
      local low = sum.low[index]
      vector = vector .. struct.pack(low == 0 and "<Bd" or "<BdBd", index, high, index, low)
    end
    call("HSET", OPEN, "d" .. address, vector)
  end
end

-- For what cannot be summed. Every pod reads `record`, of up to 255 bytes, in its place in the log.
local function add_record(record)
  call("HSET", OPEN, "o" .. call("HLEN", OPEN), record)
end
