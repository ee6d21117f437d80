-- moonkern.h, through the hosts that `make hosts` builds against an installed copy.
local mk = require "moonkern"
local support = require "spec.support"

local HOSTS = package.searchpath("moonkern.core", package.cpath):gsub("moonkern/core%.so$", "hosts/")

local function command(device, words) return ("MOONKERN_DEVICE=%s %s"):format(device:selector(), words) end

local function run(device, words)
  local said, succeeded = support.shell(command(device, words))
  assert(succeeded, said)
  return said
end

local LINKING = ("$(PKG_CONFIG_PATH=%slib/pkgconfig pkg-config --cflags --libs moonkern)"):format(HOSTS)

local function check(device, name, host)
  assert.equal("passed\n", run(device, ("%s%s %s"):format(HOSTS, host or "check", name)))
end

local function check_script(device, name, text)
  local folder <close> = support.folder()
  support.write_file(folder.path .. "/script.lua", text)
  check(device, ("%s < %s"):format(name, support.quote(folder.path .. "/script.lua")))
end

-- Each part of the library that is written in Lua.
local TOUR = [[
  local x, m = mk.array({ 3, 1, 2 }, "float32"), mk.array({ { 2, 1 }, { 0, 4 } }, "float32")
  assert(x:sort()[1] == 1 and x:cumsum()[3] == 6 and x[x:gt(1)][2] == 2 and x[mk.array { 2 }][1] == 1)
  assert(mk.scan(function(a, b) return math.max(a, b) end, 0, x)[3] == 3 and mk.rand(2, 1)[1] < 1)
  assert((mk.matmul(m, m) + 1)[1][2] == 7 and mk.blas.trsv(m, mk.array({ 4, 8 }, "float32"), { upper = true })[1] == 1)
  assert(mk.blas.im2col(m:reshape { 1, 2, 2 }, mk.empty({ 1, 4 }, "float32"), { kernel = 1 })[1][4] == 4)
  for _, lane in ipairs(mk.cast({ 1, 2 }, "float32x2")) do assert(lane < 3) end
]]

support.each_device(function(device)
  describe("a host", function()
    it("wraps its memory, and reads and writes a script's arrays", function() check(device, "wrapping") end)
    it("wraps megabytes of short rows with gaps", function() check(device, "gaps") end)
    it("exchanges DLPack tensors", function() check(device, "dlpack") end)
    it("sets limits, and takes the log", function() check(device, "limits") end)
    it("keeps its locale, signal handlers and floating-point mode", function() check(device, "process") end)
    it("closes a thousand states on four threads, with work in flight", function() check(device, "closing") end)

    it("runs the library with no io, os, debug or package, and every limit on", function()
      local more = "mk.kernel(function(y) y[1] = 5 end):interpret(1, x) assert(x[1] == 5)"
      check_script(device, "script", TOUR .. more)
    end)
  end)
end)

