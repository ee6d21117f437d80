--- Counter-based random numbers. A draw is a pure function of a seed, an index (usually the work-item's id) and a draw
--- number, so no state is kept and the host and every device agree. The generator is Philox4x32-10, from Salmon,
--- Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3" (SC11). All of this is ordinary kernel code.
local intrinsics = require "moonkern.intrinsics"

local cast, clz, fma, mul_hi = intrinsics.cast, intrinsics.clz, intrinsics.fma, intrinsics.mul_hi
local abs, sqrt, ult = math.abs, math.sqrt, math.ult

local WORD <const> = 0xffffffff
local LOG_OF_TWO <const> = 0.6931471805599453
local ROOT_OF_TWO <const> = 1.4142135623730951
local TWO_PI <const> = 6.283185307179586
--- One over the factorials.
local OVER_13 <const> = 1 / 6227020800
local OVER_15 <const> = OVER_13 / (14 * 15)
local OVER_17 <const> = OVER_15 / (16 * 17)
local OVER_19 <const> = OVER_17 / (18 * 19)
local OVER_21 <const> = OVER_19 / (20 * 21)

--- Random numbers for kernels and the host, as pure functions of a seed and an index.
---@class moonkern.random
local random = {}

--- The generator itself: four 32-bit words from a counter of four words and a key of two.
---@param c1 integer
---@param c2 integer
---@param c3 integer
---@param c4 integer
---@param k1 integer
---@param k2 integer
---@return integer, integer, integer, integer
local function philox(c1, c2, c3, c4, k1, k2)
  for round = 0, 9 do
    local left, right = 0xd2511f53 * (c1 & WORD), 0xcd9e8d57 * (c3 & WORD)
    c1 = right >> 32 ~ c2 ~ k1 + round * 0x9e3779b9
    c3 = left >> 32 ~ c4 ~ k2 + round * 0xbb67ae85
    c2, c4 = right, left
  end
  return c1 & WORD, c2 & WORD, c3 & WORD, c4 & WORD
end
random.philox = philox

---@param seed integer
---@param index integer
---@param draw? integer
---@return integer, integer, integer, integer
local function words(seed, index, draw)
  local number = draw or 0
  return philox(index, index >> 32, number, number >> 32, seed, seed >> 32)
end

--- In [0, 1), with all 53 bits random.
---@param low integer
---@param high integer
---@return number
local function fraction64(low, high) return cast(high << 21 | low >> 11, "float64") * 0x1p-53 end

--- In [0, 1), with all 24 bits random.
---@param word integer
---@return number
local function fraction32(word) return cast(word >> 8, "float32") * 0x1p-24 end

--- The sum of s^2k / (2k + 1), as far as float32 needs it or all the way.
---@param z number s squared, at most 0.03
---@param is_wide boolean
---@return number
local function atanh_series(z, is_wide)
  local tail = 1 / 9
  if is_wide then tail = fma(z, fma(z, fma(z, fma(z, fma(z, 1 / 19, 1 / 17), 1 / 15), 1 / 13), 1 / 11), tail) end
  return fma(z, fma(z, fma(z, fma(z, tail, 1 / 7), 1 / 5), 1 / 3), 1)
end

--- Taylor's series, for angles up to a right one.
---@param x number
---@param is_wide boolean
---@return number
local function sine(x, is_wide)
  local z, tail = x * x, OVER_13
  if is_wide then tail = fma(z, fma(z, fma(z, fma(z, OVER_21, -OVER_19), OVER_17), -OVER_15), tail) end
  tail = fma(z, fma(z, fma(z, tail, -1 / 39916800), 1 / 362880), -1 / 5040)
  return x * fma(z, fma(z, fma(z, tail, 1 / 120), -1 / 6), 1)
end

--- Box and Muller's transform, with its own logarithm and cosine: math libraries differ in their last bits. Every
--- inexact product that is added is in an `fma`, so a compiler has none left to fuse.
---@param u integer a fraction's numerator, over 2^bits
---@param v number a fraction
---@param bits integer
---@param type string
---@return number
local function gaussian(u, v, bits, type)
  local rest = (1 << bits) - u
  local zeros = clz(rest) & 63 -- as it is, but now the shift needs no test
  local mantissa, exponent = cast(rest << zeros >> 11, type) * 0x1p-52, cast(63 - bits - zeros, type)
  if mantissa > ROOT_OF_TWO then
    mantissa, exponent = mantissa * 0.5, exponent + 1
  end
  local s, is_wide = (mantissa - 1) / (mantissa + 1), bits > 24
  local radius_squared = fma(exponent, -2 * LOG_OF_TWO, -4 * s * atanh_series(s * s, is_wide))
  return sqrt(radius_squared) * sine(TWO_PI * (abs(v - 0.5) - 0.25), is_wide)
end

---@param a integer
---@param b integer
---@return integer
local function unsigned_mul_hi(a, b) return mul_hi(a, b) + (a < 0 and b or 0) + (b < 0 and a or 0) end

--- 64 random bits.
---@param seed integer
---@param index integer
---@param draw? integer tells one index's draws apart; 0 by default
---@return integer
function random.bits(seed, index, draw)
  local low, high = words(seed, index, draw)
  return high << 32 | low
end

--- A float64 in [0, 1).
---@param seed integer
---@param index integer
---@param draw? integer
---@return number
function random.uniform(seed, index, draw)
  local low, high = words(seed, index, draw)
  return fraction64(low, high)
end

--- A float32 in [0, 1).
---@param seed integer
---@param index integer
---@param draw? integer
---@return number
function random.uniform32(seed, index, draw)
  local _, high = words(seed, index, draw)
  return fraction32(high)
end

--- A float64 from the standard normal distribution.
---@param seed integer
---@param index integer
---@param draw? integer
---@return number
function random.normal(seed, index, draw)
  local a, b, c, d = words(seed, index, draw)
  return gaussian(b << 21 | a >> 11, fraction64(c, d), 53, "float64")
end

--- A float32 from the standard normal distribution.
---@param seed integer
---@param index integer
---@param draw? integer
---@return number
function random.normal32(seed, index, draw)
  local _, b, _, d = words(seed, index, draw)
  return gaussian(b >> 8, fraction32(d), 24, "float32")
end

--- An integer from `first` to `last`, both included.
---@param first integer
---@param last integer
---@param seed integer
---@param index integer
---@param draw? integer
---@return integer
function random.integer(first, last, seed, index, draw)
  assert(first <= last, "mk.random.integer: the range is empty")
  local a, b, c, d = words(seed, index, draw)
  local high, low, count = b << 32 | a, d << 32 | c, last - first + 1
  if count == 0 then return first + high end -- all 2^64 integers
  -- Scaling a 128-bit fraction leaves a bias below 2^-64, with no loop to reject draws.
  local rest = high * count
  local carry = ult(rest + unsigned_mul_hi(low, count), rest) and 1 or 0
  return first + unsigned_mul_hi(high, count) + carry
end

return random
