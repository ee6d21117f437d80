--- Times operations on shapes that nothing was tuned on, through Lua, CBLAS and moonkern.h, beside their floors
--- and the peers, and lists them with the widest gap first. MOONKERN_WIDE has Lua patterns, parted by |, that pick
--- cases, such as "sort|cblas_d|moonkern.h". MOONKERN_WIDE_SIZES may name some of "tiny usual large". A first call is
--- cold if MOONKERN_CACHE is off, and the driver's own cache too.
local cases = require "bench.wide_cases"
local measure = require "bench.measure"
local mk = require "moonkern"
local paths = require "bench.paths"
local peer = require "bench.peer"
local process = require "bench.process"
local report = require "bench.report"

local WIDEST_GAP <const> = 2
local PERIOD <const> = 100003
--- A precision and a routine. ":2" gives its vectors that increment.
local CBLAS_CASES <const> = "daxpy caxpy:2 sscal dcopy zswap drot ddot sdot:2 zdotc snrm2 dasum diamax "
  .. "sgemv dgemv:2 zgemv dger dsymv chemv sspmv dgbmv ssbmv dtrmv strsv dtpsv stbsv dsyr2 cher "
  .. "sgemm dgemm zgemm dsymm ssyrk cherk dsyr2k strmm dtrsm"

