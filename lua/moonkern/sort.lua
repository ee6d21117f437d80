--- Stable sorts along any dimension. The lines to be sorted are laid out as rows, and go to the kernels that suit the
--- device and their length.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local counting = require "moonkern.sort_count"
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local merge = require "moonkern.sort_merge"
local mk = require "moonkern"
local parts = require "moonkern.sort_parts"
local radix = require "moonkern.sort_radix"
local plan_for_cpu = require "moonkern.sort_cpu"

local key_of = draft.cached(parts.key)

---@class moonkern.sort_request
---@field key moonkern.sort_key
---@field device moonkern.device
---@field gives_indices boolean
---@field is_descending boolean

---@param job moonkern.sort_job
---@return moonkern.sorter
local function plan_kernels(job)
  if job.info.is_cpu then return (counting.suits(job) and counting.plan or plan_for_cpu)(job) end
  return (job.info.has_warps and job.length > merge.largest_tile(job) and radix or merge).plan(job)
end

--- Along the last dimension.
---@param request moonkern.sort_request
---@param shape integer[]
---@return fun(x: moonkern.array): moonkern.array
local function plan_rows(request, shape)
  local key, device, length, rows = request.key, request.device, shape[#shape], axis.around(shape, #shape)
  local type = request.gives_indices and "int64" or key.type
  if rows * length == 0 then
    return function() return mk.empty(shape, type, device) end
  end
  local sort = plan_kernels {
    key = key,
    info = axis.info(device),
    device = device,
    rows = rows,
    length = length,
    flip = key.flips[request.is_descending],
    gives_indices = request.gives_indices,
  }
  return function(x)
    local copy <close> = not host.is_contiguous(x) and x:copy() or nil
    local out = mk.empty(shape, type, device)
    sort(copy or x, out)
    return out
  end
end

---@param request moonkern.sort_request
---@param shape integer[]
---@param along integer
---@return fun(x: moonkern.array): moonkern.array
local function plan(request, shape, along)
  local rank = #shape
  if along == rank then return plan_rows(request, shape) end
  local order, turned = table.move({ 1, 2, 3, 4, 5, 6, 7, 8 }, 1, rank, 1, {}), table.move(shape, 1, rank, 1, {})
  order[along], order[rank], turned[along], turned[rank] = rank, along, shape[rank], shape[along]
  local sort_rows = plan_rows(request, turned)
  return function(x)
    local lines <close> = x:transpose(table.unpack(order))
    local sorted <close> = sort_rows(lines)
    local restored <close> = sorted:transpose(table.unpack(order))
    return restored:copy()
  end
end

--- Makes sort or argsort.
---@param name string
---@param gives_indices boolean
---@return fun(x: moonkern.array, dimension?: integer|table, options?: { descending: boolean? }): moonkern.array
local function sorter(name, gives_indices)
  local what = name .. "'s first argument"
  return host.planned(function(model, dimension, options)
    local shape, layout = arguments.array(model, what), element.of(model:dtype())
    if layout.kind == "vector" or layout.kind == "struct" then
      element.fail("%s: elements of type %s have no order", name, layout.name)
    end
    local given, is_descending = axis.check_flag(name, "descending", dimension, options)
    local key, device = key_of(model:dtype()), model:device()
    local request = { key = key, device = device, gives_indices = gives_indices, is_descending = is_descending }
    return plan(request, shape, given == nil and #shape or arguments.dimension(given, #shape))
  end)
end

return { sort = sorter("sort", false), argsort = sorter("argsort", true), plan = plan }
