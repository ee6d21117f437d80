local mk = require "moonkern"
local support = require "spec.support"
local raises, run_lua, quote = support.raises, support.run_lua, support.quote

-- Prints a kernel's result and the number of compiles.
local FIRST_RESULT = [[
  local A = mk.ast
  local x, out = A.symbol("x", "int32*"), mk.zeros(1, "int32")
  A.kernel("answer", { x }, { A.assign(x[0], 42) }):launch(1, out)
  print(out[1], mk.stats().compiles)
]]

describe("the c device's threads", function()
  it("run each group once, and cover a copy and a fill that end inside a piece", function()
    local visit = mk.kernel(function(visits, rounds)
      for _ = 1, rounds do
        mk.atomic_add(visits, mk.global_id(), 1)
      end
    end)
    for _, count in ipairs { 1, 2, 3, 17, 1001, 300007 } do
      local visits = mk.full(count, 5, "int32", "c")
      visit:launch({ global_size = count, local_size = 1 }, visits, 2)
      assert.is_true(visits:copy():tobytes() == ("i4"):pack(7):rep(count), count)
    end
  end)

  it("are as few as OMP_NUM_THREADS says", function()
    local script = "print(mk.device():info().compute_units, mk.range(1000000):sum())"
    assert.equal("1\t500000500000\n", (run_lua(script, { MOONKERN_DEVICE = "c", OMP_NUM_THREADS = "1" })))
  end)
end)

