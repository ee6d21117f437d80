--- Level 2. General matrices are mostly array expressions, and the rest go through stored.lua's index map.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local host = require "moonkern.core.host"
local mk = require "moonkern"
local precision = require "moonkern.blas.precision"
local product = require "moonkern.blas.product"
local solve = require "moonkern.blas.solve"
local stored = require "moonkern.blas.stored"
local update = require "moonkern.blas.update"

local fail, of = arguments.fail, precision.of

local LEAST_TILED_SIDE <const> = 256
local DROP = { keep = false }

local level2 = {}

function level2.ger(alpha, x, y, a)
  local column <close> = x:reshape { #x, 1 }
  if alpha ~= 0 then a:assign(column:astype(of(a).wide) * alpha * y + a) end
end

function level2.gerc(alpha, x, y, a)
  local column <close> = x:reshape { #x, 1 }
  if alpha ~= 0 then a:assign(column:astype(of(a).wide) * alpha * y:conj() + a) end
end

--- A vector as the kernels take it: contiguous, and in the type that sums take.
---@param x moonkern.array
---@param hold moonkern.temporaries
---@param must_copy? boolean
---@return moonkern.array
local function prepared(x, hold, must_copy)
  local wide = of(x).wide
  if not must_copy and x:dtype() == wide and host.is_contiguous(x) then return x end
  return hold(mk.empty(#x, wide, x:device())):assign(x)
end

local function check_band(routine, a, options)
  if routine.storage ~= "band" then return end
  if a:size(2) == 0 and #a > 0 then fail("%s: the band 'a' needs a column for the main diagonal", routine.name) end
  if options.below and options.below >= math.max(a:size(2), 1) then
    fail("%s: a band of %d diagonals cannot have %d below the main one", routine.name, a:size(2), options.below)
  end
end

--- For a matrix that is used once, as it is or transposed.
---@param m moonkern.stored_matrix
---@return moonkern.product
local function one_way(m, options, has_diagonal)
  local sign, mode = options.conjugate and -1 or 1, m.is_transposed and product.COLUMNS or product.ROWS
  return { mode = mode, row_sign = sign, column_sign = sign, has_diagonal = has_diagonal }
end

function level2.gbmv(alpha, a, x, beta, y, options, routine)
  check_band(routine, a, options)
  if alpha == 0 or #x == 0 or #y == 0 then return precision.rescale(beta, y) end
  local hold <close> = arguments.temporaries()
  local m = stored.matrix(routine, a, #a, options.transpose and #y or #x, options, hold)
  product.run(m, one_way(m, options, false), alpha, prepared(x, hold), beta, y)
end

--- A CPU has quicker kernels than a reduction, whose sums are compensated. `matmul` would round float16 too early,
--- and the tiles are better at complex numbers, unless the matrix is too thin for them.
function level2.gemv(alpha, a, x, beta, y, options, routine)
  if alpha == 0 or #x == 0 then return precision.rescale(beta, y) end
  local is_cpu, type = axis.info(a:device()).is_cpu, of(a)
  if is_cpu and type.type == type.real then
    local left, right = options.transpose and x or a, options.transpose and a or x
    if beta == 0 then return y:assign(left:matmul(right) * alpha) end
    return y:assign(left:matmul(right) * alpha + y * beta)
  end
  if is_cpu and math.min(#x, #y) >= LEAST_TILED_SIDE and stored.dense_dimension(a) then
    return level2.gbmv(alpha, a, x, beta, y, options, routine)
  end
  local wide, along = type.wide, options.transpose and 1 or 2
  local factors <close> = x:reshape(along == 1 and { #x, 1 } or { 1, #x })
  local terms <close> = options.conjugate and a:conj() * factors:astype(wide) or a * factors:astype(wide)
  if beta == 0 then return y:assign(terms:sum(along, DROP) * alpha) end
  y:assign(terms:sum(along, DROP) * alpha + y:astype(wide) * beta)
end

function level2.product(alpha, a, x, beta, y, options, routine)
  check_band(routine, a, options)
  if alpha == 0 or #x == 0 then return precision.rescale(beta, y) end
  local hold <close> = arguments.temporaries()
  local m, is_hermitian = stored.matrix(routine, a, #x, #x, options, hold), routine.structure == "hermitian"
  local how = { mode = product.BOTH, row_sign = 1, column_sign = 1, has_diagonal = is_hermitian }
  if is_hermitian then how[m.is_transposed and "row_sign" or "column_sign"] = -1 end
  stored.make_strict(m)
  product.run(m, how, alpha, prepared(x, hold), beta, y)
end

function level2.multiply(a, x, options, routine)
  check_band(routine, a, options)
  if #x == 0 then return end
  local hold <close> = arguments.temporaries()
  local m = stored.matrix(routine, a, #x, #x, options, hold)
  if options.unit then stored.make_strict(m) end
  product.run(m, one_way(m, options, options.unit == true), 1, prepared(x, hold, product.is_direct(m)), 0, x)
end

function level2.solve(a, x, options, routine)
  check_band(routine, a, options)
  if #x == 0 then return end
  local hold <close> = arguments.temporaries()
  local m, solution = stored.matrix(routine, a, #x, #x, options, hold), prepared(x, hold)
  stored.make_strict(m)
  solve(m, one_way(m, options, false), options.unit == true, solution)
  if not rawequal(solution, x) then x:assign(solution) end
end

--- With `y` nil, the update has rank 1.
function level2.update2(alpha, x, y, a, options, routine)
  if alpha == 0 or #x == 0 then return end
  local hold <close> = arguments.temporaries()
  local m, original = stored.matrix(routine, a, #x, #x, options, hold)
  local is_hermitian = routine.structure == "hermitian" and of(a).parts == 2
  -- The transpose of a Hermitian matrix is its conjugate.
  local conjugates = is_hermitian and m.is_transposed
  local function vector(v) return conjugates and hold(v:conj():eval()) or v end
  if conjugates then alpha = precision.conjugate(alpha) end
  x = prepared(vector(x), hold)
  local beta = y and (is_hermitian and precision.conjugate(alpha) or alpha)
  update(m, is_hermitian, x, y and prepared(vector(y), hold) or x, alpha, beta)
  if original then original:assign(m.array) end
end

function level2.update(alpha, x, a, options, routine) level2.update2(alpha, x, nil, a, options, routine) end

return level2
