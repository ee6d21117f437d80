-- Builds exports into one program, runs it, and compares each call with the same call from Lua.
local assert = require "luassert"
local mk = require "moonkern"
local support = require "spec.support"

local exporting = {}

local WARNINGS = "-Wall -Wextra -Werror"
exporting.COMPILERS = {
  c = "%s -std=c99 -O1 -fopenmp -Wpedantic " .. WARNINGS,
  opencl = "%s -std=c99 -O1 -Wpedantic " .. WARNINGS,
  cuda = "nvcc -Werror all-warnings -Xcompiler " .. WARNINGS:gsub(" ", ","),
}
local LINKERS = { c = "cc -fopenmp %s -lm", opencl = "cc %s -lOpenCL -lm -pthread", cuda = "nvcc %s" }

-- Runs a command in the folder, and demands that it succeeds in silence.
function exporting.quietly(folder, command)
  local said, succeeded = support.shell(("cd %s && %s"):format(support.quote(folder), command))
  assert(succeeded and said == "", command .. "\n" .. said:sub(1, 3000))
end

-- Calls `body(dialect, number)` for each device, with its number as `name_open` counts. Where the device of a dialect
-- is missing, `skip(dialect)` is called in its place.
function exporting.each_target(body, skip)
  local has = {}
  for _, device in ipairs(support.devices()) do
    has[device:backend()] = true
    body(device:backend(), (tonumber(device:selector():match(":(%d+)")) or 1) - 1)
  end
  if not has.cuda then skip("cuda") end
end

local parents = setmetatable({}, { __mode = "k" })

