-- A seeded generator of loop nests, as the text of a function of (n, m, a, b, x, y). The matrices are SIDE by SIDE and
-- the vectors have LENGTH elements, so every subscript is in range while n and m are at most LARGEST.
-- Values are integers that wrap, so that any difference from plain Lua is a fault.
local support = require "spec.support"

local nests = { LARGEST = 37, SIDE = 120, LENGTH = 120 }

function nests.generate(seed)
  local random, lines, names = support.random(seed), {}, 0
  local counters, variables = {}, { "total" }
  local function pick(list) return list[random(#list)] end
  local function chance(p) return random() < p end
  local function emit(format, ...) lines[#lines + 1] = ("  "):rep(#counters + 1) .. format:format(...) end
  local function fresh(prefix)
    names = names + 1
    return prefix .. names
  end
  local function counter() return #counters > 0 and pick(counters) or "n" end

  -- Counters lie between 0 and LARGEST.
  local function subscript()
    local i = counter()
    if chance(0.72) then return ("%s + %d"):format(i, 40 + (chance(0.7) and 0 or random(-1, 1))) end
    return pick({
      "40",
      ("%s + %s + 40"):format(i, counter()),
      ("%s - %s + 40"):format(i, counter()),
      ("2 * %s + %d"):format(i, random(30, 31)),
      ("n - %s + 41"):format(i),
      ("%s // 2 + 40"):format(i),
      ("%s %% 3 + 40"):format(i),
      ("math.max(%s, 3) + 40"):format(i),
      ("y[%s + 40] %% 7 + 40"):format(i),
      ("math.min(%s + 1, n) + 40"):format(i),
      ("%s - y[%s + 40] %% 5 + 40"):format(i, counter()),
    })
  end

  local function element()
    if chance(0.35) then return ("%s[%s]"):format(pick({ "x", "y" }), subscript()) end
    return ("%s[%s][%s]"):format(pick({ "a", "b" }), subscript(), subscript())
  end

  local function value(depth)
    if depth == 0 then return chance(0.7) and element() or pick({ counter(), pick(variables), tostring(random(9)) }) end
    return pick({ "(%s + %s)", "(%s * %s)", "(%s - %s)", "(%s * %s)", "math.min(%s, %s)" }):format(
      value(depth - 1),
      value(random(0, depth - 1))
    )
  end

  local function condition()
    return pick({
      ("%s < %s"):format(counter(), counter()),
      ("%s ~= %s"):format(counter(), counter()),
      ("(%s + %s) %% 2 == 0"):format(counter(), counter()),
      ("%s > 2 and %s <= m"):format(counter(), counter()),
      ("%s %% 3 > 0"):format(element()),
      ("%s < %s or %s >= n"):format(element(), element(), counter()),
    })
  end

  local idioms = {
    function() -- a contest
      local place, entry, test = pick(variables), element(), pick({ "<", "<=", ">", ">=" })
      emit(
        "if %s %s %s then %s, %s = %s, %s end",
        entry,
        test,
        place,
        place,
        pick({ "x[1]", "y[2]" }),
        entry,
        counter()
      )
    end,
    function() -- a running total
      local place = pick(variables)
      emit("%s = %s + %s; %s = %s", place, place, element(), element(), place)
    end,
    function() -- a choice
      local place = element()
      emit("if %s %% 2 == 0 then %s = %s else %s = %s end", element(), place, value(1), place, value(1))
    end,
    function()
      local i, row = counter(), pick({ "x", "y", ("a[%s + 40]"):format(counter()) })
      emit("%s[%s + 40] = %s[%s + 39] + %s", row, i, row, i, element())
    end,
    function()
      local bin = ("x[%s %% 9 + 1]"):format(element())
      emit("%s = %s + %s", bin, bin, value(0))
    end,
  }

  local function assignment()
    if chance(0.2) then return pick(idioms)() end
    local place = chance(0.25) and pick(variables) or element()
    local forms = { "P = V", "P = P + V", "P = P + V", "P = V + P", "P = P - V", "P = P * V", "P = math.max(P, V)" }
    emit("%s", (pick(forms):gsub("[PV]", { P = place, V = value(random(0, 2)) })))
  end

  local block

  local function loop(budget)
    local i, outer = fresh("i"), #counters > 0 and chance(0.4) and counter()
    local first = outer and chance(0.5) and pick({ outer, outer .. " + 1", ("math.max(1, %s - 2)"):format(outer) })
      or pick({ "1", "1", "2", "0" })
    local last = outer
        and chance(0.5)
        and pick({ outer, outer .. " - 1", ("math.min(m, %s + 2)"):format(outer), outer .. " // 2" })
      or pick({ "n", "m", "n - 1", "3" })
    local step = chance(0.7) and 1 or pick({ -1, -1, 2, 3, -2 })
    if outer and chance(0.2) then
      first, last = ("math.max(1, %s - 2)"):format(outer), ("math.min(m, %s + 1)"):format(outer)
    end
    emit("for %s = %s, %s, %d do", i, step > 0 and first or last, step > 0 and last or first, step)
    counters[#counters + 1] = i
    block(budget - 1)
    if #counters == 1 and budget > 1 and chance(0.1) then emit(pick({ "a, b = b, a", "x, y = y, x" })) end
    if chance(0.03) then emit("if %s then break end", condition()) end
    counters[#counters] = nil
    emit("end")
  end

  function block(budget)
    local known = #variables
    for _ = 1, chance(0.55) and 1 or random(2, 3) do
      if chance(0.15) then
        local name = fresh("v")
        emit("local %s = %s", name, chance(0.5) and "0" or value(1))
        variables[#variables + 1] = name
      end
      if budget > 0 and #lines < 14 and (#counters == 0 or chance(0.65)) then
        loop(budget)
      elseif chance(0.2) and #lines < 14 then
        emit("if %s then", condition())
        block(budget - 1)
        if chance(0.3) then
          emit("else")
          assignment()
        end
        emit("end")
      else
        assignment()
      end
    end
    while #variables > known do
      emit("%s = %s", element(), table.remove(variables))
    end
  end

  block(random(2, 4))
  return ("return function(n, m, a, b, x, y)\n  local total = 1\n%s\n  return total\nend"):format(
    table.concat(lines, "\n")
  )
end

return nests
