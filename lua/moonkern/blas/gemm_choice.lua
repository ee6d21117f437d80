--- Which kernel a product gets: what tuning found, or cuBLAS, or its family's own choice.
local axis = require "moonkern.axis"
local choice = require "moonkern.tune.choice"
local cublas = require "moonkern.blas.cublas"
local draft = require "moonkern.draft"
local layout = require "moonkern.blas.gemm_layout"

local DEFAULT <const> = { kernel = "default" }

local choices = {
  DEFAULT = DEFAULT,
  VERSION = 2, -- of tuning results; it changes when the candidates' speeds do
  REACH = 1, -- how many doublings from its shape a result counts
}

---@param info moonkern.device_info
---@param name? "cpu"|"gpu"
---@return moonkern.gemm_family
function choices.family(info, name)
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
    local sizes = layout.sizes(shape, info)
    local is_distinct = p.fill == 0 or family.count_slices(p, sizes) > 1
    return is_distinct and family.suits(p, sizes) and family.generators[p.kernel].fits(p, sizes)
  end
  return { name = "gemm", version = choices.VERSION, space = space, constraint = constraint, reach = choices.REACH }
end)

--- The parameters for a product of general matrices, which are cuBLAS's only if it takes the views and starts.
---@param family moonkern.gemm_family
---@param device moonkern.device
---@param shape table
---@param call moonkern.cublas_call?
---@return moonkern.gemm_parameters
function choices.choose(family, device, shape, call)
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
function choices.tuning_problem(a, b, c)
  local family = choices.family(axis.info(c:device()))
  local shape, form, numbers = layout.describe(family, { a, b, c }, {})
  local has_cublas = cublas.describe(shape, form, numbers) and cublas.starts(c:device())
  local shared = tuning_problem(family, has_cublas)
  return {
    name = shared.name,
    version = shared.version,
    space = shared.space,
    constraint = shared.constraint,
    reach = shared.reach,
    default = has_cublas and cublas.gains(shape, false) and cublas.CANDIDATE or DEFAULT,
    shape = shape,
  }
end

return choices
