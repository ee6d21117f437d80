--- `c = alpha * a * b + beta * c`, on checked arrays: they have one type and device, their sizes fit, and `c` overlaps
--- neither factor. Dimensions before the last two are a batch, over which `a` and `b` broadcast.
local plans = require "moonkern.blas.gemm_plan"
local recent = require "moonkern.recent"
local store = require "moonkern.tune.store"

local equals = require("moonkern.blas.precision").equals
local layout_key = require("moonkern.core.host").layout_key

---@class moonkern.gemm_options
---@field conjugate_a? boolean
---@field conjugate_b? boolean
---@field a_is? "symmetric"|"hermitian"|"triangular" only one triangle of it counts
---@field b_is? "symmetric"|"hermitian"|"triangular"
---@field c_is? "symmetric"|"hermitian" only one triangle of it is read and written
---@field upper? boolean which triangle
---@field unit? boolean a triangular factor's diagonal counts as ones
---@field patches? moonkern.patches `b` holds images, and the factor is the matrix of their patches
---@field scales_only? boolean the factors are not read
---@field family? "cpu"|"gpu" in place of the device's own
---@field epilogue? function from gemm_epilogue.lua; only gemm_method.lua can launch such a plan
---@field parameters? moonkern.gemm_parameters in place of the chosen ones, if they fit

local KEPT_PLANS <const> = 512
local NO_OPTIONS = {}

local kept = recent(KEPT_PLANS)
local revision = store.revision -- of the tuning results that the plans follow

---@param alpha number|number[]
---@param a moonkern.array
---@param b moonkern.array
---@param beta number|number[] with 0, `c` is not read
---@param c moonkern.array
---@param options? moonkern.gemm_options
---@return moonkern.array c
return function(alpha, a, b, beta, c, options)
  if equals(alpha, 0) then
    options = { scales_only = true, c_is = options and options.c_is, upper = options and options.upper }
  end
  if revision ~= store.revision then
    kept, revision = recent(KEPT_PLANS), store.revision
  end
  local key = layout_key(a, b, c)
  if options and next(options) then key = key .. plans.spell(options) end
  local launch = kept(key, plans.make, a, b, c, options or NO_OPTIONS)
  launch(alpha, a, b, beta, c)
  return c
end