describe("an example host", function()
  local device = support.devices()[1]
  it("reloads its filter while it runs", function()
    local folder <close> = support.folder()
    local path, seen = folder.path .. "/filter.lua", {}
    local versions = { "return function(", "return function(from, to) to:assign(255 - from) end" }
    support.write_file(path, support.read_file("examples/embed/filter.lua"))
    local host <close> = io.popen(command(device, ("%sfilter %s 3000"):format(HOSTS, support.quote(path))))
    for line in host:lines() do
      local news = line:match("^frame %d+: (.*)") or line:match("^error")
      if not seen[news] then
        seen[news], seen[#seen + 1] = true, news
        if not versions[#seen] then break end
        support.write_file(path .. ".new", versions[#seen])
        os.rename(path .. ".new", path)
      end
    end
    assert.same({ "from 50 to 200", "error", "from 105 to 155" }, table.move(seen, 1, #seen, 1, {}))
  end)

  it("has a state on each thread", function() assert.matches("^0 of", run(device, HOSTS .. "threads")) end)

  it("solves for heat over MPI ranks", function()
    local plate = support.list(50, function(i)
      return support.list(64, function() return i == 1 and 100 or 0 end)
    end)
    local heat
    for _ = 1, 300 do
      local above = plate[1]
      heat = 0
      for i = 2, 49 do
        local row = plate[i]
        plate[i] = support.list(64, function(j)
          local mean = j > 1 and j < 64 and (above[j] + plate[i + 1][j] + row[j - 1] + row[j + 1]) / 4 or 0
          heat = heat + mean
          return mean
        end)
        above = row
      end
    end
    local said = run(device, ("mpiexec.mpich -n 2 %sheat examples/embed/heat.lua"):format(HOSTS))
    assert.near(heat, tonumber(said:match("plate: (%S+)")), 1e-5)
  end)
end)

describe("a host", function()
  it("may be written in C++", function() check(mk.device("c"), "wrapping", "check++") end)
  it("needs none of Lua's libraries for the tuner or for gemm in loops", function() check(mk.device("c"), "bare") end)
  it("takes no other userdata for a finalised array", function() check(mk.device("c"), "resurrection") end)
  it("goes on with `c` in a forked child", function() check(mk.device("c"), "fork") end)
  it("shares the cores among states on many threads", function() check(mk.device("c"), "sharing") end)

  it(
    "has help, the tuner, parallel loops and host functions under every limit",
    function()
      check_script(
        mk.device("c"),
        "script",
        [[
      function print(text) said = text end
      local A, x = mk.ast, mk.zeros(4, "int32")
      for subject, words in pairs { [mk.sort] = "^mk.sort%(x", [mk] = "^mk\n", [mk.blas] = "gemm", [x] = "^array" } do
        mk.help(subject)
        assert(said:find(words), said)
      end
      local count = mk.parallel(function(y) for i = 1, #y do y[i] = y[i] + i end end)
      local p = A.symbol("p", "int32*")
      local host = A.func("host", { p }, "void", A.launch(A.kernel("k", { p }, A.assign(p[0], 7)), 1, p))
      mk.tune({ name = "n", space = { k = { 1 } }, default = { k = 1 }, run = function(_, y) count(y) end }, x)
      host:run(x)
      count(x)
      assert(x[1] == 8 and x[4] == 4)
    ]]
      )
    end
  )

  it("reads and writes files with no io or os", function()
    local folder <close> = support.folder()
    check_script(mk.device("c"), "files", ("local folder = %q"):format(folder.path) .. [[
      local x = mk.array({ { 1, 2 }, { 3, 4 } }, "uint8")
      mk.image.save(folder .. "/x.png", x)
      mk.save(folder .. "/x.npy", mk.image.load(folder .. "/x.png"))
      assert(mk.load(folder .. "/x.npy"):tobytes() == x:tobytes())
      mk.export(mk.kernel(function(y) y[1][1] = 1 end), { name = "made", dialect = "c", directory = folder }, x)
    ]])
    assert.matches("int made%(", support.read_file(folder.path .. "/made.h"))
  end)

  it("works as the manual shows", function()
    local folder <close> = support.folder()
    support.write_file(folder.path .. "/host.c", support.read_file("docs/embedding.md"):match("```c\n(.-)```"))
    local program = support.quote(folder.path .. "/host")
    run(mk.device("c"), ("cc -o %s %s.c %s && MOONKERN_DEVICE=c %s"):format(program, program, LINKING, program))
  end)

  it("may close a plug-in that holds the library, whose threads live on", function()
    local folder <close> = support.folder()
    local plug_in = support.quote(folder.path .. "/plug_in.so")
    local line = "cc -shared -Wl,-u,luaopen_moonkern -o %s %s && MOONKERN_DEVICE=c PLUG_IN=%s %scheck unloading"
    local said = run(mk.device("c"), line:format(plug_in, LINKING, plug_in, HOSTS))
    assert.equal("passed\n", said)
  end)

  it("hands over its OpenCL queue and buffers", function() check(mk.device("c"), "opencl") end)

  it("hands over its CUDA stream and pointers", function()
    if not mk.device("cuda") then return pending("there is no CUDA device") end
    check(mk.device("cuda"), "cuda")
  end)

  it("meets none of the library's own names", function()
    local names = support.shell(("nm -g --defined-only -j %slib/libmoonkern.a"):format(HOSTS))
    assert.matches("moonkern_wrap", names)
    assert.equal("", (names:gsub("%S*moonkern%S*\n", "")))
  end)
end)

describe("require", function()
  it("needs no io, os or debug", function()
    local script = support.lua_command(TOUR .. "print 'passed'", { MOONKERN_DEVICE = "c" })
    local without = 'for _, name in ipairs { "io", "os", "debug" } do _G[name], package.loaded[name] = nil end mk = '
    assert.equal("passed\n", (support.shell((script:gsub("mk = ", without, 1)))))
  end)
end)
