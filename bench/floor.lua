--- The raw C counterpart of a device: see floor/floor.h.
local paths = require "bench.paths"

local floor = {}

---@class bench.floor
---@field items integer
---@field launch fun(count: integer, step: number)
---@field launch_and_wait fun(count: integer)
---@field launch_and_read fun(count: integer)
---@field upload fun(bytes: string)
---@field download fun(size: integer): integer

local opened = {}

--- The floor's program for a first result, and its arguments.
---@param device moonkern.device
---@return string ...
function floor.program(device) return paths.programs .. "/first-" .. device:backend(), device:name(), paths.programs end

---@param device moonkern.device
---@return bench.floor?
---@return string? reason
function floor.open(device)
  if opened.device == device then return opened.module end
  local open, reason = package.loadlib(("%s/floor-%s.so"):format(paths.programs, device:backend()), "luaopen_floor")
  if not open then return nil, reason end
  opened = { device = device, module = open() }
  opened.module.open(device:name(), paths.programs)
  return opened.module
end

return floor
