-- Beside each value the oracle keeps its slack: how far from it a correct result may lie. With a slack of 0 even the
-- sign of a zero counts, and with UNKNOWN anything goes. Slack passes through an operation by trying the ends of its
-- operands' ranges, so an ill-conditioned element gets a wide one and costs the other elements nothing.
local libm = require "spec.oracle.libm"
local types = require "spec.oracle.types"

local slack = { UNKNOWN = math.huge, SIGN = 0x1p-1074 } -- SIGN is for a zero of either sign

local UNKNOWN = slack.UNKNOWN

function slack.size(value) return type(value) == "table" and libm.hypot(value[1], value[2]) or math.abs(value) end

function slack.is_finite(value) return slack.size(value) < math.huge end

function slack.distance(a, b)
  if type(a) == "table" then
    local largest = 0
    for k = 1, #a do
      largest = math.max(largest, slack.distance(a[k], b[k]))
    end
    return largest
  end
  if math.type(a) ~= "float" then return a == b and 0 or UNKNOWN end
  if a == b then return a == 0 and 1 / a ~= 1 / b and slack.SIGN or 0 end
  if a ~= a or b ~= b then return a ~= a and b ~= b and 0 or UNKNOWN end
  return math.abs(a - b)
end

-- Rounds a result to its type, and widens its slack by that many units in the last place.
function slack.settle(t, raw, room, ulps)
  local value, real = types.round(t, raw), t.part or t
  if room == 0 and ulps == 0 then return value, 0 end
  if room ~= room or room == UNKNOWN or real.kind ~= "float" then return value, UNKNOWN end
  local size = slack.size(raw)
  if not slack.is_finite(raw) then return value, t.kind == "float" and 0 or UNKNOWN end
  room = room + math.max(ulps, 1) * (real.epsilon * size + real.tiny)
  if t.kind == "float" and size - room > real.largest * 1.001 then return value, 0 end
  if size + room > real.largest or room > math.max(size / 4, 0.05) then return value, UNKNOWN end
  return value, room
end

local function ends(value, room)
  if room == 0 then return { value } end
  if type(value) ~= "table" then return { value, value - room, value + room } end
  local re, im = value[1], value[2]
  return {
    value,
    { re - room, im - room },
    { re - room, im + room },
    { re + room, im - room },
    { re + room, im + room },
  }
end

-- One element of an operation, and its slack. `rule.compute` may return a slack of its own after the value, and is off
-- by `rule.ulps` more. Where the ends of a range could miss a jump or a pole inside it, `rule.branch` tells the sides
-- apart.
function slack.apply(rule, t, a, room_a, b, room_b, c, room_c)
  local raw, room = rule.compute(a, b, c)
  room = room or 0
  local widest = math.max(room_a, room_b, room_c)
  if widest == UNKNOWN then return types.round(t, raw), UNKNOWN end
  if widest > 0 then
    local branch, spread = rule.branch and rule.branch(a, b, c), 0
    for _, x in ipairs(ends(a, room_a)) do
      for _, y in ipairs(ends(b or false, room_b)) do
        for _, z in ipairs(ends(c or false, room_c)) do
          local other, its_room = rule.compute(x, y, z)
          spread = math.max(spread, slack.distance(other, raw) + (its_room or 0))
          if rule.branch and rule.branch(x, y, z) ~= branch then spread = UNKNOWN end
        end
      end
    end
    if rule.has_poles and spread > slack.size(raw) / 8 then spread = UNKNOWN end
    room = room + 2 * spread
  end
  return slack.settle(t, raw, room, rule.ulps or 0)
end

return slack
