--- Lowers a host function to plain C: arrays become views of the library's buffers, launches become calls of their
--- launchers, and each check a status that is returned.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"
local add_launcher = require "moonkern.export.launcher"
local core = require "moonkern.core.export" ---@type moonkern.core.export

local ROUNDS, RANK_MASK, UNSET, UNCHECKED = 4, 3, 2, 2 -- attributes: see csrc/ast/ops.h
local DIVISIONS = { idiv = "division", quot = "division", mod = "modulo", rem = "modulo" }

---@class moonkern.export.array
---@field view moonkern.node
---@field extents moonkern.node[]
---@field is_written? boolean
---@field has_table? boolean

---@class moonkern.export.host
---@field unit moonkern.export.unit
---@field arrays table<moonkern.node, moonkern.export.array>
---@field kernels table<moonkern.node, { survey: moonkern.export.survey, launchers: table<string, string> }>
---@field handles table<moonkern.node, moonkern.node>
---@field prologue moonkern.body[]
---@field result? moonkern.node
---@field is_in_call? boolean the node at hand is an operand of a driver's call
local Host = {}
Host.__index = Host

---@param condition moonkern.node
---@param status "MK_FAULT"|"MK_BAD_ARGUMENT"
---@param message string
---@return moonkern.node
local function require_that(condition, status, message)
  return F.try("mk_require", condition, F.name("int", status), F.string(message))
end

---@param statements moonkern.body[]
---@param value moonkern.node
---@return moonkern.node
local function after(statements, value) return #statements > 0 and A.comma(statements, value) or value end

--- The array that a row or an element lies in, or nil for anything else.
---@param node moonkern.node
---@return moonkern.export.array?
function Host:array_of(node)
  while A.kind(node) == "index" do
    node = A.children(node)[1]
  end
  return self.arrays[node]
end

