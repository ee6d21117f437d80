--- The level 3 routines, as products whose operands are index maps. The caller has checked the arrays: they have one
--- type and device, their sizes fit, and the output overlaps no input. Each routine returns its output.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local block_solver = require "moonkern.blas.gemm_solve"
local gemm = require "moonkern.blas.gemm"
local host = require "moonkern.core.host"
local mk = require "moonkern"
local patches = require "moonkern.blas.patches"
local precision = require "moonkern.blas.precision"
local repair = require "moonkern.blas.gemm_repair"

--- `transpose` and `conjugate` apply to `a`, and to `b` too in syr2k and her2k.
---@class moonkern.level3_options
---@field upper? boolean the array holds the upper triangle
---@field right? boolean `a` is the right factor
---@field unit? boolean
---@field transpose? boolean
---@field conjugate? boolean
---@field family? "cpu"|"gpu" in place of the device's own

local level3 = { gemm = gemm }

local NO_OPTIONS = {} ---@type moonkern.level3_options

local function is_complex(x) return x:dtype():find("^complex") ~= nil end

--- `c = alpha * a * b + beta * c`, or with `right` the factors exchanged.
---@param structure "symmetric"|"hermitian"
local function mirrored_product(structure)
  ---@param options? moonkern.level3_options
  return function(alpha, a, b, beta, c, options)
    options = options or NO_OPTIONS
    local form = { upper = options.upper, family = options.family, [options.right and "b_is" or "a_is"] = structure }
    if options.right then return gemm(alpha, b, a, beta, c, form) end
    return gemm(alpha, a, b, beta, c, form)
  end
end

level3.symm, level3.hemm = mirrored_product("symmetric"), mirrored_product("hermitian")

--- One triangle of `c = alpha * a * b' + beta * c`, where the prime conjugates too if c is Hermitian.
---@param options moonkern.level3_options
local function update(structure, alpha, a, b, beta, c, options)
  local conjugates = options.conjugate == true
  local form = { c_is = structure, upper = options.upper, family = options.family }
  if is_complex(c) then
    form.conjugate_a, form.conjugate_b = conjugates, conjugates ~= (structure == "hermitian")
  end
  local turned <close> = (options.transpose and a or b):transpose()
  if options.transpose then return gemm(alpha, turned, b, beta, c, form) end
  return gemm(alpha, a, turned, beta, c, form)
end

for structure, stem in pairs { symmetric = "syr", hermitian = "her" } do
  ---@param options? moonkern.level3_options
  level3[stem .. "k"] = function(alpha, a, beta, c, options)
    return update(structure, alpha, a, a, beta, c, options or NO_OPTIONS)
  end
  ---@param options? moonkern.level3_options
  level3[stem .. "2k"] = function(alpha, a, b, beta, c, options)
    update(structure, alpha, a, b, beta, c, options or NO_OPTIONS)
    if structure == "hermitian" then alpha = precision.conjugate(alpha) end
    return update(structure, alpha, b, a, 1, c, options or NO_OPTIONS)
  end
end

--- Views with the triangle on the left and not transposed, and whether it is then the upper one.
---@param options moonkern.level3_options
---@return moonkern.array, moonkern.array, boolean
local function turn_left(a, b, options, hold)
  local turns = not options.transpose ~= not options.right
  return turns and hold(a:transpose()) or a, options.right and hold(b:transpose()) or b, turns == not options.upper
end

--- `b = alpha * a * b`
---@param alpha number|number[]
---@param a moonkern.array
---@param b moonkern.array
---@param options? moonkern.level3_options
---@return moonkern.array b
function level3.trmm(alpha, a, b, options)
  options = options or NO_OPTIONS
  if b:size() == 0 or precision.equals(alpha, 0) then return b:assign(0) end
  local hold <close> = arguments.temporaries()
  local triangle, target, upper = turn_left(a, b, options, hold)
  local strides = host.strides(target)
  local is_by_rows = math.abs(strides[2]) <= math.abs(strides[1])
  local source = is_by_rows and hold(target:copy()) or hold(hold(hold(target:transpose()):copy()):transpose())
  local form = { a_is = "triangular", upper = upper, unit = options.unit, family = options.family }
  form.conjugate_a = is_complex(a) and options.conjugate
  gemm(alpha, triangle, source, 0, target, form)
  repair(alpha, triangle, source, target, form, is_by_rows)
  return b
