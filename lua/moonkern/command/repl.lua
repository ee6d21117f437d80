--- The prompt: reads entries, runs them and prints their values.
local inspect = require "moonkern.command.inspect"
local mk = require "moonkern"
local run = require "moonkern.command.run"
local scope = require "moonkern.command.scope"
local terminal = require "moonkern.terminal"
local variable = require("moonkern.core.system").variable

local io, print, table = io, print, table -- an entry may assign to any global

local repl = {}

---@param ... any
local function print_values(...)
  local texts = table.pack(...)
  if texts.n == 1 and texts[1] == mk.help then return mk.help() end
  for i = 1, texts.n do
    texts[i] = inspect(texts[i])
  end
  local has_lines = table.concat(texts):find("\n")
  if texts.n > 0 then print(table.concat(texts, has_lines and "\n" or "\t")) end
end

---@param entry function?
---@param reason string?
---@return moonkern.command.outcome
local function perform(entry, reason)
  if not entry then return run.complain(reason) end
  return run.protected(function() print_values(entry()) end)
end

---@param text string
---@param chunk_name string
---@return moonkern.command.outcome
function repl.evaluate(text, chunk_name) return perform(scope.compile(text, chunk_name)) end

---@return string?
local function history_path()
  local named, home = variable "MOONKERN_HISTORY", variable "HOME"
  if named then return named ~= "off" and named or nil end
  return home and home .. "/.moonkern_history"
end

---@param typed string
local function complete(typed) return require("moonkern.command.complete")(typed) end

---@param text string
---@return boolean
local function asks_to_leave(text)
  local word = text:match("^%s*(%a+)%s*$") or text:match("^%s*(%a+)%(%)%s*$")
  return (word == "exit" or word == "quit") and rawget(_G, word) == nil and scope.locals()[word] == nil
end

--- In a terminal, it ends well whatever its entries did. From a pipe it fails if any of them has, and messages count
--- the lines of the whole input.
---@return moonkern.command.outcome
function repl.loop()
  local editor = terminal.editor(history_path())
  local outcome, lines_read, text, unfinished = "done", 0, nil, nil
  if editor then require("moonkern.core.console").allow_interruption(terminal.interruption) end
  if editor then print(("moonkern %s. Type help for help, and Ctrl-D to leave."):format(mk.version)) end
  while outcome ~= "interrupted" do
    local line
    if editor then
      line = editor:read(text and ">> " or "> ", complete)
    else
      line = io.stdin:read("l")
      if line and lines_read == 0 then line = line:gsub("^\u{feff}", ""):gsub("^#!.*", "") end -- as for a script
    end
    if line == nil or line and not text and asks_to_leave(line) then break end
    text = line and (text and text .. "\n" or ("\n"):rep(editor and 0 or lines_read)) .. line
    lines_read = lines_read + 1
    if text then
      local entry, reason, is_unfinished = scope.compile(text, "=stdin")
      unfinished = reason
      if not is_unfinished then
        local ended = perform(entry, reason)
        outcome, text = (editor or ended == "done") and outcome or ended, nil
        io.stdout:flush()
      end
    end
  end
  if outcome == "interrupted" then return outcome end
  if text and not editor then return run.complain(unfinished) end
  local waited = run.briefly(mk.wait)
  return (waited == "done" or editor and waited == "failed") and outcome or waited
end

return repl