--- Checks the subscripts of a row or an element. Returns its position among its like, and the extents that are left.
---@param node moonkern.node
---@param statements moonkern.body[]
---@return moonkern.node?, moonkern.node[]
function Host:locate(node, statements)
  if self.arrays[node] then return nil, self.arrays[node].extents end
  local base, subscript = table.unpack(A.children(node))
  local position, extents = self:locate(base, statements)
  local at, origin = F.variable(statements, "at", A.cast(self:lower(subscript), "int64")), core.attribute(node)
  local name = A.name(assert(self:array_of(node)).view)
  local message = F.string(F.message(F.out_of_range(name, origin), A.line(node)))
  statements[#statements + 1] = F.try("mk_check_index", at, origin, extents[1], message)
  if origin ~= 0 then at = F.exact(at - origin) end
  return position and F.exact(F.exact(position * extents[1]) + at) or at, { table.unpack(extents, 2) }
end

--- An array or a row as a view, and its extents.
---@param node moonkern.node
---@param statements moonkern.body[]
---@return moonkern.node, moonkern.node[]
function Host:view(node, statements)
  local position, extents = self:locate(node, statements)
  local whole, count = assert(self:array_of(node)).view, F.product(extents)
  return position and F.query("mk_view", "mk_part_of", whole, F.exact(position * count), count) or whole, extents
end

--- Reads an element, or with `value` writes it. Returns the statements, and the variable that holds it.
---@param place moonkern.node
---@param value? moonkern.node
---@return moonkern.body[], moonkern.node
function Host:access(place, value)
  local statements, array = {}, assert(self:array_of(place))
  local position, element = self:locate(place, statements), A.symbol("element", A.type(place))
  array.is_written = array.is_written or value ~= nil
  local size = core.layout(place).size
  return F.extend(statements, {
    value and A.declare(element, self:lower(value)) or A.declare(element),
    F.try(value and "mk_write" or "mk_read", array.view, position --[[@as moonkern.node]], A.address(element), size),
  }),
    element
end

---@param node moonkern.node
---@param children moonkern.node[]
---@return moonkern.node
function Host:launch(node, children)
  local kernel, attribute, statements = children[1], core.attribute(node), {}
  local rank, parameters = attribute & RANK_MASK, A.children(kernel)
  self.kernels[kernel] = self.kernels[kernel] or { survey = core.survey(kernel), launchers = {} }
  local known, arguments = self.kernels[kernel], {}
  local function add_sizes(part)
    local sizes, is_given = { table.unpack(children, 2 + part * rank, 1 + (part + 1) * rank) }, part == 0
    for i, size in ipairs(sizes) do
      sizes[i], is_given = self:lower(size), is_given or not A.equal(size, 0)
    end
    F.extend(arguments, is_given and sizes or {})
    return is_given
  end
  add_sizes(0)
  local manner = { rank = rank, round = attribute & ROUNDS ~= 0, has_rows = false }
  manner.has_local_size, manner.has_origin = add_sizes(1), add_sizes(2)
  for i = 1, #parameters - 1 do
    local argument, layout = children[1 + 3 * rank + i], core.layout(parameters[i])
    if layout.rank > 0 and not layout.is_local then
      local view, extents = self:view(argument, statements)
      local array = assert(self:array_of(argument))
      array.is_written = array.is_written or known.survey[i].is_written
      manner.has_rows = manner.has_rows or not self.arrays[argument]
      F.extend(F.extend(arguments, { view }), layout.is_pointer and { F.product(extents) } or extents)
    else
      arguments[#arguments + 1] = self:lower(argument)
    end
  end
  local key = ("%d %s %s %s"):format(attribute, manner.has_local_size, manner.has_origin, manner.has_rows)
  known.launchers[key] = known.launchers[key] or add_launcher(self.unit, kernel, known.survey, manner)
  return A.block({ statements, F.try(known.launchers[key], table.unpack(arguments)) })
end

---@param node moonkern.node
---@param children moonkern.node[]
---@return moonkern.body
function Host:temporary(node, children)
  local name, layout, statements =
    A.name(children[1]), --[[@as string]]
    core.layout(children[1]),
    {}
  local view, extents, contents =
    A.symbol(name, "mk_view"), F.sizes(name .. "_size", layout.rank), children[layout.rank + 2]
  for i, extent in ipairs(extents) do
    statements[i] = A.declare(extent, self:lower(children[i + 1]))
  end
  self.arrays[children[1]] = { view = view, extents = extents, has_table = contents ~= nil }
  self.prologue[#self.prologue + 1] = A.declare(view, F.query("mk_view", "mk_no_view"))
  local shape, is_zero = F.array(statements, name .. "_shape", extents), core.attribute(node) ~= UNSET
  local label = F.string(F.message(name))
  return {
    statements,
    F.try("mk_temporary", A.address(view), label, contents or F.NULL, is_zero, layout.size, layout.rank, shape),
  }
end

--- The variable that holds a kernel's handle, which is found before anything else runs.
---@param kernel moonkern.node
---@return moonkern.node
function Host:handle(kernel)
  if not self.handles[kernel] then
    local handle = A.symbol(A.name(kernel) --[[@as string]], "mk_handle")
    F.extend(
      self.prologue,
      { A.declare(handle), F.try("mk_find_kernel", self.unit:listing(kernel), A.address(handle)) }
    )
    self.handles[kernel] = handle
  end
  return self.handles[kernel]
end

--- Puts a variable in place of one of the children, and checks that it is not 0.
---@param node moonkern.node
---@param children moonkern.node[]
---@param index integer
---@param message string
---@return moonkern.body[]
local function refuse_zero(node, children, index, message)
  local statements = {}
  if A.kind(children[index]) == "constant" and A.value(children[index]) ~= 0 then return statements end
  children[index] = F.variable(statements, "amount", children[index])
  return F.extend(statements, { require_that(A.ne(children[index], 0), "MK_FAULT", F.message(message, A.line(node))) })
end

--- Raises for a call or a type of another dialect's.
---@param node moonkern.node
function Host:check_dialect(node)
  for _, name in ipairs({ A.kind(node) == "foreign" and A.name(node) or "", tostring(A.type(node)) }) do
    local owner = name:find("^cl[_%u]") and "opencl" or name:find("^cuda[_%u]") and "cuda"
    if owner and owner ~= self.unit.dialect then
      F.refuse('host code that uses A.%s is exported only as "%s"', owner, owner)
    end
  end
end

--- What stands for a node of the normalised body.
---@param node moonkern.node
---@return moonkern.node
function Host:lower(node)
  local kind, children = A.kind(node), A.children(node)
  if kind == "symbol" or kind == "foreign" then self:check_dialect(node) end
  if kind == "launch" then return self:launch(node, children) end
  if kind == "omp" or kind:find("^atomic") or (kind == "address" and self:array_of(children[1])) then
    F.refuse("%s", F.message(("host code cannot hold this '%s': put it in a kernel"):format(kind), A.line(node)))
  end
  if kind == "table" then return node end
  if kind == "foreign" and children[1] and A.kind(children[1]) == "kernel" then return self:handle(children[1]) end
  local array, statements = self:array_of(node), {}
  if array and core.layout(node).rank == 0 then return after(self:access(node)) end
  if array then
    array.is_written = array.is_written or not tostring(A.type(node)):find("^const")
    if not self.is_in_call then
      F.refuse("'%s' is a whole array: host code subscripts it, or passes it to a kernel", A.name(array.view))
    end
    return A.kind(node) == "symbol" and array.view or after(statements, (self:view(node, statements)))
  end
  if kind == "extent" then
    return after(statements, select(2, self:locate(children[1], statements))[A.value(node) + 1])
  end
  if kind == "assign" and self:array_of(children[1]) then return A.block((self:access(children[1], children[2]))) end
  if kind == "block" then
    for i, child in ipairs(children) do
      statements[i] = A.kind(child) == "temporary" and self:temporary(child, A.children(child)) or self:lower(child)
    end
    return A.block(statements)
  end
  for i, child in ipairs(children) do
    self.is_in_call = kind == "foreign"
    children[i] = self:lower(child)
  end
  if kind == "assert" then
    return require_that(children[1], "MK_FAULT", F.message(A.name(node) --[[@as string]], A.line(node)))
  end
  if kind == "ret" then return A.block({ children[1] and A.assign(self.result[0], children[1]) or {}, A.ret(0) }) end
  if kind == "for_range" then
    statements = refuse_zero(node, children, 4, "'for' step is zero")
    return A.block({ statements, A.with_children(node, children) })
  end
  if DIVISIONS[kind] and tostring(A.type(node)):find("^u?int%d+$") and core.attribute(node) ~= UNCHECKED then
    statements = refuse_zero(node, children, 2, ("integer %s by zero"):format(DIVISIONS[kind]))
  end
  return after(statements, A.with_children(node, children))
end

--- A number as C passes it, converted to the parameter's type.
---@param parameter moonkern.node
---@return moonkern.node
function Host:take_value(parameter)
  local name, layout, own =
    A.name(parameter), --[[@as string]]
    core.layout(parameter),
    tostring(A.type(parameter))
  local type = not layout.is_scalar and "const void*"
    or own:find("int") and "int64"
    or own:find("float") and "float64"
    or own
  if type == own then return parameter end
  local given = A.symbol(name, type)
  if not layout.is_scalar then
    F.extend(self.prologue, {
      core.with_attribute(A.declare(parameter), UNSET),
      F.try("mk_take_value", A.address(parameter), F.string(F.message(name)), given, layout.size),
    })
    return given
  end
  self.prologue[#self.prologue + 1] = A.declare(parameter, A.cast(given, own))
  if type == "int64" and own ~= "uint64" then
    local message = F.message(("'%s' must be a value of type %s"):format(name, own))
    self.prologue[#self.prologue + 1] = require_that(A.eq(parameter, given), "MK_BAD_ARGUMENT", message)
  end
  return given
end

--- Binds an array of the caller's. Returns its pointer, then its extents.
---@param parameter moonkern.node
---@param extents moonkern.node[]
---@param statements moonkern.body[]
---@return moonkern.node[]
function Host:take_array(parameter, extents, statements)
  local name, layout, array =
    A.name(parameter), --[[@as string]]
    core.layout(parameter),
    self.arrays[parameter]
  local pointer =
    A.symbol(name, ("%s%s*"):format(array.is_written and "" or "const ", layout.is_scalar and layout.element or "void"))
  local shape, label = F.array(statements, name .. "_shape", extents), F.string(F.message(name))
  F.extend(statements, {
    core.with_attribute(A.declare(array.view), UNSET),
    F.try("mk_bind", A.address(array.view), label, pointer, layout.size, layout.alignment, #extents, shape),
    array.extents ~= extents and A.declare(array.extents[1], F.product(extents)) or nil,
  })
  return F.extend({ pointer }, extents)
end

--- The function that does the work of one call, with the parameters that C passes.
---@param unit moonkern.export.unit
---@param func moonkern.node
---@param ranks table<moonkern.node, integer> how many extents a pointer comes with, if not one
---@return moonkern.node, table<moonkern.node, moonkern.export.array>
return function(unit, func, ranks)
  local self = setmetatable({ unit = unit, arrays = {}, kernels = {}, handles = {}, prologue = {} }, Host)
  local own, given_extents, parameters, bindings = A.children(func), {}, {}, {}
  own[#own] = nil
  for _, parameter in ipairs(own) do
    local name, layout =
      A.name(parameter), --[[@as string]]
      core.layout(parameter)
    if layout.is_local then F.refuse("'%s' is local memory, which a C function cannot take", name) end
    local extents = F.sizes(name .. "_size", ranks[parameter] or layout.rank)
    local seen = #extents == layout.rank and extents or F.sizes(name .. "_count", 1)
    given_extents[parameter] = extents
    if layout.rank > 0 then self.arrays[parameter] = { view = A.symbol(name, "mk_view"), extents = seen } end
  end
  if A.type(func) ~= "void" then
    if not core.layout(func).is_scalar then
      F.refuse("'%s' runs on the host, so it returns a scalar or nothing", A.name(func))
    end
    self.result = A.symbol("result", A.type(func) .. "*")
    bindings[1] = require_that(F.cast("bool", "bool", self.result), "MK_BAD_ARGUMENT", "'result' is NULL")
  end
  local body = self:lower(core.normalize(func))
  for _, parameter in ipairs(own) do
    F.extend(
      parameters,
      self.arrays[parameter] and self:take_array(parameter, given_extents[parameter], bindings)
        or { self:take_value(parameter) }
    )
  end
  parameters[#parameters + 1] = self.result
  return A.func("run", parameters, "int32", { bindings, self.prologue, A.children(body), A.ret(0) }), self.arrays
end
