-- Runs programs from random_expressions.lua on a device and on the oracle, and compares what they check. As a script,
-- it sweeps on MOONKERN_DEVICE, and prints each failure as a small script of its own:
--
--     lua5.4 spec/expression_sweep.lua [first seed] [count] [seconds] [seconds for shrinking each failure]
local is_script = ... ~= "spec.expression_sweep"
if is_script then
  local root = (arg[0]:match("^(.*)/") or ".") .. "/.."
  package.path = ("%s/lua/?.lua;%s/lua/?/init.lua;%s/?.lua;"):format(root, root, root) .. package.path
  package.cpath = (os.getenv("MOONKERN_BUILD") or root .. "/build") .. "/?.so;" .. package.cpath
end

local generator = require "spec.random_expressions"
local mk = require "moonkern"
local oracle = require "spec.oracle.init"
local slack = require "spec.oracle.slack"

local sweep = {}

local function device_data(shape, name, ...)
  local list = generator.elements(shape, name, ...)
  if #list == 0 then return mk.zeros(shape, name) end
  for d = #shape, 2, -1 do
    local rows = {}
    for first = 1, #list, shape[d] do
      rows[#rows + 1] = table.move(list, first, first + shape[d] - 1, 1, {})
    end
    list = rows
  end
  return mk.array(list, name)
end

local function flatten(rows, depth, list)
  if depth == 0 then
    list[#list + 1] = rows
    return list
  end
  for _, row in ipairs(rows) do
    flatten(row, depth - 1, list)
  end
  return list
end

local function show(value)
  if type(value) ~= "table" then
    return math.type(value) == "float" and ("%#.17g"):format(value):gsub("0+$", "0") or tostring(value)
  end
  local parts = {}
  for k, part in ipairs(value) do
    parts[k] = show(part)
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

local function subtype(value) return math.type(value) or type(value) end

-- Raises at a difference.
local function compare(expected, got, totals)
  local sizes, values = expected.sizes, { got }
  local wanted = #sizes == 0 and "a Lua " .. subtype(oracle.get(expected, 1))
    or table.concat(sizes, "x") .. " " .. expected.type.name
  local found = mk.is_array(got) and table.concat(got:shape(), "x") .. " " .. got:dtype() or "a Lua " .. subtype(got)
  if found ~= wanted then error(("expected %s, got %s"):format(wanted, found), 3) end
  if #sizes > 0 then values = flatten(got:totable(), #sizes, {}) end
  local first, wrong = nil, 0
  for k = 1, #expected.places do
    local value, room = oracle.get(expected, k)
    local class = room == 0 and "exact" or room == slack.UNKNOWN and "unknown" or "close"
    totals[class] = totals[class] + 1
    if slack.distance(value, values[k]) > room then
      wrong = wrong + 1
      first = first or ("element %d is %s, not %s within %.3g"):format(k, show(values[k]), show(value), room)
    end
  end
  if first then error(("%s (%d wrong in %s)"):format(first, wrong, wanted), 3) end
end

-- What the oracle has at each check, or nil if the text is not a program whose results the manual settles.
local function expectations(text)
  local list = {}
  local function check(x) list[#list + 1] = oracle.snapshot(x) end
  local function refused(fn)
    local _, problem = pcall(fn)
    assert(problem.is_refusal)
  end
  local chunk = load(text, "=program", "t", generator.scope(oracle, generator.oracle_data, check, refused))
  return chunk and pcall(chunk) and list or nil
end

function sweep.new_totals() return { programs = 0, exact = 0, close = 0, unknown = 0 } end

-- Returns the first difference, if any. `library` stands in for moonkern in the sweep's own tests.
function sweep.run(text, totals, library)
  local expected, count = expectations(text), 0
  if not expected then return nil end
  totals.programs = totals.programs + 1
  local function check(got)
    count = count + 1
    compare(expected[count], got, totals)
  end
  local function refused(fn)
    if pcall(fn) then error("expected an error, but there was none", 2) end
  end
  local ok, problem = pcall(load(text, "=program", "t", generator.scope(library or mk, device_data, check, refused)))
  return not ok and tostring(problem) or nil
end

-- For a reproduction to call.
function sweep.assert_agrees(text)
  assert(expectations(text), "the oracle does not take this program")
  local problem = sweep.run(text, sweep.new_totals())
  if problem then error(problem, 0) end
end

-- The operands inside a pair of parentheses.
local function operands(inside)
  local function hide(group) return ("_"):rep(#group) end
  local masked, list, from = inside:gsub("%b()", hide):gsub("%b{}", hide), {}, 1
  for at, after in
    masked:gsub(" [-+*/%%^&|~<>]+ ", function(symbol) return "," .. (" "):rep(#symbol - 1) end):gmatch("(), +()")
  do
    list[#list + 1], from = inside:sub(from, at - 1), after
  end
  list[#list + 1] = inside:sub(from):gsub("^[-~]", "")
  return list
end

-- Texts with a line, a method call or a slice left out, or with an operation replaced by one of its operands.
local function simplifications(text)
  local list = {}
  local function replace(from, after, with) list[#list + 1] = text:sub(1, from - 1) .. with .. text:sub(after) end
  for from, after in text:gmatch("()[^\n]+\n?()") do
    table.insert(list, 1, text:sub(1, from - 1) .. text:sub(after))
  end
  for at = 1, #text do
    local inside, after = text:match("^(%b())()", at)
    local callee = text:sub(1, at - 1):match("[%w.:]*$")
    -- A fold must stay associative.
    local is_in_fold = text:sub(1, at):gsub("function%(p, q%).- end,", ""):find("function%(p, q%)")
    if inside and not is_in_fold and (callee == "" or callee:find("^mk%.%w+$")) then
      for _, operand in ipairs(operands(inside:sub(2, -2))) do
        replace(at - #callee, after, operand)
      end
    end
    after = text:match("^:%w+%b()()", at) or text:match("^%b[]()", at)
    if after then replace(at, after, "") end
  end
  return list
end

local function symptom(problem) return problem:match("element") or problem:gsub("%d+", "") end

function sweep.shrink(text, problem, seconds, library)
  local deadline, position, has_shrunk = os.time() + seconds, 1, false
  local candidates = simplifications(text)
  while os.time() < deadline and (candidates[position] or has_shrunk) do
    if not candidates[position] then
      position, has_shrunk = 1, false
    end
    local its_problem = candidates[position] and sweep.run(candidates[position], sweep.new_totals(), library)
    if its_problem and symptom(its_problem) == symptom(problem) then
      text, problem, has_shrunk = candidates[position], its_problem, true
      candidates = simplifications(text)
    else
      position = position + 1
    end
  end
  return text, problem
end

-- Returns a script that reproduces the seed's failure, if it fails.
function sweep.check(seed, totals, shrinking_seconds)
  local text = generator.generate(seed)
  local mode = collectgarbage(seed % 2 == 0 and "incremental" or "generational")
  local problem = sweep.run(text, totals)
  if problem then
    text, problem = sweep.shrink(text, problem, shrinking_seconds)
  end
  collectgarbage(mode)
  local template = '-- Seed %d on %s: %s\nrequire("spec.expression_sweep").assert_agrees [=[\n%s\n]=]'
  return problem and template:format(seed, mk.device():selector(), problem:gsub("\n", "\n-- "), (text:gsub("\n$", "")))
end

if not is_script then return sweep end

if os.getenv("MOONKERN_EMULATE") then require("moonkern.axis").info(mk.device()).is_cpu = false end
local first, count = math.tointeger(arg[1] or 1), math.tointeger(arg[2] or 1000)
local start, totals, failures = os.time(), sweep.new_totals(), 0
for seed = first, first + count - 1 do
  if os.time() - start >= (tonumber(arg[3]) or math.huge) then break end
  io.write(seed, " "):flush() -- so that a crash names its seed
  local report = sweep.check(seed, totals, tonumber(arg[4]) or 5)
  if report then
    failures = failures + 1
    print("\n" .. report)
  end
end
print(
  ("\n%d programs, %d failed, in %d s and %d compiles"):format(
    totals.programs,
    failures,
    os.time() - start,
    mk.stats().compiles
  )
)
print(("elements: %d exact, %d within a bound, %d not settled"):format(totals.exact, totals.close, totals.unknown))
os.exit(failures == 0, true)
