--- Argument checks and shape arithmetic for the array functions that are written in Lua.
local mk = require "moonkern.core"

local host = require "moonkern.core.host"

local arguments = { MAX_RANK = 8 }

arguments.fail = require("moonkern.element").fail

---@param value any
---@param what string
---@return integer[] shape
function arguments.array(value, what)
  if not mk.is_array(value) then arguments.fail("%s must be an array, got %s", what, host.describe(value)) end
  return value:shape()
end

---@param value any
---@param what string
---@return integer
function arguments.integer(value, what)
  local integer = type(value) == "number" and math.tointeger(value)
  if not integer then arguments.fail("%s must be an integer, got %s", what, host.describe(value)) end
  return integer --[[@as integer]]
end

--- The first by default.
---@param value any
---@param rank integer
---@return integer
function arguments.dimension(value, rank)
  local dimension = value == nil and 1 or arguments.integer(value, "a dimension")
  if dimension < 1 or dimension > rank then arguments.fail("the dimension %d is outside 1..%d", dimension, rank) end
  return dimension
end

--- "2x3"
---@param shape integer[]
function arguments.spell(shape) return table.concat(shape, "x") end

--- A shape with sizes of 1 in front, up to the rank.
---@param shape integer[]
---@param rank integer
---@return integer[]
function arguments.widen(shape, rank)
  local wide = {}
  for d = 1, rank do
    wide[d] = shape[d - rank + #shape] or 1
  end
  return wide
end

--- A shape with the given sizes in place of its dimensions `first` to `last`.
---@param shape integer[]
---@param first integer
---@param last integer
---@param sizes integer[]
---@return integer[]
function arguments.splice(shape, first, last, sizes)
  local result = table.move(shape, 1, first - 1, 1, {})
  table.move(sizes, 1, #sizes, first, result)
  return table.move(shape, last + 1, #shape, first + #sizes, result)
end

--- The key that takes a slice of one dimension, and the whole of the others.
---@param dimension integer
---@param slice integer|integer[]
---@return table
function arguments.key_along(dimension, slice)
  local key = {}
  for d = 1, dimension do
    key[d] = d == dimension and slice or {}
  end
  return key
end

---@class moonkern.temporaries
---@overload fun(array: moonkern.array): moonkern.array

local closes_all = {
  __call = function(held, array)
    held[#held + 1] = array
    return array
  end,
  __close = function(held)
    for _, array in ipairs(held) do
      array:close()
    end
  end,
}

--- For a `<close>` variable: calling it on an array returns that array, and closes it at the end of the scope.
---@return moonkern.temporaries
function arguments.temporaries() return setmetatable({}, closes_all) end

return arguments
