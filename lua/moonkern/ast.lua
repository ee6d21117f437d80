--- The parts of `mk.ast` that call back into Lua, or are shorthand for other builders.
local mk = require "moonkern.core"

local host_code = require "moonkern.core.host_code"
local make_runner = require "moonkern.runner"

---@class moonkern.ast
local A = mk.ast

--- Raises at the line that called the builder.
---@param value any
---@param message string
local function expect_function(value, message)
  if type(value) ~= "function" then error(("%s, got %s"):format(message, type(value)), 3) end
end

--- Calls `visit` on each distinct node, parents first. Returning `false` skips that node's children.
---@param root moonkern.node
---@param visit fun(node: moonkern.node): boolean?
function A.walk(root, visit)
  expect_function(visit, "walk takes a function")
  local pending, seen = { root }, {}
  while #pending > 0 do
    local node = table.remove(pending)
    if not seen[node] and visit(node) ~= false then
      local children = A.children(node)
      for i = #children, 1, -1 do
        pending[#pending + 1] = children[i]
      end
    end
    seen[node] = true
  end
end

--- The distinct nodes of a kind, or that pass a test, parents first.
---@param root moonkern.node
---@param wanted string|fun(node: moonkern.node): boolean?
---@return moonkern.node[]
function A.find(root, wanted)
  if type(wanted) ~= "string" then expect_function(wanted, "find takes a kind or a function") end
  local found = {}
  for _, node in ipairs(A.nodes(root)) do
    if A.kind(node) == wanted or (type(wanted) ~= "string" and wanted(node)) then found[#found + 1] = node end
  end
  return found
end

--- Rebuilds a tree from its leaves up. `rule` sees each distinct node with its new children, and returns what replaces
--- it, or nothing to keep it. The result is checked like any other tree.
---@param root moonkern.node
---@param rule fun(node: moonkern.node): moonkern.operand?
---@return moonkern.node
function A.rewrite(root, rule)
  expect_function(rule, "rewrite takes a function")
  local rewritten = {}
  for _, node in ipairs(A.nodes(root, "children_first")) do
    local children = A.children(node)
    for i, child in ipairs(children) do
      children[i] = rewritten[child]
    end
    local rebuilt = A.with_children(node, children)
    local replacement = rule(rebuilt)
    rewritten[node] = replacement == nil and rebuilt or replacement
  end
  local result = rewritten[root]
  if type(result) == "userdata" then
    return result --[[@as moonkern.node]]
  end
  return A.type(root) == "void" and A.block(result) or A.constant(result, A.type(root))
end

--- `*pointer`
---@param pointer moonkern.node
---@return moonkern.node
function A.deref(pointer) return A.constant(pointer)[0] end

local OPERATIONS = {
  ["+"] = A.add,
  ["-"] = A.sub,
  ["*"] = A.mul,
  ["/"] = A.div,
  ["//"] = A.idiv,
  ["%"] = A.mod,
  ["&"] = A.band,
  ["|"] = A.bor,
  ["~"] = A.bxor,
  ["<<"] = A.shl,
  [">>"] = A.shr,
}

--- The place in terms of variables that hold its pointer and subscripts. Their declarations join `statements`.
---@param place moonkern.node
---@param statements moonkern.node[]
---@return moonkern.node
local function pin(place, statements)
  local kind, children = A.kind(place), A.children(place)
  if kind ~= "index" and kind ~= "field" and kind ~= "swizzle" then return place end
  for i, child in ipairs(children) do
    if i == 1 and not tostring(A.type(child)):find("%*$") then
      children[i] = pin(child, statements)
    elseif A.kind(child) ~= "constant" and (i == 2 or A.kind(child) ~= "symbol") then
      children[i] = A.symbol(i == 1 and "base" or "at", A.type(child))
      statements[#statements + 1] = A.declare(children[i], child)
    end
  end
  return A.with_children(place, children)
end

--- The statements to run first, and a place that can then be both read and written.
---@param place moonkern.node
---@return moonkern.node[], moonkern.node
local function evaluate_once(place)
  local statements = {}
  return statements, A.has_effect(place) and pin(place, statements) or place
end

--- C's compound assignment: `A.update(x[i], "+", 1)`. The place's subscripts are evaluated once.
---@param place moonkern.node
---@param operator "+"|"-"|"*"|"/"|"//"|"%"|"&"|"|"|"~"|"<<"|">>"
---@param value moonkern.operand
---@return moonkern.node
function A.update(place, operator, value)
  local operation = OPERATIONS[operator] or error(("update: unknown operator '%s'"):format(operator), 2)
  local statements, pinned = evaluate_once(place)
  statements[#statements + 1] = A.assign(pinned, operation(pinned, value))
  return #statements == 1 and statements[1] or A.block(statements)
end

--- C's `place++` as a value: adds `amount`, or 1, and gives what the place held before.
---@param place moonkern.node
---@param amount? moonkern.operand
---@return moonkern.node
function A.post_increment(place, amount)
  local statements, pinned = evaluate_once(place)
  local old = A.symbol("old", A.type(pinned))
  return A.comma({ statements, A.declare(old, pinned), A.assign(pinned, old + (amount or 1)) }, old)
end

--- An OpenMP call; where there is no OpenMP, what one thread would see.
---@param name string
---@param alone string
---@param result? string
---@return fun(): moonkern.node
local function openmp_call(name, alone, result)
  return function() return A.verbatim({ c = name .. "()", text = alone, type = result or "int32" }) end
end

A.omp_get_thread_num = openmp_call("omp_get_thread_num", "0")
A.omp_get_num_threads = openmp_call("omp_get_num_threads", "1")
A.omp_get_max_threads = openmp_call("omp_get_max_threads", "1")
A.omp_get_num_procs = openmp_call("omp_get_num_procs", "1")
A.omp_get_wtime = openmp_call("omp_get_wtime", "", "float64")

--- Each function's kernel, which holds no Lua reference to the function.
---@type table<moonkern.node, moonkern.ast_kernel>
local runners = setmetatable({}, { __mode = "k" })

--- Runs a function once and returns its result. A plain one runs where its arrays are, or on the `c` device. A host
--- function launches where its arrays are, or on the default device.
---@param func moonkern.node
---@param ... any
---@return any
function A.run(func, ...)
  if A.kind(func) ~= "func" then error("only a function can be run; a kernel is launched", 2) end
  if tostring(A.type(func)):find("%*$") then
    error(("'%s' returns a pointer, which Lua cannot hold"):format(A.name(func)), 2)
  end
  local arguments, expected = table.pack(...), #A.children(func) - 1
  if arguments.n ~= expected then
    error(("'%s' takes %d arguments, got %d"):format(A.name(func), expected, arguments.n), 2)
  end
  if host_code.runs_on_host(func) then
    runners[func] = runners[func] or host_code.prepare(func)
    host_code.run(runners[func], 1, ...)
    return host_code.result(runners[func])
  end
  local device = "c"
  for i = 1, arguments.n do
    if getmetatable(arguments[i]) == "moonkern.array" then device = arguments[i]:device() end
  end
  runners[func] = runners[func] or make_runner(func)
  local returns = A.type(func) ~= "void"
  local result <close> = mk.zeros(1, returns and A.type(func) or "int32", device)
  arguments[expected + 1] = result
  runners[func]:launch(1, table.unpack(arguments, 1, expected + 1))
  local value = result[1] -- waits, and raises a fault
  if returns then return value end
end

for _, name in ipairs({ "cl_mem", "cl_event", "cuda_memory", "cudaEvent_t" }) do
  require("moonkern.core.export").define_type(name)
end

--- Few programs want the drivers' own calls, so they load at first use.
---@param module string
---@return table
local function calls_of(module)
  return setmetatable({}, { __index = function(_, name) return require(module).builders[name] end })
end

A.opencl = calls_of("moonkern.export.opencl") ---@type moonkern.opencl_calls
A.cuda = calls_of("moonkern.export.cuda") ---@type moonkern.cuda_calls

return A
