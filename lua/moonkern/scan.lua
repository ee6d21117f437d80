--- Running sums, products and general scans. Rows that are too few to fill the device are cut into pieces: one launch
--- takes each piece's total, those are scanned in the same way, and a last launch scans each piece from its result.
--- On NVIDIA's GPUs, sums and products of real numbers avoid that second reading.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local element = require "moonkern.element"
local functions = require "moonkern.scan_kernels"
local host = require "moonkern.core.host"
local mk = require "moonkern"
local vouch = require("moonkern.core.host").vouch
local scan_once = require "moonkern.scan_once"

local cast, divide_up, fail, max, min = mk.cast, axis.divide_up, element.fail, math.max, math.min

local GROUP <const> = 128
local RUN_BYTES <const> = 72 -- of a tile, for each work-item
local LONGEST_RUN <const> = 15
local GROUPS_PER_UNIT <const> = 4 -- to keep a GPU's memory busy, or to share work evenly between cores
local COLUMNS_PER_UNIT <const> = 1024 -- on a GPU
local LEAST_COLUMN_SPAN <const> = 32
local LEAST_CPU_SPAN <const> = 1 << 16 -- repays waking a thread
local STRIP_BYTES <const> = 4096

--- Each use has a kernel of its own, since a kernel is quickest to launch as it was launched last.
---@param is_checked boolean
---@return table<string, table<string, moonkern.lua_kernel>>
local function make_kernels(is_checked)
  local kernels = {}
  for name, body in pairs(functions) do
    kernels[name] = {}
    for _, use in ipairs { "whole", "totals", "seeded" } do
      kernels[name][use] = mk.kernel(vouch(body), { name = "scan_" .. name, checked = is_checked })
    end
  end
  return kernels
end

local unchecked, checked = make_kernels(false), make_kernels(true)

--- Completes a plan, whose rows and columns are given, with how they are shared out.
---@param plan moonkern.scan_plan
---@param rows integer
---@param span integer part of a row, or whole ones
---@return integer spans
local function cut(plan, rows, span)
  plan.span, plan.pieces, plan.stretch = span, divide_up(plan.length, span), max(span, plan.length)
  return divide_up(rows * plan.length, plan.stretch) * plan.pieces
end

