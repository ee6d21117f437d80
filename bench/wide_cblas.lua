--- The wide benchmark's calls through libmoonkern_cblas.so, beside the same calls of OpenBLAS. The library takes its
--- device from the environment, so wide.lua runs this as `wide_cblas.lua ELEMENTS NAME...`, and reads a line for each.
local cblas = require "cblas"
local measure = require "bench.measure"
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"
local routines = require "moonkern.blas.routines"
local signature = require "moonkern.blas.signature"

local REACH <const> = 9 -- of a band, on each side
local MOST_CUBIC_ELEMENTS <const> = 1 << 20
local MOST_BAND_ROWS <const> = 400000 -- on many cores, OpenBLAS crashes in the gbmv of a much longer one

--- Netlib's parameters for a largest operand of about that many elements. Repeated calls keep their values in range.
local function choose(routine, elements, is_strided)
  local is_cubic = routine.group.title == "Level 3"
  local n = routine.storage == "band" and math.min(elements // (2 * REACH), MOST_BAND_ROWS)
    or routine.netlib[1] == "layout" and math.floor(
      math.min(elements, is_cubic and MOST_CUBIC_ELEMENTS or elements) ^ 0.5
    )
    or elements
  local given = { n = n | 1, m = n * 4 // 5 | 1, alpha = -1, beta = 0.5, c = 0.6, s = 0.8, kl = REACH, ku = REACH }
  given.k = routine.name ~= "gbmv" and (is_cubic and n * 3 // 4 or REACH) or nil
  local flags = { layout = netlib.COLUMN_MAJOR, uplo = netlib.UPPER, diag = netlib.UNIT, side = netlib.RIGHT }
  local chosen = {}
  for _, parameter in ipairs(netlib.parameters(routine)) do
    local name, argument = parameter.name, parameter.argument
    if parameter.kind == "step" and argument then
      chosen[name] = argument.sizes[2] and select(2, netlib.extent(routine, argument, chosen)) + 3
        or is_strided and 2
        or 1
    else
      chosen[name] = given[name] or flags[name] or parameter.values and netlib.NO_TRANSPOSE
    end
  end
  return chosen
end

--- Gives a rival that repeats the call, and the bytes of its arrays.
local function prepare(library, routine, symbol, given)
  local values, bytes, type = {}, 0, signature.TYPES[symbol.letter]
  for k, parameter in ipairs(netlib.parameters(routine)) do
    values[k] = given[parameter.name]
    if parameter.kind == "array" then
      local count, length, step = netlib.extent(routine, parameter.argument, given)
      -- A unit triangle that is near the identity.
      local array <close> =
        mk.full(count * math.max(step, length), parameter.name == "a" and 0x1p-40 or 0.5, type, "c")
      values[k], bytes = library.buffer(array:tobytes()), bytes + count * length * mk.sizeof(type)
    end
  end
  local call = library[symbol.name]
  return function(count)
    for _ = 1, count do
      call(table.unpack(values))
    end
  end, bytes
end

local ours = cblas.open(assert(package.searchpath("libmoonkern_cblas", package.cpath)))
local openblas = cblas.open("libopenblas.so.0")
for k = 2, #arg do
  local letter, name, strided = arg[k]:match("^(%a)(%w+)(.*)")
  local routine = routines.named[name]
  local symbol, given = routine.symbols[letter], choose(routine, math.tointeger(arg[1]), strided ~= "")
  local rival, bytes = prepare(ours, routine, symbol, given)
  local first = measure.once(rival, 1)
  local own, theirs = measure.glance(rival), measure.glance((prepare(openblas, routine, symbol, given)))
  print(("cblas_%s%s, n = %d"):format(symbol.name, strided, given.n), bytes, first, own.best, theirs.best)
  collectgarbage()
  os.execute("sleep 0.15") -- OpenBLAS's threads spin for a while after their work
end
