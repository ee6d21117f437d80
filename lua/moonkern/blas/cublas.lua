--- cuBLAS as one of gemm's candidates: which products it can take, and which it gets when none like them was tuned.
local arguments = require "moonkern.arguments"
local core = require "moonkern.core.cublas"
local describe = require("moonkern.core.host").describe
local evaluate_products = require("moonkern.core.product").evaluate_products
local store = require "moonkern.tune.store"

---@alias moonkern.cublas_mode "on"|"off"|"tf32"

local MODES <const> = { on = true, off = true, tf32 = true }
local AS_IT_LIES <const>, TRANSPOSED <const>, CONJUGATED <const> = 0, 1, 2
local LARGEST <const> = 0x7fffffff

--- Whether tensor cores take a type at full precision.
local HAS_TENSOR_CORES <const> =
  { float16 = true, float32 = false, float64 = true, complex64 = false, complex128 = true }
--- In real multiply-adds, by timings on an H100. Below these, a call of cuBLAS takes longer than a generated kernel.
local LEAST_WORK <const>, LEAST_ITEM_WORK <const> = 4e7, 1e5
local LEAST_SIDE <const> = 8 -- that a thinner product counts as

---@param mode any
---@param what string
---@return moonkern.cublas_mode
local function check_mode(mode, what)
  if not MODES[mode] then arguments.fail('%s must be "on", "off" or "tf32", got %s', what, describe(mode)) end
  return mode
end

local named = require("moonkern.core.system").variable "MOONKERN_CUBLAS"

local cublas = { CANDIDATE = { kernel = "cublas" }, mode = check_mode(named or "on", "MOONKERN_CUBLAS") }

---@param mode moonkern.cublas_mode
---@return moonkern.cublas_mode previous
function cublas.use_cublas(mode)
  local previous = cublas.mode
  if check_mode(mode, "use_cublas's argument") ~= previous then evaluate_products() end -- as they were written
  cublas.mode = mode
  if mode ~= previous then store.revision = store.revision + 1 end -- which drops the plans
  return previous
end

local has_started = {} ---@type table<moonkern.device, boolean>

--- Loads it, which takes a while, and tells whether that worked.
---@param device moonkern.device
---@return boolean
function cublas.starts(device)
  if has_started[device] == nil then has_started[device] = core.start(device) end
  return has_started[device]
end

--- The leading dimension of a matrix whose columns have no gaps, or nil.
---@return integer?
local function leading(rows, columns, down, across)
  local step = columns == 1 and rows or across
  return (down == 1 or rows == 1) and step >= rows and step <= LARGEST and step or nil
end

--- A product in cuBLAS's terms.
---@class moonkern.cublas_call
---@field numbers integer[] the sizes, and then each matrix's operation, leading dimension and step
---@field is_swapped boolean it takes the second factor first, for the transposed product

--- Nil if cuBLAS is turned off or cannot take the views. The product is of general matrices, and not empty.
---@param shape table
---@param form moonkern.gemm_form
---@param numbers table<string, integer>
---@return moonkern.cublas_call?
function cublas.describe(shape, form, numbers)
  local m, n, k = shape.m, shape.n, shape.k
  local fits = form.batch_rank == 1
    and math.max(m, n, k, shape.count) <= LARGEST
    and math.min(numbers.a_step1, numbers.b_step1, numbers.c_step1) >= 0
  if cublas.mode == "off" or HAS_TENSOR_CORES[shape.type] == nil or not fits then return nil end

  local function factor(name, size, is_first)
    local outer, depth = numbers[name .. "_outer"], numbers[name .. "_depth"]
    local straight, turned = leading(size, k, outer, depth), leading(k, size, depth, outer)
    if not is_first then
      straight, turned = turned, straight
    end
    if form[name].conjugate and shape.type:find("^complex") then return turned and { CONJUGATED, turned } end
    return straight and { AS_IT_LIES, straight } or turned and { TRANSPOSED, turned }
  end
  local function oriented(first, second, rows, columns, c_leading)
    local left, right = factor(first, rows, true), factor(second, columns, false)
    if not (left and right and c_leading) then return nil end
    local list = { rows, columns, k, shape.count, left[1], left[2], numbers[first .. "_step1"], right[1], right[2] }
    table.move({ numbers[second .. "_step1"], AS_IT_LIES, c_leading, numbers.c_step1 }, 1, 4, #list + 1, list)
    return { numbers = list, is_swapped = first == "b" }
  end
  return oriented("b", "a", n, m, leading(n, m, numbers.c_column, numbers.c_row))
    or oriented("a", "b", m, n, leading(m, n, numbers.c_row, numbers.c_column))
end

--- Whether a product is large enough to gain from tensor cores, and may use them.
---@param shape table
---@param with_tf32 boolean asks about the types that need it, and not the others
---@return boolean
function cublas.gains(shape, with_tf32)
  local may = with_tf32 and cublas.mode == "tf32" and not HAS_TENSOR_CORES[shape.type]
    or not with_tf32 and HAS_TENSOR_CORES[shape.type]
  local work = 1.0 * math.max(shape.m, LEAST_SIDE) * math.max(shape.n, LEAST_SIDE) * shape.k
  if shape.type:find("^complex") then work = 4 * work end
  return may and work >= LEAST_ITEM_WORK and work * shape.count >= LEAST_WORK
end

---@param call moonkern.cublas_call
---@param is_swapped boolean whether it describes the transposed product
---@param allows_tf32 boolean
---@return moonkern.gemm_launcher
function cublas.launcher(call, is_swapped, allows_tf32)
  local numbers, exchanges = call.numbers, is_swapped ~= call.is_swapped
  return function(alpha, a, b, beta, c)
    core.gemm(alpha, exchanges and b or a, exchanges and a or b, beta, c, allows_tf32, table.unpack(numbers))
  end
end

return cublas
