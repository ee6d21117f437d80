-- Tasks. Host tasks run only inside waits, so one holds back all that follows it, and no test depends on timing.
local check_random_graph = require "spec.random_tasks"
local mk = require "moonkern"
local support = require "spec.support"

local A, raises = mk.ast, support.raises

local add = mk.kernel(function(x, amount)
  local i = mk.global_id()
  x[i] = x[i] + amount
end, { name = "add" })
local add_tile = mk.kernel(function(x, amount)
  local i, j = mk.global_id()
  x[i][j] = x[i][j] + amount
end)
local copy = mk.kernel(function(to, from)
  local i = mk.global_id()
  to[i] = from[i]
end, { name = "copy" })
local append = mk.kernel(function(digits, digit) digits[1] = digits[1] * 10 + digit end)

local function hold(...)
  return mk.task(function() end, nil, ...)
end

local function bytes_moved(work)
  local bytes = 0
  for _, row in ipairs(mk.profile(work, { print = false }).rows) do
    bytes = bytes + (row.name:find("^move") and row.bytes or 0)
  end
  return bytes
end

support.each_device(function(device)
  describe("a task", function()
    after_each(function() mk.wait() end)

    it("keeps program order with launches, expressions, BLAS and reads", function()
      local x, y = mk.ones(100), mk.zeros(100)
      hold(x)
      local task = mk.task(add, 100, x, 1)
      local earlier = x * 10
      mk.blas.axpy(2, x, y)
      mk.task(add, 100, x, 1)
      add:launch(100, x, 1)
      y:assign(y + x)
      x[3] = 0
      mk.task(copy, 50, x[{ { 51, 100 } }], x[{ { 1, 50 } }])
      assert.same({ 8, 20, 4, 0 }, { y[3], earlier[3], x[52], x[53] })
      assert.is_true(task:done())
      assert.equal(device, task:device())
      assert.is_true(task:elapsed() > 0)
    end)

    it("waits only for tasks whose tiles it overlaps", function()
      local m, held = mk.zeros { 4, 4 }, 0
      local function tile(i, j) return m[{ { i, i + 1 }, { j, j + 1 } }] end
      mk.task(function() held = held + 1 end, nil, tile(1, 1))
      local overlapping = mk.task(add_tile, { 2, 2 }, tile(2, 1), 1)
      mk.task(add_tile, { 2, 2 }, tile(1, 3), 10):wait()
      mk.task(add_tile, { 2, 2 }, tile(3, 3), 20)
      mk.wait(m[{ {}, { 3, 4 } }])
      assert.same({ 0, 10, 20 }, { held, m[1][3], tile(3, 3):totable()[2][2] })
      overlapping:wait()
      assert.same({ 1, { 1, 1, 10, 10 } }, { held, m[2]:totable() })
    end)

    it("tells columns apart after rows, however many", function()
      local m = mk.zeros { 4, 4 }
      mk.task(add, 4, m[2], 1)
      mk.task(add, 4, m[3], 1)
      local has_run = false
      mk.task(function() has_run = true end, nil, m[{ {}, 1 }])
      mk.task(add, 4, m[{ {}, 2 }], 10):wait()
      assert.is_false(has_run)
      assert.same({ { 0, 10, 0, 0 }, { 1, 11, 1, 1 }, { 1, 11, 1, 1 }, { 0, 10, 0, 0 } }, m:totable())
      local n = 300
      local wide, space = mk.zeros { n + 1, n }, { global_size = n, local_size = 4, device = { device, "c" } }
      local inner = wide[{ { 2, -1 } }]
      for turn = 1, 3 do
        for i = 1, n do
          mk.task(add, space, turn == 2 and inner[{ {}, i }] or inner[i], i * turn)
        end
      end
      local wrong = 0
      for i, row in ipairs(inner:totable()) do
        for j, value in ipairs(row) do
          wrong = wrong + (value == 4 * i + 2 * j and 0 or 1)
        end
      end
      assert.equal(0, wrong)
    end)

    it("keeps many parts apart, whatever order they come in and though a view reads across them", function()
      local n, has_run = 1500, false
      local x, total = mk.zeros(n), mk.zeros(n)
      local function part(k) return x[{ { k, k } }] end
      mk.task(function() has_run = true end, nil, part(1))
      for k = n, 1, -1 do
        mk.task(add, 1, part(k * 7 % n + 1), k * 7 % n + 1)
      end
      mk.task(copy, n, total, x)
      mk.task(copy, 1, mk.zeros(1), part(700)):wait()
      assert.is_false(has_run)
      mk.task(add, 1000, x[{ { 201, 1200 } }], 1)
      for k = 1, n, 50 do
        mk.task(add, 1, part(k), 0.5)
      end
      assert.same(support.counting(n), total:totable())
      local function expected(k) return k + (k > 200 and k <= 1200 and 1 or 0) + (k % 50 == 1 and 0.5 or 0) end
      assert.same(support.list(n, expected), x:totable())
    end)

    it("starts in order of priority", function()
      local gate, digits, order = mk.zeros(1), mk.zeros(1), {}
      local queues = mk.queues(device, 1)
      hold(gate)
      for _, priority in ipairs { 1, 3, 2 } do
        mk.task(append, { global_size = 1, priority = priority, ["in"] = gate, concurrent = digits }, digits, priority)
        mk.task(table.insert, { priority = priority }, order, priority)
      end
      assert.equal(321, digits[1])
      assert.same({ 3, 2, 1 }, order)
      assert.equal(1, mk.queues(device, queues))
    end)

    it("takes commutative updates as they become ready", function()
      local gate, digits = mk.zeros(1), mk.zeros(1)
      hold(gate)
      mk.task(append, { global_size = 1, commutative = digits, ["in"] = gate }, digits, 1)
      mk.task(append, { global_size = 1, commutative = digits }, digits, 2):wait()
      mk.task(append, 1, digits, 3)
      assert.equal(213, digits[1])
    end)

    it("fails its dependants, and names the line that submitted it", function()
      local x, y, other = mk.zeros(4), mk.ones(4), mk.zeros(4)
      local failed, line = mk.task(add, 5, x, 1), debug.getinfo(1, "l").currentline
      local dependant = mk.task(copy, 4, y, x)
      mk.task(add, 4, other, 1)
      assert.equal(1, other[1])
      repeat
      until failed:done()
      local later = mk.task(add, 4, y, 1)
      local pattern = ("submitted at spec/task_spec.lua:%d failed: .*index 5 is out of range"):format(line)
      raises(pattern, mk.wait)
      raises(pattern, failed.wait, failed)
      raises(("submitted at spec/task_spec.lua:%d did not run, since"):format(line + 1), dependant.wait, dependant)
      raises("did not run", later.elapsed, later)
      mk.task(add, 4, y, 1)
      assert.same({ 2, 2, 2, 2 }, y:totable())

      mk.task(add, 5, x, 1)
      raises("index 5", function() return x[1] end)
      mk.task(add, 5, x, 1)
      mk.task(error, nil, "no luck")
      raises("2 tasks failed; first, .*index 5", mk.wait)
    end)

    it("raises a failure once, even if its dependants end later", function()
      local x, y = mk.ones(2), mk.zeros(2)
      local failing = mk.task(function() error("spoilt") end, { priority = 1 }, x)
      hold(y)
      mk.task(copy, 2, y, x)
      raises("spoilt", function() failing:wait() end)
      assert.same({ 0, 0 }, y:totable())
    end)

    it("may be a Lua function, whose writes count only if it returns", function()
      local x, y = mk.array { 1, 2 }, mk.zeros(2, "int64")
      mk.task(add, 2, x, 10)
      local task = mk.task(function(from, to, same, factor)
        assert(rawequal(to, same))
        to:assign(from * factor)
        mk.task(add, 2, to, 1)
        to[2] = to[2] + 100
      end, { ["in"] = x }, x, y, y, 2)
      mk.task(add, 2, y, 1000)
      assert.same({ 1023, 1125 }, y:totable())
      assert.is_nil(task:device())
      mk.task(function(own)
        own[1] = 0
        error("no luck")
      end, nil, y)
      raises("task_spec.lua:%d+: no luck", mk.wait)
      mk.task(function(own) own[1] = y[2] end, nil, y)
      raises("pass it the array as an argument", mk.wait)
      assert.same({ 1023, 1125 }, y:totable())
      raises("cannot overlap", mk.task, print, nil, y, y[{ { 1, 1 } }])
    end)

    it("may close what waits for it, and wait for host tasks of its own", function()
      local x, count = mk.ones(2), 0
      local task
      task = mk.task(function() task:close() end)
      task:wait()
      mk.task(function() x:close() end, nil, x)
      assert.matches("[1.0 1.0]", tostring(x), 1, true)
      for _ = 1, 300 do
        mk.task(function()
          mk.task(function() count = count + 1 end):wait()
        end)
      end
      local y = mk.zeros(2)
      mk.task(function(own) own:assign(count) end, { priority = -1 }, y)
      add:interpret(2, y, 1)
      assert.same({ 301, 301 }, y:totable())
    end)

    it("may call the host function that needs its result", function()
      local row = A.symbol("row", "float64[]")
      local twice = A.kernel("twice", { row }, A.update(row[A.get_global_id(0)], "*", 2))
      local doubled = A.func("doubled", { row }, "void", A.when(A.gt(row[0], 0), A.launch(twice, #row, row)))
      local x, y = mk.ones(2), mk.full(2, 5.0)
      mk.task(function() doubled:run(y) end, nil, x)
      doubled:run(x)
      assert.same({ { 2, 2 }, { 10, 10 } }, { x:totable(), y:totable() })
    end)

    it("yields from await, and compiles meanwhile", function()
      local x, n = mk.zeros(1, "int32"), math.floor(os.clock() * 1e6) % 1000 -- a text that no cache has
      local p = A.symbol("p", "int32*")
      local fresh = A.kernel(("fresh_%d_%d"):format(os.time(), n), { p }, A.assign(p[0], 7))
      hold(x)
      local compiles = mk.stats().compiles
      local task = mk.task(fresh, 1, x)
      assert.equal(compiles, mk.stats().compiles)
      local frames, waiting = 0, coroutine.create(task.await)
      repeat
        frames = frames + 1
        assert(coroutine.resume(waiting, task))
      until coroutine.status(waiting) == "dead"
      assert.same({ true, 7, compiles + 1 }, { frames > 1, x[1], mk.stats().compiles })
      task:await()
    end)

    it("holds a bounded amount of memory, and none afterwards", function()
      collectgarbage()
      local bytes, most = mk.stats().bytes, 0
      local x = mk.zeros(1 << 20)
      mk.task(add, #x, x, 1)
      for _ = 1, 100 do
        local next <close> = (x + 1):eval()
        x:assign(next)
        most = math.max(most, mk.stats().bytes - bytes)
      end
      assert.equal(101, x[#x])
      assert.is_true(most < 400 << 20)
      mk.task(add, #x, x, 1)
      x:close()
      mk.wait()
      assert.equal(bytes, mk.stats().bytes)
    end)

    it("is seen by a profile, which writes a trace", function()
      local folder <close> = support.folder()
      local x, path = mk.zeros(1000), folder.path .. "/a trace.json"
      local profile = mk.profile(function()
        add:launch(1000, x, 1)
        x:tobytes()
        for _ = 1, 2 do
          mk.task(add, 1000, x, 1)
        end
        hold()
      end, { trace = path, print = false })
      assert.matches("add +" .. device:selector() .. " +3 ", tostring(profile))
      local kinds = {}
      for _, event in ipairs(require("dkjson").decode(support.read_file(path)).traceEvents) do
        assert.is_true(event.ph == "M" or event.ts + event.dur <= profile.seconds * 1e6 + 1000)
        kinds[event.cat or ""] = (kinds[event.cat or ""] or 0) + 1
      end
      assert.same({ 3, 1, 1 }, { kinds.kernel, kinds.transfer, kinds.host })
      raises("cannot write", mk.profile, mk.wait, { trace = folder.path .. "/no/such", print = false })
      raises("running already", mk.profile, function() mk.profile(print) end)
    end)

    it("refuses what it cannot do", function()
      local x = mk.zeros(4)
      raises("takes a kernel or a function", mk.task, x, 4)
      raises("unknown key 'priorty'.*priority", mk.task, add, { global_size = 4, priorty = 1 }, x, 1)
      raises("the kernel writes it", mk.task, add, { global_size = 4, ["in"] = x }, x, 1)
      raises("in both", mk.task, add, { global_size = 4, out = x, inout = x }, x, 1)
      raises("list of devices is empty", mk.task, add, { global_size = 4, device = {} }, x, 1)
      raises("keyed by a back end", mk.task, { fpga = add }, 4, x, 1)
      raises("none of the task's devices", mk.task, { gpu = add }, { global_size = 4, device = "c" }, x, 1)
      raises("cannot be recorded", mk.record, mk.task, add, 4, x, 1)
      raises("1 to 64 queues", mk.queues, device, 0)
      mk.task(add, 0, x, 1):wait()
      assert.equal(0, x:sum())
    end)
  end)

  if device:backend() == "c" then return end

  describe("a task on another device", function()
    local function there(size) return { global_size = size, device = device } end

    it("moves only what is stale, and no pure output", function()
      local x, y = mk.ones(1000, "float64", "c"), mk.zeros(1000, "float64", "c")
      assert.equal(8000, bytes_moved(function() mk.task(copy, there(1000), y, x) end))
      assert.equal(0, bytes_moved(function() mk.task(add, there(1000), y, 1) end))
      x[1] = 5
      assert.equal(8, bytes_moved(function() mk.task(copy, there(1000), y, x) end))
      assert.equal(80, bytes_moved(function() mk.wait(y[{ { 1, 10 } }]) end))
      assert.equal(1004, y:sum())
      local z = mk.full(1000, 7, "float64", "c")
      assert.equal(8000, bytes_moved(function() mk.task(copy, there(999), z, x) end))
      assert.same({ 1, 7 }, { z[999], z[1000] })
    end)

    it("sees through guards to a pure output", function()
      local n, p, i = A.symbol("n", "int32"), A.symbol("p", "float64*"), A.get_global_id(0)
      local tree = A.kernel("fill", { n, p }, A.when(A.lt(i, n), A.assign(p[i], 2)))
      local lifted = mk.kernel(function(count, y)
        local k = mk.global_id()
        if k > count or k > #y then return end
        if count > 4 then
          y[k] = 2
        else
          y[k] = 3
        end
      end)
      for _, kernel in ipairs { tree, lifted } do
        for count = 9, 10 do
          local y = mk.ones(10, "float64", "c")
          assert.equal(count == 10 and 0 or 80, bytes_moved(function() mk.task(kernel, there(16), count, y) end))
          assert.equal(10 + count, y:sum())
        end
      end
    end)

    it("leaves its output as it was if it does not run", function()
      local x, y = mk.ones(4, "float64", "c"), mk.full(4, 7, "float64", "c")
      mk.task(error, nil, "no luck", 0, x)
      mk.task(copy, there(4), y, x)
      raises("no luck", mk.wait)
      assert.same({ 7, 7, 7, 7 }, y:totable())
    end)

    it("runs the alternative for its device, raw source too", function()
      local text = device:backend() == "cuda" and "__global__ void put(const float *a, float *x) { *x = *a + 1; }"
        or "kernel void put(global const float *a, global float *x) { *x = *a + 1; }"
      local raw = mk.program(text):kernel("put", { "const float32*", "float32*" })
      local a, x = mk.ones(1, "float32", "c"), mk.zeros(3, "float32", "c")
      local alternatives = { [device:backend()] = raw, c = copy }
      assert.equal(
        4,
        bytes_moved(function() mk.task(raw, { global_size = 1, out = x[{ { 2, 2 } }] }, a, x[{ { 2, 2 } }]) end)
      )
      mk.task(alternatives, there(1), a, x[{ { 3, 3 } }])
      assert.equal(mk.device("c"), mk.task(alternatives, 1, x, a):device())
      assert.same({ 1, 2, 2 }, x:totable())
    end)

    it("spreads independent work, and keeps a chain with its data", function()
      local anywhere, used = { global_size = 1, device = { "c", device } }, {}
      local x, kernel = mk.zeros(1 << 20, "float64", "c"), mk.kernel(function(y) y[1] = y[1] + 1 end)
      hold(x)
      for k = 1, 40 do
        used[mk.task(kernel, anywhere, x[{ { k, k } }]):device()] = true
      end
      assert.same({ true, true }, { used[device], used[mk.device("c")] })
      mk.wait(x)
      hold(x)
      for _ = 1, 5 do
        used[6] = mk.task(kernel, anywhere, x):device()
        assert.equal(used[5] or used[6], used[6])
        used[5] = used[6]
      end
      assert.equal(45, x:sum())
    end)
  end)
end)

describe("random graphs of tasks", function()
  it("agree with serial execution on every device at once", function()
    local devices = table.move(support.devices(), 1, 9, 2, { mk.device("c") })
    for seed = 1, 12 do
      check_random_graph(seed, devices)
    end
  end)

  it("and on two PoCL devices", function()
    local script = [[
      local devices = {}
      for _, device in ipairs(mk.devices()) do devices[#devices + 1] = device:info().is_cpu and device or nil end
      print(#devices)
      for seed = 1, 6 do require "spec.random_tasks"(seed, devices) end]]
    local said, succeeded = support.run_lua(script, { POCL_DEVICES = "pthread pthread" })
    assert(succeeded, said)
    if tonumber(said) < 3 then pending("PoCL is not installed") end
  end)
end)

describe("one kernel on ever wider grids", function()
  it("does not make PoCL miscount its code", function()
    local script = [[
      local x, slow = mk.zeros { 12, 12 }, mk.kernel(function(y)
        local value = 0
        for _ = 1, 2000000 do value = value * 0.5 + 1 end
        y[mk.global_id()] = value
      end)
      for k = 1, 12 do mk.task(slow, { global_size = k, local_size = 1 }, x[k]) end
      print(x[12][12])]]
    assert.equal("2.0\n", (support.run_lua(script, { POCL_MAX_PTHREAD_COUNT = 16 })))
  end)
end)

describe("an array that is larger than a device", function()
  it("goes through it in parts", function()
    if not mk.device("pthread") then return pending("PoCL is not installed") end
    local script = [[
      local small = mk.device("pthread")
      local x = mk.empty({ small:info().largest_allocation // 8000 + 1, 1000 }, "float64", "c")
      local add = mk.kernel(function(to, from) to[mk.global_id()] = to[mk.global_id()] + from[mk.global_id()] end)
      local space = { global_size = 1000, local_size = 4, device = small }
      x[{ { 1, 4 } }] = 1
      for row = 2, 4 do mk.task(add, space, x[row], x[row - 1]) end
      mk.task(add, space, x[4], x[4])
      space.global_size = 4
      mk.task(add, space, x[{ { 1, 4 }, 1 }], x[{ { 1, 4 }, 2 }])
      print(x[{ { 1, 4 } }]:sum(), pcall(mk.task, add, space, x[1][{ { 2, 5 } }], x[1]))]]
    assert.matches("^14014.0\tfalse.*cannot overlap", (support.run_lua(script, { POCL_MEMORY_LIMIT = 1 })))
  end)
end)

describe("a state that closes", function()
  it("runs the tasks that are left, before what they use is closed", function()
    local said, succeeded = support.run_lua [[
      local x, add = mk.zeros(1000), mk.kernel(function(y) y[mk.global_id()] = y[mk.global_id()] + 1 end)
      local file = io.tmpfile()
      local function show(y) print(y:sum(), io.type(file), later[1]) end
      for k = 1, 1000 do kept = mk.task(k == 500 and show or add, k ~= 500 and 1000 or nil, x) end
      later = mk.ones(1)]]
    assert.same({ "499000.0\tfile\t1.0\n", true }, { said, succeeded })
  end)

  it("warns of a failure that nothing has reported", function()
    local said = support.run_lua "mk.task(mk.kernel(function(y) y[#y + 1] = 0 end), 1, mk.zeros(1))"
    assert.matches("warning: moonkern: the task submitted at .* failed: .*index 2", said)
  end)
end)

describe("a learned local size", function()
  it("is tried on real launches, each run once, and remembered", function()
    local folder <close> = support.folder()
    local script = [[
      local x, sizes = mk.zeros(4096, "int32"), {}
      local count = mk.kernel(function(y) local i = mk.global_id() y[i] = i == 1 and mk.local_size() or y[i] + 1 end)
      for k = 1, 30 do
        (k % 2 == 0 and mk.task or count.launch)(count, { global_size = 4096, learn = true }, x)
        sizes[x[1] ] = true
      end
      local different = 0
      for _ in pairs(sizes) do different = different + 1 end
      print(x[4096], different, x[1])]]
    local env = { MOONKERN_CACHE = folder.path, MOONKERN_DEVICE = support.devices()[#support.devices()]:selector() }
    local first, second = support.run_lua(script, env), support.run_lua(script, env)
    assert.matches("^30\t[4-7]\t", first)
    assert.equal((first:gsub("\t%d\t", "\t1\t")), second)
  end)
end)
