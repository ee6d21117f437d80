--- Nodes for the names, calls and types of C libraries: a driver's, or the one in csrc/export/library.
local A = require("moonkern.core").ast
local core = require "moonkern.core.export" ---@type moonkern.core.export

local F = {}

for name in
  ("char int size_t cl_int dim3 mk_address mk_handle mk_interval mk_launch mk_memory mk_view mk_wide"):gmatch("%S+")
do
  core.define_type(name)
end

---@param type moonkern.type
---@param name string
---@return moonkern.node
function F.name(type, name) return core.foreign("name", type, name) end

---@param type moonkern.type
---@param whole moonkern.node
---@param name string
---@return moonkern.node
function F.member(type, whole, name) return core.foreign("member", type, name, { whole }) end

--- A call that stays where it is written.
---@param type moonkern.type
---@param name string
---@param ... moonkern.operand
---@return moonkern.node
function F.query(type, name, ...) return core.foreign("query", type, name, { ... }) end

---@param type moonkern.type
---@param spelling string of the type in C
---@param value moonkern.operand
---@return moonkern.node
function F.cast(type, spelling, value) return core.foreign("cast", type, "(" .. spelling .. ")", { value }) end

--- A call with an effect.
---@param type moonkern.type
---@param name string
---@param ... moonkern.operand
---@return moonkern.node
function F.action(type, name, ...) return core.foreign("action", type, name, { ... }) end

--- Calls a function of the export's own, and returns its status unless that is 0.
---@param name string
---@param ... moonkern.operand
---@return moonkern.node
function F.try(name, ...) return F.action("void", "MK_TRY", F.query("int", name, ...)) end

--- The same for a driver's function, whose failure gets a message.
---@param name string
---@param ... moonkern.operand
---@return moonkern.node
function F.check(name, ...) return F.action("void", "MK_CHECK", F.query("int", name, ...)) end

---@param text string
---@return moonkern.node
function F.string(text) return core.foreign("string", "mk_address", text) end

--- Strings that the file defines once, in a list that ends with NULL.
---@param name string
---@param texts string[]
---@return moonkern.node
function F.list(name, texts)
  local strings = {}
  for i, text in ipairs(texts) do
    strings[i] = F.string(text)
  end
  return core.foreign("list", "mk_address", name, strings)
end

local LONGEST_MESSAGE = 900

--- A message that starts with a place, without the folders of the machine that made it.
---@param text string
---@param line? integer
---@param file? string
---@return string
function F.message(text, line, file)
  return ((file and ("%s:%d: "):format(file:match("[^/]*$"), line) or "") .. text):sub(1, LONGEST_MESSAGE)
end

---@param name? string
---@param origin integer
---@return string
function F.out_of_range(name, origin)
  return ("a subscript of '%s', counted from %d, is out of range"):format(name or "an array", origin)
end

--- Integer arithmetic that is known not to overflow.
---@param node moonkern.node
---@return moonkern.node
function F.exact(node) return core.with_attribute(node, 1) end

--- The product of the extents from `first` on.
---@param extents moonkern.node[]
---@param first? integer
---@return moonkern.node
function F.product(extents, first)
  local product = extents[first or 1] or A.constant(1, "int64")
  for i = (first or 1) + 1, #extents do
    product = F.exact(product * extents[i])
  end
  return product
end

--- The value as a variable, whose declaration joins `statements` unless it is one already.
---@param statements moonkern.body[]
---@param name string
---@param value moonkern.node
---@return moonkern.node
function F.variable(statements, name, value)
  if A.kind(value) == "symbol" then return value end
  local variable = A.symbol(name, A.type(value))
  statements[#statements + 1] = A.declare(variable, value)
  return variable
end

--- A C array of the values, declared in `statements`; NULL for none.
---@param statements moonkern.body[]
---@param name string
---@param values moonkern.node[]
---@return moonkern.node
function F.array(statements, name, values)
  if #values == 0 then return F.NULL end
  return F.variable(statements, name, A.constant(values, ("%s[%d]"):format(A.type(values[1]), #values)))
end

--- A name for each of `count` dimensions, numbered if there are several.
---@param stem string
---@param count integer
---@return moonkern.node[]
function F.sizes(stem, count)
  local symbols = {}
  for i = 1, count do
    symbols[i] = A.symbol(count > 1 and stem .. i or stem, "int64")
  end
  return symbols
end

---@generic T
---@param list T[]
---@param more T[]
---@return T[]
function F.extend(list, more) return table.move(more, 1, #more, #list + 1, list) end

---@param format string
---@param ... any
function F.refuse(format, ...) core.refuse(format:format(...)) end

F.NULL, F.QUEUE = F.name("mk_address", "NULL"), F.name("mk_handle", "mk_queue")

return F
