---@meta
-- docs/matmul.md gives the meaning in full.

---@class moonkern
local mk = {}

--- The matrix product, as an expression, by NumPy's rules: batches broadcast, and two vectors give a Lua value.
---@param a moonkern.array
---@param b moonkern.array
---@return moonkern.array|moonkern.element_value
function mk.matmul(a, b) end

--- Times the candidate kernels on this product, and stores the results for later ones.
---@param a moonkern.array
---@param b moonkern.array
---@param options? table `strategy`, `budget`, `trials`, `fresh`, `progress` and `tolerance`, as for `mk.tune`
---@return table parameters
---@return table report
function mk.tune_matmul(a, b, options) end

--- Whether products may go to cuBLAS, and with "tf32" round `float32` factors to 11 significant bits there.
---@param mode "on"|"off"|"tf32"
---@return "on"|"off"|"tf32" previous
function mk.use_cublas(mode) end

---@class moonkern.array
local array = {}

array.matmul = mk.matmul
