--- Runs the user's code so that Ctrl-C can stop it, and reports how it ended.
local inspect = require "moonkern.command.inspect"
local terminal = require "moonkern.terminal"

---@alias moonkern.command.outcome "done"|"failed"|"misused"|"interrupted"

local MOST_FRAMES <const> = 12
local OWN_FOLDER = debug.getinfo(1, "S").source:match("^(.*/)command/") or "?"

local run = {}

---@param message any
---@return moonkern.command.outcome
function run.complain(message)
  io.stdout:flush()
  io.stderr:write(tostring(message), "\n")
  return "failed"
end

--- The message, and the user's own lines that led to it, unless the message names the only one.
---@param problem any
---@return string
local function with_callers(problem)
  local lines = { inspect(problem) }
  for level = 2, 200 do
    local frame = debug.getinfo(level, "Slnf")
    if not frame or frame.func == terminal.call or #lines > MOST_FRAMES then break end
    if frame.currentline > 0 and frame.source:sub(1, #OWN_FOLDER) ~= OWN_FOLDER then
      local name = frame.name and frame.name ~= "entry" and (", in '%s'"):format(frame.name) or ""
      lines[#lines + 1] = ("  at %s:%d%s"):format(frame.short_src, frame.currentline, name)
    end
  end
  local only = #lines == 2 and lines[2]:match("^  at (.*:%d+)")
  return only and (only == "stdin:1" or lines[1]:find(only .. ":", 1, true)) and lines[1] or table.concat(lines, "\n")
end

---@param outcome moonkern.command.outcome
---@param message any
---@return moonkern.command.outcome
local function report(outcome, message)
  if outcome ~= "done" then run.complain(outcome == "interrupted" and "\ninterrupted" or message) end
  return outcome
end

--- For the user's code.
---@param fn function
---@param ... any
---@return moonkern.command.outcome
function run.protected(fn, ...) return report(terminal.call(with_callers, fn, ...)) end

--- For the command's own, whose lines mean nothing to the user.
---@param fn function
---@param ... any
---@return moonkern.command.outcome
function run.briefly(fn, ...)
  local function without_place(problem) return (inspect(problem):gsub("^[^\n]-/moonkern[/%a.]*:%d+: ", "")) end
  return report(terminal.call(without_place, fn, ...))
end

--- Lua's hooks belong to one coroutine each, so Ctrl-C has to know which is running. Of child processes, it is to
--- reach only the user's.
function run.catch_interrupts()
  terminal.catch_interrupts(require("moonkern.core.console").host_task_thread())
  local execute, popen = os.execute, io.popen
  rawset(os, "execute", function(...) return terminal.spawning(execute, ...) end)
  rawset(io, "popen", function(...) return terminal.spawning(popen, ...) end)
  local resume, wrap, resuming = coroutine.resume, coroutine.wrap, terminal.resuming
  rawset(coroutine, "resume", function(thread, ...) return resuming(thread, resume, thread, ...) end)
  rawset(coroutine, "wrap", function(fn)
    local step = wrap(fn)
    local _, thread = debug.getupvalue(step, 1)
    return function(...) return resuming(thread, step, ...) end
  end)
end

return run
