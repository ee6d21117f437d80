---@meta
--- Kernels written as Lua functions.

---@class moonkern
local mk = {}

---@class moonkern.kernel_options
---@field name? string an identifier, for messages and generated code; by default the file and line, as in `blur_12`
---@field checked? boolean false leaves out the checks of subscripts, divisions and assertions

---@class moonkern.lua_kernel
local Kernel = {}

--- Makes a kernel of a Lua function. It is lifted from its bytecode when it first meets its arguments, and again for
--- other types or ranks.
---@param fn function
---@param options? moonkern.kernel_options
---@return moonkern.lua_kernel
function mk.kernel(fn, options) end

--- Runs the function once for each point of the space, on its arrays' device. It does not wait.
---@param space integer|integer[]|table the last dimension varies fastest
---@param ... any the function's arguments
function Kernel:launch(space, ...) end

--- The kernel's complete source for arguments like these.
---@param dialect "opencl"|"cuda"|"c"
---@param ... any
---@return string
function Kernel:source(dialect, ...) end

--- The kernel's tree for arguments like these.
---@param ... any
---@return moonkern.node
function Kernel:ast(...) end

--- Runs the function in the Lua interpreter, where `print` and debuggers work, and raises on a data race.
---@param space integer|integer[]|table
---@param ... any
function Kernel:interpret(space, ...) end

--- Lets go of the function and of the device memory that held its tables.
function Kernel:close() end
