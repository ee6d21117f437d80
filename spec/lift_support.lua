-- What the specs of Lua kernels share. Plain Lua is the reference, and many cases go into one kernel, since compiling
-- is what takes the time.
local assert = require "luassert"
local mk = require "moonkern"

local lifting = {}

lifting.SMALL = { -7, -2, -1, 0, 1, 2, 3, 5, 12 }
lifting.EDGES = { math.mininteger, -(1 << 53) - 1, -64, -3, -1, 0, 1, 7, 63, 64, (1 << 24) + 1, math.maxinteger }

local NUMBER <const>, NIL <const>, FALSE <const>, TRUE <const> = 0, 1, 2, 3

local function encode(value)
  if value == nil then return NIL, 0 end
  if value == false then return FALSE, 0 end
  if value == true then return TRUE, 0 end
  return NUMBER, value
end

local function agrees(expected, actual, tolerance)
  if expected == actual or expected ~= expected and actual ~= actual then return true end
  return tolerance > 0 and math.abs(expected - actual) <= tolerance * (1 + math.abs(expected))
end

-- Calls each function with every pair of `options.first` and `options.second`, on the device and in plain Lua, and
-- compares what it returns: nil, a boolean or a number. `options` may also give the three arrays' types.
function lifting.compare(cases, options)
  options = options or {}
  local first = options.first or lifting.SMALL
  local a = mk.array(first, options.first_type or "int64")
  local b = mk.array(options.second or first, options.second_type or options.first_type or "int64")
  local kinds = mk.zeros({ #cases, #a, #b }, "int8")
  local numbers = mk.zeros({ #cases, #a, #b }, options.result_type or "int64")
  local kernel <close> = mk.kernel(function()
    local i, j = mk.global_id()
    for k, case in ipairs(cases) do
      kinds[k][i][j], numbers[k][i][j] = encode((case(a[i], b[j])))
    end
  end)
  kernel:launch({ #a, #b })
  local found_kinds, found = kinds:totable(), numbers:totable()
  for k, case in ipairs(cases) do
    for i, x in ipairs(a:totable()) do
      for j, y in ipairs(b:totable()) do
        local kind, number = encode((case(x, y)))
        local form = "case %d, of line %d, with %q and %q: Lua gives %q (kind %d), the device %q (kind %d)"
        local line, result = debug.getinfo(case, "S").linedefined, found[k][i][j]
        local message = form:format(k, line, x, y, number, kind, result, found_kinds[k][i][j])
        assert(kind == found_kinds[k][i][j] and agrees(number, result, options.tolerance or 0), message)
      end
    end
  end
end

-- A copy of a function without debug information, on the same upvalues.
function lifting.stripped(fn)
  local copy = load(string.dump(fn, true), "=?", "b")
  for i = 1, debug.getinfo(fn, "u").nups do
    debug.upvaluejoin(copy, i, fn, i)
  end
  return copy
end

-- As `compare`, and again with each function stripped.
function lifting.compare_stripped_too(cases, options)
  local all = table.move(cases, 1, #cases, 1, {})
  for k, case in ipairs(cases) do
    all[#cases + k] = lifting.stripped(case)
  end
  lifting.compare(all, options)
end

-- The function of a chunk named "test", with `mk` and the given globals.
function lifting.compile(text, globals)
  local environment = setmetatable(globals or {}, { __index = _G })
  environment.mk = mk
  return assert(load(text, "=test", "t", environment))()
end

-- How many kernels are compiled while `fn` runs.
function lifting.compiles(fn)
  local before = mk.stats().compiles
  fn()
  mk.wait()
  return mk.stats().compiles - before
end

return lifting
