--- mk.export: a kernel or a host function as stand-alone C. Whatever is given becomes a host function, which
--- export/host.lua lowers and export/files.lua prints.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"
local Unit = require "moonkern.export.unit"
local core = require "moonkern.core.export" ---@type moonkern.core.export
local files = require "moonkern.export.files"
local host_code = require "moonkern.core.host_code"
local lift = require "moonkern.core.lift"
local lower = require "moonkern.export.host"
local make_runner = require "moonkern.runner"

local export = {}

local EXTENSIONS = { c = ".c", cuda = ".cu", opencl = ".c" }
local OPTIONS = { name = "string", dialect = "string", directory = "string", round = "boolean", local_size = true }
local LONGEST_NAME = 100

---@param func moonkern.node
---@return moonkern.node[] parameters, moonkern.node body
local function parts_of(func)
  local parameters = A.children(func)
  return parameters, table.remove(parameters)
end

---@param options moonkern.export_options
---@return integer[]
local function local_size_of(options)
  local sizes = options.local_size
  sizes = type(sizes) == "table" and F.extend({}, sizes) or { sizes }
  for _, size in ipairs(sizes) do
    if math.type(size) ~= "integer" or size < 0 or #sizes > 3 then
      F.refuse("mk.export: local_size must be a whole number or a list of 1 to 3")
    end
  end
  return sizes
end

