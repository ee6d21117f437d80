--- Counts bytes with atomics. Each group counts in its own shared memory, where atomics are cheap, and adds its totals
--- to the result once.
---
---     lua5.4 examples/histogram.lua [samples]
local mk = require "moonkern"

local BINS <const> = 256

--- Works in a space of any size: the work-items stride over the samples.
---@param samples moonkern.array uint8
---@param counts moonkern.array uint32, one for each value of a byte
local function count(samples, counts)
  local bins = mk.shared("uint32", BINS)
  local first_bin, group_size = mk.local_id(1), mk.local_size(1)
  for bin = first_bin, BINS, group_size do
    bins[bin] = 0
  end
  mk.barrier()
  for i = mk.global_id(1), #samples, mk.global_size(1) do
    mk.atomic_add(bins, samples[i] + 1, 1)
  end
  mk.barrier()
  for bin = first_bin, BINS, group_size do
    mk.atomic_add(counts, bin, bins[bin])
  end
end

--- Fills an array with bytes that follow a bell curve.
---@param samples moonkern.array uint8
---@param seed integer
local function sample(samples, seed)
  local i = mk.global_id()
  samples[i] = mk.cast(128 + 36 * mk.random.normal32(seed, i), "uint8") -- the cast saturates
end

if ... == "examples.histogram" then return { count = count, sample = sample } end

local total = tonumber(arg[1]) or 1000000
local samples, counts = mk.zeros(total, "uint8"), mk.zeros(BINS, "uint32")
mk.kernel(sample):launch(total, samples, 2024)
mk.kernel(count):launch({ global_size = 128 * 256, local_size = 256 }, samples, counts)

local expected = {}
for _, byte in ipairs(samples:totable()) do
  expected[byte + 1] = (expected[byte + 1] or 0) + 1
end

local in_row = 0
for bin, counted in ipairs(counts:totable()) do
  assert(counted == (expected[bin] or 0), "the kernel and plain Lua disagree")
  in_row = in_row + counted
  if bin % 16 == 0 then
    print(("%3d to %3d %8d %s"):format(bin - 16, bin - 1, in_row, ("#"):rep(in_row * 300 // total)))
    in_row = 0
  end
end
print("agrees with plain Lua in every bin")
