-- What the export specs and the sweep export, with the calls to compare. Each maker gives a case with fresh arrays.
local exporting = require "spec.export_support"
local loops = require "spec.parallel_support"
local mk = require "moonkern"
local support = require "spec.support"

local A, part, value = mk.ast, exporting.part, exporting.value
local cases = {}

local function ramp(shape, type)
  local count = 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  local numbers = support.list(count, function(k) return k * 37 % 101 end)
  return count == 0 and mk.zeros(shape, type) or mk.array(numbers, type):reshape(shape)
end

function cases.stencil()
  local weights, settings = { 0.25, 0.5, 0.25, 2 }, { bias = 3 }
  local kernel = mk.kernel(function(from, to, scale, shift)
    local i, j = mk.global_id()
    local near = from[i][math.max(j - 1, 1)] + from[i][j + shift]
    to[i][j] = near * weights[i % 4 + 1] / (scale * 2) + settings.bias
  end, { name = "stencil" })
  local function call(rows, columns, shift, space)
    local from, to = ramp({ rows, columns }, "float32"), ramp({ rows, columns }, "float32")
    return { from, to, 1.5, shift, space = space or { rows, columns } }
  end
  local faulty = call(5, 7, 1)
  faulty.fails = "2 export_cases.lua:%d+: kernel 'stencil': a subscript of 'from'.*%(index 8, extent 7%)"
  local negative = call(2, 2, 0, { -1, 2 })
  negative.fails = "1 .*from 0 to 2%^60"
  return {
    name = "stencil",
    subject = kernel,
    call(37, 53, 0),
    faulty,
    call(9, 9, 2, { 4, 7 }),
    call(0, 5, 0),
    negative,
    call(300, 1, 0),
  }
end

function cases.saxpy()
  local n, a, i = A.symbol("n", "int32"), A.symbol("a", "float32"), A.symbol("i", "int32")
  local x, y = A.symbol("x", "const float32*"), A.symbol("y", "float32*")
  local kernel = A.kernel("saxpy", { n, a, x, y }, {
    A.declare(i, A.get_global_id(0)),
    A.when(A.lt(i, n), { A.assign(y[i], a * x[i] + y[i]) }),
  })
  local both, whole = ramp({ 100 }, "float32"), ramp({ 100 }, "float32")
  return {
    name = "saxpy",
    subject = kernel,
    { 1001, 2.5, ramp({ 1001 }, "float32"), ramp({ 1001 }, "float32"), space = { 1024 } },
    { 100, 2.5, both, both, space = { 100 } },
    { 30, 0.5, part(whole, 1, 60), part(whole, 41, 100), space = { 30 } },
    {
      1 << 31,
      1.0,
      ramp({ 1 }, "float32"),
      ramp({ 1 }, "float32"),
      space = { 1 },
      fails = "1 'n' must be a value of type int32",
    },
  }
end

