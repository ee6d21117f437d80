--- Shorthand for library kernels that are built as trees. A body is a list of statements that grows.
local mk = require "moonkern"
local vouch = require("moonkern.core.host").vouch

local A = mk.ast

local draft = {}

--- Adds the declaration of a variable to a list of statements, and returns the variable.
---@param body table
---@param name string
---@param value moonkern.node
---@return moonkern.node
function draft.let(body, name, value)
  local symbol = A.symbol(name, A.type(value))
  body[#body + 1] = A.declare(symbol, value)
  return symbol
end

--- The same for a variable that starts zero, or undefined in local memory.
---@param body table
---@param name string
---@param type string a format for the remaining arguments
---@param ... any
---@return moonkern.node
function draft.declare(body, name, type, ...)
  local symbol = A.symbol(name, type:format(...))
  body[#body + 1] = A.declare(symbol)
  return symbol
end

---@param body table
---@param ... any statements
function draft.add(body, ...) body[#body + 1] = { ... } end

--- A counted loop, whose body is what `fill(counter, body)` adds, and then what it returns.
---@param name string
---@param type string
---@param bounds moonkern.operand[] first, limit and perhaps a step
---@param fill fun(counter: moonkern.node, body: table): any
---@return moonkern.node
function draft.loop(name, type, bounds, fill)
  local counter, body = A.symbol(name, type), {}
  local last = fill(counter, body)
  body[#body + 1] = last
  return A.for_range(counter, bounds[1], bounds[2], bounds[3] or 1, body)
end

--- A loop from 0 that is written out, so that arrays which it indexes stay in registers.
---@param count integer
---@param fill fun(counter: moonkern.node, body: table): any
---@return moonkern.node
function draft.unrolled(count, fill) return A.unroll(draft.loop("k", "int32", { 0, count }, fill)) end

---@param body table
---@param ... any as for `loop`
function draft.add_loop(body, ...) draft.add(body, draft.loop(...)) end

---@param body table
---@param ... any as for `unrolled`
function draft.add_unrolled(body, ...) draft.add(body, draft.unrolled(...)) end

--- Symbols from a text such as "x: const float32*, length: int64", as a list that also has them by name.
---@param format string
---@param ... any
---@return table
function draft.parameters(format, ...)
  local list = {}
  for name, type in format:format(...):gmatch("([%w_]+): ([^,]+)") do
    list[name] = A.symbol(name, type)
    list[#list + 1] = list[name]
  end
  return list
end

---@param name string
---@param parameters table
---@param body table
---@return moonkern.ast_kernel
function draft.kernel(name, parameters, body)
  return vouch(A.kernel(name, table.move(parameters, 1, #parameters, 1, {}), body, { checked = false }))
end

--- Keeps what `make(...)` returns.
---@param make function
---@return function
function draft.cached(make)
  local made = {}
  return function(...)
    local level = made
    for k = 1, select("#", ...) do
      local argument = select(k, ...) or false
      level[argument] = level[argument] or {}
      level = level[argument]
    end
    level.result = level.result or make(...)
    return level.result
  end
end

return draft
