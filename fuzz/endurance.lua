-- Mixed work, with changing sizes and with errors, must hold the process's memory, descriptors, threads and mappings
-- level. The first half of the time fills the caches and pools. The run's last part is compared with its highest.
--
--     lua5.4 fuzz/endurance.lua [seconds] [seed]
local features = require "fuzz.features"
local mk = require "moonkern"
local support = require "spec.support"

local seconds, random = tonumber(arg[1] or 3600), support.random(math.tointeger(arg[2] or 1))
local folder <close> = support.folder()
local path, devices = folder.path .. "/file", support.devices()
local A = mk.ast

local PARTS <const> = 12
local DISTINCT_KERNELS <const> = 150 -- on each device: with the rest, more than are kept in memory

local function size(most) return math.floor(most ^ (random(1000) / 1000)) + 1 end
local function fails(...) assert(not pcall(...), "an error was expected") end

local add = mk.kernel(function(x, by) x[mk.global_id()] = x[mk.global_id()] + by end)
local stray = mk.kernel(function(x) x[mk.global_id() + 1] = 1 end)
local row_sums = mk.parallel(function(a, sums)
  for i = 1, #a do
    for j = 1, #a[1] do
      sums[i] = sums[i] + a[i][j]
    end
  end
end)

local jobs = {}

