--- The text of an export's header and source file.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"
local core = require "moonkern.core.export" ---@type moonkern.core.export
local library = require "moonkern.export.library"

local files = {}

local HOST = { dialect = "c", is_cpu = true }

local COMMANDS = {
  c = "cc -O3 -march=native -fno-math-errno -fopenmp -c %s.c, and link with -fopenmp -lm",
  cuda = "nvcc -O2 -arch=native -c %s.cu, and link with nvcc",
  opencl = "cc -O2 -c %s.c, and link with -lOpenCL -lm -pthread",
}

local HEADER = [[
/* $name, exported by moonkern.
 * Build it with $command. */
#ifndef MOONKERN_EXPORT_$name_H
#define MOONKERN_EXPORT_$name_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns 0 on success, 1 for a bad argument, 2 for a failed check, and 3 if the device failed. After a failure the
 * arrays that it writes hold anything. Each array lies row by row, and is followed by its extents. Any thread may call
 * it; calls take turns.$notes */
$run
/* Why this thread's last call failed. */
$error
/* Optional: moves to the device with that number, from 0. The first call opens the default one, as -1 does. */
$open
/* Frees what is kept from one call to the next. A later call starts again. */
$close
#ifdef __cplusplus
}
#endif

#endif
]]

--- A kernel may compare a vector with itself.
--- gcc does not see that a vector's load from a short array is never reached, and clang has no vector forms of libm.
local C_OPTIONS = [[
#pragma GCC diagnostic ignored "-Wtautological-compare"
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC optimize("O3", "no-strict-aliasing", "no-trapping-math", "fp-contract=%s")
#endif
]]

local WITH_AVX2 = [[
#ifdef MK_ASSUMES_AVX2
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c,bmi,bmi2,popcnt")
#endif

%s
#ifdef MK_ASSUMES_AVX2
#pragma GCC pop_options
#endif
]]

---@param name string
---@return string[]
function files.public_names(name) return { name, name .. "_error", name .. "_open", name .. "_close" } end

---@param name string
---@param run string
---@param parameters moonkern.node[]
---@return moonkern.export.item[]
local function public_functions(name, run, parameters)
  local status, device = A.symbol("status", "int32"), A.symbol("device", "int")
  local functions = {
    A.func(name, parameters, "int", {
      A.declare(status, F.action("int32", "mk_begin_call", -1)),
      A.when(A.eq(status, 0), A.assign(status, F.action("int32", run, table.unpack(parameters)))),
      A.ret(F.action("int", "mk_end_call", status)),
    }),
    A.func(name, {}, "const char*", A.ret(F.name("const char*", "mk_message"))),
    A.func(name, { device }, "int", A.ret(F.action("int", "mk_open", device))),
    A.func(name, {}, "void", F.action("void", "mk_close")),
  }
  local items = {}
  for i, public in ipairs(files.public_names(name)) do
    items[i] = { func = functions[i], name = public, prefix = "" }
  end
  return items
end

--- A line for each parameter whose C type does not say what it holds.
---@param func moonkern.node
---@return string
local function notes_on(func)
  local notes, parameters = {}, A.children(func)
  for i = 1, #parameters - 1 do
    local layout = core.layout(parameters[i])
    if not layout.is_scalar or (layout.element == "float16" and layout.rank > 0) then
      local note = ("%s: %s, of %d bytes."):format(A.name(parameters[i]), layout.element, layout.size)
      notes[#notes + 1] = "\n *   " .. note:gsub("[^%w ,.:;{}%[%]]", "_")
    end
  end
  return table.concat(notes)
end

--- The header, and the source without the line that includes it.
---@param unit moonkern.export.unit
---@param name string
---@param func moonkern.node as it was given
---@param run moonkern.node as it was lowered
---@return string, string
function files.print(unit, name, func, run)
  local parameters, dialect = A.children(run), unit.dialect
  parameters[#parameters] = nil
  local public = public_functions(name, unit:add_function("run_" .. name, run, true), parameters)
  local command =
    COMMANDS[dialect]:format((dialect == "cuda" and unit.is_uncontracted and "--fmad=false " or "") .. name)
  local fields = { name = name, command = command, notes = notes_on(func) }
  for i, key in ipairs({ "run", "error", "open", "close" }) do
    fields[key] = core.print({ public[i] }, HOST, {}, true)
  end
  local code =
    core.print(F.extend(F.extend({}, dialect == "c" and unit.kernels or {}), unit.functions), HOST, unit.taken)
  code = (dialect == "c" and WITH_AVX2:format(code) or code) .. "\n" .. core.print(public, HOST, unit.taken)
  if dialect == "cuda" and #unit.kernels > 0 then
    local kernels = core.print(unit.kernels, { dialect = dialect, has_warps = true }, unit.taken)
    code = ("namespace mk_kernels {\n\n%s\n} // namespace mk_kernels\n\n%s"):format(kernels, code)
  end
  local headers, definitions = library.link(dialect, code)
  local source = {
    headers,
    dialect == "c" and C_OPTIONS:format(unit.is_uncontracted and "off" or "fast") or "",
    "/* The device, its memory, and launches. */\n",
    definitions,
    ("/* The kernels, and %s. */\n"):format(name),
    code,
  }
  return HEADER:gsub("%$(%l+)", fields), (table.concat(source, "\n"):gsub("\n\n\n", "\n\n"))
end

return files
