-- Decides which events are new, and adds those to the open entry of the log.
--
-- Unless a call has claims or credits, this file runs without units.lua.

local BITMAP_BYTES = 1000
local REPORT = "<Bc0HddBc0Bc0Hc0"
-- `unpack` takes only so many values.
local CHUNKS_AT_ONCE = 1000

-- Notes when each chunk may be freed, in as few calls as can be.
local function keep_chunks(reports)
  local deadlines, is_bitmap, at = {}, {}, 1
  while at <= #reports do
    local chunk, _, deadline, _, order, _, _, next_at = struct.unpack(REPORT, reports, at)
    if deadline >= math.max(meta.watermark, deadlines[chunk] or 0) then
      deadlines[chunk], is_bitmap[chunk] = deadline, order == ""
    end
    at = next_at
  end
  local chunk, deadline = next(deadlines)
  while chunk do
    local scores = {}
    while chunk and #scores < 2 * CHUNKS_AT_ONCE do
      scores[#scores + 1], scores[#scores + 2] = deadline, chunk
      chunk, deadline = next(deadlines, chunk)
    end
    local has_new = call("ZADD", EXPIRY, "GT", unpack(scores)) > 0
    for i = 2, has_new and #scores or 0, 2 do
      if is_bitmap[scores[i]] then
        -- At its full length at once, since a string that grows is given room to spare.
        call("SETRANGE", PREFIX .. scores[i], BITMAP_BYTES, "\0")
      end
    end
  end
end

-- Returns a letter for each report: n for new, d for a duplicate, x if it is too old to tell.
local function take_reports(reports, adds)
  keep_chunks(reports)
  local letters, at = {}, 1
  while at <= #reports do
    local chunk, offset, deadline, value, order, credit, deltas, next_at = struct.unpack(REPORT, reports, at)
    local letter, first = "x", #added
    if credit ~= "" and is_credited_elsewhere(credit) then
      letter = "d"
    elseif deadline >= meta.watermark and order ~= "" then
      letter = take_order(PREFIX .. chunk, offset, value, order, deltas, adds) and "n" or "d"
    elseif deadline >= meta.watermark then
      letter = call("SETBIT", PREFIX .. chunk, offset, "1") == 0 and "n" or "d"
      if adds and letter == "n" then
        add_deltas(deltas)
      end
    end
    if is_watching then
      watch(credit ~= "" and credit:sub(1, UNIT_BYTES) or chunk .. " " .. offset .. " " .. order, first, adds)
    end
    letters[#letters + 1], at = letter, next_at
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