end

--- `b = alpha * inverse(a) * b`. The triangle is halved down to blocks that one kernel solves. Products do the rest.
---@param alpha number|number[]
---@param a moonkern.array
---@param b moonkern.array
---@param options? moonkern.level3_options
---@return moonkern.array b
function level3.trsm(alpha, a, b, options)
  options = options or NO_OPTIONS
  if b:size() == 0 or precision.equals(alpha, 0) then return b:assign(0) end
  local hold <close> = arguments.temporaries()
  local triangle, target, upper = turn_left(a, b, options, hold)
  local conjugates, strides = is_complex(a) and options.conjugate == true, host.strides(target)
  local is_cpu = options.family == "cpu" or not options.family and axis.info(b:device()).is_cpu
  local kernel, space, block = block_solver(target, conjugates, is_cpu, math.abs(strides[2]) <= math.abs(strides[1]))
  local form = { conjugate_a = conjugates or nil, family = options.family }

  -- An upper triangle is a lower one whose rows and columns count from the end.
  local backwards, size = { -1, 1, -1 }, #target
  local lower = upper and hold(triangle[{ backwards, backwards }]) or triangle
  local ordered = upper and hold(target[{ backwards }]) or target
  local function rows(first, limit) return upper and { size - limit + 1, size - first } or { first + 1, limit } end
  local function solve(scale, first, limit)
    if limit - first <= block then
      return kernel:launch(space, scale, lower, ordered, first, limit - first, options.unit == true)
    end
    local middle = first + axis.divide_up(limit - first, 2 * block) * block
    solve(scale, first, middle)
    local earlier, later = rows(first, middle), rows(middle, limit)
    gemm(-1, hold(triangle[{ later, earlier }]), hold(target[{ earlier }]), scale, hold(target[{ later }]), form)
    solve(1, middle, limit)
  end
  solve(alpha, 0, size)
  return b
end

--- A view of that shape, or nil if the strides allow none.
---@return moonkern.array?
local function reshaped(x, shape, hold)
  local ok, view = pcall(x.reshape, x, shape)
  return ok and hold(view) or nil
end

--- `result[image][filter]` is the correlation of `images[image]` with `filters[filter]`, summed over their channels.
--- No matrix of patches is stored.
---@param images moonkern.array `[image][channel][y][x]`
---@param filters moonkern.array `[filter][channel][y][x]`
---@param result moonkern.array `[image][filter][y][x]`
---@param options? table `padding`, `stride` and `dilation`, each a number or `{ y, x }`; `flip` for a convolution
---@return moonkern.array result
function level3.convgemm(images, filters, result, options)
  options = options or NO_OPTIONS
  local kernel = { math.max(filters:size(3), 1), math.max(filters:size(4), 1) }
  local g = patches.describe("convgemm", images:size(3), images:size(4), kernel, options)
  if result:size(3) ~= g.places_y or result:size(4) ~= g.places_x then
    local shape = arguments.spell(result:shape())
    arguments.fail("convgemm: a filter has %dx%d places in an image, but 'result' is %s", g.places_y, g.places_x, shape)
  end
  if result:size() == 0 or filters:size() == 0 or images:size() == 0 then return result:assign(0) end
  local hold <close> = arguments.temporaries()
  if options.flip then filters = hold(filters[{ {}, {}, { -1, 1, -1 }, { -1, 1, -1 } }]) end
  local flat, shape = hold(axis.flatten(filters)), { #result, #filters, g.places_y * g.places_x }
  local view = reshaped(result, shape, hold)
  local target = view or hold(mk.empty(shape, result:dtype(), result:device()))
  local weights = hold(flat:reshape { #filters, #flat // #filters })
  gemm(1, weights, images, 0, target, { patches = g, family = options.family })
  return view and result or result:assign(hold(target:reshape(result:shape())))
end

return level3
