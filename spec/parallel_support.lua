-- Runs a function as plain Lua on tables, and with mk.parallel on arrays, and compares what they leave and return.
local mk = require "moonkern"
local nests = require "spec.random_nests"

local support = {}

-- Each takes a random value, from 0 to 1 or an integer from 1 to 97, and 1 if it is on the diagonal: numbers or arrays.
support.KINDS = {
  any = function(x) return x end,
  zeros = function(x) return x * 0 end,
  bases = function(x) return x % 4 end,
  small = function(x, shape) return x / (4 * shape[1]) end,
  dominant = function(x, shape, diagonal) return x + shape[1] * diagonal end,
}

-- A list of nests, also by name, and the function that adds one.
function support.collection()
  local list = {}
  return list,
    function(name, sizes, arrays, run, dtype)
      list[#list + 1] = { name = name, sizes = sizes, arrays = arrays, run = run, dtype = dtype or "float64" }
      list[name] = list[#list]
    end
end

function support.array(shape, dtype, seed)
  local values, kind, count = {}, support.KINDS[shape.kind or "any"], 1
  local random = require("spec.support").random(seed)
  for _, size in ipairs(shape) do
    count = count * size
  end
  for i = 0, count - 1 do
    local x = random()
    local diagonal = i // shape[#shape] == i % shape[#shape] and 1 or 0
    values[i + 1] = kind(dtype:find("int") and math.floor(x * 97) + 1 or x, shape, diagonal)
  end
  return mk.array(values, dtype):reshape({ table.unpack(shape) })
end

-- The sizes and then the arrays of one of polybench.lua's kernels, or of one like them.
function support.arguments(kernel, sizes, make)
  local arguments = { table.unpack(sizes) }
  for i, shape in ipairs({ kernel.arrays(table.unpack(sizes)) }) do
    arguments[#arguments + 1] = (make or support.array)(shape, shape.dtype or kernel.dtype, i)
  end
  return arguments
end

local function is_array(value) return getmetatable(value) == "moonkern.array" end

local function difference(got, expected, tolerance, path)
  if type(expected) == "table" and type(got) == "table" then
    for key in pairs(#got > #expected and got or expected) do
      local found = difference(got[key], expected[key], tolerance, ("%s[%s]"):format(path, key))
      if found then return found end
    end
    return nil
  end
  if got == expected or (got ~= got and expected ~= expected) then return nil end
  local is_close = math.type(got) == "float" and math.abs(got - expected) <= tolerance * (1 + math.abs(expected))
  return not is_close and ("%s is %s instead of %s"):format(path, got, expected) or nil
end

-- An array that is given twice is one table.
local function as_tables(arguments)
  local plain, tables = {}, {}
  for i, argument in ipairs(arguments) do
    tables[argument] = tables[argument] or is_array(argument) and argument:totable() or argument
    plain[i] = tables[argument]
  end
  return plain
end

-- The function as plain Lua, for arrays.
function support.on_tables(fn)
  return function(...)
    local plain = as_tables({ ... })
    local result = fn(table.unpack(plain))
    for i, argument in ipairs({ ... }) do
      if is_array(argument) then argument:assign(mk.array(plain[i], argument:dtype(), argument:device())) end
    end
    return result
  end
end

-- Raises at the first difference.
function support.compare(fn, parallel, arguments, tolerance)
  local plain = as_tables(arguments)
  local expected, got = { fn(table.unpack(plain)) }, { parallel(table.unpack(arguments)) }
  local found = difference(got, expected, tolerance or 1e-10, "result ")
  for i, argument in ipairs(arguments) do
    found = found
      or is_array(argument) and difference(argument:totable(), plain[i], tolerance or 1e-10, "argument " .. i)
  end
  if found then error(found, 2) end
end

-- The plan that is exported in a dialect, for any device and whatever its cores. It returns one number at most.
function support.as_exported(fn, dialect)
  local parallel, host = mk.parallel(fn), nil
  return function(...)
    host = host or parallel:host_function(dialect, ...)
    return host:run(...)
  end
end

function support.as_on_gpu(fn) return support.as_exported(fn, "cuda") end

-- For one of polybench.lua's kernels, with each of its sizes in turn from the list, which may be shorter.
function support.check(kernel, parallel, given)
  local sizes = {}
  for i = 1, #kernel.sizes do
    sizes[i] = given[(i - 1) % #given + 1]
  end
  -- More columns than rows would leave it only rounding errors to normalise.
  if kernel.name == "gramschmidt" then sizes[2] = math.min(sizes[1], sizes[2]) end
  local tolerance = kernel.dtype == "float32" and 1e-4 or nil
  local ok, message = pcall(support.compare, kernel.run, parallel, support.arguments(kernel, sizes), tolerance)
  if not ok then error(("%s at %s: %s"):format(kernel.name, table.concat(sizes, ", "), message), 0) end
end

-- `make` turns a function into its parallel form.
function support.check_nest(seed, make)
  local text = nests.generate(seed)
  local fn = assert(load(text, "=nest"))()
  local parallel = make(fn)
  for _, sizes in ipairs({ { 7, 12 }, { nests.LARGEST, 19 }, { 1, 0 }, { 0, 2 } }) do
    for i, shape in ipairs({
      { nests.SIDE, nests.SIDE },
      { nests.SIDE, nests.SIDE },
      { nests.LENGTH },
      { nests.LENGTH },
    }) do
      sizes[2 + i] = support.array(shape, "int64", seed + i)
    end
    local ok, message = pcall(support.compare, fn, parallel, sizes)
    if not ok then error(("seed %d at %d, %d: %s\n%s"):format(seed, sizes[1], sizes[2], message, text), 0) end
  end
end

return support