function cases.groups()
  local kernel = mk.kernel(function(x, sums, total, width)
    local tile, i, here = mk.shared("int64", width), mk.global_id(), mk.local_id()
    tile[here] = i <= #x and x[i] or 0
    mk.barrier()
    if here == 1 then
      local sum = 0
      for k = 1, width do
        sum = sum + tile[k]
      end
      sums[mk.group_id()] = sum
      mk.atomic_add(total, 1, sum)
    end
  end)
  local function call(count, width)
    return {
      ramp({ count }, "int32"),
      mk.zeros((count + 15) // 16, "int64"),
      mk.ones(1, "int64"),
      width,
      space = { count },
    }
  end
  local other = call(20, 32)
  other.fails, other.only_in_c = "2 .*'width' must be as it was", true
  return { name = "groups", subject = kernel, options = { local_size = 16, round = true }, call(100, 16), other }
end

local count, k, rounds = A.symbol("count", "int64"), A.symbol("k", "int64"), A.symbol("rounds", "int64")
local row, grid, spare = A.symbol("row", "int64[]"), A.symbol("grid", "int64[][]"), A.symbol("spare", "int64[]")

function cases.host()
  local add = A.kernel("add", { row, count }, A.update(row[A.get_global_id(0)], "+", count))
  local half = A.func("half", { count }, "int64", A.ret(count // 2))
  local func = A.func("host", { grid, count }, "int64", {
    A.declare(rounds),
    A.for_range(k, #grid - 1, -1, -1, {
      A.temporary(spare, count),
      A.when(A.eq(k, 1), A.continue_loop()),
      A.assign(spare[0], 1000 // count),
      A.launch(add, #spare, spare, k),
      A.launch(add, A.extent(grid, 1), grid[k], half(spare[0] + spare[count - 1])),
      A.update(rounds, "+", grid[k][1]),
    }),
    A.while_loop(
      A.lt(grid[0][1], 3000),
      { A.launch(add, { global_size = 1, offset = 1 }, grid[0], 999), A.update(grid[0][0], "+", 1) }
    ),
    A.ret(rounds),
  })
  return {
    name = "host",
    subject = func,
    result = true,
    { ramp({ 4, 3 }, "int64"), 5 },
    { ramp({ 3, 20000 }, "int64"), 30000 },
    { ramp({ 3, 1 }, "int64"), 2, fails = "2 .*'grid', counted from 0, is out of range %(index 1, extent 1%)" },
    { ramp({ 3, 2 }, "int64"), 0, fails = "2 " },
    { ramp({ 3, 2 }, "int64"), -1, fails = "1 'spare' has an extent of %-1" },
  }
end

-- The drivers' own calls: y = x + 5 in two dimensions, through a copy, with an event at each step.
function cases.driver_calls(dialect)
  local x, y, data = A.symbol("x", "const int32[][]"), A.symbol("y", "int32[][]"), A.symbol("data", "int32*")
  local width, amount = A.symbol("width", "int32"), A.symbol("amount", "int32")
  local kernel = A.kernel(
    "raise",
    { data, width, amount },
    A.update(data[A.get_global_id(1) * width + A.get_global_id(0)], "+", amount)
  )
  local calls, is_opencl = A[dialect], dialect == "opencl"
  local function symbols(type, ...)
    return table.unpack(support.list(select("#", ...), function(i) return A.symbol("handle" .. i, type) end))
  end
  local first, second = symbols(is_opencl and "cl_mem" or "cuda_memory", 1, 2)
  local sent, raised, copied, fetched = symbols(is_opencl and "cl_event" or "cudaEvent_t", 1, 2, 3, 4)
  local columns = A.extent(x, 1)
  local size = #x * columns * 4
  local launch
  if is_opencl then
    launch = {
      calls.set_argument(kernel, 0, first),
      calls.set_argument(kernel, 1, columns),
      calls.set_argument(kernel, 2, amount),
      calls.ndrange(kernel, { global_size = { columns, 1 }, wait = { sent } }),
      calls.ndrange(
        kernel,
        { global_size = { columns, #x - 1 }, local_size = { 2, 1 }, offset = { 0, 1 }, event = raised }
      ),
    }
  else
    local options = { grid = { columns // 2, #x }, block = 2, wait = { sent }, event = raised }
    launch = calls.launch(kernel, options, first, columns, amount)
  end
  local func = A.func("by_hand", { x, y, amount }, "void", {
    support.list(6, function(i) return A.declare((select(i, first, second, sent, raised, copied, fetched))) end),
    calls.allocate(first, size),
    calls.allocate(second, size + 8),
    calls.write(first, x, { event = sent, blocking = false }),
    launch,
    calls.copy(second, first, size, { to_offset = 8, wait = { sent, raised }, event = copied }),
    calls.read(second, y, { offset = 8, size = size, wait = { copied }, event = fetched, blocking = false }),
    calls.wait({ fetched }),
    A.update(y[0][0], "+", 1),
    calls.release(first),
    calls.release(sent),
    A.when(A.eq(amount, 0), calls.release(first)),
    calls.finish(),
  })
  local function call(rows, by, fails)
    return { ramp({ 3, 4 }, "int32"), ramp({ rows, 4 }, "int32"), by, fails = fails, only_in_c = fails }
  end
  local function reference(from, to, by)
    to:assign(from + by)
    to[1][1] = to[1][1] + 1
  end
  return {
    name = "by_hand",
    subject = func,
    reference = reference,
    call(3, 5),
    call(2, 5, "2 48 bytes from 0 lie outside an array of 32"),
    call(3, 0, "2 .*released twice"),
    call(3, 7),
  }
end

function cases.plain_function()
  local x, sum = A.symbol("x", "const int64*"), A.symbol("sum", "int64")
  local total = A.func("total", { x }, "int64", {
    A.declare(sum),
    A.omp("parallel for reduction(+:$1)", A.for_range(k, 0, #x, A.update(sum, "+", A.deref(x + k))), sum),
    A.ret(sum),
  })
  return { name = "total", subject = total, result = true, { ramp({ 30, 40 }, "int64") }, { ramp({ 0, 2 }, "int64") } }
end

function cases.types()
  local body = mk.struct({ name = "view", { "mass", "float64" }, { "at", "float32x3" }, { "is_live", "bool" } })
  local bodies, waves, halves =
    A.symbol("bodies", body .. "[]"), A.symbol("waves", "complex64[]"), A.symbol("halves", "float16[]")
  local push, turn, gain = A.symbol("push", "float32x3"), A.symbol("turn", "complex64"), A.symbol("gain", "float16")
  local i, steps = A.get_global_id(0), A.table("buffer", "int32", { 3, 1, 4 })
  local kernel = A.kernel("types", { bodies, waves, halves, push, turn, gain }, {
    A.when(
      bodies[i].is_live,
      A.update(bodies[i].at.zx, "+", push.xy),
      A.update(bodies[i].mass, "+", A.mul_hi(i << 62, steps[i % 3]))
    ),
    A.update(waves[i], "*", turn),
    A.update(halves[i], "*", gain),
  })
  local function call(skew)
    local all = mk.array(support.list(21, function(n) return { n, { n, 1, 2 }, n % 2 == 0 } end), body)
    local z, h = ramp({ 21 }, "complex64"), ramp({ 21 }, "float16")
    local by, around = value({ 1, 2, 3 }, "float32x3"), value({ 0, 2 }, "complex64")
    return { all, z, h, by, around, 0.3, space = { 21 }, skew = skew }
  end
  return { name = "types", subject = kernel, call(0), call(4) }
end

function cases.half_floats()
  local kernel = mk.kernel(function(x, y, z)
    local i = mk.global_id()
    y[i] = mk.cast(x[i], "float32") * 0.37
    z[i] = math.exp(-math.abs(x[i]))
  end)
  local x = mk.array({ 0, -0.0, 1e-7, 6e-5, 65504, -3.14159, 1e-3, 2049, 0.1, 1, 2, 3, 4, 5, 6, 7, 8 }, "float16")
  return {
    name = "half_floats",
    subject = kernel,
    { x, mk.zeros(#x, "float16"), mk.zeros(#x, "float32"), space = { #x } },
  }
end

function cases.sub_groups()
  local x, total, room = A.symbol("x", "const int32*"), A.symbol("total", "int32*"), A.symbol("room", "local int32*")
  local sum, here = A.symbol("sum", "int32"), A.get_local_id(0)
  local kernel = A.kernel("sub_groups", { x, total, room }, {
    A.assign(room[here], x[A.get_global_id(0)]),
    A.barrier(),
    A.declare(sum, A.sub_group_reduce_add(room[A.get_local_size(0) - 1 - here])),
    A.when(A.eq(A.get_sub_group_local_id(), 0), A.atomic_add(total[0], sum)),
  })
  local function call(size, elements, fails)
    local memory = { value = mk.local_memory("int32", elements), count = elements }
    return { ramp({ size }, "int32"), mk.zeros(1, "int32"), memory, space = { size }, fails = fails }
  end
  local too_little, too_much = call(512, 3, "2 .*'room'"), call(512, 1 << 24, "1 not enough local memory")
  return { name = "sub_groups", subject = kernel, call(1024, 256), call(7 * 8, 256), too_little, too_much }
end

function cases.large_local_memory()
  local kernel = mk.kernel(function(x)
    local tile, here = mk.shared("float64", 6144), mk.local_id()
    local other = mk.shared("float64", 64)
    tile[here * 96], other[here] = x[mk.global_id()], 1
    mk.barrier()
    x[mk.global_id()] = tile[(65 - here) * 96] + other[1]
  end)
  local uneven = { ramp({ 65 }, "float64"), space = { 65 }, fails = "1 the local size 64 does not divide" }
  return {
    name = "large_local_memory",
    subject = kernel,
    options = { local_size = 64 },
    { ramp({ 128 }, "float64"), space = { 128 } },
    uneven,
  }
end

function cases.huge_spaces()
  local kernel = mk.kernel(function(seen, rows, columns)
    local i, j = mk.global_id()
    if i == rows and j == columns then seen[1] = i * j end
    if i == 1 and j == 1 then seen[2] = 1 end
  end)
  local function call(rows, columns) return { mk.zeros(2, "int64"), rows, columns, space = { rows, columns } } end
  return { name = "huge_spaces", subject = kernel, call(1, (1 << 31) + 5), call(70000 * 256, 1), call(70001, 256) }
end

function cases.loops_and_data()
  local offsets = mk.array({ { 1, 2 }, { 3, 4 } }):transpose()
  local many = support.list(200, function(n) return n + 0.5 end)
  local kernel = mk.kernel(function(x, where, y, n, unused)
    local i, j, l = mk.global_id()
    local at, sum = 1, many[7] + many[199]
    while at < n do
      sum, at = sum + x[where[at]], at + offsets[2][1]
    end
    y[i][j][l] = sum + 100 // (n - 3) + unused.number
  end)
  local function call(n, last, fails)
    local where = mk.array({ 3, 1, 4, 1, 5, 9, last }, "int32")
    return {
      ramp({ 9 }, "float64"),
      where,
      ramp({ 2, 3, 4 }, "float64"),
      n,
      { number = 2 },
      space = { 2, 3, 4 },
      fails = fails,
    }
  end
  return {
    name = "loops_and_data",
    subject = kernel,
    call(8, 2),
    call(8, 10, "2 .*index 10"),
    call(3, 1, "2 .*division by zero"),
    call(1, 1),
  }
end

function cases.many_numbers()
  local terms = support.list(150, function(n) return ("t[%d] * x[1]"):format(n) end)
  local numbers = support.list(150, function(n) return n % 2 == 0 and n or n / 4 end)
  local text = ("local t = ... return function(x, s) x[2] = s + %s end"):format(table.concat(terms, " + "))
  return {
    name = "many_numbers",
    subject = mk.kernel(load(text)(numbers)),
    { mk.ones(2, "float32"), 0.5, space = { 1 } },
  }
end

local function parallel_case(name, fn, ...)
  return { name = name, subject = mk.parallel(fn), reference = loops.on_tables(fn), ... }
end

function cases.parallel_sum()
  local function weigh(n, x)
    local sum = 0
    for i = 1, n do
      x[i] = x[i] * i
      sum = sum + x[i]
    end
    return sum
  end
  local function integers(length) return loops.array({ length }, "int64", 3) end
  local beyond = { 4, integers(3), fails = "2 .*'x'.*index 4, extent 3" }
  local case = parallel_case("weigh", weigh, { 70001, integers(70001) }, { 0, integers(1) }, beyond)
  case.result = true
  return case
end

-- Host loops, wavefronts, tiles, pieces and decisions by data.
for name, sizes in pairs({
  ["swap-until"] = { 53 },
  lcs = { 301, 290 },
  ["last-min"] = { 301, 310 },
  compact = { 100003 },
  bins = { 100003 },
  ["clamped-blur"] = { 9, 70 },
  syrk = { 70, 67 },
  alarms = { 5000, 300000 },
  events = { 5000, 300000 },
}) do
  local symbol = "parallel_" .. name:gsub("%-", "_")
  cases[symbol] = function()
    local nest = require("spec.everyday_nests")[name] or require("spec.polybench")[name]
    return parallel_case(symbol, nest.run, loops.arguments(nest, sizes))
  end
end

return cases