---@type table<string, fun(n: integer): integer[]>
local SHAPES = {
  line = function(n) return { n + 3 } end,
  square = function(n) return { math.floor(n ^ 0.5) | 1, math.floor(n ^ 0.5) | 1 } end,
  matrix = function(n) return { math.floor((n / 1.7) ^ 0.5) | 1, math.floor((n * 1.7) ^ 0.5) | 1 } end,
  tall = function(n) return { n // 5 + 1, 5 } end,
  image = function(n) return { math.floor((n / 4) ^ 0.5), math.floor((n / 2.25) ^ 0.5) | 1, 3 } end,
  volume = function(n)
    local side = n ^ (1 / 3)
    return { math.floor(side * 0.7), math.floor(side), math.floor(side / 0.7) }
  end,
  blocks = function(n) return { n // 49 + 1, 7, 7 } end,
}

---@param shape integer[]
---@return integer
local function count_of(shape) return shape[1] * (shape[2] or 1) * (shape[3] or 1) end

--- The same numbers as `mixed` in peers/wide.py.
local function mixed(count, seed)
  local k = (mk.range(0, count - 1) + seed * 1009) % PERIOD
  return k * k % PERIOD * k % PERIOD
end

local function values(shape, type, seed)
  local numbers = mixed(count_of(shape), seed)
  numbers = type:find("int") and numbers % 113 or numbers / 50002 - 1
  if type:find("complex") then numbers = mk.complex(numbers, numbers * numbers) end
  return numbers:astype(type):eval():reshape(shape)
end

---@type table<string, fun(shape: integer[], type: string): moonkern.array>
local INPUTS = {
  x = function(shape, type) return values(shape, type, 1) end,
  y = function(shape, type) return values(shape, type, 2) end,
  z = function(shape, type) return values(shape, type, 3) end,
  out = function(shape, type) return values(shape, type, 4) end,
  row = function(shape, type) return values({ shape[#shape] }, type, 5) end,
  column = function(shape, type) return values({ shape[1] }, type, 6) end,
  mask = function(shape) return (mixed(count_of(shape), 7) % 2):eq(0):eval():reshape(shape) end,
  picks = function(shape) return ((mixed(shape[1], 8) * 7919 + mk.range(0, shape[1] - 1)) % shape[1] + 1):eval() end,
}

local function bytes_of(x) return mk.is_array(x) and x:size() * mk.sizeof(x:dtype()) or 0 end

--- Gives the work as a function, and the bytes of the inputs that it names.
local function prepare(case, shape)
  local names, inputs, bytes = { "mk", "n" }, { mk, count_of(shape) }, 0
  for name, make in pairs(INPUTS) do
    if case.lua:find("%f[%w]" .. name .. "%f[%W]") then
      names[#names + 1], inputs[#inputs + 1] = name, make(shape, case.type)
      local is_read = name ~= "out" and case.lua:gsub("x:shape", ""):gsub("#x%)", ""):find("%f[%w]" .. name .. "%f[%W]")
      bytes = bytes + (is_read and bytes_of(inputs[#inputs]) or 0)
    end
  end
  local text =
    "local %s = ... return function() local result = %s if mk.is_array(result) then result:eval() end return result end"
  return assert(load(text:format(table.concat(names, ", "), case.lua)))(table.unpack(inputs)), case.more.reads or bytes
end

--- The seconds of a small fill, and of each byte that a large copy reads or writes.
local function measure_floors(count)
  local small, from, to = mk.empty(1), mk.ones(count), mk.empty(count)
  local launch, copy =
    measure.sprint(measure.repeating(function() small:assign(0) end), measure.repeating(function() to:assign(from) end))
  return launch.best, copy.best / (2 * bytes_of(from))
end

---@return table row
local function time_case(case, shape, peers, floor_of)
  local work, bytes = prepare(case, shape)
  mk.wait()
  local result
  local first = measure.once(function()
    result = work()
    mk.wait()
  end)
  local samples, size = peer.samples(result), table.concat(shape, "x")
  local row = { label = ("%s, %s %s"):format(case.lua, case.type, size), first = first }
  row.floor = floor_of(bytes + bytes_of(result))
  row.peer = peer.time_all("wide", peers, case.numpy, case.type, size)[1]
  local tolerance = case.type == "float16" and 1e-2 or 1e-3
  local difference = row.peer and not case.more.differs and peer.compare(samples, row.peer.samples, tolerance)
  if difference then row.label = ("%s DIFFERS: %s"):format(row.label, difference) end
  row.seconds = measure.glance(measure.repeating(work)).best
  return row, difference
end

---@param label string
local function is_chosen(label)
  for pattern in ((os.getenv("MOONKERN_WIDE") or "") .. "|"):gmatch("(.-)|") do
    if label:find(pattern) then return true end
  end
end

--- Adds a row for each line of a label, bytes, and the seconds of the first call, the best one and perhaps OpenBLAS's.
local function add_printed(rows, printed, floor_of)
  for label, bytes, first, seconds, theirs in printed:gmatch("([^\t\n]+)\t(%S+)\t(%S+)\t(%S+)\t?(%S*)") do
    rows[#rows + 1] = {
      label = label,
      floor = floor_of(tonumber(bytes)),
      first = tonumber(first),
      seconds = tonumber(seconds),
      peer = tonumber(theirs) and { name = "openblas", best = tonumber(theirs) },
    }
  end
end

--- Adds the rows of the ways in from C, whose arrays are in the host's memory.
local function time_from_c(rows, device, elements, floor_of)
  local names, count = {}, tostring(elements)
  for name in CBLAS_CASES:gmatch("%S+") do
    names[#names + 1] = is_chosen("cblas_" .. name) and peer.is_wanted("openblas") and name or nil
  end
  if names[1] then
    local setting = not device:info().is_cpu and "MOONKERN_DEVICE=" or nil -- the library chooses what a GPU gets
    local printed = process.output_of_script(device, setting, "wide_cblas.lua", count, table.unpack(names))
    add_printed(rows, printed, floor_of)
  end
  if not is_chosen("moonkern.h") then return end
  local host = paths.programs .. "/../hosts/wide_host"
  add_printed(rows, process.output_of("env", "MOONKERN_DEVICE=" .. device:selector(), host, count), floor_of)
end

local function gap_of(row) return row.peer and row.seconds / row.peer.best or 0 end

local function print_rows(rows)
  table.sort(rows, function(a, b) return gap_of(a) > gap_of(b) end)
  print(
    ("%7s %7s %10s %10s %-8s %8s  %s"):format("/ peer", "/ floor", "us", "peer's us", "peer", "first ms", "operation")
  )
  for _, row in ipairs(rows) do
    local theirs = row.peer and ("%10.2f %-8s"):format(row.peer.best * 1e6, row.peer.name)
      or ("%10s%9s"):format("-", "")
    local line = "%7.2f %7.1f %10.1f %s %8.0f  %s"
    print(line:format(gap_of(row), row.seconds / row.floor, row.seconds * 1e6, theirs, row.first * 1e3, row.label))
    if gap_of(row) > WIDEST_GAP then report.misses = report.misses + 1 end
  end
end

--- The geometric mean of the gaps from row `first` on, how many are too wide, and what their first calls took.
local function summarise(title, rows, first)
  local sum, count, misses, firsts = 0, 0, 0, {}
  for k = first, #rows do
    local gap = gap_of(rows[k])
    if gap > 0 then
      sum, count, misses = sum + math.log(gap), count + 1, misses + (gap > WIDEST_GAP and 1 or 0)
      firsts[count] = rows[k].first * 1e3
    end
  end
  if count == 0 then return nil end
  table.sort(firsts)
  local line = "%-12s %.2f times the peer's time, and %d of %d over %d; first calls: median %.0f ms, slowest %.0f"
  return line:format(title, math.exp(sum / count), misses, count, WIDEST_GAP, firsts[count // 2 + 1], firsts[count])
end

---@param device moonkern.device
return function(device)
  local is_cpu, rows, summaries, differences = device:info().is_cpu, {}, {}, 0
  local usual = is_cpu and 700000 or 5000000
  local sizes, peers = { tiny = 200, usual = usual, large = 10 * usual }, { is_cpu and "numpy" or "cupy" }
  local launch, per_byte = measure_floors(sizes.large)
  local function floor_of(bytes) return math.max(launch, bytes * per_byte) end
  for name in (os.getenv("MOONKERN_WIDE_SIZES") or "tiny usual large"):gmatch("%a+") do
    local first = #rows + 1
    for _, case in ipairs(cases) do
      local is_wanted = is_chosen(("%s, %s %s"):format(case.lua, case.type, case.shape))
      if is_wanted and not (case.more.is_slow and name == "large") then
        local row, difference = time_case(case, SHAPES[case.shape](sizes[name]), peers, floor_of)
        rows[#rows + 1], differences = row, differences + (difference and 1 or 0)
        collectgarbage()
      end
    end
    summaries[#summaries + 1], first = summarise("Lua, " .. name, rows, first), #rows + 1
    time_from_c(rows, device, sizes[name], floor_of)
    summaries[#summaries + 1] = summarise("CBLAS, " .. name, rows, first)
  end
  print_rows(rows)
  print(table.concat(summaries, "\n"))
  assert(differences == 0, "some results differ from the peer's")
end
