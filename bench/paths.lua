--- Where run.lua found things.
---@class bench.paths
---@field root string the repository
---@field programs string what `make bench-programs` built
return {}
