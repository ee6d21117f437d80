--- Running sums, products and general scans. Rows that are too few to fill the device are cut into pieces: one launch
--- takes each piece's total, those are scanned in the same way, and a last launch scans each piece from its result.
--- On NVIDIA's GPUs, sums and products of real numbers avoid that second reading.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local element = require "moonkern.element"
local functions = require "moonkern.scan_kernels"
local host = require "moonkern.core.host"
local mk = require "moonkern"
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
      kernels[name][use] = mk.kernel(host.vouch(body), { name = "scan_" .. name, checked = is_checked })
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

--- For a scan along the middle of three dimensions, of flat arrays. Later operations must be like this one.
---@param model moonkern.scan_operation
---@param device moonkern.device
---@param outer integer
---@param length integer
---@param inner integer
---@param is_exclusive boolean
---@return fun(operation: moonkern.scan_operation, x: moonkern.array, out: moonkern.array)
local function plan_launches(model, device, outer, length, inner, is_exclusive)
  local info, type = axis.info(device), model.type
  local plan = { length = length, inner = inner, shift = is_exclusive and 1 or 0, span = 0, pieces = 0 }
  local name, space = (info.is_cpu and plan_for_cpu or plan_for_gpu)(info, plan, outer, element.of(type).size)
  local kernel = (model.initial and unchecked or checked)[name]
  if plan.pieces == 1 then
    return function(operation, x, out) kernel.whole:launch(space, operation, plan, x, out, nil) end
  end
  if info.has_warps and inner == 1 and model.is_simple then
    return function(operation, x, out) scan_once(operation, x, out, outer, length) end
  end
  local scan_totals = plan_launches(model, device, outer, plan.pieces, inner, true)
  return function(operation, x, out)
    local totals <close> = mk.empty(outer * plan.pieces * inner, type, device)
    local seeds <close> = mk.empty(#totals, type, device)
    kernel.totals:launch(space, operation, plan, x, nil, totals)
    scan_totals(operation, totals, seeds)
    kernel.seeded:launch(space, operation, plan, x, out, seeds)
  end
end

--- For arrays like `model`.
---@param model_operation moonkern.scan_operation
---@param result_type moonkern.type
---@param model moonkern.array
---@param dimension any
---@param is_exclusive boolean
---@return fun(operation: moonkern.scan_operation, x: moonkern.array): moonkern.array
local function plan_scan(model_operation, result_type, model, dimension, is_exclusive)
  local device, count, flatten = model:device(), model:size(), axis.flattener(model)
  local shape = dimension == nil and { count } or model:shape()
  dimension = dimension == nil and 1 or arguments.dimension(dimension, #shape)
  local outer, inner = axis.around(shape, dimension)
  local launch = count > 0 and plan_launches(model_operation, device, outer, shape[dimension], inner, is_exclusive)
  return function(operation, x)
    local out = mk.empty(shape, result_type, device)
    if not launch then return out end
    local flat <close> = flatten(x)
    local flat_out <close> = shape[2] and out:reshape(count)
    launch(operation, flat or x, flat_out or out)
    return out
  end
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
  return host.planned(function(model, dimension)
    arguments.array(model, what)
    local type = model:dtype()
    if not operations[type] then
      operations[type], result_types[type] = prepare(type)
    end
    local operation = operations[type]
    local run = plan_scan(operation, result_types[type], model, dimension, false)
    return function(x) return run(operation, x) end
  end)
end

--- A value as an array of that type would hold it. Unlike a cast, this refuses a float for an integer.
local function stored(value, type)
  local cell = mk.private(type, 1)
  cell[1] = value
  return cast(cell[1], type)
end

local scan = host.planned(function(model_combine, _, model, dimension, options)
  if type(model_combine) ~= "function" then fail("scan: expected a function, got %s", host.describe(model_combine)) end
  arguments.array(model, "scan's third argument")
  local type, device = model:dtype(), model:device()
  local run = plan_scan({ type = type }, type, model, axis.check_flag("scan", "exclusive", dimension, options))
  return function(combine, initial, x)
    local initials <close> = mk.full(1, initial, type, device)
    local function combine_stored(a, b) return stored(combine(cast(a, type), cast(b, type)), type) end
    return run({ type = type, initials = initials, combine = combine_stored }, x)
  end
end, { 1, 2 })

return { cumsum = cumulative("cumsum", add, 0), cumprod = cumulative("cumprod", multiply, 1), scan = scan }