describe("devices", function()
  it("are found by selector or by part of a name, as one object each", function()
    for _, device in ipairs(mk.devices()) do
      local info = device:info()
      assert.is_true(rawequal(device, mk.device(device:selector())))
      assert.equal(device:backend(), mk.device(device:backend()):backend())
      assert.equal(device:name(), mk.device(device:name():upper():sub(2)):name())
      assert.equal(("%s (%s)"):format(info.selector, info.name), tostring(device))
      assert.is_true(info.memory >= info.largest_allocation and info.largest_group >= 1)
    end
  end)

  it("say what there is when a selector matches none", function()
    for _, selector in ipairs({ "c:2", "c:0", "c:", "no such card", "" }) do
      local device, reason = mk.device(selector)
      assert.is_nil(device)
      assert.matches("no device matches.*c:1", reason)
    end
    raises("no device matches", mk.use, "no such card")
    raises("expected a device or a selector, got 1", mk.use, 1)
  end)

  it("start as MOONKERN_DEVICE says", function()
    assert.equal("c:1\n", (run_lua("print(mk.zeros(1):device():selector())", { MOONKERN_DEVICE = "c" })))
    assert.matches("MOONKERN_DEVICE: no device matches 'x y'", (run_lua("mk.zeros(1)", { MOONKERN_DEVICE = "x y" })))
  end)

  it("say what to install when a back end is missing", function()
    local folder <close> = support.folder()
    local bare =
      { OCL_ICD_VENDORS = folder.path, CUDA_VISIBLE_DEVICES = "", MOONKERN_CC = "/absent", MOONKERN_DEVICE = "" }
    local output = run_lua("print(#mk.devices()) io.flush() mk.zeros(1)", bare)
    assert.matches("^0\n.*no device to run on.*cuda: .*pocl%-opencl%-icd.*Debian: gcc", output)
  end)

  it("load no driver that was not asked for", function()
    local output = run_lua([[
      local function loaded(name) return io.open("/proc/self/maps"):read("a"):find(name) ~= nil end
      mk.zeros(1, "int8", "c")
      print(loaded("libpocl"), loaded("libcuda"))
      mk.device("opencl")
      print(loaded("libnvrtc"))]])
    assert.equal("false\tfalse\nfalse\n", output)
  end)

  support.each_device(function(device)
    local function environment(cache) return { MOONKERN_DEVICE = device:selector(), MOONKERN_CACHE = cache } end

    it("time work between events", function()
      local x, start = mk.zeros(1 << 20), mk.event()
      x:assign(1)
      local finish <close> = mk.event(device)
      finish:wait()
      assert.is_true(start:done() and finish:done())
      assert.is_true(finish:since(start) > 0)
      start:close()
      raises("the event is closed", finish.since, finish, start)
      local seconds, result = mk.time(x.assign, x, 2)
      assert.is_true(seconds > 0)
      assert.equal(x, result)
      raises("its own error", mk.time, error, "its own error")
    end)

    it("log compiles, their text and launches", function()
      local env = environment("off")
      env.MOONKERN_LOG = "1"
      assert.matches("compile answer for .*= 42;.*launch answer on .* us\n", (run_lua(FIRST_RESULT, env)))
    end)

    it("keep programs on disk, and survive damage to them", function()
      local folder <close> = support.folder()
      local env, entries = environment(folder.path .. "/a cache"), quote(folder.path) .. "/*/*/*"
      assert.equal("42\t1\n", (run_lua(FIRST_RESULT, env)))
      assert.equal("42\t0\n", (run_lua(FIRST_RESULT, env)))
      local path = support.shell("ls " .. entries):match("[^\n]+")
      local whole = support.read_file(path)
      for _, damaged in ipairs({ "", whole:sub(1, #whole // 2), whole:sub(1, 999) .. "damage" .. whole:sub(1006) }) do
        support.write_file(path, damaged)
        assert.equal("42\t1\n", (run_lua(FIRST_RESULT, env)))
      end
      assert.equal("42\t0\n", (run_lua(FIRST_RESULT, env)))
    end)

    it(
      "work where the cache cannot be written",
      function() assert.equal("42\t1\n", (run_lua(FIRST_RESULT, environment("/dev/null/cache")))) end
    )

    it("share a cache between eight processes at once", function()
      local folder <close> = support.folder()
      local command = support.lua_command(FIRST_RESULT, environment(folder.path))
      assert.equal(("42\n"):rep(8), (support.shell((command .. " & "):rep(8) .. "wait"):gsub("\t%d", "")))
      assert.equal("42\t0\n", (support.shell(command)))
      assert.equal("1\n", (support.shell("find " .. quote(folder.path) .. " -type f | wc -l")))
    end)

    it("leave the host's signal handlers alone", function()
      if not device:info().is_cpu then return pending("a GPU's driver is not known to change them") end
      local output = run_lua([[
        local function caught() return tonumber(io.open("/proc/self/status"):read("a"):match("SigCgt:%s*(%x+)"), 16) end
        local before = caught() ]] .. FIRST_RESULT .. "print((caught() ~ before) & 0x7fffffff)", environment())
      assert.matches("\n0\n$", output)
    end)

    it("raise a kernel's fault at a read that needs no transfer", function()
      local A = mk.ast
      local x, i = A.symbol("x", "int32*"), A.symbol("i", "int32")
      local stray, other = A.kernel("stray", { x, i }, { A.assign(x[i], 1) }), mk.ones(1)
      assert.equal(1, other[1])
      stray:launch(1, mk.zeros(1, "int32"), 5)
      raises("stray", function() return other[1] end)
      assert.equal(1, other[1])
    end)

    it("let a state close with work in flight and objects alive", function()
      local script = FIRST_RESULT
        .. [[
        big, event = mk.zeros({ 512, 512 }, "int32"), mk.event()
        for _ = 1, 20 do big:assign(big:transpose()) end
        big[1][1] = 1
        late = setmetatable({}, { __gc = function()
          local copy = big:copy()
          mk.task(mk.kernel(function(x) x[2][1] = x[1][1] end), 1, copy)
          mk.record(function() big:assign(big + 1) end)
          print(copy[2][1])
        end })]]
      local output, ok = run_lua(script, environment())
      assert.matches("\n1\n$", output)
      assert.is_true(ok)
    end)
  end)
end)

describe("a full device", function()
  it("gets its memory back from garbage and from the pool, or says that it is full", function()
    local pocl = mk.device("pthread")
    if not pocl then return pending("only PoCL's memory can be limited") end
    local output = run_lua(
      [[
      collectgarbage("stop")
      local size, kept = mk.device():info().memory // 9, {}
      for i = 1, 12 do mk.zeros(size - i % 2 * (size // 4), "uint8") end
      print(pcall(function() for i = 1, 10 do kept[i] = mk.zeros(size, "uint8") end end))
      kept = nil
      print(mk.ones(size, "uint8")[size])
    ]],
      { MOONKERN_DEVICE = pocl:selector(), POCL_MEMORY_LIMIT = "1" }
    )
    assert.matches("^false\t.*cannot allocate %d+ bytes on opencl:%d+: arrays already take.*\n1\n$", output)
  end)
end)

describe("the disk cache", function()
  it("drops its oldest entries past its limit, and no other file", function()
    local folder <close> = support.folder()
    local script = "for f in 0 1 2 3 4 5 6 7 8 9 a b c d e f; do mkdir $f; truncate -s 40M $f/%s $f/notes; done"
    support.shell(("cd %s; " .. script):format(quote(folder.path), ("0"):rep(32)))
    assert.equal("42\t1\n", (run_lua(FIRST_RESULT, { MOONKERN_DEVICE = "c", MOONKERN_CACHE = folder.path })))
    local function count(name)
      local output = support.shell(("ls %s/*/%s | wc -l"):format(quote(folder.path), name))
      return tonumber(output)
    end
    assert.same({ 15, 16, 32 }, { count(("0"):rep(32)), count("notes"), count("*") })
  end)
end)

describe("the c device", function()
  it("builds under any path, and leaves nothing there", function()
    local folder <close> = support.folder()
    local odd = folder.path .. "/a b;'$c"
    support.shell("mkdir " .. quote(odd))
    assert.equal("42\t1\n", (run_lua(FIRST_RESULT, { MOONKERN_DEVICE = "c", MOONKERN_CACHE = "off", TMPDIR = odd })))
    assert.equal("", (support.shell("ls -A " .. quote(odd))))
  end)
end)
