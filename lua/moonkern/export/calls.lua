--- What the builders of OpenCL's and CUDA's calls share: their checks, and the transfers' ranges.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"
local core = require "moonkern.core.export" ---@type moonkern.core.export

local calls = {}

---@param value any
---@return boolean
local function is_node(value) return getmetatable(value) == "moonkern.node" end

---@param value any
---@return string
local function describe(value) return is_node(value) and tostring(A.type(value)) or type(value) end

--- Raises unless the value is a variable of that type.
---@param call string
---@param value any
---@param wanted string
---@return moonkern.node
function calls.handle(call, value, wanted)
  if not is_node(value) or A.type(value) ~= wanted or A.kind(value) ~= "symbol" then
    F.refuse("%s: expected a symbol of type %s, got a %s", call, wanted, describe(value))
  end
  return value
end

---@param call string
---@param value any
---@return moonkern.node
function calls.integer(call, value)
  if math.type(value) ~= "integer" and not (is_node(value) and tostring(A.type(value)):find("^u?int%d+$")) then
    F.refuse("%s: a size or an offset must be an integer, got a %s", call, describe(value))
  end
  return A.cast(value, "int64")
end

--- A size or a list of 1 to 3, as a list.
---@param call string
---@param value any
---@return moonkern.node[]
function calls.sizes(call, value)
  local sizes = {}
  for i, size in ipairs(type(value) == "table" and value or { value }) do
    sizes[i] = calls.integer(call, size)
  end
  if #sizes < 1 or #sizes > 3 then F.refuse("%s: expected 1 to 3 sizes, got %d", call, #sizes) end
  return sizes
end

--- Checks the options' keys, which are `keys` beside `wait` and `event`, and the events' type.
---@param call string
---@param options any
---@param keys string
---@param event_type string
---@return table
function calls.options(call, options, keys, event_type)
  options, keys = options == nil and {} or options, keys .. " wait event"
  if type(options) ~= "table" then F.refuse("%s: the options must be a table, got a %s", call, describe(options)) end
  for key in pairs(options) do
    if not (" " .. keys .. " "):find((" %s "):format(key), 1, true) then
      F.refuse("%s has no option '%s' (it takes %s)", call, key, (keys:gsub(" ", ", ")))
    end
  end
  if options.wait ~= nil then calls.events(call, options.wait, event_type) end
  if options.event ~= nil then calls.handle(call, options.event, event_type) end
  return options
end

---@param call string
---@param events any
---@param event_type string
---@return moonkern.node[]
function calls.events(call, events, event_type)
  if type(events) ~= "table" then F.refuse("%s: expected a list of events, got a %s", call, describe(events)) end
  for _, event in ipairs(events) do
    calls.handle(call, event, event_type)
  end
  return events
end

--- The driver's handle of a kernel, and its parameters.
---@param call string
---@param kernel any
---@return moonkern.node, moonkern.node[]
function calls.kernel(call, kernel)
  if getmetatable(kernel) ~= "moonkern.kernel" then
    F.refuse("%s: expected a kernel made by A.kernel, got a %s", call, describe(kernel))
  end
  local parameters = A.children(kernel)
  parameters[#parameters] = nil
  return core.foreign("kernel", "mk_handle", A.name(kernel) --[[@as string]], { kernel }), parameters
end

--- An argument as its parameter takes it: a buffer, a number of elements of local memory, or a value.
---@param call string
---@param parameter moonkern.node
---@param value any
---@param buffer_type string
---@param statements moonkern.body[]
---@return moonkern.node
function calls.argument(call, parameter, value, buffer_type, statements)
  local layout = core.layout(parameter)
  if layout.is_local then return calls.integer(call, value) end
  if layout.rank > 0 then return calls.handle(call, value, buffer_type) end
  local variable = A.symbol(A.name(parameter) --[[@as string]], A.type(parameter))
  statements[#statements + 1] = A.declare(variable, value)
  return variable
end

--- The host's side of a read or a write: its address and its size, and the offset in the buffer.
---@param call string
---@param array any
---@param options table
---@param statements moonkern.body[]
---@param is_written boolean
---@return moonkern.node, moonkern.node, moonkern.node
function calls.host_range(call, array, options, statements, is_written)
  local layout = is_node(array) and core.layout(array)
  if not layout or layout.rank == 0 then F.refuse("%s: expected an array or a row, got a %s", call, describe(array)) end
  ---@cast layout table
  if is_written and tostring(A.type(array)):find("^const") then F.refuse("%s: the array is const", call) end
  local extents = { A.constant(layout.size, "int64") }
  for i = 1, layout.rank do
    extents[i + 1] = A.extent(array, i - 1)
  end
  local from = calls.integer(call, options.host_offset or 0)
  local size = options.size or options.host_offset and F.product(extents) - from or F.product(extents)
  local bytes, offset = A.symbol("bytes", "mk_address"), calls.integer(call, options.offset or 0)
  size = F.variable(statements, "size", calls.integer(call, size))
  F.extend(statements, { A.declare(bytes), F.try("mk_host_bytes", array, from, size, A.address(bytes)) })
  return bytes, size, offset
end

--- Has a new buffer or event released when the call ends, however it ends.
---@param handle moonkern.node
---@param kind "buffer"|"event"
---@return moonkern.node
function calls.own(handle, kind) return F.try("mk_own", handle, F.name("mk_address", "mk_release_" .. kind)) end

--- A builder that releases a buffer or an event of these types.
---@param buffer_type string
---@param event_type string
---@return fun(handle: moonkern.node): moonkern.node
function calls.releaser(buffer_type, event_type)
  return function(handle)
    local is_event = is_node(handle) and A.type(handle) == event_type
    return F.try("mk_release", calls.handle("release", handle, is_event and event_type or buffer_type))
  end
end

---@return moonkern.node
function calls.finish() return F.try("mk_wait_for_device") end

return calls
