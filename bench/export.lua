--- Exported code beside the same work from Lua, both from host memory to host memory.
local measure = require "bench.measure"
local mk = require "moonkern"
local report = require "bench.report"

local A = mk.ast

local BUILD <const> = {
  c = "cc -O3 -march=native -fno-math-errno -fopenmp main.c work.c -lm",
  cuda = "nvcc -O2 -arch=native main.c work.cu",
  opencl = "cc -O2 main.c work.c -lOpenCL -lm -pthread",
}

--- Makes as many calls as each count that it reads, and then says so.
local MAIN <const> = [[
#include <stdio.h>
#include <stdlib.h>
#include "work.h"

int main(int count, char **words) {
    int64_t rows = atol(words[1]), columns = atol(words[2]), rounds = atol(words[3]);
    float *x = malloc(rows * columns * sizeof *x), *y = malloc(rows * columns * sizeof *y);
    for (int64_t i = 0; i < rows * columns; i++) x[i] = y[i] = 1;
    FILE *counts = fopen("counts", "r");
    if (work_open(atoi(words[4]))) return puts(work_error());
    while (fscanf(counts, "%d", &count) == 1) {
        for (int i = 0; i < count; i++)
            if (work(x, rows, columns, y, rows, columns, rounds)) return puts(work_error());
        puts("done");
        fflush(stdout);
    }
}
]]

local function saxpy(x, y)
  local i, j = mk.global_id()
  y[i][j] = 0.5 * x[i][j] + y[i][j]
end

local function smooth(x, y)
  local i, j = mk.global_id()
  local above, below = math.max(i - 1, 1), math.min(i + 1, #x)
  y[i][j] = (x[above][j] + x[i][j] + x[below][j]) / 3
end

local function iterate(x, y)
  local i, j = mk.global_id()
  local value = x[i][j]
  for _ = 1, 200 do
    value = math.sqrt(value * value + 0.25) * 0.75
  end
  y[i][j] = value
end

--- The label, the kernel, the side of the arrays on a CPU and on a GPU, and the launches in one call.
local WORKLOADS <const> = {
  { "one small launch", saxpy, 32, 32, 1 },
  { "one large launch", saxpy, 2048, 4096, 1 },
  { "1000 small launches", saxpy, 32, 32, 1000 },
  { "100 stencils", smooth, 1024, 4096, 100 },
  { "10 heavy launches", iterate, 256, 2048, 10 },
}

---@param kernel moonkern.lua_kernel
---@param example moonkern.array
---@return moonkern.node
local function repeating(kernel, example)
  local x, y = A.symbol("x", "float32[][]"), A.symbol("y", "float32[][]")
  local rounds = A.symbol("rounds", "int64")
  local launch = A.launch(kernel:ast(example, example), { A.extent(y, 1), #y }, x, y)
  return A.func("work", { x, y, rounds }, "void", A.for_range(A.symbol("round", "int64"), 0, rounds, launch))
end

---@param device moonkern.device
---@param folder string
---@param workload table
local function compare(device, folder, workload)
  local label, fn, cpu_side, gpu_side, rounds = table.unpack(workload)
  local dialect, kernel = device:backend(), mk.kernel(fn)
  local side = device:info().is_cpu and cpu_side or gpu_side
  local shape = { side, side }
  local example <close> = mk.ones(shape, "float32")
  local func, bytes = repeating(kernel, example), example:tobytes()
  mk.export(func, { dialect = dialect, directory = folder })
  local number = (tonumber(device:selector():match(":(%d+)")) or 1) - 1
  assert(os.execute(("cd %s && %s"):format(folder, BUILD[dialect])))
  local answers <close> = assert(io.popen(("cd %s && ./a.out %d %d %d %d"):format(folder, side, side, rounds, number)))
  local counts <close> = assert(io.open(folder .. "/counts", "w"))

  local function exported(count)
    counts:write(count, "\n"):flush()
    local answer = answers:read("l")
    assert(answer == "done", answer)
  end
  local function from_lua(run)
    return measure.repeating(function()
      local x <close> = mk.frombytes(bytes, shape, "float32")
      local y <close> = fn == saxpy and mk.frombytes(bytes, shape, "float32") or mk.zeros(shape, "float32")
      run(x, y)
      y:tobytes()
    end)
  end
  local function launch(x, y)
    for _ = 1, rounds do
      kernel:launch(shape, x, y)
    end
  end
  -- Not in turns: one process's idle OpenMP threads would spin on the other's cores.
  local ours, floor = measure.sprint(exported), measure.sprint(from_lua(launch))
  report.speed("export: " .. label, ours, floor, 0.97)
  if rounds >= 1000 then
    local hosted
    hosted, floor = measure.race(from_lua(function(x, y) func:run(x, y, rounds) end), from_lua(launch))
    local limit = dialect ~= "opencl" and 0.2e-6 or nil -- PoCL's own time varies by microseconds
    report.overhead("host function: a launch", measure.per(hosted, rounds), measure.per(floor, rounds), limit)
  end
end

---@param device moonkern.device
return function(device)
  local folder = os.tmpname()
  os.remove(folder)
  assert(os.execute(("mkdir %s && mkfifo %s/counts"):format(folder, folder)))
  local _ <close> = setmetatable({}, { __close = function() os.execute("rm -r " .. folder) end })
  local main = assert(io.open(folder .. "/main.c", "w"))
  assert(main:write(MAIN) and main:close())
  for _, workload in ipairs(WORKLOADS) do
    compare(device, folder, workload)
  end
end
