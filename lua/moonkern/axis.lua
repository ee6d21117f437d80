--- What scans, sorts and selections share: reading options, and seeing an array as rows along one dimension.
local element = require "moonkern.element"
local host = require "moonkern.core.host"

local describe, fail, is_contiguous = host.describe, element.fail, host.is_contiguous

local axis = {}

--- Reads `[dimension] [, { key = flag }]`.
---@param name string
---@param key string the only option
---@param dimension any
---@param options any
---@return any dimension unchecked
---@return boolean flag
function axis.check_flag(name, key, dimension, options)
  if options == nil and type(dimension) == "table" and dimension[1] == nil then
    dimension, options = nil, dimension
  end
  if options == nil then return dimension, false end
  if type(options) ~= "table" then fail("%s: the options must be a table, got %s", name, describe(options)) end
  for given, flag in pairs(options) do
    if given ~= key then fail("%s: the options have the unknown key '%s' (expected %s)", name, given, key) end
    if type(flag) ~= "boolean" then
      fail("%s: the option '%s' must be true or false, got %s", name, key, describe(flag))
    end
  end
  return dimension, options[key] or false
end

--- The products of the sizes before a dimension and after it.
---@param shape integer[]
---@param dimension integer
---@return integer outer
---@return integer inner
function axis.around(shape, dimension)
  local outer, inner = 1, 1
  for d = 1, dimension - 1 do
    outer = outer * shape[d]
  end
  for d = dimension + 1, #shape do
    inner = inner * shape[d]
  end
  return outer, inner
end

--- The elements row by row with no gaps, in one dimension: a view if there is one, else a copy. The caller closes it.
---@param x moonkern.array
---@return moonkern.array
function axis.flatten(x)
  if is_contiguous(x) then return x:reshape(x:size()) end
  local copy <close> = x:copy()
  return copy:reshape(copy:size())
end

--- Gives a function that flattens arrays like this one, but gives false for one that is flat already.
---@param model moonkern.array
---@return fun(x: moonkern.array): moonkern.array|false
function axis.flattener(model)
  if #model:shape() > 1 then return axis.flatten end
  return function(x) return not is_contiguous(x) and x:copy() end
end

local known = {} ---@type table<moonkern.device, moonkern.device_info>

--- `device:info()`, kept. The specs change it, and forget all plans, to run a GPU's kernels on a CPU.
---@param device moonkern.device
---@return moonkern.device_info
function axis.info(device)
  known[device] = known[device] or device:info()
  return known[device]
end

---@param value integer
---@param by integer
---@return integer
function axis.divide_up(value, by) return (value + by - 1) // by end

--- The space of `groups` groups of `size` work-items.
---@param groups integer
---@param size integer
---@return table
function axis.groups(groups, size) return { global_size = groups * size, local_size = size } end

return axis
