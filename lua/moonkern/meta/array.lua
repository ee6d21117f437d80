---@meta
-- Arrays and their views. docs/arrays.md gives the meanings in full.

---@alias moonkern.element_value number|boolean|table
---@alias moonkern.slice integer|{ [1]: integer?, [2]: integer?, [3]: integer? } an index, or {first, last, step}

--- A strided view of device memory, counted from 1.
---@class moonkern.array
---@field [integer] any an element, or a row of an array with more dimensions
---@field [moonkern.slice[]] any a view, or an element if every dimension is given an index
---@operator len: integer
local array = {}

--- The size of each dimension.
---@return integer[]
function array:shape() end

--- One dimension's size, or the number of elements.
---@param dimension? integer
---@return integer
function array:size(dimension) end

--- The elements' type.
---@return moonkern.type
function array:dtype() end

--- The device that holds it.
---@return moonkern.device
function array:device() end

--- The elements as nested lists. Waits for them.
---@return table
function array:totable() end

--- The elements' bytes, row by row. Waits for them.
---@return string
function array:tobytes() end

--- A contiguous copy on the same device.
---@return moonkern.array
function array:copy() end

--- A contiguous copy on the given device.
---@param device moonkern.device|string
---@return moonkern.array
function array:to(device) end

--- Sets every element to one value, or from a table or an array of the same shape, as if that were read first.
---@param value moonkern.element_value|moonkern.array
---@return moonkern.array self
function array:assign(value) end

--- A view with the dimensions in the given order, or reversed.
---@param ... integer
---@return moonkern.array
function array:transpose(...) end

--- A view of the same elements, row by row, in another shape. Raises if that would need a copy.
---@param shape moonkern.sizes
---@return moonkern.array
function array:reshape(shape) end

--- A view without the given dimension of size 1, or without all of them.
---@param dimension? integer
---@return moonkern.array
function array:squeeze(dimension) end

--- Lets go of the memory, which is freed once no other view holds it.
function array:close() end

---@class moonkern
local mk = {}

--- An array from nested lists. With no type it is int64, float64 or bool, whichever loses nothing.
---@param values table
---@param type? moonkern.type
---@param device? moonkern.device|string
---@return moonkern.array
function mk.array(values, type, device) end

--- An array of zeros.
---@param shape moonkern.sizes
---@param type? moonkern.type float64 by default
---@param device? moonkern.device|string
---@return moonkern.array
function mk.zeros(shape, type, device) end

--- An array of ones.
---@param shape moonkern.sizes
---@param type? moonkern.type float64 by default
---@param device? moonkern.device|string
---@return moonkern.array
function mk.ones(shape, type, device) end

--- An array with one value in every element.
---@param shape moonkern.sizes
---@param value moonkern.element_value
---@param type? moonkern.type float64 by default, or bool for a boolean
---@param device? moonkern.device|string
---@return moonkern.array
function mk.full(shape, value, type, device) end

--- An array whose elements are undefined until they are written.
---@param shape moonkern.sizes
---@param type? moonkern.type float64 by default
---@param device? moonkern.device|string
---@return moonkern.array
function mk.empty(shape, type, device) end

--- Whether a value is an array or an expression.
---@param value any
---@return boolean
function mk.is_array(value) end

--- An array from its elements' bytes, row by row.
---@param bytes string
---@param shape? moonkern.sizes one dimension by default
---@param type? moonkern.type float64 by default
---@param device? moonkern.device|string
---@return moonkern.array
function mk.frombytes(bytes, shape, type, device) end
