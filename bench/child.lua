--- What must be measured in a new process. overheads.lua runs it as `child.lua TASK ITEMS [PROGRAMS]`.
local mk = require "moonkern"
local saxpy = require "bench.saxpy"

local task, items = arg[1], assert(math.tointeger(arg[2]))
local x, y = mk.ones(items, "float32"), mk.zeros(items, "float32")

if task == "first_result" then
  saxpy.from_ast():launch(items, items, 2, x, y)
  print(y[1])
elseif task == "compile" then
  print(require("bench.measure").once(function()
    mk.kernel(saxpy.in_lua):launch(items, items, 2, x, y)
    assert(y[1] == 2)
  end))
elseif task == "allocations" then
  local LAUNCHES <const> = 500
  local probe = require "probe"
  require("bench.paths").programs = arg[3]
  local in_core = require("moonkern.core.math").tanh
  assert(probe.allocations(in_core, function() mk.zeros(1) end) > 1, "the probe sees no allocations")

  ---@param launch fun(count: integer)
  local function print_allocations(launch)
    launch(LAUNCHES)
    local own, all = probe.allocations(in_core, function() launch(LAUNCHES) end)
    print(own / LAUNCHES, all / LAUNCHES)
  end

  local floor = assert(require("bench.floor").open(x:device()))
  print_allocations(function(count) floor.launch(count, 1) end)
  for _, kernel in ipairs { saxpy.from_ast(), mk.kernel(saxpy.in_lua) } do
    print_allocations(function(count)
      for k = 1, count do
        kernel:launch(items, items, k + 0.5, x, y)
      end
      mk.wait()
    end)
  end
end
