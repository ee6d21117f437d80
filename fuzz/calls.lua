-- Calls every public function, method and operator with wrong, missing, extreme and closed arguments. Errors are fine;
-- a crash, a sanitizer's report or a leak is not, and prints the round's script.
--
--     host fuzz/calls.lua SEED ROUNDS [pattern]
--
-- A round is a few calls of one function in a new Lua state. A child process runs rounds until one of them ends it.
local annotations = require "moonkern.annotations"
local host = require "host"
local interface = require "moonkern.interface"
local support = require "spec.support"
local values = require "fuzz.values"

local CALLS <const>, PATIENCE <const>, ALARM_STATUS <const> = 12, 6, 128 + 14
local OPERATORS = "a+b b-a a*b a/b a//b b%a a^b a&b a|b a~b a<<b b>>a a..b a<b a==b -a ~a #a a[b] a(b,c) tostring(a) "
  .. "a:explain(b,c)"
local seed, rounds, pattern = math.tointeger(arg[1]), math.tointeger(arg[2]), arg[3] or ""

-- The annotated types of a function's parameters.
local function parameters_of(member, class)
  local types, signature = { member.is_method and class or nil }, member.type
  signature = signature and (annotations.types()[signature] or member).type
  for type in (signature and signature:match("^fun(%b())") or ""):gmatch(": ([^,)]+)") do
    types[#types + 1] = type
  end
  for _, tag in ipairs(member.tags or {}) do
    for _ = 1, tag.tag ~= "param" and 0 or tag.name == "..." and 2 or 1 do
      types[#types + 1] = tag.type
    end
  end
  return types
end

local function list_subjects()
  local subjects = {}
  local function add(name, callee, types)
    if name:find(pattern) then subjects[#subjects + 1] = { name = name, callee = callee, types = types } end
  end
  local function add_all(class, functions, prefix)
    local members = annotations.members(class)
    for name, value in pairs(functions) do
      local types = parameters_of(members[name] or {}, class)
      if type(value) == "function" then add(class .. "." .. name, ("%s[%q]"):format(prefix, name), types) end
    end
  end
  for class, module in pairs(interface.modules) do
    add_all(class, interface.contents(module), (class:gsub("^moonkern", "mk")))
  end
  for class, methods in pairs(interface.classes()) do
    local prefix = ("require('moonkern.interface').classes()[%q]"):format(class)
    if annotations.types()[class] then add_all(class, methods, prefix) end
  end
  for class in ("array node scalar struct parallel"):gsub("%a+", "moonkern.%0"):gmatch("%S+") do
    for operator in OPERATORS:gmatch("%S+") do
      add(
        class .. " " .. operator,
        ("function(a, b, c) return %s end"):format(operator),
        { class, class .. "|any", "any" }
      )
    end
    add(class .. " a[b]=c", "function(a, b, c) a[b] = c end", { class, "integer|table|" .. class, "any" })
  end
  table.sort(subjects, function(a, b) return a.name < b.name end)
  return subjects
end

-- Whatever a call returns is used, since arrays are lazy and a tree is only checked in full when it is printed.
local USE = [[
print = function() end
function use(ok, x)
  local class = ok and getmetatable(x)
  pcall(tostring, class ~= "moonkern.array" and x)
  if class == "moonkern.array" then pcall(function() return x:size() < 1e6 and x:tobytes() end) end
  if class == "moonkern.node" then
    pcall(function() A.kernel("k", { SI, SF, SP }, { x }):source("c") end)
    pcall(function() A.kernel("k", { SI, SF, SP }, { A.assign(SP[0], x) }):source("cuda") end)
  end
  if class == "moonkern.recording" then pcall(x.replay, x) end
  pcall(mk.wait)
end
]]

-- A finaliser may run at any allocation. This leaves the collector in the middle of a long list of them, a few to each
-- allocation, and one of them closes the call's arguments or does work of its own.
local MEDDLE = [[
local EFFECTS = {
  function(x) shut(x) end,
  function(x) pcall(function() x:assign(x + 1) end) pcall(tostring, x) pcall(mk.zeros, -1) end,
  function(x) shut(x) K:launch(3, mk.ones(3))
    A.kernel("k", { SI }, { A.assert(A.lt(SI, 1)) }):source("c") mk.wait() end,
}
function meddle(turn, effect, ...)
  local given, count = table.pack(...), 0
  local class = { __gc = function()
    count = count + 1
    for i = 1, count == turn * 10 + 1 and given.n or 0 do
      if type(given[i]) == "userdata" and not io.type(given[i]) then EFFECTS[effect](given[i]) end
    end
  end }
  collectgarbage()
  collectgarbage("stop")
  for _ = 1, turn * 10 + 20 do setmetatable({}, class) end
  collectgarbage("incremental", 200, 100, 1)
  repeat collectgarbage("step") until count > 0
  collectgarbage("restart")
  return ...
end
]]

local function script_of(subject, round)
  local calls = {}
  math.randomseed(seed + round, #subject.name * 256 + subject.name:byte(-1))
  for i = 1, CALLS do
    local words, count, is_meddled = { subject.callee }, #subject.types, round % 2 == 1
    if count == 0 or math.random(6) == 1 then count = math.random(0, count + 3) end
    for position = 1, count do
      words[position + 1] = values.of(subject.types[position] or "any", is_meddled and 0.1 or 1.2 / (count + 0.7))
    end
    local list = table.concat(words, ", ", 2)
    if is_meddled and count > 0 then
      list = ("meddle(%d, %d, %s)"):format(math.random(math.random(12)), math.random(3), list)
    end
    calls[i] = ("%s use(pcall(function() return (%s)(%s) end))"):format(is_meddled and "renew()" or "", words[1], list)
  end
  return table.concat(calls, "\n")
end

local subjects = list_subjects()
local total = #subjects * rounds

local function round_at(index)
  local subject = subjects[(index - 1) % #subjects + 1]
  return script_of(subject, (index - 1) // #subjects), subject.name
end

local function grows(script)
  host.alarm(PATIENCE)
  local before = host.live()
  assert(host.isolated(script))
  return host.live() ~= before
end

local function run_rounds(folder, first)
  assert(host.enter(folder))
  for index = first, total do
    support.write_file("round", tostring(index))
    local script = values.PRELUDE .. USE .. MEDDLE .. round_at(index) .. " collectgarbage()"
    -- What the process keeps for good shows only the first time.
    assert(not grows(script) or not grows(script), "the round leaks")
  end
end

if arg[4] then return run_rounds(arg[4], math.tointeger(arg[5])) end

local folder <close> = support.folder()
local first, failures, slow = 1, 0, 0
while first <= total do
  os.remove(folder.path .. "/round")
  local words = { arg[-1], arg[0], arg[1], arg[2], pattern, folder.path, tostring(first) }
  local command = table.concat(support.list(#words, function(i) return support.quote(words[i]) end), " ")
  local output, status = support.shell(command .. " </dev/null; echo $?"):match("^(.-)(%d+)\n$")
  if status == "0" then break end
  local index = math.tointeger(select(2, pcall(support.read_file, folder.path .. "/round"))) or error(output)
  local script, name = round_at(index)
  -- Some calls rightly ask for years of work.
  if math.tointeger(status) == ALARM_STATUS then
    print("too slow to finish: " .. name)
    slow = slow + 1
  else
    print(("FAILED: %s\n%s\n%s"):format(name, script, output:sub(1, 3000)))
    failures = failures + 1
  end
  io.flush()
  first = index + 1
end
print(("%d functions, %d calls, %d rounds too slow, %d failed"):format(#subjects, total * CALLS, slow, failures))
assert(total > 0 and failures == 0)
