--- Heat spreads over a plate whose halves lie on two devices. At each step only the rows along the cut move.
---
---     lua5.4 examples/split_stencil.lua [size] [steps] [device] [device]
local mk = require "moonkern"

local size, steps = math.tointeger(arg[1]) or 512, math.tointeger(arg[2]) or 100
local devices = { assert(mk.device(arg[3])), assert(mk.device(arg[4] or "c")) }

--- `from` has one more row and column on each side.
local relax = mk.kernel(function(to, from)
  local i, j = mk.global_id()
  to[i][j] = (from[i][j + 1] + from[i + 2][j + 1] + from[i + 1][j] + from[i + 1][j + 2]) / 4
end, { name = "relax" })

--- Runs the steps with the inner rows shared out among the devices, and gives the last plate.
---@param on moonkern.device[]
local function spread(on)
  local old = mk.zeros({ size, size }, "float32", on[1])
  old[{ {}, 1 }] = 100
  local new = old:copy()
  for _ = 1, steps do
    for k, device in ipairs(on) do
      local first, last = 2 + (size - 2) * (k - 1) // #on, 1 + (size - 2) * k // #on
      local part = new[{ { first, last }, { 2, -2 } }]
      mk.task(relax, { global_size = part:shape(), device = device }, part, old[{ { first - 1, last + 1 } }])
    end
    old, new = new, old
  end
  return old
end

local split
mk.profile(function() split = spread(devices) end)
print(("largest difference from one device: %g"):format(mk.abs(split - spread { devices[1] }):max()))
