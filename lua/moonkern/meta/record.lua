---@meta
-- Recording and replay. docs/replay.md gives the meanings in full.

--- A number that a recording reads again at each replay.
---@class moonkern.scalar
---@operator add(number|moonkern.scalar): moonkern.scalar
---@operator sub(number|moonkern.scalar): moonkern.scalar
---@operator mul(number|moonkern.scalar): moonkern.scalar
---@operator div(number|moonkern.scalar): moonkern.scalar
---@operator pow(number|moonkern.scalar): moonkern.scalar
---@operator unm: moonkern.scalar
local scalar = {}

--- Its value now.
---@return number
function scalar:get() end

--- Changes it for later replays.
---@param value number
function scalar:set(value) end

---@class moonkern.recording
local recording = {}

--- Reads the numbers that may have changed, and then runs the work.
---@param times? integer 1 by default
function recording:replay(times) end

--- Lets go of the work, and of the arrays that it uses.
function recording:close() end

---@class moonkern
local mk = {}

--- A number that a recording reads again at each replay.
---@param value number
---@return moonkern.scalar
function mk.scalar(value) end

--- Keeps the work that `fn(...)` issues, without running it.
---@param fn function
---@param ... any
---@return moonkern.recording
---@return any ... what `fn` returned
function mk.record(fn, ...) end
