--- The `moonkern` command: its arguments and its exit status. docs/command.md is its manual.
local mk = require "moonkern"
local run = require "moonkern.command.run"
local terminal = require "moonkern.terminal"

local USAGE <const> = [[
usage: moonkern [options]                    a prompt, with mk and help loaded
       moonkern [options] script.lua [args]  runs a script; - is standard input
       moonkern devices                      lists the devices, and says how to get the missing ones
       moonkern cache [clear]                shows or empties the cache of compiled programs
       moonkern [options] tune [MxNxK...]    tunes matrix products
                [--type TYPE] [--budget SECONDS] [--fresh]

options:
  -d, --device SELECTOR  the default device: cuda, opencl, c, opencl:2 or part of a name
  -e CODE                runs the code, and prints its values if it is an expression
  -i                     opens the prompt after the script or the code
  -v, --version
  -h, --help]]

local STATUSES = { done = 0, failed = 1, misused = 2, interrupted = 130 }
local SUBCOMMANDS = { cache = true, devices = true, tune = true }

local command = {}

--- Closing the state waits for the devices, which whoever pressed Ctrl-C does not want.
---@param outcome moonkern.command.outcome
local function exit(outcome)
  if outcome == "interrupted" then terminal.exit_at_once(STATUSES[outcome]) end
  os.exit(STATUSES[outcome], true)
end

--- Ends the process.
---@param format string
---@param ... any
function command.misuse(format, ...)
  io.stderr:write("moonkern: ", format:format(...), "\nTry 'moonkern --help'.\n")
  exit "misused"
end

---@class moonkern.command.request
---@field code string[]
---@field device? string
---@field prompts? boolean
---@field first integer where the script or the subcommand is among the words
---@field is_script? boolean whether `--` came before it

---@param words string[]
---@return moonkern.command.request
local function read_options(words)
  local request = { code = {}, first = 1 }
  local function take()
    request.first = request.first + 1
    return words[request.first - 1]
  end
  while not request.is_script and (words[request.first] or ""):find("^%-.") do
    local option = take()
    local function value() return take() or command.misuse("%s needs a value", option) end
    if option == "-h" or option == "--help" or option == "-v" or option == "--version" then
      print(option:find("h") and USAGE or "moonkern " .. mk.version)
      exit "done"
    elseif option == "-d" or option == "--device" then
      request.device = value()
    elseif option == "-e" then
      table.insert(request.code, value())
    elseif option == "-i" then
      request.prompts = true
    elseif option == "--" then
      request.is_script = true
    else
      command.misuse("unknown option '%s'", option)
    end
  end
  return request
end

---@param path string
---@param ... string
---@return moonkern.command.outcome
local function run_script(path, ...)
  local script, reason = loadfile(path ~= "-" and path or nil)
  if not script then return run.complain(reason) end
  return run.protected(script, ...)
end

---@param words string[] as Lua's `arg`
---@return moonkern.command.outcome
local function perform(words)
  local request = read_options(words)
  local name = words[request.first]
  local rest = table.move(words, request.first + 1, #words, 1, {})
  if request.device then
    local device, reason = mk.device(request.device)
    if not device then return run.complain(reason) end
    mk.use(device)
  end
  if SUBCOMMANDS[name] and not request.is_script then
    if rest[1] == "-h" or rest[1] == "--help" then return perform(rest) end
    return run.briefly(require("moonkern.command." .. name), rest)
  end

  _G.mk, _G.help, _G.arg = mk, mk.help, table.move(words, -1, #words, name and -1 - request.first or -1, {})
  local repl = require "moonkern.command.repl"
  local outcome = "done"
  for _, code in ipairs(request.code) do
    if outcome == "done" then outcome = repl.evaluate(code, "=(command line)") end
  end
  if name and outcome == "done" then outcome = run_script(name, table.unpack(rest)) end
  if request.prompts or not (name or request.code[1]) then return repl.loop() end
  return outcome == "done" and run.briefly(mk.wait) or outcome -- a fault that nothing has read is an error too
end

--- Ends the process.
---@param words string[] as Lua's `arg`
function command.main(words)
  terminal.default_path()
  run.catch_interrupts()
  exit(perform(words))
end

return command
