--- Givens rotations of a few numbers, computed on the host.
local hypot = require("moonkern").hypot

local abs = math.abs

local RANGE <const> = 4096.0 -- a modified rotation's scales stay within the square of this, and its inverse

local rotations = {}

---@param value number|number[]
---@return number re
---@return number im
local function parts(value)
  if type(value) == "table" then return value[1], value[2] end
  return value, 0.0
end

--- `r` has the phase of `a`, and `c` is not negative.
---@param a number|number[]
---@param b number|number[]
function rotations.complex_rotg(a, b)
  local a_re, a_im = parts(a)
  local b_re, b_im = parts(b)
  local a_size, b_size = hypot(a_re, a_im), hypot(b_re, b_im)
  if b_size == 0 then return { a_re, a_im }, { b_re, b_im }, 1.0, { 0.0, 0.0 } end
  local norm, re, im = hypot(a_size, b_size), 1.0, 0.0
  if a_size ~= 0 then
    re, im = a_re / a_size, a_im / a_size
  end
  local u, v = b_re / norm, b_im / norm
  return { re * norm, im * norm }, { b_re, b_im }, a_size / norm, { re * u + im * v, im * u - re * v }
end

function rotations.rotg(a, b)
  if type(a) == "table" or type(b) == "table" then return rotations.complex_rotg(a, b) end
  if b == 0 then return a, 0.0, 1.0, 0.0 end
  local is_a_larger = abs(a) > abs(b)
  local r = hypot(a, b) * ((is_a_larger and a or b) < 0 and -1 or 1)
  local c, s = a / r, b / r
  return r, is_a_larger and s or c ~= 0 and 1 / c or 1.0, c, s
end

--- Brings a scale within range.
---@param scale number
---@return number scale
---@return number factor for its row of the rotation
local function rescaled(scale)
  local factor = 1.0
  while scale ~= 0 and abs(scale) <= RANGE ^ -2 do
    scale, factor = scale * RANGE ^ 2, factor / RANGE
  end
  while abs(scale) >= RANGE ^ 2 and abs(scale) < math.huge do
    scale, factor = scale / RANGE ^ 2, factor * RANGE
  end
  return scale, factor
end

--- Unlike BLAS's, the result also spells out the entries that its flag implies.
function rotations.rotmg(d1, d2, x1, y1)
  local p1, p2 = d1 * x1, d2 * y1
  if d1 >= 0 and p2 == 0 then return d1, d2, x1, { -2.0, 1.0, 0.0, 0.0, 1.0 } end
  local is_first_larger = abs(p1 * x1) > abs(p2 * y1)
  local h = is_first_larger and { 0.0, 1.0, -y1 / x1, p2 / p1, 1.0 } or { 1.0, p1 / p2, -1.0, 1.0, x1 / y1 }
  local determinant = h[2] * h[5] - h[3] * h[4]
  if d1 < 0 or (is_first_larger and determinant <= 0) or (not is_first_larger and p2 * y1 < 0) then
    return 0.0, 0.0, 0.0, { -1.0, 0.0, 0.0, 0.0, 0.0 }
  end
  local new_d1, first = rescaled((is_first_larger and d1 or d2) / determinant)
  local new_d2, second = rescaled((is_first_larger and d2 or d1) / determinant)
  if first ~= 1 or second ~= 1 then h = { -1.0, h[2] * first, h[3] * second, h[4] * first, h[5] * second } end
  return new_d1, new_d2, (is_first_larger and x1 or y1) * determinant * first, h
end

return rotations
