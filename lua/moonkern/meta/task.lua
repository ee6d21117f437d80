---@meta
-- Tasks and profiles. docs/tasks.md gives the meanings in full.

---@alias moonkern.arrays moonkern.array|moonkern.array[]

---@class moonkern.task_options
---@field priority? integer of the tasks that are ready, the highest starts first; 0 by default
---@field in? moonkern.arrays only read
---@field out? moonkern.arrays wholly overwritten
---@field inout? moonkern.arrays read and written

---@class moonkern.task_space: moonkern.task_options
---@field global_size integer|integer[]
---@field local_size? integer|integer[]
---@field offset? integer|integer[]
---@field round? boolean
---@field learn? boolean
---@field device? moonkern.device|string|(moonkern.device|string)[] where it may run
---@field concurrent? moonkern.arrays updated atomically, beside other such tasks
---@field commutative? moonkern.arrays updated by one such task at a time, in any order

---@class moonkern.task
local task = {}

--- Whether it has ended, well or not. It waits for no device, but runs the host tasks that are ready.
---@return boolean
function task:done() end

--- Raises if it failed, or was left out because another did.
function task:wait() end

--- The same, but inside a coroutine it yields until the task has ended.
function task:await() end

--- Waits for it.
---@return number seconds that it ran
function task:elapsed() end

--- Where it was placed; nil for a host task.
---@return moonkern.device?
function task:device() end

--- Frees the handle. The task still runs.
function task:close() end

--- One kernel, transfer or host task.
---@class moonkern.profile.sample
---@field name string
---@field kind "kernel"|"transfer"|"host"
---@field device string a selector, or "host"
---@field queue integer from 1 for a task
---@field start number seconds from the profile's beginning
---@field seconds number
---@field bytes integer

---@class moonkern.profile.row
---@field name string
---@field kind "kernel"|"transfer"|"host"
---@field device string
---@field calls integer
---@field seconds number
---@field bytes integer

---@class moonkern.profile
---@field rows moonkern.profile.row[] the longest first
---@field samples moonkern.profile.sample[] in order of their start
---@field seconds number

---@class moonkern
local mk = {}

--- A launch that the runtime orders by the arrays that it uses, and places on a queue and a device.
---@param kernel table|userdata a kernel, or alternatives keyed by "cuda", "opencl", "c", "gpu", "cpu", a selector or 1
---@param space integer|integer[]|moonkern.task_space
---@param ... any
---@return moonkern.task
---@overload fun(fn: function, options: moonkern.task_options?, ...: any): moonkern.task
function mk.task(kernel, space, ...) end

--- How many of a device's tasks may run at once.
---@param device? moonkern.device|string
---@param count? integer sets it
---@return integer count before the call
function mk.queues(device, count) end

--- Calls `fn`, waits for all work, and prints the time of each kernel and transfer.
---@param fn function
---@param options? { trace: string?, print: boolean? } `trace` is the path of a file for Perfetto
---@return moonkern.profile
function mk.profile(fn, options) end
