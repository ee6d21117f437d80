-- Barriers, local memory, atomics and sub-groups.
local mk = require "moonkern"
local support = require "spec.support"
local trees = require "spec.trees"

local A, list = mk.ast, support.list
local k, mine = trees.symbols("int32", "k", "mine")
local x, y = A.symbol("x", "const int32*"), A.symbol("y", "int32*")
local id, item, items = A.get_global_id(0), A.get_local_id(0), A.get_local_size(0)

local function counting(count) return mk.array(support.counting(count), "int32") end

support.each_device(function(device)
  it("sums in local memory that the launch sizes", function()
    local bytes, partial = A.symbol("bytes", "local uint8*"), A.symbol("partial", "local int32*")
    local fold = A.func("fold", { partial }, "int32", {
      A.for_loop(A.declare(k, items // 2), A.gt(k, 0), A.update(k, "//", 2), {
        A.barrier(),
        A.when(A.lt(item, k), A.update(partial[item], "+", partial[item + k])),
      }),
      A.barrier(),
      A.ret(partial[0]),
    })
    local kernel = trees.kernel("sum", { x, bytes, partial, y }, {
      A.when(A.lt(item, 3), A.assign(bytes[item], 1)),
      A.assign(partial[item], x[id]),
      A.declare(mine, fold(partial)),
      A.when(A.ne(item, 0), A.ret()),
      A.assign(y[A.get_group_id(0)], mine + bytes[2]),
    })
    local sums, space, few = mk.zeros(3, "int32"), { global_size = 192, local_size = 64 }, mk.local_memory("uint8", 3)
    kernel:launch(space, counting(192), few, mk.local_memory("int32", 64), sums)
    assert.same({ 2081, 6177, 10273 }, sums:totable())

    local function launch(memory) kernel:launch(space, counting(192), few, memory, sums) end
    support.raises("needs %d+ bytes of local memory", launch, mk.local_memory("int32", 1 << 28))
    support.raises("expected local memory of int32, got float32", launch, mk.local_memory("float32", 64))
    support.raises('expected mk.local_memory%("int32", n%)', launch, sums)
    launch(mk.local_memory("int32", 63))
    support.raises("index 63 is out of range for 'partial'", mk.wait)
  end)

  it("steps a loop with a barrier once a round, when its limit and its step come from memory", function()
    local limit, step, j = trees.symbols("int32", "limit", "step", "j")
    local function round(counter) return { A.barrier(), A.update(y[id], "+", counter) } end
    local kernel = trees.kernel("rounds", { x, y }, {
      A.declare(limit, x[0]),
      A.declare(step, x[1]),
      A.for_range(k, 0, limit, 8, round(k)),
      A.for_loop(A.declare(j, 0), A.lt(j, 10), A.update(j, "+", step), round(j)),
    })
    local sums = mk.zeros(4, "int32")
    kernel:launch({ global_size = 4, local_size = 4 }, mk.array({ 20, 3 }, "int32"), sums)
    assert.same({ 42, 42, 42, 42 }, sums:totable())
  end)

  it("has large local arrays, up to the device's limit", function()
    local function reverser(count)
      local tile = A.symbol("tile", ("local int32[%d][64]"):format(count))
      return A.kernel("reverse", { x, y }, {
        A.declare(tile),
        A.for_range(k, 0, count, A.assign(tile[k][item], x[item] + k)),
        A.barrier(),
        A.assign(y[item], tile[count - 1][63 - item]),
      })
    end
    local rows, results = math.min(device:info().local_memory // 256 - 8, 400), mk.zeros(64, "int32")
    local space = { global_size = 64, local_size = 64 }
    trees.assert_compiles(reverser(rows)):launch(space, counting(64), results)
    assert.same(list(64, function(at) return 64 - at + rows end), results:totable())
    support.raises(
      "needs 25600000 bytes of local memory",
      function() reverser(100000):launch(space, results, results) end
    )
  end)

  it("keeps each work-item's variables across barriers", function()
    local ring, history = A.symbol("ring", "local int32[16]"), A.symbol("history", "int32[3]")
    local cursor, step = A.symbol("cursor", "int32*"), A.symbol("step", "int32")
    local results = mk.zeros(16, "int32")
    trees
      .kernel("rotate", { y }, {
        A.declare(ring),
        A.declare(history),
        A.declare(mine, item),
        A.declare(cursor, y),
        A.update(cursor, "+", item),
        A.for_loop(
          { A.declare(k), A.declare(step, item) },
          A.lt(k, 3),
          { A.update(k, "+", 1), A.update(step, "*", 2) },
          {
            A.assign(ring[item], mine),
            A.barrier(),
            A.assign(mine, ring[(item + 1) % 16]),
            A.barrier(),
            A.when(A.eq(item % 3, k), A.continue_loop()),
            A.assign(history[k], mine + step),
          }
        ),
        A.assign(cursor[0], history[0] * 10000 + history[1] * 100 + history[2]),
      })
      :launch({ global_size = 16, local_size = 16 }, results)
    local function entry(at, round) return at % 3 == round and 0 or (at + round + 1) % 16 + (at << round) end
    assert.same(
      list(16, function(at) return entry(at - 1, 0) * 10000 + entry(at - 1, 1) * 100 + entry(at - 1, 2) end),
      results:totable()
    )
  end)

  for _, type in ipairs { "int32", "uint32", "int64", "uint64", "float32", "float64" } do
    it("has every atomic on " .. type, function()
      local cells, tickets, shared =
        A.symbol("cells", type .. "*"), A.symbol("tickets", "int32*"), A.symbol("shared", "local " .. type)
      local value, is_float = A.cast(id + 1, type), type:find("float")
      local body = {
        A.declare(shared),
        A.when(A.eq(item, 0), A.assign(shared, 0)),
        A.barrier(),
        A.atomic_add(shared, 2),
        A.barrier(),
        A.when(A.eq(item, 0), A.atomic_add(cells[0], shared)),
        A.atomic_add(tickets[A.cast(A.atomic_add(cells[1], 1), "int32")], 1),
        A.atomic_sub(cells + 2, value),
        A.atomic_min(cells[3], value),
        A.atomic_max(A.address(cells[4]), value),
        A.atomic_add(cells[6], A.atomic_exchange(cells[5], 1)),
        A.when(A.eq(A.atomic_compare_exchange(cells[7], 0, value), 0), A.atomic_add(cells[8], 1)),
        A.fence(),
        is_float and {}
          or { A.atomic_or(cells[9], value), A.atomic_xor(cells[10], value), A.atomic_and(cells[11], value | 1) },
      }
      local results, seen = mk.array({ 0, 0, 600000, 9, 0, 0, 0, 0, 0, 0, 0, 255 }, type), mk.zeros(1024, "int32")
      trees.kernel("atomics", { cells, tickets }, body):launch({ global_size = 1024, local_size = 64 }, results, seen)
      local got = results:totable()
      assert.is_true(got[8] >= 1)
      local bits = is_float and { 0, 0, 255 } or { 2047, 1024, 1 }
      assert.same({ 2048, 1024, 600000 - 524800, 1, 1024, 1, 1023, got[8], 1, table.unpack(bits) }, got)
      assert.same(mk.ones(1024, "int32"):totable(), seen:totable())
    end)
  end

  it("shuffles and reduces within sub-groups, whole or partial", function()
    local out, own = A.symbol("out", "float64[][]"), A.symbol("own", "int32")
    local lane, big = A.get_sub_group_local_id(), A.cast(own, "int64") << 33
    local values = {
      lane,
      A.get_sub_group_size(),
      A.get_sub_group_id(),
      A.get_num_sub_groups(),
      A.sub_group_shuffle(own, 2),
      A.sub_group_shuffle_xor(A.cast(own, "float32"), 1),
      A.sub_group_shuffle_up(big, 3),
      A.sub_group_shuffle_down(A.cast(own, "float64"), 5),
      A.sub_group_reduce_add(A.cast(own, "float32")),
      A.sub_group_reduce_min(big),
      A.sub_group_reduce_max(A.cast(own, "uint8")),
    }
    local body = { A.declare(own, A.get_group_id(0) * items * 2 + A.get_local_id(1) * items + item) }
    for at, value in ipairs(values) do
      body[#body + 1] = A.assign(out[own][at - 1], value)
    end
    local kernel = trees.kernel("lanes", { out }, body)
    for _, width in ipairs { 32, 21 } do
      local size, results = 2 * width, mk.zeros({ 4 * width, #values })
      kernel:launch({ global_size = { 2 * width, 2 }, local_size = { width, 2 } }, results)
      local rows = results:totable()
      local usual = rows[1][2]
      assert(usual == 32 or usual == size)
      for at, got in ipairs(rows) do
        local me, place = at - 1, (at - 1) % size
        local index, count = place % usual, math.min(usual, size - place // usual * usual)
        local first = math.tointeger(me - index)
        local function from(other) return other >= 0 and other < count and first + other or me end
        local expected =
          { index, count, place // usual, math.ceil(size / usual), from(2), from(math.tointeger(index) ~ 1) }
        local rest = {
          from(index - 3) * 2 ^ 33,
          from(index + 5),
          count * (2 * first + count - 1) / 2,
          first << 33,
          first + count - 1,
        }
        assert.same(table.move(rest, 1, #rest, #expected + 1, expected), got)
      end
    end
  end)

  it("reduces across a group in two steps, whatever the sub-groups' size", function()
    local partial, lane = A.symbol("partial", "local int32[32]"), A.get_sub_group_local_id()
    local sums = mk.zeros(2, "int32")
    trees
      .kernel("two_steps", { x, y }, {
        A.declare(partial),
        A.declare(mine, A.sub_group_reduce_add(x[id])),
        A.when(A.eq(lane, 0), A.assign(partial[A.get_sub_group_id()], mine)),
        A.barrier(),
        A.when(A.eq(A.get_sub_group_id(), 0), {
          A.assign(mine, A.sub_group_reduce_add(A.select(A.lt(lane, A.get_num_sub_groups()), partial[lane], 0))),
          A.when(A.eq(lane, 0), A.assign(y[A.get_group_id(0)], mine)),
        }),
      })
      :launch({ global_size = 512, local_size = 256 }, counting(512), sums)
    assert.same({ 32896, 98432 }, sums:totable())
  end)
end)
