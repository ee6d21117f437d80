--- Orders a part of a row that fits a CPU's nearest cache. Each element becomes a 32-bit word, with as much of its key
--- as fits above its position, so one network sorts every type, and stably. What the lost bits leave out of order is
--- put right by insertion, or if that takes long, by a round of the network for each 16 bits.
local draft = require "moonkern.draft"
local mk = require "moonkern"
local network = require "moonkern.sort_network"
local parts = require "moonkern.sort_parts"

local A, add, add_loop, let, loop = mk.ast, draft.add, draft.add_loop, draft.let, draft.loop

local LONGEST <const> = 2048
local MOVES_EACH <const> = 8 -- that insertion may take

local leaf = { LONGEST = LONGEST }

---@class moonkern.sort_leaf_room
---@field words moonkern.node for the network
---@field order moonkern.node the positions of the elements, in order
---@field earlier moonkern.node the order before a round
---@field keys moonkern.node[] by word

--- Lays out a work-item's arrays.
---@param key moonkern.sort_key
---@param take fun(name: string, type: string, count: integer): moonkern.node
---@return moonkern.sort_leaf_room
function leaf.room(key, take)
  local room = { keys = {} }
  for _, name in ipairs { "words", "order", "earlier" } do
    room[name] = take(name, "uint32", LONGEST)
  end
  for w = 1, key.words do
    room.keys[w] = take("keys", key.word, LONGEST)
  end
  return room
end

local function key_at(room, position) return { room.keys[1][position], room.keys[2] and room.keys[2][position] } end

--- Gives whether it finished.
local function insert_misplaced(body, room, count)
  local order, moves = room.order, let(body, "moves", count * MOVES_EACH)
  add_loop(body, "i", "int32", { 1, count }, function(i, each)
    local own, moving = let(each, "own", order[i]), {}
    local function goes_before(at) return parts.precedes(key_at(room, own), key_at(room, order[at - 1])) end
    local at = let(moving, "at", i)
    local step = { A.assign(order[at], order[at - 1]), A.update(at, "-", 1) }
    add(moving, A.do_while(step, A.land(A.gt(at, 0), goes_before(at))), A.assign(order[at], own))
    add(moving, A.update(moves, "-", i - at), A.when(A.lt(moves, 0), A.break_loop()))
    add(each, A.when(goes_before(i), moving))
  end)
  return A.ge(moves, 0)
end

--- Adds the statements that fill `room.order`, given `room.keys`.
---@param body table
---@param key moonkern.sort_key
---@param room moonkern.sort_leaf_room
---@param range moonkern.sort_range
---@param count moonkern.node
function leaf.order(body, key, room, range, count)
  local words, order = room.words, room.order
  local position_bits = let(body, "position_bits", 32 - A.clz(A.max(count, network.FEWEST_WORDS) - 1) & 15)
  local vectors = let(body, "vectors", A.quot(1 << position_bits, network.LANES))
  local mask = let(body, "mask", A.cast((1 << position_bits) - 1, "uint32"))
  local lost = let(body, "lost", A.max(range.bits - (32 - position_bits), 0))
  local function word(digit, i) return A.assign(words[i], A.cast(digit, "uint32") << position_bits | i) end
  add_loop(body, "i", "int32", { 0, count }, function(i) return word(range.digit(key_at(room, i), lost), i) end)

  local byte, round = let(body, "byte", A.constant(0, "int32")), {}
  add_loop(
    round,
    "i",
    "int32",
    { count, vectors * network.LANES },
    function(i) return A.assign(words[i], 0xffffffff) end
  )
  network.sort(round, words, vectors)
  add_loop(round, "k", "int32", { 0, vectors }, function(k, each)
    for lane = 0, network.LANES - 1 do
      add(each, A.assign(order[lane * vectors + k], words[k * network.LANES + lane] & mask))
    end
  end)
  local first_try = { key.words == 1 and A.when(A.eq(lost, 0), A.break_loop()) or {} }
  add(first_try, A.when(insert_misplaced(first_try, room, count), A.break_loop()))
  local follow = loop("i", "int32", { 0, count }, function(i) return A.assign(order[i], room.earlier[order[i]]) end)
  add(round, A.when(A.eq(byte, 0), first_try, follow), A.when(A.ge(byte, key.passes), A.break_loop()))
  add_loop(round, "i", "int32", { 0, count }, function(i, each)
    local own = key_at(room, let(each, "own", order[i]))
    add(each, A.assign(room.earlier[i], order[i]), word(parts.digit(own, byte + 1) << 8 | parts.digit(own, byte), i))
  end)
  add(round, A.update(byte, "+", 2))
  add(body, A.while_loop(A.constant(true), round))
end

return leaf
