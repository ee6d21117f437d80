--- Stable sorts along any dimension. The lines to be sorted are laid out as rows, and go to the kernels that suit the
--- device and their length.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local merge = require "moonkern.sort_merge"
local mk = require "moonkern"
local parts = require "moonkern.sort_parts"
local radix = require "moonkern.sort_radix"
local sort_on_cpu = require "moonkern.sort_cpu"

local key_of = draft.cached(parts.key)

--- A view with one dimension and the last exchanged.
---@param x moonkern.array
---@param dimension integer
---@param rank integer
---@return moonkern.array
local function exchanged(x, dimension, rank)
  local order = {}
  for d = 1, rank do
    order[d] = d
  end
  order[dimension], order[rank] = rank, dimension
  return x:transpose(table.unpack(order))
end

--- Along the last dimension.
---@param x moonkern.array
---@param gives_indices boolean
---@param is_descending boolean
---@return moonkern.array
local function sort_rows(x, gives_indices, is_descending)
  local shape, key, device = x:shape(), key_of(x:dtype()), x:device()
  local out <close> = mk.empty(x:size(), gives_indices and "int64" or key.type, device)
  if #out == 0 then return out:reshape(shape) end
  local flat <close> = axis.flatten(x)
  local job = {
    key = key,
    info = axis.info(device),
    x = flat,
    out = out,
    rows = #out // shape[#shape],
    length = shape[#shape],
    flip = key.flips[is_descending],
    gives_indices = gives_indices,
  }
  if job.info.is_cpu then
    sort_on_cpu(job)
  elseif job.info.has_warps and job.length > merge.largest_tile(job) then
    radix.sort(job)
  else
    merge.sort(job)
  end
  return out:reshape(shape)
end

--- Makes sort or argsort.
---@param name string
---@param gives_indices boolean
---@return fun(x: moonkern.array, dimension?: integer|table, options?: { descending: boolean? }): moonkern.array
local function sorter(name, gives_indices)
  local what = name .. "'s first argument"
  return function(x, dimension, options)
    local rank = #arguments.array(x, what)
    local layout = element.of(x:dtype())
    if layout.kind == "vector" or layout.kind == "struct" then
      element.fail("%s: elements of type %s have no order", name, layout.name)
    end
    local given, is_descending = axis.check_flag(name, "descending", dimension, options)
    local along = given == nil and rank or arguments.dimension(given, rank)
    if along == rank then return sort_rows(x, gives_indices, is_descending) end
    local lines <close> = exchanged(x, along, rank)
    local sorted <close> = sort_rows(lines, gives_indices, is_descending)
    local restored <close> = exchanged(sorted, along, rank)
    return restored:copy()
  end
end

return { sort = sorter("sort", false), argsort = sorter("argsort", true) }
