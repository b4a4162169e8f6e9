-- Decides which events are new, and adds those to the open entry of the log.

local BITMAP_BYTES = 1000

-- Returns a letter for each report: n for new, d for a duplicate, x if it is too old to tell.
local function take_reports(reports, adds)
  local letters, deadlines, times = {}, {}, {}
  for i, fields in ipairs(reports) do
    local chunk, offset, deadline, value, order, credit, deltas = unpack(fields)
    letters[i] = "x"
    if is_credited_elsewhere(credit) then
      letters[i] = "d"
    elseif deadline >= meta.watermark then
      local is_new
      if order ~= "" then
        is_new = take_order(PREFIX .. chunk, offset, value, order, deltas, adds)
      else
        if not deadlines[chunk] then
          -- At its full length at once, since a string that grows is given room to spare.
          call("SETRANGE", PREFIX .. chunk, BITMAP_BYTES, "\0")
        end
        is_new = call("SETBIT", PREFIX .. chunk, offset, 1) == 0
        if adds and is_new then
          times[deltas] = (times[deltas] or 0) + 1
        end
      end
      deadlines[chunk] = math.max(deadlines[chunk] or 0, deadline)
      letters[i] = is_new and "n" or "d"
    end
  end
  for chunk, deadline in pairs(deadlines) do
    call("ZADD", EXPIRY, "GT", deadline, chunk)
  end
  add_repeated(times)
  return table.concat(letters)
end

-- Without `adds`, the events are only remembered. Returns the letters of take_reports, and whether
-- the pod has counted something that the fleet has not.
local function take_events(counts, claims, reports, adds)
  add_deltas(adds and counts or "", 1)
  local has_lost = take_claims(unpack_claims(claims), adds)
  local letters = take_reports(records("<Bc0HddBc0Bc0Hc0", reports), adds)
  store_sums()
  return letters, has_lost or letters:find("[dx]") ~= nil
end
