--- Turns the layouts of a product's arrays into launches: it orients the product, merges its batch dimensions, picks a
--- generator and its parameters, and builds the kernels that are not yet there.
local axis = require "moonkern.axis"
local choice = require "moonkern.tune.choice"
local cublas = require "moonkern.blas.cublas"
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local mk = require "moonkern"
local precision = require "moonkern.blas.precision"
local problems = require "moonkern.blas.gemm_problem"
local reals = require "moonkern.blas.reals"
local recent = require "moonkern.recent"

local abs, divide_up = math.abs, axis.divide_up

--- What a generator's space and parameters depend on.
---@class moonkern.gemm_sizes
---@field m integer
---@field n integer
---@field k integer
---@field count integer products
---@field lane string
---@field parts integer
---@field a_along "outer"|"depth"
---@field b_along "outer"|"depth"
---@field is_uneven boolean tiles differ in their work
---@field info moonkern.device_info

--- `kernel` names a generator, whose `keys` are the other fields. `slices` cuts the depth into that many parts, and
--- `fill` into enough to fill the device. The kernel "default" stands for the family's own choice,
--- and "cublas" for cuBLAS.
---@alias moonkern.gemm_parameters table<string, any>

--- `arrange` gives the space, the values of the generator's own kernel parameters, and how many reals of scratch.
---@class moonkern.gemm_generator
---@field keys string[]
---@field build? fun(problem: moonkern.gemm_problem, p: moonkern.gemm_parameters): table
---@field arrange? fun(p: moonkern.gemm_parameters, sizes: moonkern.gemm_sizes): table, table<string, integer>, integer?
---@field fits? fun(p: moonkern.gemm_parameters, sizes: moonkern.gemm_sizes): boolean

---@class moonkern.gemm_family
---@field generators table<string, moonkern.gemm_generator>
---@field thin integer a C with no more columns than this is better transposed
---@field default? fun(sizes: moonkern.gemm_sizes): moonkern.gemm_parameters
---@field count_slices? fun(p: moonkern.gemm_parameters, sizes: moonkern.gemm_sizes): integer
---@field candidates? fun(): moonkern.gemm_parameters[] for the tuner
---@field suits? fun(p: moonkern.gemm_parameters, sizes: moonkern.gemm_sizes): boolean whether one is worth trying
---@field merger? fun(sizes: moonkern.gemm_sizes): moonkern.gemm_parameters

---@alias moonkern.gemm_launcher fun(alpha: any, a: moonkern.array, b: moonkern.array, beta: any, c: moonkern.array)

local KEPT_KERNELS <const> = 256
local SLICE_GRAIN <const> = 16 -- depths, a multiple of every run
local DEFAULT <const> = { kernel = "default" }
local WEAK_VALUES <const> = { __mode = "v" }

local plans = {
  VERSION = 2, -- of tuning results; it changes when the candidates' speeds do
  REACH = 1, -- how many doublings from its shape a result counts
}

