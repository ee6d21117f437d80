local mk = require "moonkern"
local support = require "spec.support"

local function interpret(fn, ...) return mk.kernel(fn):interpret(...) end

-- A pattern for this file's name and the line that is `offset` below a function's first.
local function line_of(fn, offset) return "interpret_spec.lua:" .. debug.getinfo(fn, "S").linedefined + offset end

local function count_up(n, type_name) return mk.array(support.counting(n), type_name or "int32") end

local particle = mk.struct { { "mass", "float32" }, { "position", "float32x3" }, { "hits", "int32[2]" } }

local function particles(n)
  local values = {}
  for i = 1, n do
    values[i] = { mass = i, position = { i, 0, -i }, hits = { 0, 10 * i } }
  end
  return mk.array(values, particle)
end

support.each_device(function()
  -- Runs a kernel both ways on arrays from `make`, asserts that they end alike, and returns them as tables.
  local function both_ways(fn, space, make)
    local kernel, results = mk.kernel(fn), {}
    for _, method in ipairs { "interpret", "launch" } do
      local arrays = { make() }
      kernel[method](kernel, space, table.unpack(arrays))
      for k, array in ipairs(arrays) do
        arrays[k] = array:totable()
      end
      results[method] = arrays
    end
    assert.same(results.interpret, results.launch)
    return table.unpack(results.interpret)
  end

  describe("the interpreter agrees with a launch on", function()
    it("ids, with an offset and groups that hang over", function()
      local out = both_ways(
        function(out)
          local i, j = mk.global_id()
          local row = out[i - 10][j - 20]
          row[1], row[2] = mk.local_id()
          row[3], row[4] = mk.group_id()
          row[5], row[6], row[7], row[8] = mk.global_size(1), mk.local_size(2), mk.num_groups(1), mk.num_groups(2)
        end,
        { global_size = { 3, 5 }, local_size = { 2, 4 }, offset = { 10, 20 } },
        function() return mk.zeros({ 3, 5, 8 }, "int32") end
      )
      assert.same({ 2, 3, 1, 1, 3, 4, 2, 2 }, out[2][3])
      assert.same({ 1, 1, 2, 2, 3, 4, 2, 2 }, out[3][5])
    end)

    it("stores that wrap and round", function()
      local bytes, halves, flags, wide = both_ways(
        function(bytes, halves, flags, wide)
          local i = mk.global_id()
          bytes[i], halves[i], flags[i], wide[i] = 126 + i, 2048 + i, i == 2, -i
          wide[i] = wide[i] + bytes[i]
        end,
        2,
        function() return mk.zeros(2, "int8"), mk.zeros(2, "float16"), mk.zeros(2, "bool"), mk.zeros(2, "uint64") end
      )
      assert.same({ { 127, -128 }, { 2048, 2050 }, { false, true }, { 126, -130 } }, { bytes, halves, flags, wide })
    end)

    it("overlapping, reversed and transposed views", function()
      local whole = both_ways(
        function(whole, transposed, reversed)
          transposed[3][1] = 50
          reversed[1] = whole[1][3] + 1
          whole[1][1] = transposed[3][2] + #transposed + transposed:size(2) + whole:size() + whole:shape()[2]
        end,
        1,
        function()
          local whole = count_up(6):reshape { 2, 3 }
          return whole, whole:transpose(), whole[{ 2, { -1, 1, -1 } }]
        end
      )
      assert.same({ { 65, 2, 50 }, { 4, 5, 51 } }, whole)
    end)

    it("ipairs, private arrays, vectors and complex numbers", function()
      local _, vectors, numbers = both_ways(function(x, vectors, numbers)
        local i, parity = mk.global_id(1), mk.private("int32", 2)
        for k, value in ipairs(x) do
          parity[k % 2 + 1] = parity[k % 2 + 1] + value * i
        end
        vectors[i] = (vectors[i] + mk.vector("float32x2", parity[1], parity[2])).yx
        numbers[i] = numbers[i] * mk.complex(0, i) + 1
      end, 2, function()
        return count_up(4), mk.full(2, { 0.5, 0 }, "float32x2"), mk.full(2, { 1, 2 }, "complex64")
      end)
      assert.same({ { { 4, 6.5 }, { 8, 12.5 } }, { { -1, 1 }, { -3, 2 } } }, { vectors, numbers })
    end)

    it("struct fields assigned in place, while others read other fields", function()
      local result = both_ways(function(p)
        local i = mk.global_id()
        local own = p[i]
        own.mass = p[i % 3 + 1].position.x * 10
        p[i].hits[1] = own.hits[2] + math.floor(own.mass)
      end, 3, function() return particles(3) end)
      assert.same({ mass = 30, position = { 2, 0, -2 }, hits = { 50, 20 } }, result[2])
    end)

    it("structs that are held while their elements are replaced", function()
      local result = both_ways(function(p)
        local i = mk.local_id()
        local other = p[5 - i]
        mk.barrier()
        p[i] = other
        mk.barrier()
        if i == 1 then
          p[1], p[2] = p[2], p[1]
          p[4] = { mass = 9, position = { 1, 2, 3 }, hits = { 4, 5 } }
        end
      end, { global_size = 4, local_size = 4 }, function() return particles(4) end)
      assert.same({ 3, 4, 2, 9 }, { result[1].mass, result[2].mass, result[3].mass, result[4].mass })
      assert.same({ 0, 40 }, result[2].hits)
    end)

    it("a reduction in shared memory", function()
      local _, sums = both_ways(function(x, sums)
        local tile, lane = mk.shared("int32", 8), mk.local_id(1)
        tile[lane] = mk.global_id(1) <= #x and x[mk.global_id(1)] or 0
        local half = 4
        while half > 0 do
          mk.barrier()
          if lane <= half then tile[lane] = tile[lane] + tile[lane + half] end
          half = half // 2
        end
        if lane == 1 then sums[mk.group_id(1)] = tile[1] end
      end, { global_size = 20, local_size = 8, round = true }, function()
        return count_up(20), mk.zeros(3, "int32")
      end)
      assert.same({ 36, 100, 74 }, sums)
    end)

    it("atomics", function()
      local cells, total = both_ways(function(cells, total)
        local i = mk.global_id()
        mk.atomic_add(cells, 1, i)
        mk.atomic_sub(cells, 2, i)
        mk.atomic_min(cells, 3, 3 - i)
        mk.atomic_max(cells, 4, i)
        mk.atomic_and(cells, 5, ~i)
        mk.atomic_or(cells, 6, i << 4)
        mk.atomic_xor(cells, 7, i)
        if mk.atomic_exchange(cells, 8, 0) == 8 then mk.atomic_add(cells, 10, 100) end
        if mk.atomic_compare_exchange(cells, 9, 9, -1) == 9 then mk.atomic_add(cells, 10, 1000) end
        mk.atomic_add(total, 1, i / 4)
      end, 6, function() return count_up(10), mk.zeros(1, "float32") end)
      assert.same({ { 22, -19, -3, 6, 0, 118, 0, 0, -1, 1110 }, { 5.25 } }, { cells, total })
    end)

    it("matches of lanes", function()
      local out = both_ways(function(out)
        local i = mk.global_id()
        out[i][1], out[i][2] = mk.sub_group_match(-i, 2), mk.sub_group_match(i % 3 << 30 | i << 32, 32)
      end, { global_size = 40, local_size = 40 }, function() return mk.zeros({ 40, 2 }, "int64") end)
      assert.same({ { 0x88888888, 0x92492492 }, { 0x11, 0x49 } }, { out[32], out[33] })
    end)

    it("sub-groups", function()
      local out = both_ways(function(out)
        local i = mk.global_id()
        local row = out[i]
        row[1], row[2], row[3] = mk.sub_group_shuffle(i, 2), mk.sub_group_shuffle(i, 99), mk.sub_group_shuffle_xor(i, 1)
        row[4], row[5] = mk.sub_group_shuffle_up(i, 3), mk.sub_group_shuffle_down(i, 3)
        row[6], row[7], row[8] = mk.sub_group_reduce_add(i), mk.sub_group_reduce_min(-i), mk.sub_group_reduce_max(i)
        row[9], row[10] = mk.sub_group_local_id(), mk.sub_group_size()
        row[11], row[12] = mk.sub_group_id(), mk.num_sub_groups()
      end, { global_size = 80, local_size = 40 }, function() return mk.zeros({ 80, 12 }, "int32") end)
      local lanes = out[1][10]
      assert.is_true(lanes == 32 or lanes == 40)
      local sum = lanes * (lanes + 1) // 2
      assert.same({ 2, 3, 4, 3, 6, sum, -lanes, lanes, 3, lanes, 1, lanes == 32 and 2 or 1 }, out[3])
    end)
  end)
end)

