---@meta
-- docs/matmul.md gives the meaning in full.

---@class moonkern
local mk = {}

--- The matrix product, as numpy.matmul gives it: batches broadcast, and two vectors give a Lua value.
---@param a moonkern.array
---@param b moonkern.array
---@return moonkern.array|moonkern.element_value
function mk.matmul(a, b) end

---@class moonkern.array
---@field matmul fun(self: moonkern.array, b: moonkern.array): moonkern.array|moonkern.element_value
