---@meta
--- mk.parallel, and `moonkern.core.parallel`.

---@class moonkern
local mk = {}

---@class moonkern.parallel_options
---@field name? string of a Lua function's kernels; by default its file and line
---@field reorder? boolean false keeps the order and the roundings of sums and products of floats
---@field gemm? boolean false keeps matrix products from the library
---@field tile? "small"|"medium"|"large"|"tuned"

--- Serial loops as a function that runs them in parallel, on the device of its arrays.
---@param fn function|moonkern.node
---@param options? moonkern.parallel_options
---@return moonkern.parallel_function
function mk.parallel(fn, options) end

--- A function with one set of options.
---@class moonkern.parallel_form

---@class moonkern.core.parallel
---@field new fun(fn: any, options: any, tile: integer): moonkern.parallel_form, string the second is its name
---@field call fun(form: moonkern.parallel_form, ...): ...
---@field explain fun(form: moonkern.parallel_form, ...): string
---@field host_function fun(form: moonkern.parallel_form, dialect: string, is_cpu: boolean, ...): moonkern.node
---@field forget fun(form: moonkern.parallel_form) frees the device memory that it keeps
