--- Where run.lua found things.
---@class bench.paths
---@field root string the repository
---@field programs string what `make bench-programs` built
local paths = {}

--- As one word for the shell.
---@param word string
---@return string
function paths.quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

return paths
