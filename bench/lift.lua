--- Times lifting a 50-line function, and a Lua kernel's repeat launch beside the same kernel built as a tree.
---
---     lua5.4 bench/lift.lua
local mk = require "moonkern"

local FIFTY_LINES = [[
local mk, softening, taps = ...
local function clamp(x, low, high) return x < low and low or x > high and high or x end
return function(bodies, velocities, field, counts, dt)
  local i, here = mk.global_id(), mk.local_id()
  local tile = mk.shared("float32", 64, 4)
  local own = bodies[math.min(i, #bodies)]
  local force, nearest, distance = { 0, 0, 0 }, nil, math.huge
  for first = 0, #bodies - 1, 64 do
    for axis = 1, 4 do
      tile[here][axis] = first + here <= #bodies and bodies[first + here][axis] or 0
    end
    mk.barrier()
    for j = 1, 64 do
      local other = tile[j]
      local dx, dy, dz = other[1] - own[1], other[2] - own[2], other[3] - own[3]
      local squared = dx * dx + dy * dy + dz * dz + softening
      if first + j == i then goto continue end
      if squared < distance then
        nearest, distance = first + j, squared
      end
      do
        local pull = other[4] * mk.rsqrt(squared) / squared
        force[1] = force[1] + dx * pull
        force[2] = force[2] + dy * pull
        force[3] = force[3] + dz * pull
      end
      ::continue::
    end
    mk.barrier()
  end
  if i > #bodies then return end
  local smoothed = 0
  for k, tap in ipairs(taps) do
    smoothed = smoothed + tap * field[clamp(i + k - 2, 1, #field)]
  end
  local speed = 0
  for axis = 1, 3 do
    local v = velocities[i][axis] + (force[axis] + smoothed) * (dt / 2)
    velocities[i][axis] = clamp(v, -100, 100)
    speed = speed + v ^ 2
  end
  local bin = 1
  while speed > 1 and bin < #counts do
    speed, bin = speed / 4, bin + 1
  end
  if nearest and nearest % 2 == 0 then
    mk.atomic_add(counts, bin, 1)
  elseif not nearest then
    mk.atomic_max(counts, 1, math.floor(math.log(speed + 1)))
  end
end]]

--- The least processor time of several rounds, in microseconds a call.
---@param calls integer in a round
---@param fn fun(call: integer)
---@return number
local function microseconds(calls, fn)
  local best = math.huge
  for round = 0, 8 do
    local start = os.clock()
    for call = round * calls + 1, (round + 1) * calls do
      fn(call)
    end
    mk.wait()
    best = math.min(best, (os.clock() - start) / calls * 1e6)
  end
  return best
end

local fn = assert(load(FIFTY_LINES))(mk, 0.01, { 0.25, 0.5, 0.25 })
local grid, x, counts = mk.zeros({ 4, 4 }, "float32"), mk.zeros(16, "float32"), mk.zeros(4, "int32")
local y = mk.zeros(16, "float32")

-- Each name is a kernel of its own, so nothing is reused.
local function lift(call) mk.kernel(fn, { name = "step" .. call }):ast(grid, grid, x, counts, 0.5) end
print(("lifting 50 lines: %.0f µs"):format(microseconds(100, lift)))

local function saxpy(a, xs, ys)
  local i = mk.global_id()
  ys[i] = a * xs[i] + ys[i]
end
local kernel = mk.kernel(saxpy)
local tree = kernel:ast(0.5, x, y)
print("a launch of saxpy on " .. mk.device():selector())
print(("  as a tree: %.2f µs"):format(microseconds(20000, function() tree:launch(16, 0.5, x, y) end)))
print(("  as a Lua function: %.2f µs"):format(microseconds(20000, function() kernel:launch(16, 0.5, x, y) end)))
