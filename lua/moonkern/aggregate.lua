--- Values of any element type, taken apart into scalars and put together from them.
local complex = require "moonkern.complex"
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local vector = require "moonkern.vector"

local aggregate = {}

--- One lane, field, complex part or item of a type.
---@param layout moonkern.element
---@param k integer
---@return moonkern.element type
---@return integer offset
---@return string|integer key
function aggregate.part(layout, k)
  local field = layout.kind == "struct" and layout.fields[k]
  if field then return field.type, field.offset, field.name end
  return layout.element, (k - 1) * layout.element.size, k
end

--- The value that a store would leave, sharing nothing with the one given. A number fills a vector, and a table gives
--- a struct's fields by name or by position.
---@param layout moonkern.element
---@param value any
---@return any
function aggregate.convert(layout, value)
  local kind = layout.kind
  if layout.length == 0 then return element.convert(layout, value) end
  if kind == "vector" and type(value) ~= "table" then return vector.new(layout, element.convert, value) end
  if kind == "complex" then value = { complex.split(value) } end
  if type(value) ~= "table" or kind ~= "struct" and #value ~= layout.length then
    local given = type(value) == "table" and not getmetatable(value) and ("a list of %d"):format(#value)
    element.fail("cannot store %s as %s", given or host.describe(value), layout.name)
  end
  local parts = {}
  for k = 1, layout.length do
    local part_type, _, key = aggregate.part(layout, k)
    local part = value[key]
    if part == nil then part = value[k] end
    if part == nil then element.fail("cannot store a table with no '%s' as %s", key, layout.name) end
    parts[key] = aggregate.convert(part_type, part)
  end
  if kind == "complex" then return complex.new(parts[1], parts[2]) end
  return kind == "vector" and vector.adopt(layout.element, parts) or parts
end

return aggregate
