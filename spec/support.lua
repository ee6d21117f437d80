-- What the specs share.
local assert = require "luassert"
local busted = require "busted"
local mk = require "moonkern"

local support = {}

-- Every device present, or only the one that MOONKERN_DEVICE names.
function support.devices()
  local only = os.getenv("MOONKERN_DEVICE")
  return only and only ~= "" and { (assert(mk.device(only))) } or mk.devices()
end

-- Runs `body(device)` as a describe block for each device, with that device as the default in its tests.
function support.each_device(body)
  for _, device in ipairs(support.devices()) do
    busted.describe("on " .. device:selector(), function()
      local previous
      busted.setup(function() previous = mk.use(device) end)
      busted.before_each(function() mk.use(device) end)
      busted.teardown(function() mk.use(previous or device) end)
      body(device)
    end)
  end
end

-- Asserts that `fn(...)` raises a message that matches the Lua pattern, and returns the message.
function support.raises(pattern, fn, ...)
  local ok, message = pcall(fn, ...)
  if ok then error(("expected an error matching %q, but there was none"):format(pattern), 2) end
  message = tostring(message)
  if not message:find(pattern) then error(("expected an error matching %q, got: %s"):format(pattern, message), 2) end
  return message
end

-- Calls `fn(...)`, and returns what it printed instead of showing it.
function support.printed(fn, ...)
  local lines, original = {}, print
  _G.print = function(text) lines[#lines + 1] = tostring(text) end
  local _ <close> = setmetatable({}, { __close = function() _G.print = original end })
  fn(...)
  return table.concat(lines, "\n")
end

function support.quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

-- Runs a shell command. Returns its output and errors as one string, and whether it succeeded.
function support.shell(command)
  local pipe = io.popen("(" .. command .. ") 2>&1")
  local output = pipe:read("a")
  return output, pipe:close() == true
end

function support.write_file(path, text)
  local file <close> = assert(io.open(path, "wb"))
  file:write(text)
end

function support.read_file(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

-- A new folder, as a value with a `path` that removes it when closed.
function support.folder()
  local path = support.shell("mktemp -d"):gsub("\n$", "")
  local function remove() support.shell("rm -rf " .. support.quote(path)) end
  return setmetatable({ path = path }, { __close = remove })
end

-- The shell command that runs a script's text in this interpreter, with `mk` loaded and `env` added.
function support.lua_command(script, env)
  local words, first = { "env" }, 0
  for name, value in pairs(env or {}) do
    words[#words + 1] = support.quote(name .. "=" .. value)
  end
  while arg[first - 1] do
    first = first - 1
  end
  words[#words + 1] = ("%s -e %s"):format(
    support.quote(arg[first]),
    support.quote('mk = require "moonkern" ' .. script)
  )
  return table.concat(words, " ")
end

-- Runs that command. Returns as `shell` does.
function support.run_lua(script, env) return support.shell(support.lua_command(script, env)) end

function support.list(count, element)
  local list = {}
  for i = 1, count do
    list[i] = element(i)
  end
  return list
end

-- The list 1, 2, ..., count.
function support.counting(count)
  return support.list(count, function(k) return k end)
end

-- A seeded generator (SplitMix64), called like math.random: `random()`, `random(n)`, `random(m, n)`, `random(0)`.
function support.random(seed)
  return function(low, high)
    seed = seed + 0x9e3779b97f4a7c15
    local bits = (seed ~ seed >> 30) * 0xbf58476d1ce4e5b9
    bits = (bits ~ bits >> 27) * 0x94d049bb133111eb
    bits = bits ~ bits >> 31
    if not low then return (bits >> 11) * 0x1p-53 end
    if not high and low == 0 then return bits end
    if not high then
      low, high = 1, low
    end
    return low + (bits >> 1) % (high - low + 1)
  end
end

return support