describe("the interpreter", function()
  it("reaches arrays wherever they are kept", function()
    local captured, nested = mk.zeros(2, "uint8"), { list = { mk.zeros(2, "uint8") } }
    local environment = { kept = mk.zeros(2, "uint8") }
    local through_global = load("return function(i) kept[i] = 258 + i end", "=helper", "t", environment)()
    interpret(function(options)
      local i = mk.global_id()
      captured[i], options.list[1][i] = 256 + i, -i
      through_global(i)
    end, 2, nested)
    assert.same({ 1, 2 }, captured:totable())
    assert.same({ 255, 254 }, nested.list[1]:totable())
    assert.same({ 3, 4 }, environment.kept:totable())
  end)

  it("runs any Lua, work-item by work-item between barriers", function()
    local log = {}
    interpret(function()
      log[#log + 1] = ("a%d"):format(mk.global_id())
      mk.barrier()
      log[#log + 1] = ("b%d"):format(mk.global_id())
    end, { global_size = 4, local_size = 2 })
    assert.equal("a1 a2 b1 b2 a3 a4 b3 b4", table.concat(log, " "))
  end)

  it("lets a debugger's hook see the kernel", function()
    local seen = {}
    local function kernel()
      local doubled = 2 * mk.global_id()
      return doubled
    end
    debug.sethook(function()
      if debug.getinfo(2, "f").func ~= kernel then return end
      local name, value = debug.getlocal(2, 1)
      if name == "doubled" then seen[#seen + 1] = value end
    end, "l")
    local ok, message = pcall(interpret, kernel, 3)
    debug.sethook()
    assert(ok, message)
    assert.same({ 2, 4, 6 }, seen)
  end)

  it("keeps what was stored before an error, and leaves arrays as they were otherwise", function()
    local x, thrown = mk.zeros(3, "int32"), {}
    local _, caught = pcall(interpret, function()
      x[mk.global_id()] = 7
      if mk.global_id() == 2 then error(thrown) end
    end, 3)
    assert.equal(thrown, caught)
    assert.same({ 7, 7, 0 }, x:totable())
    assert.is_nil(x[4])
    support.raises("only inside a kernel", mk.barrier)
  end)

  it("does not let a row outlive the run", function()
    local kept
    interpret(function(grid) kept = grid[2] end, 1, mk.zeros { 2, 2 })
    support.raises("grid%[2%] was kept from an interpreted kernel", function() return kept[1] end)
  end)

  it("tells shared arrays apart, and finds races, in a stripped chunk", function()
    local function kernel(x, library)
      local first, second = library.shared("int32", 2), library.shared("int32", 2)
      first[library.local_id()], second[library.local_id()] = 1, 2
      library.barrier()
      x[1] = first[1]
    end
    local x, stripped = count_up(1), load(string.dump(kernel, true))
    support.raises("data race on <argument 1>%[1%]", interpret, stripped, { global_size = 2, local_size = 2 }, x, mk)
    assert.equal(1, x[1])
  end)

  it("follows the rules for spaces", function()
    local function waits() mk.barrier() end
    interpret(function() error("an empty space ran") end, { 3, 0 })
    support.raises("divide", interpret, waits, { global_size = 5, local_size = 2 })
    support.raises("the global size must be", interpret, waits, -1)
    support.raises("asks about 2 dimensions", interpret, function() mk.global_id(2) end, 4)
    support.raises("asks about 1 dimension,", interpret, function(x) x[1] = mk.global_id() end, { 1, 1 }, count_up(1))

    local marks = mk.zeros(4, "bool")
    interpret(function() marks[mk.global_id(1)] = true end, { global_size = 3, local_size = 2, round = true })
    assert.same({ true, true, true, false }, marks:totable())
  end)

  it("applies them as it goes to a function that cannot be lifted", function()
    local function waits() mk.barrier(("%d"):format(mk.global_id(2))) end
    support.raises("divide", interpret, waits, { global_size = { 1, 5 }, local_size = { 1, 2 } })
    support.raises("dimension 2, but the space has rank 1", interpret, waits, 4)
  end)

  describe("refuses", function()
    it("a bad subscript, with its line, index, extent and work-item", function()
      local function kernel(grid)
        local i = mk.global_id()
        grid[1][i] = grid[2][i + 1]
      end
      local message = line_of(kernel, 2) .. ": index 4 is outside 1..3 of grid%[2%], in work%-item %(3%)"
      support.raises(message, interpret, kernel, 3, mk.zeros { 2, 3 })
    end)

    for message, kernel in pairs {
      ["cannot store the float 2.0 as int32: use math.floor"] = function(x) x[1] = 4 / 2 end,
      ["cannot store true as int32"] = function(x) x[1] = true end,
      ["a subscript of x must be an integer, got 1.5"] = function(x) x[1] = x[1.5] end,
      ["index 0 is outside 1..2 of x"] = function(x) x[0] = 1 end,
      ["no 'totable'"] = function(x) x:totable() end,
      ["p%[1%] has no field 'charge'"] = function(_, p) p[1].charge = 1 end,
      ["a vector cannot be changed"] = function(_, p) p[1].position[2] = 1 end,
      ["p%[1%].hits is a whole row"] = function(_, p) p[1].hits = p[2].hits end,
      ["a table with no 'position'"] = function(_, p) p[1] = { mass = 1 } end,
      ["64%-bit integer, but p%[1%].mass is float32"] = function(_, p) mk.atomic_or(p[1], "mass", 1) end,
      ["is private"] = function() mk.atomic_add(mk.private("int32", 1), 1, 1) end,
      ["a size must be 1 or more"] = function() mk.shared("int32", 0) end,
      ["a kernel cannot yield"] = function() coroutine.yield() end,
    } do
      it(
        message:gsub("%%", ""),
        function() support.raises(message, interpret, kernel, 1, count_up(2), particles(2)) end
      )
    end
  end)

  describe("reports", function()
    local pair, two_groups = { global_size = 2, local_size = 2 }, { global_size = 2, local_size = 1 }

    it("a race, with both work-items and both lines", function()
      local function kernel(x)
        local i = mk.global_id()
        local neighbour = x[i % 2 + 1]
        x[i] = neighbour
      end
      local form = "%s: data race on x.1.: work.item .1. writes it at .*%s, and work.item .2. reads it here"
      support.raises(form:format(line_of(kernel, 2), line_of(kernel, 3)), interpret, kernel, pair, count_up(2))
    end)

    it("a write after another work-item's read, even behind the writer's own", function()
      support.raises(
        "work%-item %(2%) reads it .* work%-item %(1%) writes it here, with no barrier",
        interpret,
        function(x)
          local sum = mk.sub_group_reduce_add(x[1])
          if mk.local_id() == 1 then x[1] = sum end
        end,
        pair,
        count_up(1)
      )
    end)

    it("a race between groups, which no barrier orders", function()
      local function kernel(x)
        local i = mk.global_id()
        x[i] = i
        mk.barrier()
        x[i + 2] = x[3 - i]
      end
      interpret(kernel, pair, count_up(4))
      support.raises("from another group", interpret, kernel, two_groups, count_up(4))
    end)

    it("a race through overlapping views", function()
      local x = count_up(3)
      local function copy(to, from) to[mk.global_id()] = from[mk.global_id()] end
      support.raises("data race on from%[2%]", interpret, copy, 2, x[{ { 2, 3 } }], x[{ { 1, 2 } }])
    end)

    it("a plain access beside atomics", function()
      support.raises("atomically updates it .* reads it here", interpret, function(x)
        if mk.global_id() == 1 then return mk.atomic_add(x, 1, 1) end
        x[2] = x[1]
      end, 2, count_up(2))
    end)

    it("a missing barrier in a loop over shared memory", function()
      support.raises("data race on <shared array from .*>%[1%]", interpret, function(x)
        local tile, lane = mk.shared("int32", 2), mk.local_id()
        for round = 1, 2 do
          tile[lane] = round
          mk.barrier()
          x[lane] = tile[3 - lane]
        end
      end, pair, count_up(2))
    end)

    it("a struct taken while another work-item replaces it", function()
      support.raises("data race on p%[%d%]", interpret, function(p, spare)
        local i = mk.global_id()
        local other = p[3 - i]
        p[i] = spare[i]
        mk.barrier()
        spare[i] = other
      end, pair, particles(2), particles(2))
    end)

    it("a read of shared memory that this group has not written", function()
      local function kernel(x)
        local first, second = mk.shared("int32", 2), mk.shared("int32", 2)
        first[1] = 1
        if mk.group_id() == 1 then second[1] = 1 end
        x[mk.global_id()] = second[1]
      end
      local message = line_of(kernel, 4) .. ": .*%[1%] is read before it is written.* work%-item %(2%)"
      support.raises(message, interpret, kernel, two_groups, count_up(2))
    end)

    it("barriers that the group does not reach together", function()
      local function leaves()
        if mk.local_id() == 1 then return end
        mk.barrier()
      end
      local message =
        ": the whole group must reach mk.barrier together: work%-item %(2%) waits here, but .*1.* finished"
      support.raises(line_of(leaves, 2) .. message, interpret, leaves, pair)

      local function wait() mk.barrier() end
      support.raises("came to it through another call", interpret, function()
        if mk.local_id() == 1 then
          wait()
        else
          wait()
        end
      end, pair)
      support.raises("the whole sub%-group .* waits in mk.barrier", interpret, function()
        if mk.local_id() == 1 then mk.sub_group_reduce_add(1) end
        mk.barrier()
      end, pair)
    end)
  end)
end)
