-- Random calls of CBLAS's routines, compared with OpenBLAS. Whatever a routine may not read holds NaN.
local cblas = require "cblas"
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"
local routines = require "moonkern.blas.routines"
local signature = require "moonkern.blas.signature"
local support = require "spec.support"

local NAN = 0 / 0
local TOLERANCES = { h = 2e-3, s = 1e-5, c = 2e-5, d = 1e-13, z = 2e-13 }

local cases = { openblas = cblas.open("libopenblas.so.0") }
cases.reference = cases.openblas

-- Each routine of CBLAS that takes arrays, in each precision. OpenBLAS's float32 stands in for float16.
function cases.list()
  local list = {}
  for _, routine in ipairs(routines.list) do
    for _, symbol in ipairs(routine.returns[2] and {} or routine.symbols) do
      if symbol.letter == "s" then list[#list + 1] = { routine = routine, letter = "h", symbol = symbol } end
      list[#list + 1] = { routine = routine, letter = symbol.letter, symbol = symbol }
    end
  end
  return list
end

-- Whether an element of a run is part of the matrix, and whether it is on the diagonal.
local function locate(routine, given, run, place)
  local i, j = run, place
  local is_upper = (given.uplo == netlib.UPPER) == (given.layout == netlib.ROW_MAJOR)
  if routine.storage == "band" then
    local by_rows = given.layout == netlib.ROW_MAJOR
    j = run + place - (given.k and (is_upper and 0 or given.k) or by_rows and given.kl or given.ku)
    return j >= 0 and j < (not by_rows and given.m or given.n), i == j
  end
  return not given.uplo or i == j or is_upper == (j > i), i == j
end

local function packed_diagonal(given)
  local places, at = {}, 0
  local is_upper = (given.uplo == netlib.UPPER) == (given.layout == netlib.ROW_MAJOR)
  for i = 0, given.n - 1 do
    places[is_upper and at or at + i], at = true, at + (is_upper and given.n - i or i + 1)
  end
  return places
end

-- The parts of an array's elements, gaps included.
local function draw_array(routine, argument, given, parts, random, junk)
  local count, length, step = netlib.extent(routine, argument, given)
  local values, stride = {}, math.abs(step)
  for k = 1, (math.max(count - 1, 0) * stride + length + 1) * parts do
    values[k] = junk
  end
  local is_unread = argument.is_written and given.beta == 0 or not argument.is_written and given.alpha == 0
  is_unread = is_unread or given.side and not given.beta and given.alpha == 0
  if is_unread and (given.layout or routine.name == "axpy") then return values end
  local has_structure = routine.structure and argument.name == routine.matrix
  local diagonal = routine.storage == "packed" and packed_diagonal(given)
  local scale = has_structure
      and routine.name:find("s[vm]$")
      and 1 / math.max(math.min(length, given.side and length or given.n), 1) ^ 0.7
    or 1
  for run = 0, count - 1 do
    for place = 0, length - 1 do
      local is_stored, is_diagonal, at = true, false, (run * stride + place) * parts
      if has_structure and diagonal then
        is_diagonal = diagonal[place]
      elseif has_structure then
        is_stored, is_diagonal = locate(routine, given, run, place)
      end
      if is_stored and not (is_diagonal and given.diag == netlib.UNIT) then
        for part = 1, parts do
          values[at + part] = is_diagonal and 1 + random() or (2 * random() - 1) * scale
        end
        if is_diagonal and routine.structure == "hermitian" and given.alpha ~= 0 then values[at + 2] = junk end
      end
    end
  end
  return values
end

local function draw_scalar(is_complex, random)
  local choice = random(8)
  if choice <= 2 then return choice - 1 end
  local function part() return random(-16, 15) / 8 + 1 / 16 end
  return is_complex and { part(), part() } or part()
end

-- The parameters by name. `fixed` gives some of them.
local function draw_parameters(case, parts, size, random, fixed)
  local routine, given = case.routine, {}
  for _, parameter in ipairs(netlib.parameters(routine)) do
    local kind, name, value = parameter.kind, parameter.name, nil
    if kind == "flag" then
      value = parameter.values[random(#parameter.values)]
      if name == "trans" and routine.matrix == "c" and parts == 2 and value ~= netlib.NO_TRANSPOSE then
        value = routine.structure == "hermitian" and netlib.CONJUGATE_TRANSPOSE or netlib.TRANSPOSE
      end
    elseif kind == "size" then
      local is_reach = routine.storage == "band" and name:find("^k")
      value = is_reach and random(0, random(2) == 1 and 5 or size + 1) or random(size - size // 4, size)
    elseif kind == "scalar" or kind == "real" then
      value = draw_scalar(parts == 2 and kind == "scalar" and not case.symbol.has_real_scalars, random)
    elseif kind == "rotation" then
      value = { random(-2, 1), 0.5, -0.75, 1.25, 2 }
    elseif kind == "step" and parameter.argument.sizes[2] then
      value = math.max(select(2, netlib.extent(routine, parameter.argument, given)), 1) + (fixed.gap or random(0, 3))
    elseif kind == "step" then
      local steps = (given.layout or routine.netlib[#routine.netlib] ~= "x") and { 1, 1, 2, -1, -3 } or { 1, 3 }
      value = fixed.inc or steps[random(#steps)]
    end
    given[name] = fixed[name] or value
  end
  return given
end

local views = { give_back = function() end }

function views.fetch(flat, operand)
  local count, length, step = operand.count, operand.length, operand.step
  if count * length == 0 then return flat[{ { 1, 0 } }]:reshape { count, length } end
  local stride = math.max(math.abs(step), length)
  local runs = flat[{ { 1, count * stride } }]:reshape { count, stride }
  return runs[{ step < 0 and { -1, 1, -1 } or {}, { 1, length } }]
end

local function describe(case, given)
  local words = {}
  for _, parameter in ipairs(netlib.parameters(case.routine)) do
    local value = given[parameter.name]
    if type(value) == "table" then value = "{" .. table.concat(value, ", ") .. "}" end
    if parameter.kind ~= "array" then words[#words + 1] = parameter.name .. " = " .. value end
  end
  return ("%s in %s (%s)"):format(case.routine.name, signature.TYPES[case.letter], table.concat(words, ", "))
end

-- The error allowed grows with the largest expected value, and is at least that of `least`.
local function difference(expected, actual, tolerance, least)
  local largest = least
  for _, value in ipairs(expected) do
    if math.abs(value) > largest then largest = math.abs(value) end
  end
  for k, value in ipairs(expected) do
    local is_close = math.abs(actual[k] - value) <= tolerance * largest or value ~= value and actual[k] ~= actual[k]
    if not is_close then return ("part %d is %s, not %s"):format(k, actual[k], value) end
  end
end

-- Numbers as the bytes of a real type, and back.
local function encode(values, real) return mk.array(values, real, "c"):tobytes() end
local function decode(bytes, real) return mk.frombytes(bytes, nil, real, "c"):totable() end

local function call_library(library, case, given, contents)
  local real, values, buffers = case.letter:find("[dz]") and "float64" or "float32", {}, {}
  for k, parameter in ipairs(netlib.parameters(case.routine)) do
    local content = contents[parameter.name] or parameter.kind == "rotation" and given[parameter.name]
    values[k] = content and library.buffer(encode(content, real)) or given[parameter.name]
    buffers[parameter.name] = values[k]
  end
  local results = { result = library[case.symbol.name](table.unpack(values)) }
  for name in pairs(contents) do
    results[name] = decode(library.bytes(buffers[name]), real)
  end
  return results
end

local function call_on_views(case, given, contents, lane)
  local arguments = setmetatable({}, { __index = given })
  for name, content in pairs(contents) do
    local room = (" "):rep(math.abs(given["ld" .. name] or given["inc" .. name] or 0) * 16 + 16)
    local bytes = encode(content, lane) .. room
    arguments[name] = mk.frombytes(bytes:sub(1, #bytes // 16 * 16), nil, signature.TYPES[case.letter])
  end
  local results = { result = netlib.plan(case.routine, case.letter, given)(arguments, views) }
  for name in pairs(contents) do
    results[name] = decode(arguments[name]:tobytes(), lane)
  end
  return results
end

-- Raises if a random call differs from the reference's. It runs on views of arrays, or else through `library`.
function cases.check(case, size, seed, fixed, library)
  local routine, random, parts = case.routine, support.random(seed), case.letter:find("[cz]") and 2 or 1
  local lane = ({ h = "float16", s = "float32", c = "float32" })[case.letter] or "float64"
  local given, contents = draw_parameters(case, parts, size, random, fixed or {}), {}
  for _, argument in ipairs(routine.arguments) do
    if argument.kind == "array" then
      local values = draw_array(routine, argument, given, parts, random, fixed and fixed.junk or NAN)
      contents[argument.name] = case.letter == "h" and decode(encode(values, lane), lane) or values
    end
  end
  assert(not netlib.refuse(routine, case.letter, given))
  local expected = call_library(cases.reference, case, given, contents)
  local actual = library and call_library(library, case, given, contents) or call_on_views(case, given, contents, lane)
  for name, values in pairs(expected) do
    local function listed(value) return type(value) == "table" and value or { value } end
    local is_result = name == "result"
    local letter = is_result and case.letter == "h" and "s" or case.letter
    local tolerance = routine.name == "iamax" and 0 or routine.name == "dsdot" and 1e-6 or TOLERANCES[letter]
    local problem = difference(listed(values), listed(actual[name]), tolerance, is_result and size ^ 0.5 or 1)
    if problem then
      error(("%s, size %d, seed %d: in '%s', %s"):format(describe(case, given), size, seed, name, problem), 0)
    end
  end
end

return cases
