-- Decides which events are new, and adds those to the open entry of the log.
--
-- Unless a call has claims or credits, this file runs without units.lua.

local BITMAP_BYTES = 1000

-- Returns a letter for each report: n for new, d for a duplicate, x if it is too old to tell.
local function take_reports(reports, adds)
  local letters, deadlines, at = {}, {}, 1
  while at <= #reports do
    local chunk, offset, deadline, value, order, credit, deltas
    chunk, offset, deadline, value, order, credit, deltas, at = struct.unpack("<Bc0HddBc0Bc0Hc0", reports, at)
    local letter, key, first = "x", PREFIX .. chunk, #added
    if credit ~= "" and is_credited_elsewhere(credit) then
      letter = "d"
    elseif deadline >= meta.watermark then
      if deadline > (deadlines[chunk] or -1) then
        deadlines[chunk] = deadline
        if call("ZADD", EXPIRY, "GT", deadline, chunk) == 1 and order == "" then
          -- At its full length at once, since a string that grows is given room to spare.
          call("SETRANGE", key, BITMAP_BYTES, "\0")
        end
      end
      local is_new
      if order ~= "" then
        is_new = take_order(key, offset, value, order, deltas, adds)
      else
        is_new = call("SETBIT", key, offset, "1") == 0
        if adds and is_new then
          add_deltas(deltas)
        end
      end
      letter = is_new and "n" or "d"
    end
    if is_watching then
      watch(credit ~= "" and credit:sub(1, UNIT_BYTES) or chunk .. " " .. offset .. " " .. order, first, adds)
    end
    letters[#letters + 1] = letter
  end
  return table.concat(letters)
end

-- Without `adds`, the events are only remembered. Returns the letters of take_reports.
local function take_events(counts, claims, reports, adds)
  if adds then
    add_deltas(counts)
  end
  if claims ~= "" then
    take_claims(unpack_claims(claims), adds)
  end
  return take_reports(reports, adds)
end
