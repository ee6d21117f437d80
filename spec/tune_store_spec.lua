-- Stored results, and the choice that is made from them.
local choice = require "moonkern.tune.choice"
local fingerprint = require("moonkern.tune.fingerprint").digest
local format = require "moonkern.tune.format"
local mk = require "moonkern"
local store = require "moonkern.tune.store"
local support = require "spec.support"
local tune_support = require "spec.tune_support"

local device = support.devices()[#support.devices()]

-- Format 1 as it was first written. Every later release must read this.
local FORMAT_1 = [[
moonkern tuning results, format 1
"v%221" {n=100 type="a b%7D"} {scale=0.5 split=true tile=8} 1.52e-05 s
# a comment

"v%221" {n=100 type="a b%7D"} {scale=2.0 split=false tile=-1} wrong "one%0Atwo"
]]
local RECORDS = {
  { parameters = { scale = 0.5, split = true, tile = 8 }, seconds = 1.52e-05 },
  { parameters = { scale = 2.0, split = false, tile = -1 }, failure = "wrong", reason = "one\ntwo" },
}
for _, record in ipairs(RECORDS) do
  record.version, record.shape = 'v"1', { n = 100, type = "a b}" }
end

describe("the format of results", function()
  it("reads format 1, also with CRLF, a byte-order mark or no last newline", function()
    for _, text in ipairs { FORMAT_1, "\239\187\191" .. FORMAT_1:gsub("\n", "\r\n"), FORMAT_1:sub(1, -2) } do
      assert.same(RECORDS, format.parse(text))
    end
  end)

  it("keeps any string and number, in any locale", function()
    local bytes = string.char(0, table.unpack(support.counting(255)))
    local values = { a = bytes, b = 0.1, c = math.mininteger, d = 1e300, e = 1 / 3, f = 4.0, g = "true", h = "%41" }
    local record = { version = bytes, shape = {}, parameters = values, seconds = 0.25 }
    finally(function() os.setlocale("C") end)
    for _, locale in ipairs { "C", "de_DE.UTF-8" } do
      if not os.setlocale(locale) then return pending(locale .. " is not installed") end
      local read = format.parse(format.HEADING .. format.line(record))
      assert.same({ record }, read)
      assert.equal("float", math.type(read[1].parameters.f))
    end
  end)

  it("takes no cut line for a whole one, and no code for a value", function()
    for _, record in ipairs(RECORDS) do
      local line = format.line(record)
      for length = 1, #line - 2 do
        assert.same({ nil, "is damaged at line 2" }, { format.parse(format.HEADING .. line:sub(1, length)) })
      end
    end
    for _, line in ipairs { '"" {} {a=os.exit()} 1 s', '"" {} {} -1 s', '"" {} {} 1e999 s', "return {}", "\0\0" } do
      assert.is_nil((format.parse(format.HEADING .. line)))
    end
  end)
end)

describe("stored results", function()
  local folders = tune_support.fresh_folders()
  local PROBLEM = [[
    problem = { name = "kept", version = 1, space = { a = { 1, 2, 3, 4 } }, strategy = "exhaustive",
      expected = { { 1 } }, shape = { n = N or 1 },
      run = function(p, x) x[1] = 1 if p.a == FATAL then os.exit(3) end end }
  ]]
  local TUNE = PROBLEM
    .. "_, report = mk.tune(problem, mk.zeros(1)) print(report.reused, report.tried, #report.failures)"
  local CHOOSE = [[choice = require "moonkern.tune.choice"
    for n = 1, 2 do print(choice("kept", mk.device(), { n = n }) ~= nil) end]]
  local function env() return { MOONKERN_DEVICE = device:selector(), MOONKERN_TUNING = folders.own } end
  local function run(script) return (support.run_lua(script, env())) end

  it("serve a later process", function()
    assert.equal("false\nfalse\n", run(CHOOSE))
    assert.equal("0\t4\t0\n", run(TUNE))
    assert.equal("true\ntrue\n", run(CHOOSE))
    assert.equal("4\t0\t0\n", run(TUNE))
  end)

  it("outlast a process that ends abruptly, whose candidate gets another try", function()
    assert.equal("", run("FATAL = 3 " .. TUNE))
    assert.equal("2\t2\t0\n", run(TUNE))
  end)

  it("let tuning finish although a candidate always ends the process", function()
    for _, output in ipairs { "", "", "4\t0\t1\n" } do
      assert.equal(output, run("FATAL = 2 " .. TUNE))
    end
  end)

  it("let tuning finish although a candidate hangs, given a timeout", function()
    local hangs = TUNE:gsub("os.exit%(3%)", "while true do end"):gsub("version = 1,", "%0 timeout = TIMEOUT,")
    assert.equal("0\t1\t0\n", run("TIMEOUT = 100 " .. hangs:gsub("version = 1,", "%0 trials = 1,")))
    for _ = 1, 2 do
      local command = support.lua_command("FATAL, TIMEOUT = 2, 0.3 " .. hangs, env()) .. "; echo $?"
      assert.matches("^moonkern: a candidate ran past the tuner's timeout[^\n]*\n124\n$", (support.shell(command)))
    end
    assert.matches("\t1\n$", run("FATAL = 2 " .. hangs))
    assert.matches("must be more than 0", run("TIMEOUT = 0 " .. hangs))
    assert.matches(
      "needs results to be stored",
      (support.run_lua("TIMEOUT = 1 " .. hangs, { MOONKERN_TUNING = "off" }))
    )
  end)

  it("blame no candidate for running in another process", function()
    local other = support.lua_command(TUNE:gsub("version = 1,", "%0 trials = 1,"), env())
    local meanwhile = ("os.execute(%q) os.exit(3)"):format(other)
    assert.equal("1\t1\t0\n", run("FATAL = 2 " .. TUNE:gsub("os.exit%(3%)", function() return meanwhile end)))
  end)

  it("lose nothing to processes that write at once, or are killed", function()
    local script = [[
      for k = 1, COUNT do
        local record = { version = "", shape = { n = k }, parameters = { a = ID }, seconds = 1 }
        require("moonkern.tune.store").add("kept", mk.device(), { record })
        if COUNT > 40 then print(k) io.stdout:flush() end
        if k == 30 and COUNT > 40 then io.popen("kill -9 $PPID") end
      end]]
    local function writer(id, count)
      return support.lua_command(("ID, COUNT = %d, %d "):format(id, count) .. script, env())
    end
    local output = support.shell(("%s & %s & %s & wait"):format(writer(1, 40), writer(2, 40), writer(3, 10000)))
    local counts, confirmed = { 0, 0, 0 }, 0
    for line in output:gmatch("[^\n]+") do
      confirmed = tonumber(line) or confirmed
    end
    for _, record in ipairs(assert(store.read(store.path("kept", device)))) do
      counts[record.parameters.a] = counts[record.parameters.a] + 1
    end
    assert.same({ 40, 40 }, { counts[1], counts[2] })
    assert(confirmed >= 30 and counts[3] >= confirmed and counts[3] < 10000, output)
  end)

  it("are left alone, with a message, if damaged or of a later format", function()
    run(TUNE)
    local path = store.path("kept", device)
    local good = support.read_file(path)
    for message, text in pairs {
      ["is damaged at line 2"] = good:gsub(" s\n", "\n", 1),
      ["is damaged at line 1"] = "\137PNG",
      ["has format 2, which needs a later moonkern"] = good:gsub("format 1", "format 2"),
    } do
      support.write_file(path, text)
      message = ("'%s' %s; it is left as it is"):format(path, message)
      assert.matches(message, run(TUNE), 1, true)
      assert.equal("moonkern: the file of tuning results " .. message .. ", and not used\nfalse\nfalse\n", run(CHOOSE))
      assert.matches("stack traceback", run([[require("moonkern.tune.store").add("kept", mk.device(), {})]]))
      assert.equal(text, support.read_file(path))
    end
  end)

  it("are added to a file that an editor has saved", function()
    run(TUNE)
    local path = store.path("kept", device)
    support.write_file(path, "\239\187\191" .. support.read_file(path):gsub("\n", "\r\n"):sub(1, -3))
    assert.equal("0\t4\t0\n", run("N = 2 " .. TUNE))
    assert.equal("4\t0\t0\n", run(TUNE))
  end)

  it("live in the data folder, under a name that stays inside it", function()
    local function path_with(variables)
      variables.MOONKERN_DEVICE, variables.HOME = device:selector(), "/home/u"
      return (support.run_lua([[print(require("moonkern.tune.store").path("../a b", mk.device()))]], variables))
    end
    local tail = "/moonkern/tuning/[%w-]+/%%2E%.%%2Fa%%20b%.txt\n$"
    assert.matches("^/data" .. tail, path_with { MOONKERN_TUNING = "", XDG_DATA_HOME = "/data" })
    assert.matches("^/home/u/.local/share" .. tail, path_with { MOONKERN_TUNING = "", XDG_DATA_HOME = "" })
    assert.equal("nil\n", path_with { MOONKERN_TUNING = "off" })
  end)

  it("raise where they cannot be written", function()
    support.write_file(folders.own, "a file")
    assert.matches("cannot store tuning results in .*Not a directory", run(TUNE))
  end)

  it("of other code or another space are not used, and not lost", function()
    local function problem(body, values)
      local code = load("return function(p, x) " .. body .. " end")()
      return { name = "edited", space = { a = values }, shape = {}, run = code, expected = { { 1 } } }
    end
    local best = mk.tune(problem("x[1] = 1", { 1, 2 }), mk.zeros(1, "float32", device))
    assert.same(best, choice("edited", device, {}, problem("\n-- the same\nx[1] = 1", { 1, 2, 3 })))
    assert.same({ a = 3 - best.a }, choice("edited", device, {}, problem("x[1] = 1", { 3 - best.a, 3 })))
    assert.is_nil(choice("edited", device, {}, problem("x[1] = 1", { 3 })))
    local edited = problem("x[1] = p.a", { 1, 2 })
    assert.is_nil(choice("edited", device, {}, edited))
    assert.equal(0, select(2, mk.tune(edited, mk.zeros(1, "float32", device))).reused)
    assert.same({ a = 1 }, choice("edited", device, {}))
    store.use(folders.own)
    assert.same(best, choice("edited", device, {}, problem("x[1] = 1", { 1, 2 })))
  end)
end)

describe("the digest of a kernel's code", function()
  local TEXT = [[
    local mk, size, cache = require "moonkern", 10, {}
    local A, source = mk.ast, "kernel void f() { int a = 1; }"
    local y = A.symbol("y", "int32*")
    local tree = A.kernel("put", { y }, A.assign(y[0], 21))
    function helper(v) return v * 2.5 end
    unrelated = function() return 77 end
    local variants = { mk.kernel(function(x) x[1] = helper(x[1]) + 31 end) }
    return function(p)
      cache[p] = cache[p] or mk.kernel(function(x) x[1] = 41 end)
      return variants[p], tree, source, size
    end]]
  local function load_with(old, new) return load(TEXT:gsub(old, new), "=k", "t", { require = require })() end
  local original = fingerprint(load_with("^", ""))

  it("changes with kernels, their helpers, trees and source text", function()
    for old, new in pairs { ["a = 1"] = "a = 2", ["21"] = "22", ["2%.5"] = "3.5", ["31"] = "32", ["41"] = "42" } do
      assert.not_equal(original, (fingerprint(load_with(old, new))), old)
    end
  end)

  it("stays with layout, data, unrelated code and kernels made on the way", function()
    for old, new in pairs { ["\n"] = " -- note\n\n", ["10"] = "20", ["77"] = "78" } do
      assert.equal(original, (fingerprint(load_with(old, new))), old)
    end
    local run = load_with("^", "")
    run(1)
    assert.equal(original, (fingerprint(run)))
  end)

  it("follows a function that is defined again, a method and a module, but not a cache of trees", function()
    local env = { mk = mk, trees = {}, object = setmetatable({}, { __index = { method = load "return 1" } }) }
    env.module = load "return 2"
    package.loaded.tuned_module = env.module
    finally(function() package.loaded.tuned_module = nil end)
    local run = load("trees[1] = mk.ast.kernel('k', {}, {}) return object, module", "=k", "t", env)
    local first = fingerprint(run)
    run()
    assert.equal(first, fingerprint(run))
    env.module = load "return 3"
    local second = fingerprint(run)
    getmetatable(env.object).__index.method = load "return 4"
    assert.not_equal(first, second)
    assert.not_equal(second, fingerprint(run))
  end)
end)

describe("the choice", function()
  local folders = tune_support.fresh_folders()

  local function add(shape, times)
    local records = {}
    for tile, outcome in pairs(times) do
      local record = { version = "1", shape = shape, parameters = { tile = tile }, reason = "" }
      record[type(outcome) == "number" and "seconds" or "failure"] = outcome
      records[#records + 1] = record
    end
    store.add("k", device, records)
  end
  local function tile(shape, problem) return (choice("k", device, shape, problem) or {}).tile end

  it("is the winner at a tuned shape, and between two may be the one that came second at both", function()
    add({ n = 100 }, { [1] = 1, [8] = 1.1, [64] = 3 })
    add({ n = 10000 }, { [1] = 300, [8] = 110, [64] = 100 })
    for n, expected in pairs { [100] = 1, [110] = 1, [1000] = 8, [9000] = 64, [10000] = 64 } do
      assert.equal(expected, tile { n = n })
    end
    assert.equal(64, tile { n = 1e4 })
  end)

  it("is made only from results within the problem's reach", function()
    add({ m = 1000, n = 1000 }, { 2, 1 })
    local problem = { name = "k", version = 1, space = { tile = { 1, 2 } }, reach = 1 }
    assert.equal(2, tile({ m = 1900, n = 1000 }, problem))
    assert.is_nil(tile({ m = 1900, n = 600 }, problem))
    problem = { name = "k", version = 1, space = problem.space, reach = -1 }
    support.raises("'reach' must be a number of doublings", tile, { m = 1, n = 1 }, problem)
  end)

  it("keeps apart shapes whose keys, strings or booleans differ", function()
    add({ n = 10, type = "float32", flag = false }, { 1, 2 })
    add({ n = 1000, type = "float64", flag = false }, { 2, 1 })
    assert.equal(1, tile { n = 1000, type = "float32", flag = false })
    assert.is_nil(tile { n = 10, type = "float16", flag = false })
    assert.is_nil(tile { n = 10, type = "float32", flag = true })
    assert.is_nil(tile { n = 10, type = "float32" })
    assert.is_nil(tile { n = 10, type = "float32", flag = false, more = 1 })
  end)

  it("meets the constraint at the new shape, however far down that is", function()
    add({ n = 720720 }, support.list(16, function(k) return 1 / k end))
    local problem = { name = "k", version = 1, space = { tile = support.counting(16) } }
    function problem.constraint(p, shape) return shape.n % p.tile == 0 end
    assert.same({ 16, 10, 1 }, { tile({ n = 64 }, problem), tile({ n = 100 }, problem), tile({ n = 101 }, problem) })
  end)

  it("avoids at new shapes a candidate that has failed at any", function()
    add({ n = 64 }, { 1, 2 })
    add({ n = 100000 }, { "wrong", 2 })
    assert.same({ 1, 2 }, { tile { n = 64 }, tile { n = 65 } })
  end)

  it("puts the user's results over the device's shipped ones, and those over its class's", function()
    local class = require("moonkern.core.tune").cpu_classes()
    if not class or not device:info().is_cpu then return pending("needs a CPU with AVX2") end
    local function ship(times, to)
      store.use(folders.shipped)
      add({ n = 1 }, times)
      add({ n = 1000 }, times)
      local folder = store.path("k", device):match("(.*)/")
      if to then assert(os.rename(folder, ("%s/%s-%s"):format(folders.shipped, device:backend(), to))) end
      store.use(folders.own)
    end
    ship({ 1, 2, 3 }, "avx2")
    assert.equal(1, tile { n = 1 })
    ship { 2, 1, 3 }
    assert.equal(2, tile { n = 1 })
    add({ n = 1 }, { [2] = "wrong" })
    assert.equal(1, tile { n = 1 })
    add({ n = 1 }, { [3] = 50 })
    assert.same({ 3, 2 }, { tile { n = 1 }, tile { n = 1000 } })
  end)

  it("comes closer to the best than the nearest shape's winner does", function()
    -- A product on 64 cores: large tiles reuse data, but leave cores idle unless the depth is split.
    local function cost(s, p)
      local groups = math.ceil(s.m / p.rows) * math.ceil(s.n / p.columns) * p.split
      local work = (p.rows * p.columns + 24 * (p.rows + p.columns)) * (s.k / p.split + 8)
      return (groups / 64 + 0.7) * work + (p.split - 1) * s.m * s.n / 4 + 2e4
    end
    local random, tuned = support.random(7), {}
    local space = require("moonkern.tune.space").new {
      rows = { 8, 16, 32, 64, 128 },
      columns = { 8, 16, 32, 64, 128 },
      split = { 1, 4, 16, 64 },
    }
    local candidates = support.list(space.count, space.at)
    local function draw()
      return { m = 2 ^ (4 + 8 * random()) // 1, n = 2 ^ (4 + 8 * random()) // 1, k = 2 ^ (4 + 12 * random()) // 1 }
    end
    local function best_at(shape)
      table.sort(candidates, function(a, b) return cost(shape, a) < cost(shape, b) end)
      return candidates[1]
    end
    for k = 1, 20 do
      local shape, records = draw(), {}
      tuned[k] = { shape = shape, winner = best_at(shape) }
      for rank, p in ipairs(candidates) do
        local is_measured = rank <= 10 or random() < 0.3
        records[#records + 1] = is_measured
            and { version = "", shape = shape, parameters = p, seconds = cost(shape, p) }
          or nil
      end
      store.add("k", device, records)
    end
    local by_model, by_nearest = 0, 0
    for _ = 1, 200 do
      local shape = draw()
      local function distance(site)
        local s = site.shape
        return math.log(s.m / shape.m) ^ 2 + math.log(s.n / shape.n) ^ 2 + math.log(s.k / shape.k) ^ 2
      end
      table.sort(tuned, function(a, b) return distance(a) < distance(b) end)
      local least = cost(shape, best_at(shape))
      by_model = by_model + math.log(cost(shape, choice("k", device, shape)) / least) / 200
      by_nearest = by_nearest + math.log(cost(shape, tuned[1].winner) / least) / 200
    end
    assert(by_model < 0.8 * by_nearest, by_model .. " against " .. by_nearest)
  end)

  it("allocates nothing when asked again", function()
    add({ m = 1, n = 2 }, { 1, 2 })
    local shape = { m = 5, n = 7 }
    local first = choice("k", device, shape)
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    local before = collectgarbage("count")
    local again = choice("k", device, shape)
    local after = collectgarbage("count")
    assert.equal(before, after)
    assert.equal(first, again)
  end)
end)

it("ships only results that can be read", function()
  for path in support.shell("find lua/moonkern/tune -name '*.txt'"):gmatch("[^\n]+") do
    assert(assert(store.read(path))[1], path)
  end
  assert.is_nil(choice("no such kernel", mk.device(), {}))
end)
