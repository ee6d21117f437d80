--- The calls of CUDA's runtime as nodes: `A.cuda`, and what an export launches with.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"
local calls = require "moonkern.export.calls"

local cuda, builders = {}, {}

--- A command on the stream, after the events that it waits for and before its own.
---@param statements moonkern.body[]
---@param command moonkern.node
---@param options table
---@return moonkern.node
local function enqueue(statements, command, options)
  for _, event in ipairs(options.wait or {}) do
    statements[#statements + 1] = F.check("cudaStreamWaitEvent", F.QUEUE, event, 0)
  end
  statements[#statements + 1] = command
  local event = options.event
  if event then
    F.extend(statements, {
      F.check("cudaEventCreateWithFlags", A.address(event), F.name("int", "cudaEventDisableTiming")),
      calls.own(event, "event"),
      F.check("cudaEventRecord", event, F.QUEUE),
    })
  end
  return A.block(statements)
end

---@param kernel moonkern.node its handle
---@param grid moonkern.operand[]
---@param block moonkern.operand[]
---@param variables moonkern.node[]
---@param shared moonkern.operand
---@param options table
---@return moonkern.node
local function launch_kernel(kernel, grid, block, variables, shared, options)
  local statements, addresses = {}, {}
  for i, variable in ipairs(variables) do
    addresses[i] = F.cast("mk_address", "void *", A.address(variable))
  end
  local function dim3(sizes) return F.query("dim3", "mk_dim3", sizes[1], sizes[2] or 1, sizes[3] or 1) end
  local list = F.array(statements, "arguments", addresses)
  return enqueue(
    statements,
    F.check("cudaLaunchKernel", kernel, dim3(grid), dim3(block), list, shared, F.QUEUE),
    options
  )
end

---@param call string
---@param buffer any
---@param offset moonkern.node
---@return moonkern.node
local function within(call, buffer, offset)
  return F.query("mk_address", "mk_advance", calls.handle(call, buffer, "cuda_memory"), offset)
end

---@param to moonkern.node
---@param from moonkern.node
---@param size moonkern.node
---@param direction string
---@return moonkern.node
local function memcpy(to, from, size, direction)
  return F.check("cudaMemcpyAsync", to, from, size, F.name("int", "cudaMemcpy" .. direction), F.QUEUE)
end

function builders.allocate(buffer, size)
  size = calls.integer("allocate", size)
  return A.block({
    F.try("mk_check_range", 0, size),
    F.check("cudaMalloc", A.address(calls.handle("allocate", buffer, "cuda_memory")), A.max(size, 1)),
    calls.own(buffer, "buffer"),
  })
end

function builders.launch(kernel, options, ...)
  local handle, parameters = calls.kernel("launch", kernel)
  options = calls.options("launch", options, "grid block", "cudaEvent_t")
  if select("#", ...) ~= #parameters then
    F.refuse("launch: kernel '%s' takes %d arguments, got %d", A.name(kernel), #parameters, select("#", ...))
  end
  local statements, variables = {}, { ... }
  for i, parameter in ipairs(parameters) do
    variables[i] = calls.argument("launch", parameter, variables[i], "cuda_memory", statements)
  end
  local grid, block = calls.sizes("launch", options.grid), calls.sizes("launch", options.block)
  return A.block({ statements, launch_kernel(handle, grid, block, variables, 0, options) })
end

---@param call "read"|"write"
---@return fun(buffer: moonkern.node, array: moonkern.node, options?: table): moonkern.node
local function transfer(call)
  return function(buffer, array, options)
    options = calls.options(call, options, "offset host_offset size blocking", "cudaEvent_t")
    local statements = {}
    local bytes, size, offset = calls.host_range(call, array, options, statements, call == "read")
    local device = within(call, buffer, offset)
    local command = call == "read" and memcpy(bytes, device, size, "DeviceToHost")
      or memcpy(device, bytes, size, "HostToDevice")
    return A.block({ enqueue(statements, command, options), options.blocking ~= false and calls.finish() or {} })
  end
end

builders.read, builders.write = transfer("read"), transfer("write")

function builders.copy(to, from, size, options)
  options = calls.options("copy", options, "to_offset from_offset", "cudaEvent_t")
  to = within("copy", to, calls.integer("copy", options.to_offset or 0))
  from = within("copy", from, calls.integer("copy", options.from_offset or 0))
  return enqueue({}, memcpy(to, from, calls.integer("copy", size), "DeviceToDevice"), options)
end

function builders.wait(events)
  local statements = {}
  for i, event in ipairs(calls.events("wait", events, "cudaEvent_t")) do
    statements[i] = F.check("cudaEventSynchronize", event)
  end
  return A.block(statements)
end

builders.release, builders.finish = calls.releaser("cuda_memory", "cudaEvent_t"), calls.finish

cuda.builders = builders

--- Launches one piece of a settled launch.
---@type moonkern.export.issue
function cuda.issue(launch, _, parameters, values)
  local statements, variables = {}, {}
  for i, parameter in ipairs(parameters) do
    variables[i] = F.variable(statements, A.name(parameter) .. "_argument", values[i])
  end
  local function sizes(name)
    local list = F.member("private uint64*", launch, name)
    return { list[0], list[1], list[2] }
  end
  local kernel, shared = F.member("mk_handle", launch, "kernel"), F.member("int64", launch, "local_memory")
  return { statements, A.children(launch_kernel(kernel, sizes("grid"), sizes("block"), variables, shared, {})) }
end

return cuda
