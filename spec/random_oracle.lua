-- Runs the functions of random_kernels.lua on the default device and in plain Lua on plain tables, and compares their
-- results, their stores and their faults.
--
-- Consecutive seeds share one compiled kernel, in which an argument chooses the function. A seed alone decides its
-- function, its arguments and whether it is stripped, so one seed reproduces a failure.
local generator = require "spec.random_kernels"
local mk = require "moonkern"
local support = require "spec.support"

local oracle = { BATCH = 20 }

local INPUTS =
  { ints = "int32", bytes = "uint8", wide = "int64", floats = "float64", singles = "float32", grid = "int16" }
local NARROW_TYPES = { "int8", "uint8", "int16", "uint16", "int32", "uint32" }
local EDGES =
  { 0, 1, -1, 0x7fff, 0x7fffffff, -0x80000000, 0xffffffff, 1 << 32, 1 << 53, math.maxinteger, math.mininteger }
local REALS =
  { 0.0, -0.0, 0.5, -2.5, 1e-3, 1234.5678, 2.0 ^ 31, 2.0 ^ 53, -2.0 ^ 63, 1e19, math.huge, -math.huge, 0 / 0 }

-- The compiler narrows integers and drops checks by what it can prove of a launch. The first launch gets code that
-- relies on all that holds for it, and the others must notice what no longer does. Each difference in offsets or in
-- overlap would compile once more, so those vary from batch to batch.
local function launches_of(batch_number)
  local random = support.random(batch_number)
  local function pick(values) return values[random(#values)] end
  local bad_shift = pick { -1, 9, 11, 1 << 31, 1 << 32, math.maxinteger, math.mininteger }
  local first_magnitude, hard_seed = pick { 9, 9, 1 << 15, 1 << 30, "edges" }, random(0)
  local launches = {
    { items = pick { 7, 16, 37 }, magnitude = first_magnitude, shift = random(0, 8), seed = random(0) },
    { items = 19, magnitude = "edges", shift = bad_shift, seed = hard_seed, is_strided = true },
    { items = 19, magnitude = "edges", shift = 8, seed = hard_seed, is_strided = true },
    { items = 3, magnitude = 9, shift = 0, n = random(3), seed = random(0) },
  }
  local origin, is_aliased = pick { 0, 0, 5, 0x7ffffffb }, random(3) == 1
  for _, launch in ipairs(launches) do
    launch.origin, launch.is_aliased = origin, is_aliased
  end
  return launches
end

local list = support.list

local function copy(value)
  return type(value) == "table" and list(#value, function(k) return copy(value[k]) end) or value
end

-- One launch's arguments and captured values, as numbers and plain tables.
local function make_data(launch)
  local random, has_edges = support.random(launch.seed), launch.magnitude == "edges"
  local function pick(values) return values[random(#values)] end
  local function integer()
    if not has_edges then return random(-launch.magnitude, launch.magnitude) end
    return random(3) > 1 and pick(EDGES) + random(-2, 2) or random(-9, 9)
  end
  local function real() return has_edges and random(2) == 1 and pick(REALS) or random(-4000, 4000) / 37 end
  local function rows(count, width, make)
    return list(count, function() return list(width, make) end)
  end
  local function filler(type_name)
    return function() return mk.cast(integer(), type_name) end
  end
  local items, length = launch.items, launch.items + 8
  return {
    launch = launch,
    origin = launch.origin,
    a = integer(),
    b = integer(),
    x = real(),
    n = launch.n or 4,
    shift = launch.shift,
    bias = integer(),
    config = { offset = integer(), scale = real() },
    weights = list(5, integer),
    ints = list(length, filler("int32")),
    bytes = list(length, filler("uint8")),
    wide = list(length, integer),
    floats = list(length, real),
    singles = list(length, function() return random(-99, 99) / 8 end),
    grid = rows(length, 4, filler("int16")),
    scratch = rows(items, 4, integer),
    alias = rows(items, 4, integer),
    narrow = rows(items, 4, function() return 0 end),
    hashes = list(items, function() return 0 end),
    reals = rows(items, 3, function() return 0.0 end),
  }
end

-- A strided array runs backwards through every other element, or is a transpose.
local function to_array(values, type_name, is_strided)
  if not is_strided then return mk.array(values, type_name) end
  if type(values[1]) == "table" then
    local columns = list(#values[1], function(j)
      return list(#values, function(i) return values[i][j] end)
    end)
    return mk.array(columns, type_name):transpose()
  end
  local spread = list(2 * #values, function(k) return k % 2 == 0 and values[#values + 1 - k // 2] or 99 end)
  return mk.array(spread, type_name)[{ { -1, 1, -2 } }]
end

-- Only a key that is absent reaches these, so every access in range is plain Lua's.
local function out_of_range(values, index)
  if debug.getinfo(2, "S").what == "C" then return nil end -- ipairs has reached the end
  error(("index %d, extent %d"):format(index, rawlen(values)), 2)
end
local bounded = {
  __newindex = out_of_range,
  __index = function(values, key)
    if key ~= "size" then return out_of_range(values, key) end
    return function(_, dimension) return dimension == 1 and #values or #values[1] end
  end,
}

local function to_table(values)
  for _, row in ipairs(type(values[1]) == "table" and values or {}) do
    setmetatable(row, bounded)
  end
  return setmetatable(values, bounded)
end

local function tame(x) return x == x and math.max(-1e15, math.min(x, 1e15)) or 0.0 end
local function twice(f, x) return (f((f(x, 1)), x)) end
local function sum(...)
  local total = 0
  for k = 1, select("#", ...) do
    total = total + k * (select(k, ...))
  end
  return total
end

local function load_text(text, name, environment, is_stripped)
  local chunk = assert(load(text, "=" .. name, "t", environment))
  return (is_stripped and load(string.dump(chunk, true), "=?", "b", environment) or chunk)()
end

-- The kernel's function, with the globals that it and the cases read.
local function assemble(cases, is_stripped, global_id, private)
  local environment = { math = math, mk = mk, assert = assert, ipairs = ipairs, select = select }
  environment.tame, environment.twice, environment.sum = tame, twice, sum
  environment.global_id, environment.private = global_id, private
  local text = {
    ("return function(which, origin, hashes, reals, %s)"):format(generator.parameters:gsub("^i, id, ", "")),
    "local id = global_id(1); local i = id - origin",
  }
  for k, case in ipairs(cases) do
    environment["case" .. k] = load_text(case.text, "seed " .. case.seed, environment, is_stripped)
    text[#text + 1] = ("if which == %d then hashes[i], reals[i][1], reals[i][2], reals[i][3] = case%d(%s) end"):format(
      k,
      k,
      generator.parameters
    )
  end
  return load_text(table.concat(text, "\n") .. "\nend", "cases", environment, is_stripped), environment
end

local function arguments(which, data, arrays, environment)
  environment.bias, environment.config, environment.weights = data.bias, data.config, data.weights
  if data.launch.is_aliased then arrays.alias = arrays.scratch end
  local values = { which, data.origin, arrays.hashes, arrays.reals }
  for name in generator.parameters:gsub("^i, id, ", ""):gmatch("%l+") do
    values[#values + 1] = arrays[name] or data[name]
  end
  return table.unpack(values)
end

local OUTPUTS = { "hashes", "reals", "scratch", "alias", "narrow" }

-- What plain Lua stores, and the fault of each work-item that has one.
local function expect(case, data)
  local id, tables, faults = nil, {}, {}
  local function private(_, length)
    return to_table(list(length, function() return 0 end))
  end
  local fn, environment = assemble({ case }, false, function() return id end, private)
  for name in pairs(INPUTS) do
    tables[name] = to_table(copy(data[name]))
  end
  for _, name in ipairs(OUTPUTS) do
    tables[name] = to_table(copy(data[name]))
  end
  for i = 1, data.launch.items do
    id = data.origin + i
    local item = coroutine.create(fn)
    debug.sethook(item, function() error("endless", 0) end, "", 10000000) -- only a shrunk function can be
    local ok, fault = coroutine.resume(item, arguments(1, data, tables, environment))
    if not ok then faults[#faults + 1] = fault end
  end
  return tables, faults
end

-- From Lua's words for a fault to a pattern for moonkern's.
local FAULTS = {
  ["index (%-?%d+), extent (%d+)$"] = "index %s .-%s%%f[%%D]",
  ["attempt to perform 'n[/%%]+0'$"] = "by zero",
  ["attempt to divide by zero$"] = "by zero",
  ["'for' step is zero$"] = "step",
  ["unlucky$"] = "unlucky",
}

-- Whether the device's message reports the fault. nil if Lua's error is none that a kernel can meet.
local function reports(message, fault, is_stripped)
  for lua_words, pattern in pairs(FAULTS) do
    local first, extent = fault:match(lua_words)
    if first then
      local place = not is_stripped and fault:match("^seed %d+:%d+:")
      local has_words = message:find(pattern:format(first:gsub("%-", "%%-"), extent))
      return has_words ~= nil and (not place or message:find(place, 1, true) ~= nil)
    end
  end
end

local TOLERANCES = { 0, 1e-11, 1e-4 } -- for the exact float, the float64 sum and the float32 sum

local function differs(name, expected, actual, tolerance)
  if type(expected) ~= "table" then
    if expected == actual or expected ~= expected and actual ~= actual then return nil end
    if tolerance > 0 and math.abs(actual - expected) <= tolerance * (1 + math.abs(expected)) then return nil end
    return ("%s is %q in Lua and %q on the device"):format(name, expected, actual)
  end
  for k = 1, #expected do
    local path = ("%s[%d]"):format(name, k)
    local difference = differs(path, expected[k], actual[k], name:find("^reals%[") and TOLERANCES[k] or 0)
    if difference then return difference end
  end
end

-- Returns what differs, if anything, and whether the launch faults.
local function compare(batch, which, data)
  local case, arrays = batch.cases[which], {}
  local expected, faults = expect(case, data)
  for _, fault in ipairs(faults) do
    if reports("", fault) == nil then return "the function is not a valid test: " .. fault end
  end
  local types = { hashes = "int64", reals = "float64", scratch = "int64", alias = "int64", narrow = batch.narrow_type }
  for _, group in ipairs { INPUTS, types } do
    for name, type_name in pairs(group) do
      arrays[name] = to_array(data[name], type_name, data.launch.is_strided)
    end
  end
  local ok, message = pcall(function()
    batch.kernel:launch(
      { global_size = data.launch.items, local_size = 16, offset = data.origin },
      arguments(which, data, arrays, batch.environment)
    )
    mk.wait()
  end)
  if not ok then
    for _, fault in ipairs(faults) do
      if reports(message, fault, batch.is_stripped) then return nil, true end
    end
    return ("the device raised: %s\nLua raised: %s"):format(message, faults[1] or "nothing")
  end
  if faults[1] then return "the device missed the fault: " .. faults[1] end
  for _, row in ipairs(expected.narrow) do
    for k, value in ipairs(row) do
      row[k] = mk.cast(value, batch.narrow_type)
    end
  end
  for _, name in ipairs(OUTPUTS) do
    local difference = differs(name, expected[name], arrays[name]:totable(), 0)
    if difference then return difference end
  end
  return nil, false
end

local function describe_launch(data)
  local form = "%d work-items from %d; a = %d, b = %d, x = %q, n = %d, shift = %d, bias = %d%s%s"
  local launch = data.launch
  local layout, aliasing = launch.is_strided and "; strided" or "", launch.is_aliased and "; alias is scratch" or ""
  return form:format(
    launch.items,
    data.origin + 1,
    data.a,
    data.b,
    data.x,
    data.n,
    data.shift,
    data.bias,
    layout,
    aliasing
  )
end

-- Runs cases of one batch. Returns the first that fails with its problem, and counts the launches in `totals`.
local function run_batch(cases, totals, last_launch)
  local number = cases[1].seed // oracle.BATCH
  local batch = { cases = cases, is_stripped = number % 4 >= 2, narrow_type = NARROW_TYPES[number % #NARROW_TYPES + 1] }
  local fn, environment = assemble(cases, batch.is_stripped, mk.global_id, mk.private)
  local kernel <close> = mk.kernel(fn)
  batch.kernel, batch.environment = kernel, environment
  local launches = launches_of(number)
  for index = 1, last_launch or #launches do
    local data = make_data(launches[index])
    for which, case in ipairs(cases) do
      local problem, has_faulted = compare(batch, which, data)
      if problem then
        local launch = describe_launch(data) .. (batch.is_stripped and "; stripped" or "")
        return { case = case, problem = problem, launch = launch, launch_index = index }
      end
      totals.launches, totals.faults = totals.launches + 1, totals.faults + (has_faulted and 1 or 0)
    end
  end
end

local function run_alone(case, last_launch) return run_batch({ case }, { launches = 0, faults = 0 }, last_launch) end

-- Drops lines, each with those indented below it, for as long as the function fails in the same way.
local function shrink(failure)
  local function kind(problem) return problem:gsub("[%d%p]", ""):sub(1, 40):match("^%S*%s*%S*%s*%S*") end
  local lines = {}
  for line in failure.case.text:gmatch("[^\n]+") do
    lines[#lines + 1] = line
  end
  for first = #lines - 2, 2, -1 do
    local last, indent = first, #lines[first]:match("^ *")
    while lines[last + 1]:find("^ ", indent + 1) or lines[last + 1]:find("^else", indent + 1) do
      last = last + 1
    end
    if lines[last + 1]:find("^end$", indent + 1) or lines[last + 1]:find("^until", indent + 1) then last = last + 1 end
    local rest = table.move(lines, last + 1, #lines, first, table.move(lines, 1, first - 1, 1, {}))
    local case = { seed = failure.case.seed, text = table.concat(rest, "\n") }
    local smaller = load(case.text) and run_alone(case, failure.launch_index)
    if smaller and kind(smaller.problem) == kind(failure.problem) then
      lines, failure = rest, smaller
    end
  end
  return failure
end

-- A refusal or a compiler's error fails the whole batch, and some faults need their neighbours to show.
local function isolate(failure, cases, should_shrink)
  local alone = run_alone(failure.case)
  for _, case in ipairs(cases) do
    alone = alone or case ~= failure.case and run_alone(case)
  end
  local note = alone and "" or (", only beside seeds %d to %d"):format(cases[1].seed, cases[#cases].seed)
  failure = alone and should_shrink and shrink(alone) or alone or failure
  local number = 0
  local listing = failure.case.text:gsub("[^\n]+", function(line)
    number = number + 1
    return ("%3d  %s"):format(number, line)
  end)
  return ("seed %d%s: %s\n%s\n%s"):format(failure.case.seed, note, failure.problem, failure.launch, listing)
end

-- Checks `count` functions from seed `first` on. Returns a report of the first that fails, or nil, and then how many
-- launches agreed with Lua and how many of those agreed on a fault. The options are `shrink`, and `alone`, which gives
-- each function a kernel of its own: only kernels that small are turned into vector code.
function oracle.check(first, count, options)
  local totals, cases = { launches = 0, faults = 0 }, {}
  for seed = first, first + count - 1 do
    cases[#cases + 1] = { seed = seed, text = generator.generate(seed, seed // oracle.BATCH % 2 == 0) }
    if options.alone or (seed + 1) % oracle.BATCH == 0 or seed == first + count - 1 then
      local failure = run_batch(cases, totals)
      if failure then return isolate(failure, cases, options.shrink), totals end
      cases = {}
    end
  end
  return nil, totals
end

return oracle
