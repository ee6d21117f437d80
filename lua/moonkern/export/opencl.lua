--- OpenCL's host calls as nodes: `A.opencl`, and what an export launches with.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"
local calls = require "moonkern.export.calls"
local core = require "moonkern.core.export" ---@type moonkern.core.export

local opencl, builders = {}, {}

--- A command on the queue, with its event list and its event after the operands.
---@param statements moonkern.body[]
---@param name string
---@param operands moonkern.operand[]
---@param options table
---@return moonkern.node
local function enqueue(statements, name, operands, options)
  local wait, event = options.wait or {}, options.event
  F.extend(operands, { #wait, F.array(statements, "events", wait), event and A.address(event) or F.NULL })
  F.extend(statements, { F.check(name, F.QUEUE, table.unpack(operands)), event and calls.own(event, "event") })
  return #statements == 1 and statements[1] --[[@as moonkern.node]] or A.block(statements)
end

---@param kernel moonkern.node its handle
---@param index integer
---@param parameter moonkern.node
---@param value moonkern.node a variable, or a number of elements of local memory
---@return moonkern.node
local function set_argument(kernel, index, parameter, value)
  local layout = core.layout(parameter)
  if layout.is_local then
    return F.check("clSetKernelArg", kernel, index, F.query("size_t", "mk_local_bytes", value, layout.size), F.NULL)
  end
  return F.check("clSetKernelArg", kernel, index, F.query("size_t", "sizeof", value), A.address(value))
end

---@param value moonkern.node
---@return moonkern.node
local function size_t(value) return F.cast("size_t", "size_t", value) end

function builders.allocate(buffer, size)
  local code, flags = A.symbol("code", "cl_int"), F.name("int", "CL_MEM_READ_WRITE")
  local bytes = size_t(A.max(calls.integer("allocate", size), 1))
  local made =
    F.action("cl_mem", "clCreateBuffer", F.name("mk_handle", "mk_context"), flags, bytes, F.NULL, A.address(code))
  return A.block({
    A.declare(code),
    F.try("mk_check_range", 0, calls.integer("allocate", size)),
    A.assign(calls.handle("allocate", buffer, "cl_mem"), made),
    F.try("mk_check_driver", code, F.string("clCreateBuffer")),
    calls.own(buffer, "buffer"),
  })
end

function builders.set_argument(kernel, index, value)
  local handle, parameters = calls.kernel("set_argument", kernel)
  local parameter, statements = math.type(index) == "integer" and parameters[index + 1], {}
  if not parameter then F.refuse("set_argument: '%s' has no argument %s (they count from 0)", A.name(kernel), index) end
  ---@cast parameter moonkern.node
  value = calls.argument("set_argument", parameter, value, "cl_mem", statements)
  return A.block({ statements, set_argument(handle, index, parameter, value) })
end

function builders.ndrange(kernel, options)
  local handle = calls.kernel("ndrange", kernel)
  options = calls.options("ndrange", options, "global_size local_size offset", "cl_event")
  local statements, rank = {}, #calls.sizes("ndrange", options.global_size)
  local operands = { handle, rank } ---@type moonkern.operand[]
  for _, key in ipairs({ "offset", "global_size", "local_size" }) do
    local sizes = options[key] and calls.sizes("ndrange", options[key]) or {}
    if options[key] and #sizes ~= rank then
      F.refuse("ndrange: global_size has %d dimensions, but %s has %d", rank, key, #sizes)
    end
    for i, size in ipairs(sizes) do
      sizes[i] = size_t(size)
    end
    operands[#operands + 1] = F.array(statements, key, sizes)
  end
  return enqueue(statements, "clEnqueueNDRangeKernel", operands, options)
end

---@param call "read"|"write"
---@param name string
---@return fun(buffer: moonkern.node, array: moonkern.node, options?: table): moonkern.node
local function transfer(call, name)
  return function(buffer, array, options)
    options = calls.options(call, options, "offset host_offset size blocking", "cl_event")
    local statements, blocking = {}, F.name("int", options.blocking == false and "CL_FALSE" or "CL_TRUE")
    local bytes, size, offset = calls.host_range(call, array, options, statements, call == "read")
    return enqueue(statements, name, { calls.handle(call, buffer, "cl_mem"), blocking, offset, size, bytes }, options)
  end
end

builders.read, builders.write = transfer("read", "clEnqueueReadBuffer"), transfer("write", "clEnqueueWriteBuffer")

function builders.copy(to, from, size, options)
  options = calls.options("copy", options, "to_offset from_offset", "cl_event")
  return enqueue({}, "clEnqueueCopyBuffer", {
    calls.handle("copy", from, "cl_mem"),
    calls.handle("copy", to, "cl_mem"),
    calls.integer("copy", options.from_offset or 0),
    calls.integer("copy", options.to_offset or 0),
    calls.integer("copy", size),
  }, options)
end

function builders.wait(events)
  local statements = {}
  local list = F.array(statements, "events", calls.events("wait", events, "cl_event"))
  return A.block({ statements, #events > 0 and F.check("clWaitForEvents", #events, list) or {} })
end

builders.release, builders.finish = calls.releaser("cl_mem", "cl_event"), calls.finish

opencl.builders = builders

--- Launches one piece of a settled launch.
---@type moonkern.export.issue
function opencl.issue(launch, _, parameters, values)
  local statements, kernel = {}, F.member("mk_handle", launch, "kernel")
  for i, parameter in ipairs(parameters) do
    local value = F.variable(statements, A.name(parameter) .. "_argument", values[i])
    statements[#statements + 1] = set_argument(kernel, i - 1, parameter, value)
  end
  local rank, items = F.member("int32", launch, "rank"), F.member("mk_address", launch, "items")
  local operands = { kernel, rank, F.NULL, items, F.member("mk_address", launch, "block") }
  return { statements, enqueue({}, "clEnqueueNDRangeKernel", operands, {}) }
end

return opencl