--- A text that differs for different tables of plain values.
---@param value any
---@return string
function plans.spell(value)
  if type(value) ~= "table" then return tostring(value) end
  local fields = {}
  for key, field in pairs(value) do
    fields[#fields + 1] = key .. "=" .. plans.spell(field)
  end
  table.sort(fields)
  return "{" .. table.concat(fields, ",") .. "}"
end

--- An array as a batch of matrices, whose two directions have the given names.
local function read_matrix(array, rows, columns, own_rank)
  local shape, strides, offset = array:shape(), host.strides(array)
  local rank = #shape
  return {
    rank = rank,
    batch_rank = rank - (own_rank or 2),
    shape = shape,
    strides = strides,
    offset = offset,
    [rows] = strides[rank - 1],
    [columns] = strides[rank],
  }
end

local function merge_batches(matrices)
  local c = matrices[3]
  return problems.levels(c.shape, 1, c.batch_rank, matrices, function(matrix, d)
    local own = d - c.batch_rank + matrix.batch_rank
    return own >= 1 and matrix.shape[own] > 1 and matrix.strides[own] or 0
  end)
end

--- How many neighbours a 16-byte access may take in every line of a matrix.
local function find_run(matrix, levels, type, length, stride, other_stride)
  local run = math.min(16 // element.of(type).size, 4)
  local bits = matrix.offset | length | other_stride
  for _, level in ipairs(levels) do
    bits = bits | level[matrix]
  end
  return stride == 1 and bits % run == 0 and not matrix.structure and run or 1
end

---@return moonkern.gemm_factor_form
local function describe_factor(matrix, levels, type, size, k)
  local is_deep = size == 1 or k > 1 and abs(matrix.depth) <= abs(matrix.outer)
  if matrix.structure == "patches" then is_deep = false end
  local length, stride = is_deep and k or size, is_deep and matrix.depth or matrix.outer
  return {
    rank = matrix.rank,
    along = is_deep and "depth" or "outer",
    is_dense = stride == 1 or length == 1,
    run = find_run(matrix, levels, type, length, stride, is_deep and matrix.outer or matrix.depth),
    conjugate = matrix.conjugate,
    structure = matrix.structure,
    holds_later = matrix.holds_later,
    unit = matrix.unit,
  }
end

local function read_structures(a, b, c, options)
  local upper = options.upper == true
  for matrix, name in pairs { [a] = "a", [b] = "b", [c] = "c" } do
    matrix.structure, matrix.conjugate = options[name .. "_is"], options["conjugate_" .. name] or nil
    if matrix.structure then
      matrix.holds_later, matrix.unit = upper == (matrix ~= b), options.unit or nil
    end
  end
end

--- Whether every plain operand can be taken in runs.
---@param form moonkern.gemm_form
local function has_runs(form)
  for _, name in ipairs { "a", "b", "c" } do
    if form[name].run == 1 and not form[name].structure then return false end
  end
  return true
end

--- The product as its kernels see it, which is transposed if that suits C's layout or puts a thin side first.
--- Its shape is what the tuner's results are filed under.
---@param family moonkern.gemm_family
---@param options moonkern.gemm_options
local function describe(family, arrays, options)
  local type, patches = arrays[3]:dtype(), options.patches
  local a, c = read_matrix(arrays[1], "outer", "depth"), read_matrix(arrays[3], "row", "column")
  local b = read_matrix(arrays[2], "depth", "outer", patches and 3)
  local m, n, k = c.shape[c.rank - 1], c.shape[c.rank], options.scales_only and 0 or a.shape[a.rank]
  read_structures(a, b, c, options)
  if patches then
    b.structure, b.channel, b.y, b.x = "patches", table.unpack(b.strides, b.rank - 2)
  end
  local levels = merge_batches { a, b, c }
  local last, is_plain = levels[#levels], not (a.structure or b.structure or c.structure)
  if last and is_plain and last[b] == 0 and last[a] == m * a.outer and last[c] == m * c.row then
    m, levels[#levels] = m * last.size, nil
  end

  local is_swapped = abs(c.row) < abs(c.column)
  if math.min(m, n) <= family.thin then is_swapped = n < m end
  if is_swapped then
    a, b, m, n, c.row, c.column = b, a, n, m, c.column, c.row
    if c.structure then c.holds_later = not c.holds_later end
  end
  levels[1] = levels[1] or { size = 1, [a] = 0, [b] = 0, [c] = 0 }

  local form = {
    type = type,
    batch_rank = #levels,
    a = describe_factor(a, levels, type, m, k),
    b = describe_factor(b, levels, type, n, k),
    c = { rank = c.rank, is_dense = c.column == 1 or n == 1, structure = c.structure, holds_later = c.holds_later },
  }
  form.c.run = find_run(c, levels, type, n, c.column, c.row)

  local numbers, count = {}, 1
  for name, value in pairs(patches or {}) do
    numbers[name] = value
  end
  for name, matrix in pairs { a = a, b = b, c = c } do
    for _, stride in ipairs { "outer", "depth", "row", "column", "channel", "y", "x" } do
      numbers[name .. "_" .. stride] = matrix[stride]
    end
    for position, level in ipairs(levels) do
      numbers[name .. "_step" .. position], numbers["batch" .. position] = level[matrix], level.size
    end
  end
  for _, level in ipairs(levels) do
    count = count * level.size
  end
  local shape = { type = type, m = m, n = n, k = k, count = count, a = form.a.along, b = form.b.along }
  shape.is_thin, shape.has_runs = m <= family.thin, has_runs(form)
  return shape, form, numbers, is_swapped
end

local kernels = recent(KEPT_KERNELS)

---@param stage "whole"|"sliced"|"merged"
---@param generator moonkern.gemm_generator
---@param epilogue? moonkern.gemm_epilogue
---@return { kernel: moonkern.ast_kernel, names: string[] }
local function find_kernel(stage, form, generator, p, epilogue)
  local own = reals.list(#generator.keys, function(at) return p[generator.keys[at + 1]] end)
  local key = ("%s %p %s %s"):format(stage, generator, table.concat(own, " "), plans.spell(form))
  return kernels(epilogue and key .. epilogue.key or key, function()
    local problem = problems[stage](form) --[[@as moonkern.gemm_problem]]
    problem.epilogue = epilogue
    local body = generator.build(problem, p)
    local kernel = draft.kernel(("gemm_%s_%s"):format(p.kernel, stage), problem.parameters, body)
    return {
      kernel = epilogue and host.uncontracted(kernel) or kernel,
      names = reals.list(#problem.parameters, function(at) return problem.parameters[at + 1]:name() end),
    }
  end)
end

local function changed(original, changes) return setmetatable(changes, { __index = original }) end

--- One launch. Its numbers are settled here, and the rest of its arguments come from the table that it is given.
---@return fun(given: table<string, any>)
---@return table description for gemm_method.lua
local function prepare(stage, form, family, p, sizes, numbers, device, epilogue)
  local generator = family.generators[p.kernel]
  local found = find_kernel(stage, form, generator, p, epilogue)
  local space, own, scratch_size = generator.arrange(p, sizes)
  local kernel, names, values, open = found.kernel, found.names, {}, {}
  for position, name in ipairs(names) do
    values[position] = own[name] or numbers[name] or sizes[name] or false
    if not values[position] then open[#open + 1] = position end
  end
  setmetatable(values, WEAK_VALUES) -- a plan must not keep its last arrays alive
  return function(given)
    local scratch <close> = scratch_size and mk.empty(scratch_size, sizes.lane, device)
    given.scratch = scratch
    for at = 1, #open do
      values[open[at]] = given[names[open[at]]]
    end
    kernel:launch(space, table.unpack(values, 1, #names))
  end, { kernel = kernel, space = space, names = names, values = values, scratch_size = scratch_size }
end

---@return moonkern.gemm_sizes
local function sizes_of(shape, info)
  local sizes = { m = shape.m, n = shape.n, k = shape.k, count = shape.count, a_along = shape.a, b_along = shape.b }
  sizes.info, sizes.is_uneven, sizes.lane, sizes.parts = info, false, precision.arithmetic(shape.type)
  return sizes
end

---@return moonkern.gemm_family
local function find_family(info, name)
  local family = require("moonkern.blas.gemm_" .. (name or info.is_cpu and "cpu" or "gpu"))
  return family
end

--- The part of a tuning problem that decides which stored results count.
---@type fun(family: moonkern.gemm_family, has_cublas?: boolean): moonkern.tune.problem
local tuning_problem = draft.cached(function(family, has_cublas)
  local space = family.candidates()
  table.insert(space, 1, DEFAULT)
  if has_cublas then table.insert(space, 2, cublas.CANDIDATE) end
  local function constraint(p, shape, info)
    if not family.generators[p.kernel] then return true end
    local sizes = sizes_of(shape, info)
    local is_distinct = p.fill == 0 or family.count_slices(p, sizes) > 1
    return is_distinct and family.suits(p, sizes) and family.generators[p.kernel].fits(p, sizes)
  end
  return { name = "gemm", version = plans.VERSION, space = space, constraint = constraint, reach = plans.REACH }
end)

--- The parameters for a product of general matrices, which are cuBLAS's only if it takes the views and starts.
---@param call moonkern.cublas_call?
---@return moonkern.gemm_parameters
local function choose(family, device, shape, call)
  if call then
    local chosen = cublas.gains(shape, true) and cublas.CANDIDATE
      or choice("gemm", device, shape, tuning_problem(family, true))
      or cublas.gains(shape, false) and cublas.CANDIDATE
      or DEFAULT
    if chosen.kernel ~= "cublas" or cublas.starts(device) then return chosen end
  end
  return choice("gemm", device, shape, tuning_problem(family)) or DEFAULT
end

--- A new tuning problem for this product, which lacks `run`.
---@param a moonkern.array
---@param b moonkern.array
---@param c moonkern.array
---@return moonkern.tune.problem
function plans.tuning_problem(a, b, c)
  local family = find_family(axis.info(c:device()))
  local shape, form, numbers = describe(family, { a, b, c }, {})
  local shared = tuning_problem(family, cublas.describe(shape, form, numbers) and cublas.starts(c:device()))
  return {
    name = shared.name,
    version = shared.version,
    space = shared.space,
    constraint = shared.constraint,
    reach = shared.reach,
    default = DEFAULT,
    shape = shape,
  }
end

---@param a moonkern.array
---@param b moonkern.array
---@param c moonkern.array
---@param options moonkern.gemm_options
---@return moonkern.gemm_launcher
---@return table? stages what it launches, for gemm_method.lua
function plans.make(a, b, c, options)
  if c:size() == 0 then
    return function() end
  end
  local device = c:device()
  local info = axis.info(device)
  local family = find_family(info, options.family)
  local shape, form, numbers, is_swapped = describe(family, { a, b, c }, options)
  local sizes, has_triangle =
    sizes_of(shape, info), form.a.structure == "triangular" or form.b.structure == "triangular"
  sizes.is_uneven = has_triangle or form.c.structure ~= nil

  local is_plain = shape.k > 0 and not (form.a.structure or form.b.structure or form.c.structure)
  local call = is_plain and info.backend == "cuda" and cublas.describe(shape, form, numbers) or nil
  local chosen = options.parameters or is_plain and choose(family, device, shape, call) or DEFAULT
  if call and chosen.kernel == "cublas" then
    return cublas.launcher(call, is_swapped, cublas.mode == "tf32" and not options.parameters)
  end
  local fits = family.generators[chosen.kernel] and family.generators[chosen.kernel].fits(chosen, sizes)
  local p = fits and chosen or family.default(sizes)
  if p.kernel ~= "tiled" or not shape.has_runs then -- sizes that are not multiples of a run all share one kernel
    form.a.run, form.b.run, form.c.run = 1, 1, 1
  end
  local wanted = has_triangle and 1 or p.slices or family.count_slices(p, sizes)
  local span = divide_up(divide_up(sizes.k, wanted), SLICE_GRAIN) * SLICE_GRAIN
  local slices = span > 0 and divide_up(sizes.k, span) or 1

  local epilogue = options.epilogue and options.epilogue(sizes.count, is_swapped, form.c.run)
  local stages = { is_swapped = is_swapped }
  local multiply, merge
  if slices == 1 then
    multiply, stages[1] = prepare("whole", form, family, p, sizes, numbers, device, epilogue)
  else
    numbers.slices, numbers.span, numbers.width, numbers.k = slices, span, sizes.n, sizes.k
    local sliced = changed(sizes, { count = sizes.count * slices, k = span, is_uneven = false })
    multiply, stages[1] = prepare("sliced", form, family, p, sliced, numbers, device)
    local merged = changed(sizes, { m = 1, n = sizes.m * sizes.n, k = slices })
    merge, stages[2] =
      prepare("merged", form, family, family.merger(merged), merged, changed(numbers, { k = slices }), device, epilogue)
  end

  local partials_size = merge and sizes.count * slices * sizes.m * sizes.n * sizes.parts
  stages.partials_size = partials_size
  return function(alpha, left, right, beta, result)
    if sizes.k == 0 and precision.equals(beta, 1) then return end
    local partials <close> = partials_size and mk.empty(partials_size, sizes.lane, device)
    if is_swapped then
      left, right = right, left
    end
    local given =
      { alpha = sizes.k > 0 and alpha or 0, a = left, b = right, beta = beta, c = result, partials = partials }
    multiply(given)
    if merge then merge(given) end
  end,
    stages
end

return plans