function jobs.sizes()
  local rows, columns = size(700), size(700)
  local x = mk.ones({ rows, columns }, "float32")
  local pending = x * 2
  x[{ { 1, random(rows) } }] = 3
  assert(pending:sum() == 2 * rows * columns and (x:transpose() - x:max(2):transpose()):min() == 0)
  assert(#x:to(devices[random(#devices)]):tobytes() == 4 * rows * columns)
end

function jobs.sorting()
  local count = size(100000)
  local x = mk.rand(count, random(1000), "float32")
  assert(x:sort()[1] == x:min() and #x:select(x:ge(0)) == count and mk.ones(count, "int32"):cumsum()[count] == count)
end

function jobs.multiplying()
  local m, n, k = size(200), size(200), size(200)
  local a = mk.ones({ m, k }, "float32")
  assert(mk.matmul(a, mk.ones({ k, n }, "float32"))[m][n] == k)
  assert(mk.blas.gemv(1, a, mk.ones(k, "float32"), 0, mk.empty(m, "float32"))[m] == k)
end

function jobs.loops()
  local rows, columns = size(300), size(300)
  local sums = mk.zeros(rows, "float32")
  row_sums(mk.ones({ rows, columns }, "float32"), sums)
  assert(sums[rows] == columns)
end

function jobs.tiles()
  local tiles, width, seen = size(100), size(1000), 0
  local x = mk.zeros({ tiles, width }, "float32")
  for i = 1, tiles do
    mk.task(add, { global_size = width, device = devices[random(#devices)] }, x[i], i)
    if i % 8 == 1 then mk.task(function(row) seen = seen + row[1] end, nil, x[i]) end
  end
  mk.wait()
  assert(x[tiles][width] == tiles and seen > 0)
end

function jobs.recordings()
  local x, times = mk.zeros(size(100000), "float32"), size(20)
  mk.record(add.launch, add, #x, x, 1):replay(times)
  assert(x[#x] == times)
end

function jobs.compiling()
  local cells, x = A.symbol("cells", "int32*"), mk.zeros(1, "int32")
  for _ = 1, 4 do
    local number = random(DISTINCT_KERNELS)
    A.kernel("k" .. number, { cells }, A.assign(cells[0], number)):launch(1, x)
    assert(x[1] == number)
  end
end

function jobs.lifting()
  local x, text = mk.zeros(size(1000), "float32"), "local mk = ... return function(x) x[mk.global_id()] = %d end"
  mk.kernel(load(text:format(7), "=chunk " .. random(1 << 40))(mk)):launch(#x, x)
  assert(x[#x] == 7)
end

function jobs.pictures()
  local name, picture = path .. (random(2) == 1 and ".png" or ".jpg"), mk.zeros({ size(200), size(200), 3 }, "uint8")
  mk.image.save(name, picture)
  mk.save(path .. ".npy", mk.image.load(name))
  assert(#mk.load(path .. ".npy") == #picture)
  support.printed(mk.show, picture)
  support.printed(mk.help, mk.sort)
end

function jobs.tuning()
  local problem = {
    name = "endurance",
    space = { group = { 1, 16 } },
    shape = { n = random(4) },
    run = function(p, x) add:launch({ global_size = #x, local_size = p.group }, x, 1) end,
    default = { group = 1 },
    fresh = random(20) == 1, -- which adds to the stored results
    progress = false,
  }
  local x = mk.zeros(size(10000), "float32")
  mk.tune(problem, x)
  mk.tuned(problem)(x)
  assert(x[1] == 1)
end

function jobs.errors()
  local x = mk.zeros(size(10000), "float32")
  stray:launch(#x, x)
  fails(mk.wait)
  mk.task(stray, #x, x)
  fails(mk.wait)
  mk.task(error, nil, "on the host")
  fails(mk.wait)
  fails(mk.record, function() return (x + 1):sum() end)
  fails(mk.zeros, 1 << 50)
  fails(mk.zeros, 1, "int" .. random(100, 1 << 40))
  fails(mk.load, path .. random(1 << 40))
  fails(mk.image.load, folder.path)
  fails(mk.matmul, x, mk.ones(#x + 1, "float32"))
  fails(add.launch, add, #x, x, {})
end

for name, text in pairs(features) do
  local globals = setmetatable({ mk = mk, path = path }, { __index = _G })
  if name ~= "open" then jobs[name] = assert(load(text, "=" .. name, "t", globals)) end
end

local names = {}
for name in pairs(jobs) do
  names[#names + 1] = name
end
table.sort(names)

local function count_lines(text) return select(2, text:gsub("\n", "")) end
local function status(field) return tonumber(support.read_file("/proc/self/status"):match(field .. ":%s*(%d+)")) end

-- What is measured, and by how much it may rise: the allocators' own waste varies, and caches empty now and then.
local gauges = {
  { "resident KB", 8192, function() return status("VmRSS") end },
  { "Lua KB", 1024, function() return math.floor(collectgarbage("count")) end },
  { "array bytes", 1 << 20, function() return mk.stats().bytes end },
  { "descriptors", 0, function() return count_lines(support.shell("ls /proc/" .. status("Pid") .. "/fd")) end },
  { "threads", 0, function() return status("Threads") end },
  { "mappings", 32, function() return count_lines(support.read_file("/proc/self/maps")) end },
}

-- Runs every job on every device until the time is up, and returns each gauge's median over those rounds.
local function run_part(ending)
  local readings = support.list(#gauges, function() return {} end)
  repeat
    for _, device in ipairs(devices) do
      mk.use(device)
      for _, name in ipairs(names) do
        jobs[name]()
      end
    end
    collectgarbage()
    collectgarbage()
    for k, gauge in ipairs(gauges) do
      table.insert(readings[k], gauge[3]())
    end
  until os.time() >= ending
  return support.list(#gauges, function(k)
    table.sort(readings[k])
    return readings[k][#readings[k] // 2 + 1]
  end),
    #readings[1]
end

local function print_row(first, cells) print(("%8s" .. ("%13s"):rep(#cells)):format(first, table.unpack(cells))) end

io.stdout:setvbuf("line")
run_part(0) -- which compiles
print_row("rounds", support.list(#gauges, function(k) return gauges[k][1] end))
local start, levels = os.time(), {}
for part = 1, PARTS do
  local rounds
  levels[part], rounds = run_part(start + seconds * part / PARTS)
  print_row(rounds, levels[part])
end
for k, gauge in ipairs(gauges) do
  local before = math.max(table.unpack(support.list(PARTS // 2, function(part) return levels[part][k] end)))
  local after = levels[PARTS][k]
  assert(after <= before + gauge[2], ("%s rose from %d to %d"):format(gauge[1], before, after))
end
