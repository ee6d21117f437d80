---@meta
-- Source written by hand. docs/devices.md gives the meanings in full.

---@class moonkern.program
local program = {}

--- One of its kernels. CUDA needs every parameter's type; OpenCL needs only those of structs.
---@param name string
---@param types? table<integer, moonkern.type>
---@return moonkern.compiled_kernel
function program:kernel(name, types) end

--- The device that it was compiled for.
---@return moonkern.device
function program:device() end

--- Its kernels stay usable.
function program:close() end

---@class moonkern
local mk = {}

--- Compiles OpenCL C or CUDA C, whichever the device takes.
---@param text string
---@param settings? { options: string?, device: (moonkern.device|string)? }
---@return moonkern.program
function mk.program(text, settings) end
