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