-- Rows `first` to `last` of an array, in such a way that the C program gets the same overlap.
function exporting.part(array, first, last)
  local view = array[{ { first, last } }]
  parents[view] = { array, (first - 1) * #array:tobytes() // #array }
  return view
end

-- A vector, complex number or struct: the value for Lua, and its bytes for C.
function exporting.value(value, type) return { value = value, bytes = mk.array({ value }, type):tobytes() } end

local function c_string(bytes)
  return '"' .. bytes:gsub(".", function(byte) return ("\\%o"):format(byte:byte()) end) .. '"'
end

local function c_number(value)
  if math.type(value) == "float" then return ("%a"):format(value) end
  return value == math.mininteger and "INT64_MIN" or tostring(value)
end

local MAIN = [[
#include <stdio.h>
#include <stdlib.h>
%s
static FILE *input, *output;

/* Only as aligned as C promises for a float. */
static char *load(size_t size, size_t skew) {
    char *bytes = (char *)malloc(size + skew + 1) + skew;
    return fread(bytes, 1, size, input) == size ? bytes : NULL;
}

int main(void) {
    input = fopen("input", "rb");
    output = fopen("output", "wb");
%s
    return fclose(output);
}
]]

-- The C of one call. Its arrays' bytes join `input`.
local function c_call(case, call, input)
  local lines, words, names, saves = { "{" }, {}, {}, {}
  for i, size in ipairs(call.space or {}) do
    words[i] = c_number(size)
  end
  call.arrays = {}
  for _, argument in ipairs(call) do
    if getmetatable(argument) == "moonkern.array" then
      local whole, offset = table.unpack(parents[argument] or { argument, 0 })
      if not names[whole] then
        local bytes, name = whole:tobytes(), "array" .. #lines
        names[whole], input[#input + 1], call.arrays[#call.arrays + 1] = name, bytes, whole
        lines[#lines + 1] = ("char *%s = load(%d, %d);"):format(name, #bytes, call.skew or 0)
        saves[#saves + 1] = ("fwrite(%s, 1, %d, output); free(%s - %d);"):format(name, #bytes, name, call.skew or 0)
      end
      words[#words + 1] = ("(void *)(%s + %d), %s"):format(names[whole], offset, table.concat(argument:shape(), ", "))
    elseif type(argument) == "number" then
      words[#words + 1] = c_number(argument)
    elseif type(argument) == "table" and argument.bytes then
      words[#words + 1] = c_string(argument.bytes)
    elseif type(argument) == "table" and argument.count then
      words[#words + 1] = argument.count
    end
  end
  if case.result then
    lines[#lines + 1], words[#words + 1] = "int64_t result = 0;", "&result"
    saves[#saves + 1] = "fwrite(&result, 8, 1, output);"
  end
  lines[#lines + 1] = ("int status = %s(%s);"):format(case.name, table.concat(words, ", "))
  lines[#lines + 1] = ('fprintf(output, "%%d %%s%%c", status, %s_error(), 0);'):format(case.name)
  return table.concat(lines, "\n") .. table.concat(saves, "\n") .. "}"
end

local function lua_arguments(call)
  return table.unpack(support.list(#call, function(i) return type(call[i]) == "table" and call[i].value or call[i] end))
end

local function assert_close(expected, bytes, what)
  if expected:tobytes() == bytes then return end
  local got = mk.frombytes(bytes, expected:shape(), expected:dtype(), expected:device())
  local kind = tostring(expected:dtype())
  assert(kind:find("^float%d+$") or kind:find("^complex"), what .. ": the bytes differ")
  local tolerance = ({ float16 = 2e-3, float32 = 1e-5, complex64 = 1e-5 })[kind] or 1e-12
  local is_close = mk.abs(got - expected):le(tolerance * (1 + mk.abs(expected)))
  local is_same = got:eq(expected) | got:ne(got) & expected:ne(expected)
  assert((is_close | is_same):all(), ("%s: differs by up to %s"):format(what, mk.abs(got - expected):max()))
end

local function run_from_lua(case, call)
  if case.reference then return case.reference(lua_arguments(call)) end
  if not call.space then return case.subject:run(lua_arguments(call)) end
  local options = case.options or {}
  local space = { global_size = call.space, local_size = options.local_size, round = options.round }
  case.subject:launch(space, lua_arguments(call))
  mk.wait()
end

-- Exports a case, and compiles it with each of the C compilers named, or with nvcc.
function exporting.compile(folder, dialect, case, compilers, flags)
  local options = { name = case.name, dialect = dialect, directory = folder }
  for key, value in pairs(case.options or {}) do
    options[key] = value
  end
  local _, source = mk.export(case.subject, options, lua_arguments(case[1]))
  for _, compiler in ipairs(dialect == "cuda" and { "nvcc" } or compilers) do
    local command = exporting.COMPILERS[dialect]:format(compiler)
    exporting.quietly(folder, ("%s %s -c %s"):format(command, flags or "", support.quote(source)))
  end
end

-- A case is { name, subject, options, result, reference, calls... }. A call is { space, fails, skew, arguments... },
-- where `fails` is the status and a pattern for the message. Its arrays are on the default device.
function exporting.check(dialect, number, cases, compilers)
  local folder <close> = support.folder()
  local includes, body, input = {}, {}, {}
  for i, case in ipairs(cases) do
    exporting.compile(folder.path, dialect, case, compilers or { "gcc" }, dialect == "cuda" and "-arch=native" or nil)
    includes[i] = ('#include "%s.h"'):format(case.name)
    body[#body + 1] = ("if (%s_open(%d)) return puts(%s_error());"):format(case.name, number, case.name)
    for _, call in ipairs(case) do
      body[#body + 1] = c_call(case, call, input)
    end
    body[#body + 1] = case.name .. "_close();"
  end
  support.write_file(folder.path .. "/input", table.concat(input))
  support.write_file(folder.path .. "/main.c", MAIN:format(table.concat(includes, "\n"), table.concat(body, "\n")))
  exporting.quietly(folder.path, LINKERS[dialect]:format("-o main main.c *.o") .. " && ./main")
  local output, at = support.read_file(folder.path .. "/output"), 1
  for _, case in ipairs(cases) do
    for i, call in ipairs(case) do
      local what, report = ("%s, call %d"):format(case.name, i), string.unpack("z", output, at)
      at = at + #report + 1
      assert(report:find("^" .. (call.fails or "0 $")), what .. " gave " .. report)
      local succeeded, result = true, nil
      if not call.only_in_c then
        succeeded, result = pcall(run_from_lua, case, call)
      end
      assert(call.only_in_c or succeeded == not call.fails, what .. " from Lua: " .. tostring(result))
      for _, array in ipairs(call.arrays) do
        local size = #array:tobytes()
        if not call.fails then assert_close(array, output:sub(at, at + size - 1), what) end
        at = at + size
      end
      if case.result and not call.fails then assert.equal(result, (string.unpack("i8", output, at))) end
      at = at + (case.result and 8 or 0)
    end
  end
end

return exporting
