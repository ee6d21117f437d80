--- Lua functions in C that call other BLAS libraries with CBLAS's parameters. `gemm_strided_batched` takes gemm's, then
--- the steps from one `a`, `b` and `c` to the next, and their count. Each function here gives a file's lines.
local netlib = require "moonkern.blas.netlib"
local wrappers = require "tools.blas_wrappers"

--- One function to write.
---@class tools.peer_function
---@field routine moonkern.routine
---@field symbol moonkern.cblas_symbol
---@field parameters tools.c_value[]
---@field result? tools.c_value
---@field real string
---@field is_batched boolean

local function join(list) return table.concat(list, ", ") end

--- The C expressions for the arguments. `spell(parameter, position)` gives those that are not plain numbers.
---@param f tools.peer_function
---@param spell fun(parameter: tools.c_value, k: integer): string?
---@return string[]
local function arguments(f, spell)
  local values = {}
  for k, parameter in ipairs(f.parameters) do
    values[k] = spell(parameter, k) or ("%s_at(L, %d)"):format(parameter.form, k)
  end
  return values
end

--- Where a batch's step for a matrix is among the arguments, or for "count" its size.
---@param f tools.peer_function
---@param name string
local function batch_argument(f, name)
  return ("integer_at(L, %d)"):format(#f.parameters + ({ a = 1, b = 2, c = 3, count = 4 })[name])
end

--- The same, for a library that takes a batch's steps after the leading dimensions, and its size last.
local function strided_arguments(f, spell)
  local values = arguments(f, spell)
  for k, parameter in ipairs(f.is_batched and f.parameters or {}) do
    local matrix = parameter.name:match("^ld(.)")
    if matrix then values[k] = values[k] .. ", " .. batch_argument(f, matrix) end
  end
  values[#values + 1] = f.is_batched and batch_argument(f, "count") or nil
  return values
end

--- The statements that return `result`, an array of two reals or positions.
---@param f tools.peer_function
local function returning(f)
  if not f.result then return "return 0;" end
  if f.result.form == "complex" then return "return push_complex(L, result[0], result[1]);" end
  return ("lua_push%s(L, result[0]);\n    return 1;"):format(f.result.form)
end

--- Such as "Zdotu" or "SgemmStridedBatched".
---@param f tools.peer_function
local function capitalised(f)
  return f.symbol.name:gsub("_sub$", ""):gsub("^.", string.upper) .. (f.is_batched and "StridedBatched" or "")
end

--- The functions for which `write(f)` gives statements, and the table `wrappers` of them.
---@param write fun(f: tools.peer_function): string[]?
---@return string[]
local function write_all(write)
  local lines, entries = {}, {}
  wrappers.each_symbol(function(routine, symbol, parameters, result)
    for _, is_batched in ipairs(routine.name == "gemm" and { false, true } or { false }) do
      local f = { routine = routine, symbol = symbol, parameters = parameters, result = result }
      f.real, f.is_batched = wrappers.REALS[symbol.letter], is_batched
      local name, statements = symbol.name .. (is_batched and "_strided_batched" or ""), write(f)
      if statements then
        local body = table.concat(statements, "\n    ") .. "\n    " .. returning(f)
        lines[#lines + 1] = ("static int call_%s(lua_State *L) {\n    %s\n}\n"):format(name, body)
        entries[#entries + 1] = ('    {"%s", call_%s},\n'):format(name, name)
      end
    end
  end)
  lines[#lines + 1] = ("static const luaL_Reg wrappers[] = {\n%s    {NULL, NULL}};"):format(table.concat(entries))
  return lines
end

local peers = {}

--- A library's own function is the upvalue, and `symbols` has its name. A batch is a loop.
---@return string[]
function peers.cblas()
  local symbols = {}
  local lines = write_all(function(f)
    local statements, types, values, parts = {}, {}, {}, f.symbol.letter:find("[cz]") and 2 or 1
    local given = arguments(
      f,
      function(parameter, k)
        return parameter.form == "complex" and ("(const %s[]){PARTS_AT(%s, %d)}"):format(f.real, f.real, k) or nil
      end
    )
    for k, parameter in ipairs(f.parameters) do
      local name = parameter.name
      types[k], values[k] = parameter.type, name
      statements[k] = ("%s%s = %s;"):format(parameter.type, name, given[k])
      if f.is_batched and parameter.form == "pointer" then
        statements[k] = ("%s long %s_step = %s;"):format(statements[k], name, batch_argument(f, name))
        values[k] = ("(%s *)%s + i * %s_step * %d"):format(f.real, name, name, parts)
      end
    end
    local returned, start = "void ", ""
    if f.is_batched then
      start = ("for (long i = 0, count = %s; i < count; i++) "):format(batch_argument(f, "count"))
    elseif f.result and f.result.form == "complex" then
      types[#types + 1], values[#values + 1], start = "void *", "result", f.real .. " result[2];\n    "
    elseif f.result then
      returned, start = f.result.type, f.result.type .. "result[1];\n    result[0] = "
    end
    statements[#statements + 1] = ("%s((%s(*)(%s))target(L))(%s);"):format(start, returned, join(types), join(values))
    symbols[#symbols + 1] = ('"cblas_%s"'):format(f.symbol.name)
    return statements
  end)
  lines[#lines + 1] = ("static const char *const symbols[] = {%s};"):format(join(symbols))
  return lines
end

local NOT_IN_CLBLAST = { rot = true, rotm = true, rotg = true, rotmg = true, dsdot = true, sdsdot = true }
NOT_IN_CLBLAST.tbsv, NOT_IN_CLBLAST.tpsv = true, true

--- Its flags are CBLAS's. A buffer comes with an offset, and a result goes to a buffer that follows the size.
---@return string[]
function peers.clblast()
  return write_all(function(f)
    if NOT_IN_CLBLAST[f.routine.name] or f.symbol.has_real_scalars then return nil end
    local values = strided_arguments(f, function(parameter, k)
      if parameter.form == "pointer" then return ("pointer_at(L, %d), 0"):format(k) end
      return parameter.form == "complex" and ("(cl_%s2){{PARTS_AT(%s, %d)}}"):format(f.real, f.real, k) or nil
    end)
    if f.result then table.insert(values, 2, "result_memory, 0") end
    local name = capitalised(f):gsub("^I(.)", function(letter) return "i" .. letter:upper() end)
    local statements = { ("check(L, CLBlast%s(%s, &queue, NULL));"):format(name, join(values)) }
    if f.result then
      statements[2] = (f.result.form == "integer" and "cl_uint" or f.real) .. " result[2];"
      statements[3] = "download(L, &(buffer){result_memory, sizeof result}, result);"
    end
    return statements
  end)
end

local NOT_IN_CUBLAS = { rotm = true, rotg = true, rotmg = true, dsdot = true, sdsdot = true } -- on buffers alone

--- From a flag of CBLAS's to cuBLAS's.
local CUBLAS_FLAGS = {
  trans = "%s - " .. netlib.NO_TRANSPOSE,
  uplo = "%s == " .. netlib.UPPER,
  diag = "%s == " .. netlib.UNIT,
  side = "%s == " .. netlib.RIGHT,
}

--- It has no layout, takes scalars by their addresses, counts positions from 1, and gives trmm a separate result.
---@return string[]
function peers.cublas()
  return write_all(function(f)
    if NOT_IN_CUBLAS[f.routine.name] then return nil end
    local complex, statements = f.real == "float" and "cuComplex" or "cuDoubleComplex", {}
    local values = strided_arguments(f, function(parameter, k)
      local flag = CUBLAS_FLAGS[parameter.name:match("^trans") or parameter.name]
      return flag and flag:format(("integer_at(L, %d)"):format(k))
        or parameter.form == "complex" and ("&(%s){PARTS_AT(%s, %d)}"):format(complex, f.real, k)
        or parameter.form == "number" and ("&(%s){number_at(L, %d)}"):format(f.real, k)
        or nil
    end)
    if f.parameters[1].name == "layout" then
      local check = 'luaL_argcheck(L, %s == %d, 1, "cuBLAS is column-major");'
      statements[1] = check:format(table.remove(values, 1), netlib.COLUMN_MAJOR)
    end
    if f.routine.name == "trmm" then table.move(values, #values - 1, #values, #values + 1) end
    local is_position = f.result and f.result.form == "integer"
    if f.result then
      statements[#statements + 1] = ("_Alignas(16) %s result[2];"):format(is_position and "int" or f.real)
      values[#values + 1] = "(void *)result"
    end
    statements[#statements + 1] = ("check(L, cublas%s(handle, %s));"):format(capitalised(f), join(values))
    statements[#statements + 1] = is_position and "result[0] -= result[0] > 0;" or nil
    return statements
  end)
end

return peers
