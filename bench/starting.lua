--- The ways in: `require`, and the command up to its prompt.
local measure = require "bench.measure"
local paths = require "bench.paths"
local report = require "bench.report"

local ROUNDS <const> = 21

local quote = paths.quote

---@param command string
---@return fun(): number
local function timed(command)
  return function()
    return measure.once(function() assert(os.execute(command)) end)
  end
end

return function()
  local find_module = ("package.path, package.cpath = %q, %q"):format(package.path, package.cpath)
  local lua = "lua5.4 -e " .. quote(find_module)
  local loaded, bare = measure.in_turns({ timed(lua .. " -l moonkern"), timed(lua) }, ROUNDS)
  report.overhead("require, in a new process", loaded, bare, 5e-3)

  -- util-linux's `script` provides the terminal, and ends its input at once. The time includes all of that.
  local function in_terminal(command)
    return timed(("script -qec %s /dev/null </dev/null >/dev/null"):format(quote(command)))
  end
  local command = "MOONKERN_HISTORY=off " .. quote(paths.programs .. "/../bin/moonkern")
  local ours, plain = measure.in_turns({ in_terminal(command), in_terminal("lua5.4") }, ROUNDS)
  report.time("the prompt, beside lua5.4's", ours, plain, 100e-3)
end
