--- The BLAS routines in C. `library` gives a file's lines, for a file in cblas/ to include.
local netlib = require "moonkern.blas.netlib"
local routines = require "moonkern.blas.routines"

local REALS = { s = "float", d = "double", c = "float", z = "double" }

---@class tools.c_value
---@field name string
---@field type string
---@field form "integer"|"number"|"complex"|"pointer" a complex number is passed by its address

--- A routine's C parameters, and its result unless it has none. A complex one goes through a last parameter.
---@return tools.c_value[]
---@return tools.c_value?
local function prototype(routine, symbol)
  local real, is_complex, list = REALS[symbol.letter], symbol.letter:find("[cz]") and not symbol.has_real_scalars, {}
  local forms = {
    scalar = is_complex and { "const " .. real .. " *", "complex" } or { real .. " ", "number" },
    real = { real .. " ", "number" },
    double = { "double ", "number" },
    position = { "size_t ", "integer" },
  }
  local function value(name, form) return { name = name, type = form[1], form = form[2] } end
  for k, parameter in ipairs(netlib.parameters(routine)) do
    local is_pointer = parameter.kind == "array" or parameter.kind == "cell" or parameter.kind == "rotation"
    local other = is_pointer and { (parameter.is_written and "" or "const ") .. "void *", "pointer" }
      or { "int ", "integer" }
    list[k] = value(parameter.name, forms[parameter.kind] or other)
  end
  return list, #routine.returns == 1 and value("result", forms[routine.returns[1].kind]) or nil
end

--- Calls `visit(routine, symbol, parameters, result)` for each function of CBLAS.
local function each_symbol(visit)
  for _, routine in ipairs(routines.list) do
    for _, symbol in ipairs(routine.symbols) do
      visit(routine, symbol, prototype(routine, symbol))
    end
  end
end

local wrappers = { REALS = REALS, each_symbol = each_symbol }

--- By form, the list of a `call` that takes a parameter, and how it is spelled there.
local PLACES = {
  integer = { "i", "%s" },
  number = { "s", "{%s, 0}" },
  complex = { "s", "{%s[0], %s[1]}" },
  pointer = { "p", "%s" },
}
local CALL = 'serve(&(call){"cblas_%s", "%s", "%s", "%s", %d, %d, {%s}, {%s}, {%s}})'

--- The expression that makes a call, given its symbol's number.
local function serving(routine, symbol, parameters, number)
  local kinds, lists = "", { i = { number }, s = {}, p = {} }
  for _, parameter in ipairs(parameters) do
    local kind, spelling = table.unpack(PLACES[parameter.form])
    kinds, lists[kind][#lists[kind] + 1] = kinds .. kind, spelling:gsub("%%s", parameter.name)
  end
  local integers, pointers = table.concat(lists.i, ", "), table.concat(lists.p, ", ")
  local scalars = lists.s[1] and table.concat(lists.s, ", ") or "{0, 0}"
  return CALL:format(
    symbol.name,
    routine.name,
    symbol.letter,
    kinds,
    #lists.i - 1,
    #lists.s,
    integers,
    scalars,
    pointers
  )
end

--- CBLAS's own functions, which pass their parameters on to moonkern.blas.serve.
---@return string[]
function wrappers.library()
  local lines = {}
  each_symbol(function(routine, symbol, parameters, result)
    local declared, real, body = {}, REALS[symbol.letter], {}
    for k, parameter in ipairs(parameters) do
      declared[k] = parameter.type .. parameter.name
    end
    local call, returned = serving(routine, symbol, parameters, #lines), "void "
    if not result then
      body[#body + 1] = call .. ";"
    elseif result.form == "complex" then
      declared[#declared + 1] = real .. " *result"
      body[#body + 1] = ("number value = %s;\n    result[0] = (%s)value.re;"):format(call, real)
      body[#body + 1] = ("result[1] = (%s)value.im;"):format(real)
    else
      returned, body[#body + 1] = result.type, ("return (%s)%s.re;"):format(result.type:sub(1, -2), call)
    end
    local head = ("%scblas_%s(%s)"):format(returned, symbol.name, table.concat(declared, ", "))
    lines[#lines + 1] = ("EXPORTED %s;\n%s {\n    %s\n}\n"):format(head, head, table.concat(body, "\n    "))
  end)
  return lines
end

return wrappers
