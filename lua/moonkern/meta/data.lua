---@meta
-- Moving elements between arrays, and to and from files. docs/arrays.md and docs/files.md give the meanings in full.

---@class moonkern
local mk = {}

--- Writes a NumPy .npy file, which replaces an old one only once it is complete. Waits for the elements.
---@param path string
---@param x moonkern.array
function mk.save(path, x) end

--- Reads a NumPy .npy file into a contiguous array.
---@param path string
---@param device? moonkern.device|string
---@param type? moonkern.type the vector or struct that was saved; by default, what the file says
---@return moonkern.array
function mk.load(path, device, type) end

---@alias moonkern.indices moonkern.array|table|integer counted from 1

---@class moonkern.gather_options
---@field along? boolean the indices have x's rank, and each line along the dimension has its own

---@class moonkern.scatter_options: moonkern.gather_options
---@field add? boolean add the values instead of storing them
---@field reorder? boolean a GPU may add floats in any order, which is faster but rounds differently from run to run

--- The elements at these indices of a dimension, as numpy.take gives them.
---@param x moonkern.array
---@param indices moonkern.indices
---@param dimension? integer|moonkern.gather_options 1 by default
---@param options? moonkern.gather_options
---@return moonkern.array
function mk.gather(x, indices, dimension, options) end

--- Sets the elements that `gather` would read. Of repeated indices, the last wins.
---@param x moonkern.array
---@param indices moonkern.indices
---@param values moonkern.array|moonkern.element_value
---@param dimension? integer|moonkern.scatter_options 1 by default
---@param options? moonkern.scatter_options
---@return moonkern.array x
function mk.scatter(x, indices, values, dimension, options) end

--- Arrays end to end along one of their dimensions.
---@param parts moonkern.array[]
---@param dimension? integer 1 by default
---@return moonkern.array
---@overload fun(first: moonkern.array, ...: moonkern.array|integer): moonkern.array
function mk.concat(parts, dimension) end

--- Arrays of one shape along a new dimension.
---@param parts moonkern.array[]
---@param dimension? integer 1 by default
---@return moonkern.array
---@overload fun(first: moonkern.array, ...: moonkern.array|integer): moonkern.array
function mk.stack(parts, dimension) end

--- Copies of an array along its last dimensions, as numpy.tile makes them.
---@param x moonkern.array
---@param repeats integer|integer[]
---@return moonkern.array
function mk.tile(x, repeats) end

--- A matrix with a vector on its diagonal, or a copy of a matrix's diagonal.
---@param x moonkern.array
---@param offset? integer above the main diagonal, or below it if negative
---@return moonkern.array
function mk.diag(x, offset) end

---@class moonkern.array
local array = {}

array.gather, array.scatter, array.tile, array.diag = mk.gather, mk.scatter, mk.tile, mk.diag
