-- Fails allocations in turn, over the programs of fuzz/features.lua. Each time the program must raise an error about
-- memory or give its usual result, must then work in the same state, and must leave nothing when that closes.
--
--     host fuzz/allocations.lua memory|lua|driver [pattern] [stride]
--
-- It fails each allocation that comes from a new stack, or one in `stride` of those: once alone, and once with all that
-- follow it.
local features = require "fuzz.features"
local host = require "host"
local support = require "spec.support"

local kind, pattern, stride = arg[1], arg[2] or "", math.tointeger(arg[3] or 1)
local folder <close> = support.folder()

local TRIAL = [[
local host, mk, path = require "host", require "moonkern", %q
local function work() %s end
local kind, first, last, expected = %q, %d, %d, %q
local _ = ("x"):rep(1 << 12) -- Lua itself is left broken if memory runs out during its first long buffer
local _, ok, result = host.failing(kind, first, last, work)
if not expected then return assert(ok, result) and result end
assert(not ok or result == expected, "a wrong result: " .. tostring(result))
assert(ok or result:lower():find("mem"), "the error is not about memory: " .. tostring(result))
pcall(mk.wait)
ok, result = pcall(work)
assert(ok and result == expected, "afterwards: " .. tostring(result))
]]

local function run(name, first, last, expected)
  host.alarm(60)
  return host.isolated(TRIAL:format(folder.path .. "/file", features[name], kind, first, last, expected))
end

local names, trials, failures = {}, 0, 0
for name in pairs(features) do
  names[#names + 1] = name:find(pattern) and name or nil
end
table.sort(names)

for _, name in ipairs(names) do
  local _, expected = assert(run(name, -1, -1))
  host.live()
  assert(run(name, 0, 0))
  local calls = host.noted()
  for i = 1, #calls, stride do
    -- Lua collects and tries once more before it gives up.
    for _, last in ipairs { calls[i] + (kind == "lua" and 1 or 0), math.maxinteger } do
      local before = host.live()
      local ok, message = run(name, calls[i], last, expected)
      local live = host.live()
      trials = trials + 1
      if not ok or live ~= before then
        print(
          ("%s, calls %d to %d: %s")
            :format(name, calls[i], last, message or before .. " became " .. live)
            :match("[^\n]*")
        )
        io.flush()
        failures = failures + 1
      end
    end
  end
end
print(("%d trials, %d failed"):format(trials, failures))
assert(trials > 0 and failures == 0)
