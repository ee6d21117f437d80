--- Finds the arrays of which every work-item writes the element at its own ids, so that none need be copied in.
local A = require("moonkern.core").ast
local core = require "moonkern.core.export" ---@type moonkern.core.export

--- The dimension and the constant, if the value is a global id plus one.
---@param node moonkern.node
---@param values table<moonkern.node, moonkern.node> of the variables that never change
---@return integer?, integer?
local function as_id(node, values)
  local kind, children = A.kind(node), A.children(node)
  if kind == "get_global_id" then
    return A.value(node), --[[@as integer]]
      0
  end
  if values[node] then return as_id(values[node], values) end
  if A.type(node) ~= "int64" and A.type(node) ~= "int32" then return end
  if kind == "cast" then return as_id(children[1], values) end
  if kind ~= "add" or A.kind(children[2]) ~= "constant" then return end
  local dimension, shift = as_id(children[1], values)
  return dimension, shift and shift + A.value(children[2])
end

--- The place's array, and the id that each of its subscripts is; nothing unless they are all different ids.
---@param place moonkern.node
---@param values table<moonkern.node, moonkern.node>
---@return moonkern.node?, integer[]?
local function subscripts_of(place, values)
  local dimensions, is_used = {}, {}
  while A.kind(place) == "index" do
    local base, subscript = table.unpack(A.children(place))
    local dimension, shift = as_id(subscript, values)
    if not dimension or shift ~= core.attribute(place) or is_used[dimension] then return end
    table.insert(dimensions, 1, dimension)
    place, is_used[dimension] = base, true
  end
  return place, dimensions
end

--- For each such array of a normalised body, the id along each of its dimensions.
---@param body moonkern.node
---@return table<moonkern.node, integer[]>
return function(body)
  local changes, values, covered = {}, {}, {}
  for _, node in ipairs(A.nodes(body)) do
    local kind = A.kind(node)
    if kind == "verbatim" then return covered end
    if kind == "assign" or kind == "address" then changes[A.children(node)[1]] = true end
  end
  for _, statement in ipairs(A.children(body)) do
    local kind, target, value = A.kind(statement), table.unpack(A.children(statement))
    if #A.find(statement, "ret") > 0 then break end
    if kind == "declare" and not changes[target] then values[target] = value end
    if kind == "assign" then
      local array, dimensions = subscripts_of(target, values)
      if array and dimensions and #dimensions == core.layout(array).rank and not changes[array] then
        covered[array] = dimensions
      end
    end
  end
  return covered
end
