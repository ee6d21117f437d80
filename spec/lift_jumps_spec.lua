-- Random functions that are mostly jumps: any goto that Lua allows, in any loop, among `and` and `or` on values of any
-- kind. MOONKERN_RANDOM_SEED and MOONKERN_RANDOM_COUNT choose them.
local lifting = require "spec.lift_support"
local support = require "spec.support"

local function generate(seed)
  local random, lines, names = support.random(seed), {}, 0
  local function pick(list) return list[random(#list)] end
  local function write(form, ...) lines[#lines + 1] = form:format(...) end
  local function name(prefix)
    names = names + 1
    return prefix .. names
  end
  local function with(list, item) return { item, table.unpack(list) } end

  -- Each letter after a $ stands for an expression: an integer, a condition or anything.
  local FORMS = {
    i = { "($i + $i)", "($i * $i % 7)", "($c and $i or $i)", "($c and $i or $c and $i or $i)", "number($a)" },
    c = { "$i < $i", "$i >= $i", "$i == $i", "$i ~= $i", "($a)" },
    a = { "$a and $a", "$a or $a", "($a and $a)", "($a or $a)", "not ($a)", "($a) == ($a)", "$c", "$i" },
  }
  local function expand(text, scope, depth)
    return (
      text:gsub("%$(%l)", function(kind)
        if depth > 0 and random(4) > 1 then return expand(pick(FORMS[kind]), scope, depth - 1) end
        if kind == "c" then return expand("$i > $i", scope, 0) end
        return pick(
          kind == "i" and with(scope.integers, random(0, 4)) or with(scope.others, pick { "nil", "false", "a" })
        )
      end)
    )
  end

  local block

  -- Every jump backwards burns fuel, so the function ends.
  local function statement(scope, depth)
    local function add(text) write("%s", expand(text, scope, 2)) end
    local function nest(opening, closing, changes)
      add(opening)
      block(setmetatable(changes or {}, { __index = scope }), depth - 1)
      add(closing)
    end
    local choice, label, other = random(depth > 0 and 12 or 6), pick(with(scope.labels, false)), pick(scope.others)
    if choice == 1 then
      add(pick(scope.integers) .. " = $i")
    elseif choice == 2 then
      add(other .. " = " .. pick { "$a", other .. " or $a", "$a or " .. other, "$c and " .. other .. " or $a" })
    elseif choice <= 4 and label then
      add(
        (label.is_behind and "fuel = fuel - 1 if fuel > 0 and $c" or "if $c") .. " then goto " .. label.name .. " end"
      )
    elseif choice == 5 then
      add("if $c then " .. (scope.in_loop and random(3) > 1 and "break" or "return h + $i") .. " end")
    elseif choice <= 6 then
      add("h = h * 31 + $i")
    elseif choice <= 8 then
      nest("if $c then", pick { "else", "elseif $c then" })
      nest("", "end")
    elseif choice == 9 then
      local counter = name "k"
      nest("for " .. counter .. " = 1, $i % 4 do", "end", { in_loop = true, integers = with(scope.integers, counter) })
    elseif choice == 10 then
      nest("while fuel > 0 and $c do fuel = fuel - 1", "end", { in_loop = true })
    elseif choice == 11 then
      nest("repeat", "fuel = fuel - 1 until fuel <= 0 or $c", { in_loop = true })
    else
      nest("while true do", "fuel = fuel - 1 if fuel <= 0 then break end end", { in_loop = true })
    end
  end

  -- Locals come first, so that a goto may reach any label of the block.
  function block(outer, depth)
    local scope, integer, other = setmetatable({}, { __index = outer }), name "n", name "v"
    write("do local %s, %s = %s", integer, other, expand("$i, $a", outer, 1))
    scope.integers, scope.others = with(outer.integers, integer), with(outer.others, other)
    local count, labels = random(0, 4), {}
    for position = 0, count do
      labels[position] = random(4) == 1 and { name = name "label" }
      if labels[position] then scope.labels = with(scope.labels, labels[position]) end
    end
    for position = 0, count do
      if labels[position] then
        labels[position].is_behind = true
        write("::%s::", labels[position].name)
      end
      if position < count then statement(scope, depth) end
    end
    write "end"
  end

  write "local function number(v) return v == nil and -1 or v == false and -2 or v == true and -3 or v end"
  write "return function(a, b) local h, fuel, flag = 0, 12, a < b"
  block({ integers = { "a", "b" }, others = { "flag" }, labels = {} }, 3)
  write "return h + a * 3 + b + number(flag) end"
  return table.concat(lines, "\n")
end

local first = math.tointeger(tonumber(os.getenv "MOONKERN_RANDOM_SEED" or 0))
local count, BATCH = math.tointeger(tonumber(os.getenv "MOONKERN_RANDOM_COUNT" or 40)), 20

describe("random jumps", function()
  support.each_device(function()
    for start = first, first + count - 1, BATCH do
      it(("agree with plain Lua from seed %d"):format(start), function()
        local cases = {}
        for seed = start, start + BATCH - 1 do
          local chunk = assert(load(generate(seed), "=seed " .. seed))
          cases[#cases + 1] = (seed % 2 == 0 and chunk or lifting.stripped(chunk))()
        end
        lifting.compare(cases)
      end)
    end
  end)
end)
