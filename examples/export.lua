--- Exports a kernel in the default device's dialect, builds it into a C program, and runs that.
---
---     lua5.4 examples/export.lua [directory]
local mk = require "moonkern"

local WEIGHTS <const> = { 0.25, 0.5, 0.25 }

---@param from moonkern.array
---@param to moonkern.array
local function smooth(from, to)
  local i, sum = mk.global_id(), 0
  for k = 1, 3 do
    sum = sum + WEIGHTS[k] * from[math.max(1, math.min(i + k - 2, #from))]
  end
  to[i] = sum
end

local MAIN <const> = [[
#include <stdio.h>
#include "smooth.h"

int main(void) {
    float from[] = {0, 0, 8, 0, 4}, to[5];
    if (smooth(5, from, 5, to, 5)) return puts(smooth_error());
    for (int i = 0; i < 5; i++) printf("%.1f ", to[i]);
    if (smooth(6, from, 5, to, 5)) printf("\nOne work-item too many: %s\n", smooth_error());
}
]]

local BUILD <const> = {
  c = "cc -O2 -fopenmp smooth_main.c smooth.c -lm",
  cuda = "nvcc -O2 -arch=native smooth_main.c smooth.cu",
  opencl = "cc -O2 smooth_main.c smooth.c -lOpenCL -lm -pthread",
}

local directory, example = arg[1] or ".", mk.zeros(1, "float32")
local dialect = example:device():backend()
print(mk.export(mk.kernel(smooth, { name = "smooth" }), { dialect = dialect, directory = directory }, example, example))

local main = assert(io.open(directory .. "/smooth_main.c", "w"))
assert(main:write(MAIN) and main:close())
local quoted = "'" .. directory:gsub("'", [['\'']]) .. "'"
local program = assert(io.popen(("cd %s && %s -o smooth && ./smooth"):format(quoted, BUILD[dialect])))
local output = program:read("a")
io.write(output)
assert(program:close(), "the C program failed")

local from, to = mk.array({ 0, 0, 8, 0, 4 }, "float32"), mk.zeros(5, "float32")
mk.kernel(smooth):interpret(5, from, to)
assert(output:find(table.concat(to:totable(), " "), 1, true), "the C program and plain Lua disagree")
print("agrees with plain Lua")
