--- Turns a product into launches, and builds the kernels that are not yet there.
local axis = require "moonkern.axis"
local choices = require "moonkern.blas.gemm_choice"
local cublas = require "moonkern.blas.cublas"
local draft = require "moonkern.draft"
local host = require "moonkern.core.host"
local layout = require "moonkern.blas.gemm_layout"
local mk = require "moonkern"
local precision = require "moonkern.blas.precision"
local problems = require "moonkern.blas.gemm_problem"
local reals = require "moonkern.blas.reals"
local recent = require "moonkern.recent"

local divide_up = axis.divide_up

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
local WEAK_VALUES <const> = { __mode = "v" }

local plans = {}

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
  local family = choices.family(info, options.family)
  local shape, form, numbers, is_swapped = layout.describe(family, { a, b, c }, options)
  local sizes, has_triangle =
    layout.sizes(shape, info), form.a.structure == "triangular" or form.b.structure == "triangular"
  sizes.is_uneven = has_triangle or form.c.structure ~= nil

  local is_plain = shape.k > 0 and not (form.a.structure or form.b.structure or form.c.structure)
  local call = is_plain and info.backend == "cuda" and cublas.describe(shape, form, numbers) or nil
  local chosen = options.parameters or is_plain and choices.choose(family, device, shape, call) or choices.DEFAULT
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
