--- Runs what must be measured in another process.
local paths = require "bench.paths"

local process = {}

--- Runs a program, which must succeed, and returns what it printed.
---@param ... string its words
---@return string
function process.output_of(...)
  local words = { ... }
  for k, word in ipairs(words) do
    words[k] = paths.quote(word)
  end
  local pipe = assert(io.popen("exec " .. table.concat(words, " ")))
  local output = pipe:read("a")
  assert(pipe:close(), "this failed: " .. table.concat(words, " "))
  return output
end

--- The same for a script in bench/, with this process's interpreter and modules.
---@param device moonkern.device its default
---@param setting string? an addition to the environment
---@param script string
---@param ... string
---@return string
function process.output_of_script(device, setting, script, ...)
  local first = 0
  while arg[first - 1] do
    first = first - 1
  end
  local words = {
    "LUA_PATH_5_4=" .. package.path,
    "LUA_CPATH_5_4=" .. package.cpath,
    "MOONKERN_DEVICE=" .. device:selector(),
    setting,
  }
  for _, word in ipairs { arg[first], paths.root .. "/bench/" .. script, ... } do
    words[#words + 1] = word
  end
  return process.output_of("env", table.unpack(words))
end

return process
