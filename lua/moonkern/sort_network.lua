--- Batcher's bitonic network on vectors of 32-bit words. The lanes hold the weightiest bits of a position, so all but
--- six of its stages compare whole vectors, and a sweep over memory takes three of those.
local draft = require "moonkern.draft"
local mk = require "moonkern"

local A, add, add_loop, let = mk.ast, draft.add, draft.add_loop, draft.let

local LANES <const> = 8
local HELD <const> = 8 -- vectors in registers
local VECTOR <const> = "uint32x8"

local network = { LANES = LANES, FEWEST_WORDS = LANES * HELD }

--- Each stage compares every position with the one that differs from it in these bits.
local SORTING = { 1, 3, 1, 7, 2, 1 }
local MIRRORING = { 7, 2, 1 }
local HALVING = { 4, 2, 1 }

--- Adds the statements that load vectors, take them through stages, and store them.
---@param place fun(k: integer): moonkern.node
local function exchange(body, place, stages)
  local held = {}
  for k = 0, HELD - 1 do
    held[k] = let(body, "held", place(k))
  end
  for _, bits in ipairs(stages) do
    for k = 0, HELD - 1 do
      local a, b = held[k], held[k ~ bits]
      if k < k ~ bits then
        held[k], held[k ~ bits] = let(body, "less", A.min(a, b)), let(body, "more", A.max(a, b))
      end
    end
  end
  for k = 0, HELD - 1 do
    add(body, A.assign(place(k), held[k]))
  end
end

--- Adds a loop over each set of vectors that lie `step` apart. A mirrored set's upper half counts from its block's end.
local function sweep(body, vectors, count, step, stages)
  add_loop(body, "set", "int32", { 0, count >> 3 }, function(set, each)
    local offset = let(each, "offset", set & step - 1)
    local block = let(each, "block", vectors + (set - offset) * HELD)
    local lower = let(each, "lower", block + offset)
    local upper = stages == MIRRORING and let(each, "upper", block + (step - 1 - offset)) or lower
    exchange(each, function(k) return (k < HELD // 2 and lower or upper)[k * step] end, stages)
  end)
end

---@param lane fun(k: integer): moonkern.node
local function vector_of(body, name, lane)
  local lanes = {}
  for k = 1, LANES do
    lanes[k] = lane(k - 1)
  end
  return let(body, name, A.compose(VECTOR, table.unpack(lanes)))
end

local function partners(body, vector, bits)
  return vector_of(body, "partners", function(k) return vector[k ~ bits] end)
end

--- The larger of each pair in the lanes that have `bit`, and the lesser in the others.
local function ordered(body, a, b, bit)
  local less, more = let(body, "less", A.min(a, b)), let(body, "more", A.max(a, b))
  return vector_of(body, "ordered", function(k) return (k & bit == 0 and less or more)[k] end)
end

--- The stages across lanes that start the merging of runs of `width` lanes.
local function merge_lanes(vectors, count, width)
  return draft.loop("k", "int32", { 0, count >> 1 }, function(k, body)
    local places = { vectors[k], vectors[count - 1 - k] }
    local pair = { let(body, "first", places[1]), let(body, "last", places[2]) }
    for side, place in ipairs(places) do
      local own = ordered(body, pair[side], partners(body, pair[3 - side], 2 * width - 1), width)
      for halving = 1, math.log(width, 2) do
        own = ordered(body, own, partners(body, own, width >> halving), width >> halving)
      end
      add(body, A.assign(place, own))
    end
  end)
end

--- Adds the statements that sort words down each lane, and from lane to lane.
---@param body table
---@param words moonkern.node aligned as a vector is
---@param count moonkern.node of vectors: a power of two, for FEWEST_WORDS at least
function network.sort(body, words, count)
  local vectors = let(body, "vectors", A.cast(words, VECTOR .. "*"))
  sweep(body, vectors, count, 1, SORTING)
  local run, merging, within = let(body, "run", A.constant(HELD, "int32")), {}, {}
  local step = let(merging, "step", count >> 3)
  add(within, A.assign(step, run >> 2))
  sweep(within, vectors, count, step, MIRRORING)
  add(within, A.assign(step, A.max(step >> 3, 1)))
  local function across(width) return merge_lanes(vectors, count, width) end
  add(
    merging,
    A.when(A.lt(run, count), within, A.eq(run, count), across(1), A.eq(run, 2 * count), across(2), across(4))
  )
  -- The last sweep may repeat a stage, which changes nothing.
  local halving = {}
  sweep(halving, vectors, count, step, HALVING)
  add(halving, A.when(A.eq(step, 1), A.break_loop()), A.assign(step, A.max(step >> 3, 1)))
  add(merging, A.while_loop(A.constant(true), halving), A.update(run, "*", 2))
  add(body, A.while_loop(A.lt(run, count * LANES), merging))
end

return network