--- This and the next complete a plan, and give a kernel's name and its space.
local function plan_for_cpu(info, plan, rows, element_size)
  local length, cores, width = plan.length, info.compute_units, max(STRIP_BYTES // element_size, 1)
  local strips, least = divide_up(plan.inner, width), max(LEAST_CPU_SPAN // min(plan.inner, width), 2)
  local span = max(divide_up(rows * strips * length, cores * GROUPS_PER_UNIT), least)
  -- Cutting a row costs a second reading, so it waits until cores would be idle.
  if length <= 2 * least or rows * strips >= cores then
    span = plan.inner == 1 and max(span // length, 1) * length or length
  end
  if plan.inner == 1 then return "spans", axis.groups(cut(plan, rows, span), 1) end
  local items = cut(plan, rows, min(span, length)) * strips
  plan.each = width
  return "strips", { global_size = items, local_size = items > 64 * cores and 16 or 1 }
end

local function plan_for_gpu(info, plan, rows, element_size)
  local length, inner, span = plan.length, plan.inner, plan.length
  local each = max(min(RUN_BYTES // element_size, LONGEST_RUN) - 1, 0) | 1
  local group = GROUP
  while group > info.largest_group or group * (each + 2) * element_size > min(info.local_memory, 32768) do
    group = group // 2
  end
  if inner > group // 4 then
    local wanted = info.compute_units * COLUMNS_PER_UNIT
    if rows * inner < wanted // 4 and length > 4 * LEAST_COLUMN_SPAN then
      span = max(divide_up(length, divide_up(wanted, rows * inner)), LEAST_COLUMN_SPAN)
    end
    plan.each = each + 1 >> 1
    return "columns", cut(plan, rows, span) * inner
  end
  local tile = group // inner * each
  if length <= tile then
    span = tile // length * length
  elseif length > 4 * tile and rows < info.compute_units * GROUPS_PER_UNIT then
    span = rows * length > 2048 * tile and 2 * tile or tile
  end
  plan.group, plan.each, plan.has_columns = group, each, inner > 1
  return "tiles", axis.groups(cut(plan, rows, span), group)
end

--- Scans along the middle of three dimensions. `x` and `out` are flat.
---@param operation moonkern.scan_operation
---@param x moonkern.array
---@param out moonkern.array
---@param outer integer
---@param length integer
---@param inner integer
---@param is_exclusive boolean
local function run(operation, x, out, outer, length, inner, is_exclusive)
  local device = x:device()
  local info = axis.info(device)
  local plan = { length = length, inner = inner, shift = is_exclusive and 1 or 0, span = 0, pieces = 0 }
  local name, space = (info.is_cpu and plan_for_cpu or plan_for_gpu)(info, plan, outer, element.of(operation.type).size)
  local kernel = (operation.initials and checked or unchecked)[name]
  if plan.pieces == 1 then return kernel.whole:launch(space, operation, plan, x, out, nil) end
  if info.has_warps and inner == 1 and operation.is_simple then return scan_once(operation, x, out, outer, length) end
  local totals <close> = mk.empty(outer * plan.pieces * inner, operation.type, device)
  local seeds <close> = mk.empty(#totals, operation.type, device)
  kernel.totals:launch(space, operation, plan, x, nil, totals)
  run(operation, totals, seeds, outer, plan.pieces, inner, true)
  kernel.seeded:launch(space, operation, plan, x, out, seeds)
end

---@param operation moonkern.scan_operation
---@param result_type moonkern.type
---@param x moonkern.array
---@param dimension any
---@param is_exclusive boolean
---@return moonkern.array
local function scan_array(operation, result_type, x, dimension, is_exclusive)
  local shape = dimension == nil and { x:size() } or x:shape()
  dimension = dimension == nil and 1 or arguments.dimension(dimension, #shape)
  local out <close> = mk.empty(x:size(), result_type, x:device())
  if #out > 0 then
    local flat <close> = axis.flatten(x)
    local outer, inner = axis.around(shape, dimension)
    run(operation, flat, out, outer, shape[dimension], inner, is_exclusive)
  end
  return out:reshape(shape)
end

--- Makes a function that keeps a sum's rounding error finite. The error of an infinite sum is NaN, which must not
--- spread to it; a clamp gives its first argument for that.
---@param layout moonkern.element
---@return fun(lost: any): any
local function finite_part(layout)
  local largest = (layout.element or layout).size == 8 and 0x1p968 or 0x1p100
  local function real(lost) return mk.clamp(-largest, lost, largest) end
  if layout.kind ~= "complex" then return real end
  return function(lost) return mk.complex(real(lost.re), real(lost.im)) end
end

local function add(a, b) return a + b end
local function multiply(a, b) return a * b end

--- Makes cumsum or cumprod.
---@param name string
---@param combine function
---@param neutral integer
---@return fun(x: moonkern.array, dimension?: integer): moonkern.array
local function cumulative(name, combine, neutral)
  local operations, result_types, what = {}, {}, name .. "'s first argument"
  local function prepare(type)
    local layout = element.of(type)
    if layout.kind == "struct" then fail("%s: expected numbers, got an array of structs; use mk.scan", name) end
    local lane = layout.kind == "vector" and layout.element or layout
    local lanes = layout.kind == "vector" and "x" .. layout.length or ""
    local operation = { type = type, combine = combine, initial = neutral, is_simple = layout.length == 0 }
    if lane.kind == "integer" or lane.kind == "bool" then
      operation.type = ((lane.signed or lane.kind == "bool") and "int64" or "uint64") .. lanes
      return operation, operation.type
    end
    if lane.name == "float16" then operation.type = "float32" .. lanes end
    if combine == add then
      operation.initial, operation.finite_part = -0.0, finite_part(layout)
    end
    return operation, type
  end
  return function(x, dimension)
    arguments.array(x, what)
    local type = x:dtype()
    if not operations[type] then
      operations[type], result_types[type] = prepare(type)
    end
    return scan_array(operations[type], result_types[type], x, dimension, false)
  end
end

--- A value as an array of that type would hold it. Unlike a cast, this refuses a float for an integer.
local function stored(value, type)
  local cell = mk.private(type, 1)
  cell[1] = value
  return cast(cell[1], type)
end

---@param combine fun(a: any, b: any): any
---@param initial moonkern.element_value
---@param x moonkern.array
---@param dimension? integer|{ exclusive: boolean? }
---@param options? { exclusive: boolean? }
---@return moonkern.array
local function scan(combine, initial, x, dimension, options)
  if type(combine) ~= "function" then fail("scan: expected a function, got %s", host.describe(combine)) end
  arguments.array(x, "scan's third argument")
  local along, is_exclusive = axis.check_flag("scan", "exclusive", dimension, options)
  local type = x:dtype()
  local initials <close> = mk.full(1, initial, type, x:device())
  local operation = { type = type, initials = initials }
  function operation.combine(a, b) return stored(combine(cast(a, type), cast(b, type)), type) end
  return scan_array(operation, type, x, along, is_exclusive)
end

return { cumsum = cumulative("cumsum", add, 0), cumprod = cumulative("cumprod", multiply, 1), scan = scan }
