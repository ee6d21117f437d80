---@meta
-- Devices, waiting and timing. docs/devices.md gives the meanings in full.

---@alias moonkern.backend "cuda"|"opencl"|"c"

--- Sizes are in bytes.
---@class moonkern.device_info
---@field name string
---@field backend moonkern.backend
---@field selector string
---@field is_cpu boolean
---@field has_warps boolean whether it is an NVIDIA GPU, whose sub-groups are 32 work-items
---@field has_float64 boolean
---@field has_int64_atomics boolean
---@field compute_units integer
---@field memory integer
---@field largest_allocation integer
---@field local_memory integer
---@field constant_memory integer
---@field parameter_bytes integer
---@field largest_group integer work-items
---@field largest_local_size integer[] work-items in each dimension, the fastest first

--- A GPU or a CPU, through one back end.
---@class moonkern.device
--- As its driver gives it.
---@field name fun(self: moonkern.device): string
--- The back end that runs it.
---@field backend fun(self: moonkern.device): moonkern.backend
--- Such as "opencl:1".
---@field selector fun(self: moonkern.device): string
--- Its names and limits.
---@field info fun(self: moonkern.device): moonkern.device_info

--- A point in a device's work.
---@class moonkern.event
local event = {}

--- Waits until the device has passed it, and raises a kernel's fault.
function event:wait() end

--- Whether the device has passed it. Never waits.
---@return boolean
function event:done() end

--- Waits for both events, which are on one device.
---@param start moonkern.event
---@return number seconds by the device's clock
function event:since(start) end

--- Frees it.
function event:close() end

---@class moonkern
local mk = {}

--- Starts every back end.
---@return moonkern.device[]
function mk.devices() end

--- The device for "cuda", "opencl", "c", "opencl:2" or part of a name; with no selector, the default one.
---@param selector? string|moonkern.device
---@return moonkern.device? device
---@return string? reason
function mk.device(selector) end

--- Sets the default device.
---@param device moonkern.device|string
---@return moonkern.device? previous nil if none had been needed yet
function mk.use(device) end

--- Waits for all work, or for that which writes the given arrays. Raises a kernel's fault or a task's failure.
---@param ... moonkern.array
function mk.wait(...) end

--- This state's launches, cache misses and live array memory.
---@return { launches: integer, compiles: integer, bytes: integer }
function mk.stats() end

--- Marks the end of the work given to a device so far.
---@param device? moonkern.device|string
---@return moonkern.event
function mk.event(device) end

--- Calls `fn(...)` between two events on the default device, and waits.
---@param fn function
---@param ... any
---@return number seconds
---@return any ... what `fn` returned
function mk.time(fn, ...) end
