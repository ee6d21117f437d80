--- The parameters to use for a shape, from stored and shipped results. It never tunes.
local ask = require "moonkern.tune.chooser"

--- With the problem, only results of its version count, and only candidates of its space that meet its constraint at
--- this shape. Without, the newest version counts. Pass the same table each time.
---@param name string
---@param device moonkern.device|string
---@param shape moonkern.tune.values
---@param problem? moonkern.tune.problem
---@return moonkern.tune.values? parameters shared between calls, and not to be changed
return function(name, device, shape, problem) return ask(name, device, shape, problem).parameters end
