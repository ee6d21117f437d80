--- BLAS levels 1 and 2, as a share of the bandwidth of a copy. OpenBLAS or cuBLAS, and CLBlast, run beside them.
local libraries = require "bench.libraries"
local measure = require "bench.measure"
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"
local report = require "bench.report"
local routines = require "moonkern.blas.routines"
local signature = require "moonkern.blas.signature"

local TARGET <const> = 0.85
local REACH <const> = 128 -- of a band, on each side that is stored

--- By precision. A name may end in a flag: "t" for the transpose, or "3" for a band of that many diagonals.
local CASES = {
  s = "copy scal axpy swap rot dot nrm2 asum iamax gemv gemv:t ger symv spmv trmv trmv:t tpmv syr spr syr2 "
    .. "gbmv gbmv:t gbmv:3 sbmv sbmv:3 tbmv trsv trsv:t tpsv tbsv",
  d = "axpy dot gemv gemv:t symv trmv syr2 trsv",
  c = "axpy dotc iamax gemv gemv:t gerc hemv her2",
  z = "axpy gemv hemv",
  h = "axpy dot gemv symv syr",
}

--- Netlib's parameters for operands of about `elements` in all. Repeating a call leaves its values in range.
local function choose(routine, flag, elements)
  local reach = flag == "3" and 1 or REACH
  local width = routine.name == "gbmv" and 2 * reach + 1 or reach + 1
  local n = routine.storage == "band" and elements // (width + 2)
    or routine.netlib[1] == "layout" and math.floor(elements ^ 0.5) // 64 * 64
    or elements // 2
  return {
    layout = routine.netlib[1] == "layout" and netlib.ROW_MAJOR or nil,
    trans = flag == "t" and netlib.TRANSPOSE or netlib.NO_TRANSPOSE,
    uplo = netlib.LOWER,
    diag = netlib.UNIT,
    m = n,
    n = n,
    k = routine.name ~= "gbmv" and reach or nil,
    kl = reach,
    ku = reach,
    lda = routine.storage == "band" and width or n,
    incx = 1,
    incy = 1,
    alpha = -1,
    beta = 0.5,
    c = 0.6,
    s = 0.8,
  }
end

--- The elements that must be read, and those that must be written.
local function traffic(routine, argument, count, length)
  local is_triangle = routine.storage == "full" and routine.structure ~= "general" and argument.sizes[2]
  local elements = is_triangle and count * (count + 1) // 2 or count * length
  return elements * (argument.is_written and routine.name ~= "copy" and 2 or 1)
end

--- Times a library on the same bytes, which it takes as the transposed matrix in column-major order.
---@param library bench.library
---@param arrays table<string, string> their bytes
---@return bench.timing
local function time_library(library, routine, symbol, given, arrays)
  local turned = { layout = netlib.COLUMN_MAJOR, uplo = netlib.UPPER }
  turned.trans = given.trans == netlib.TRANSPOSE and netlib.NO_TRANSPOSE or netlib.TRANSPOSE
  local values = {}
  for k, parameter in ipairs(netlib.parameters(routine)) do
    local bytes = arrays[parameter.name]
    values[k] = bytes and library.routines.buffer(bytes) or turned[parameter.name] or given[parameter.name]
  end
  return libraries.time(library, symbol, values)
end

local function run_case(others, copy, elements, letter, name, flag)
  local routine, type = routines.named[name], signature.TYPES[letter]
  local given, ours, contents, arrays, bytes = choose(routine, flag, elements // mk.sizeof(type)), {}, {}, {}, 0
  local symbol = others[1] and routine.symbols[letter] and routine.symbols[letter].name
  for k, argument in ipairs(routine.arguments) do
    ours[k] = given[argument.name]
    if argument.kind == "array" then
      local count, length = netlib.extent(routine, argument, given)
      -- A unit triangle that is near the identity.
      local value = argument.name == "a" and 0x1p-40 or 0.5
      ours[k] = mk.full(argument.sizes[2] and { count, length } or count * length, value, type)
      arrays[#arrays + 1], contents[argument.name] = ours[k], symbol and ours[k]:tobytes()
      bytes = bytes + traffic(routine, argument, count, length) * mk.sizeof(type)
    end
  end
  if routine.options[1] then
    ours[#ours + 1] = { transpose = flag == "t", unit = routine.structure == "triangular" or nil }
  end
  local call = mk.blas[name]
  local own, copying = measure.sprint(measure.repeating(function() call(table.unpack(ours)) end), copy)
  local label = ("%s %s%s, n = %d"):format(
    type,
    name,
    ({ t = " transposed", ["3"] = " tridiagonal" })[flag] or "",
    given.n
  )
  report.speed(label, own, measure.per(copying, elements / bytes), TARGET)
  for _, library in ipairs(symbol and others or {}) do
    -- CLBlast multiplies by a band as by a full matrix, which here would take minutes.
    if library.routines[symbol] and not (library.name == "CLBlast" and routine.storage == "band") then
      report.speed("  beside " .. library.name, own, time_library(library, routine, symbol, given, contents))
    end
  end
  for _, array in ipairs(arrays) do
    array:close()
  end
end

--- MOONKERN_BENCH_BLAS holds a pattern that chooses among names such as "sgemv:t".
---@param device moonkern.device
return function(device)
  local is_cpu, pattern = device:info().is_cpu, os.getenv("MOONKERN_BENCH_BLAS") or ""
  local bytes, others = is_cpu and 1 << 28 or 1 << 30, libraries.open(device)
  local from <close> = mk.ones(bytes // 8, "float32")
  local to <close> = mk.empty(bytes // 8, "float32")
  local copy = measure.repeating(function() to:assign(from) end)
  for letter in ("sdczh"):gmatch(".") do
    for case in CASES[letter]:gmatch("%S+") do
      if (letter .. case):find(pattern) then run_case(others, copy, bytes, letter, case:match("(%w+):?(.*)")) end
    end
  end
end
