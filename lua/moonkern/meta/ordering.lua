---@meta
-- Scans, sorts and selection by a mask. docs/ordering.md gives the meanings in full.

---@class moonkern.scan_options
---@field exclusive? boolean each result leaves out its own element, so the first is the initial value

---@class moonkern.sort_options
---@field descending? boolean equal elements still keep their order, and NaN is still last

---@class moonkern
local mk = {}

--- Running sums along a dimension, or over all elements row by row. Integers and booleans give 64-bit integers.
---@param x moonkern.array
---@param dimension? integer
---@return moonkern.array
function mk.cumsum(x, dimension) end

--- Running products, as `cumsum` gives sums.
---@param x moonkern.array
---@param dimension? integer
---@return moonkern.array
function mk.cumprod(x, dimension) end

--- The running results of an associative function, which follows the rules of kernels. They have x's type.
---@param combine fun(earlier: any, later: any): any
---@param initial moonkern.element_value comes before each line's first element
---@param x moonkern.array
---@param dimension? integer|moonkern.scan_options all elements row by row by default
---@param options? moonkern.scan_options
---@return moonkern.array
function mk.scan(combine, initial, x, dimension, options) end

--- A new array with each line along a dimension in order. The sort is stable, and puts NaN last.
---@param x moonkern.array
---@param dimension? integer|moonkern.sort_options the last by default
---@param options? moonkern.sort_options
---@return moonkern.array
function mk.sort(x, dimension, options) end

--- Where in its line each element of `sort` comes from, as int64 counted from 1.
---@param x moonkern.array
---@param dimension? integer|moonkern.sort_options the last by default
---@param options? moonkern.sort_options
---@return moonkern.array
function mk.argsort(x, dimension, options) end

--- The elements where a mask is true, row by row; or the rows, if it has only x's leading dimensions. Waits for it.
---@param x moonkern.array
---@param mask moonkern.array of bool
---@return moonkern.array
function mk.select(x, mask) end

--- The positions where a mask is true, as int64 counted row by row from 1. Waits for the mask.
---@param mask moonkern.array of bool
---@return moonkern.array
function mk.nonzero(mask) end

---@class moonkern.array
local array = {}

array.cumsum, array.cumprod, array.sort, array.argsort = mk.cumsum, mk.cumprod, mk.sort, mk.argsort
array.select, array.nonzero = mk.select, mk.nonzero