--- A space whose global sizes are new parameters, and those.
---@param rank integer that the kernel asks about
---@param options moonkern.export_options
---@param is_reversed boolean
---@return moonkern.node_space, moonkern.node[]
local function open_space(rank, options, is_reversed)
  local given = local_size_of(options)
  if #given > 0 and (#given < rank or (is_reversed and rank > 0 and #given > rank)) then
    F.refuse("mk.export: the kernel asks about %d dimensions, but local_size has %d", rank, #given)
  end
  local parameters = F.sizes("global_size", math.max(rank, #given, 1))
  local space = { global_size = {}, local_size = {}, round = options.round }
  for i, size in ipairs(parameters) do
    local dimension = is_reversed and #parameters + 1 - i or i
    space.global_size[dimension], space.local_size[dimension] = size, given[i] or 0
  end
  return space, parameters
end

---@param kernel moonkern.lua_kernel
---@param options moonkern.export_options
---@param ... any
---@return moonkern.node
local function from_lua_kernel(kernel, options, ...)
  local func, rank = lift.exported(kernel, ...)
  local parameters, body = parts_of(func)
  local statements = A.children(body)
  local placeholder = A.children(table.remove(statements))
  local space, sizes = open_space(rank, options, true)
  local launch = A.launch(placeholder[1], space, table.unpack(placeholder, 5))
  return A.func(A.name(func) --[[@as string]], F.extend(sizes, parameters), "void", { statements, launch })
end

--- Local memory becomes a number of elements.
---@param kernel moonkern.ast_kernel
---@param options moonkern.export_options
---@return moonkern.node
local function from_ast_kernel(kernel, options)
  local rank, parameters = 0, parts_of(kernel)
  for _, node in ipairs(A.nodes(kernel)) do
    if A.kind(node):find("^get_") then rank = math.max(rank, (A.value(node) or 0) + 1) end
  end
  for i, parameter in ipairs(parameters) do
    if core.layout(parameter).is_local then parameters[i] = A.symbol(A.name(parameter) .. "_count", "int64") end
  end
  local space, sizes = open_space(rank, options, false)
  local launch = A.launch(kernel, space, table.unpack(parameters))
  return A.func(A.name(kernel) --[[@as string]], F.extend(sizes, parameters), "void", launch)
end

--- It runs as one work-item, as it does from Lua.
---@param func moonkern.node
---@return moonkern.node
local function from_plain_function(func)
  local parameters, type = parts_of(func), A.type(func)
  local result = A.symbol("returned", (type == "void" and "int32" or type) .. "[]")
  local launch = A.launch(make_runner(func), 1, table.unpack(F.extend(F.extend({}, parameters), { result })))
  local body = { A.temporary(result, type == "void" and 0 or 1), launch, type ~= "void" and A.ret(result[0]) or nil }
  return A.func(A.name(func) --[[@as string]], parameters, type, body)
end

--- Checks the examples against a tree's parameters, and gives the rank of each array that a pointer takes.
---@param tree moonkern.node
---@param ... any
---@return table<moonkern.node, integer>
local function ranks_of(tree, ...)
  local parameters, examples, ranks = parts_of(tree), table.pack(...), {}
  if examples.n == 0 then return ranks end
  if examples.n ~= #parameters then
    F.refuse("mk.export: '%s' takes %d arguments, got %d", A.name(tree), #parameters, examples.n)
  end
  for i, parameter in ipairs(parameters) do
    local layout, example = core.layout(parameter), examples[i]
    local is_array = getmetatable(example) == "moonkern.array"
    local rank = is_array and #example:shape() or 0
    local fits = is_array and example:dtype() == layout.element and (rank == layout.rank or layout.is_pointer)
    if not layout.is_local and not fits and (is_array or layout.rank > 0) then
      F.refuse("mk.export: the example for '%s' does not fit its type, %s", A.name(parameter), A.type(parameter))
    end
    ranks[parameter] = fits and rank or nil
  end
  return ranks
end

--- One function that runs the first of two on a GPU, and the second on a CPU.
---@param unit moonkern.export.unit
---@param for_gpu moonkern.node
---@param for_cpu moonkern.node
---@return moonkern.node
local function by_device(unit, for_gpu, for_cpu)
  local parameters, calls, kinds = parts_of(for_gpu), {}, {}
  for kind, func in pairs({ gpu = for_gpu, cpu = for_cpu }) do
    for _, kernel in ipairs(A.find(func, "kernel")) do
      kinds[kernel] = kinds[kernel] and "both" or kind
    end
    local call = A.call(func, table.unpack(parameters))
    calls[kind] = A.type(func) == "void" and call or A.ret(call)
  end
  unit.kinds = kinds
  local choice = A.when(F.member("bool", F.name("mk_handle", "mk_device"), "is_cpu"), calls.cpu, calls.gpu)
  return A.func(A.name(for_gpu) --[[@as string]], parameters, A.type(for_gpu), choice)
end

---@param name any
local function check_name(name)
  if not name:find("^[A-Za-z][A-Za-z0-9_]*$") or #name > LONGEST_NAME then
    F.refuse("mk.export: the name must be a C identifier of %d letters at most, got %q", LONGEST_NAME, name:sub(1, 200))
  end
  local is_drivers = name:find("^cl%u") or name:find("^CL_") or name:find("^cuda%u")
  if
    core.is_taken(name)
    or is_drivers
    or name == "main"
    or name:find("_t$")
    or name:lower():find("^mk_?$")
    or name:lower():find("^mk_")
  then
    F.refuse("mk.export: the name '%s' is taken by C, C++ or a library", name)
  end
end

---@param options any
local function check_options(options)
  if type(options) ~= "table" then F.refuse("mk.export takes a table of options, got %s", type(options)) end
  for key, value in pairs(options) do
    if not OPTIONS[key] then
      F.refuse("mk.export has no option '%s' (it takes name, dialect, directory, local_size and round)", key)
    elseif OPTIONS[key] ~= true and type(value) ~= OPTIONS[key] then
      F.refuse("mk.export: %s must be a %s, got a %s", key, OPTIONS[key], type(value))
    end
  end
  if not EXTENSIONS[options.dialect] then
    F.refuse('mk.export: the dialect must be "opencl", "cuda" or "c", got %s', options.dialect)
  end
  if options.directory == "" then F.refuse("mk.export: the directory's name is empty") end
  if options.name then check_name(options.name) end
end

--- The host function, the ranks of its pointers' arrays, and perhaps another function for CPUs.
---@param subject any
---@param options moonkern.export_options
---@param ... any
---@return moonkern.node, table<moonkern.node, integer>?, moonkern.node?
local function host_function(subject, options, ...)
  local class = getmetatable(subject)
  if class == "moonkern.lua_kernel" then return from_lua_kernel(subject, options, ...) end
  if class == "moonkern.kernel" then return from_ast_kernel(subject, options), ranks_of(subject, ...) end
  if options.local_size or options.round then F.refuse("mk.export: only a kernel takes local_size or round") end
  if class == "moonkern.node" and A.kind(subject) == "func" then
    return host_code.runs_on_host(subject) and subject or from_plain_function(subject), ranks_of(subject, ...)
  end
  local has_hook, hook = pcall(function() return subject.host_function end)
  if not has_hook or type(hook) ~= "function" then
    F.refuse(
      "mk.export takes a kernel, a parallel function or a host function, got a %s",
      type(class) == "string" and class or type(subject)
    )
  end
  local func, for_cpu = hook(subject, options.dialect, ...)
  return func, nil, for_cpu
end

--- The name, the header and the source.
---@param subject any
---@param options moonkern.export_options
---@param ... any
---@return string, string, string
local function print_files(subject, options, ...)
  local func, ranks, for_cpu = host_function(subject, options, ...)
  local name = options.name or A.name(func) --[[@as string]]
  check_name(name)
  local unit = Unit.new(options.dialect, files.public_names(name))
  local run, arrays = lower(unit, for_cpu and by_device(unit, func, for_cpu) or func, ranks or {})
  for symbol, array in pairs(ranks and {} or arrays) do
    if array.has_table and array.is_written then
      F.refuse("mk.export: the array '%s' is written, so it must be an argument", A.name(symbol))
    end
  end
  return name, files.print(unit, name, func, run)
end

--- A host function's header and source as one text.
---@param func moonkern.node
---@param dialect moonkern.dialect
---@return string
function export.source(func, dialect)
  local name = A.name(func) --[[@as string]]
  local _, header, source =
    print_files(func, { dialect = dialect, name = not pcall(check_name, name) and "run" or nil })
  return header .. "\n" .. source
end

---@param subject any
---@param options moonkern.export_options
---@param ... any
---@return string, string
function export.export(subject, options, ...)
  check_options(options)
  local name, header, source = print_files(subject, options, ...)
  local stem = (options.directory or ".") .. "/" .. name
  local header_path, source_path = stem .. ".h", stem .. EXTENSIONS[options.dialect]
  source = ('/* %s, exported by moonkern. */\n#include "%s.h"\n\n%s'):format(name, name, source)
  core.write_pair(header_path, header, source_path, source)
  return header_path, source_path
end

return export
