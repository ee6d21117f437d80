--- Sorts the shortest rows on CPUs: an element's place is the number of those that go before it. Each row of a block
--- has its own lane of a vector.
local draft = require "moonkern.draft"
local mk = require "moonkern"

local A, add, add_loop, declare, let = mk.ast, draft.add, draft.add_loop, draft.declare, draft.let

local LONGEST <const> = 32
local VECTOR_BYTES <const> = 32

local ranking = { LONGEST = LONGEST }

--- Adds the statements that give `keys[word][position]` a lane for each row. The last row fills those that are left.
local function turn_keys(body, key, p, values, rows, room)
  add_loop(body, "k", "int32", { 0, rows * p.length }, function(k, each)
    for w, word in ipairs(key.of(each, let(each, "value", values[k]), p.flip)) do
      add(each, A.assign(room.flat[w][k], word))
    end
  end)
  add_loop(body, "i", "int32", { 0, p.length }, function(i, each)
    for w, flat in ipairs(room.flat) do
      local lanes = {}
      for row = 1, room.lanes do
        lanes[row] = flat[A.min(row - 1, rows - 1) * p.length + i]
      end
      add(each, A.assign(room.keys[w][i], A.compose(room.vector, table.unpack(lanes))))
    end
  end)
end

--- 1 in the lanes where key `i` comes before key `j`: the borrow out of their difference. A comparison would give a
--- vector of bytes, which compilers take apart.
local function precedes(body, room, i, j)
  local borrow
  for w = #room.keys, 1, -1 do
    local a, b = let(body, "a", room.keys[w][i]), let(body, "b", room.keys[w][j])
    local difference = borrow and a - b - borrow or a - b
    borrow = let(body, "borrow", (~a & b | ~(a ~ b) & difference) >> 8 * mk.sizeof(room.lane) - 1)
  end
  return borrow
end

--- Gives the place of element `i` in each row.
local function rank(body, p, room, i)
  local places = let(body, "places", A.cast(A.cast(i, room.lane), room.vector))
  add_loop(body, "j", "int32", { 0, i }, function(j, each) return A.update(places, "-", precedes(each, room, i, j)) end)
  add_loop(
    body,
    "j",
    "int32",
    { i + 1, p.length },
    function(j, each) return A.update(places, "+", precedes(each, room, j, i)) end
  )
  return places
end

--- A work-item takes `share` rows.
---@type fun(key: moonkern.sort_key, gives_indices: boolean): moonkern.ast_kernel
ranking.kernel = draft.cached(function(key, gives_indices)
  local form = "x: const %s*, out: %s*, rows: int64, share: int64, length: int32, flip: %s"
  local p, body = draft.parameters(form, key.type, gives_indices and "int64" or key.type, key.word), {}
  local lane, lanes = key.word, VECTOR_BYTES // mk.sizeof(key.word)
  local room = { lane = lane, lanes = lanes, vector = lane .. "x" .. lanes, flat = {}, keys = {} }
  for w = 1, key.words do
    room.flat[w] = declare(body, "flat", "%s[%d]", lane, LONGEST * lanes)
    room.keys[w] = declare(body, "keys", "%s[%d]", room.vector, LONGEST)
  end
  local first = let(body, "first", A.get_global_id(0) * p.share)
  local limit = let(body, "limit", A.min(first + p.share, p.rows))
  add_loop(body, "top", "int64", { first, limit, lanes }, function(top, block)
    local rows = let(block, "count", A.cast(A.min(limit - top, lanes), "int32"))
    local values, out = let(block, "values", p.x + top * p.length), let(block, "to", p.out + top * p.length)
    turn_keys(block, key, p, values, rows, room)
    add_loop(block, "i", "int32", { 0, p.length }, function(i, each)
      local places = rank(each, p, room, i)
      for row = 0, lanes - 1 do
        local start = A.min(row, rows - 1) * p.length
        add(each, A.assign(out[start + A.cast(places[row], "int32")], gives_indices and i + 1 or values[start + i]))
      end
    end)
  end)
  return draft.kernel("sort_ranks", p, body)
end)

return ranking
