--- Gravity among n bodies: each work-item sums the pull of all the others on one of them.
---
---     lua5.4 examples/nbody.lua [bodies] [steps]
local mk = require "moonkern"

local SOFTENING <const> = 0.01 -- added to squared distances, so that a close pass stays finite

--- One time step. The new positions go to `moved`, because other work-items are still reading the old ones.
---@param bodies moonkern.array float32x4: x, y, z and mass
---@param velocities moonkern.array float32x3
---@param moved moonkern.array
---@param dt number
local function advance(bodies, velocities, moved, dt)
  local i = mk.global_id()
  local body = bodies[i]
  local acceleration = mk.vector("float32x3", 0)
  for j = 1, #bodies do
    local other = bodies[j]
    local offset = other.xyz - body.xyz
    local nearness = mk.rsqrt(mk.dot(offset, offset) + SOFTENING)
    acceleration = acceleration + offset * (other.w * nearness * nearness * nearness)
  end
  local velocity = velocities[i] + acceleration * dt
  local position = body.xyz + velocity * dt
  velocities[i] = velocity
  moved[i] = mk.vector("float32x4", position.x, position.y, position.z, body.w)
end

--- A thick, spinning disc of mass 1.
---@param count integer
---@return number[][] bodies
---@return number[][] velocities
local function disc(count)
  local bodies, velocities = {}, {}
  for i = 1, count do
    local x, y, z = mk.random.normal(1, i, 1), mk.random.normal(1, i, 2), mk.random.normal(1, i, 3) / 10
    local spin = (x * x + y * y + 2) ^ -0.75
    bodies[i], velocities[i] = { x, y, z, 1 / count }, { -y * spin, x * spin, 0 }
  end
  return bodies, velocities
end

if ... == "examples.nbody" then return { advance = advance, disc = disc, SOFTENING = SOFTENING } end

--- Where plain Lua puts body `i` after one step.
---@param bodies number[][]
---@param velocity number[]
---@param i integer
---@param dt number
---@return number[]
local function advance_in_lua(bodies, velocity, i, dt)
  local body, new_velocity = bodies[i], table.move(velocity, 1, 3, 1, {})
  for _, other in ipairs(bodies) do
    local squared = (other[1] - body[1]) ^ 2 + (other[2] - body[2]) ^ 2 + (other[3] - body[3]) ^ 2
    for axis = 1, 3 do
      new_velocity[axis] = new_velocity[axis]
        + (other[axis] - body[axis]) * other[4] * (squared + SOFTENING) ^ -1.5 * dt
    end
  end
  return { body[1] + new_velocity[1] * dt, body[2] + new_velocity[2] * dt, body[3] + new_velocity[3] * dt }
end

local count, steps, dt = tonumber(arg[1]) or 2048, tonumber(arg[2]) or 50, 0.05
local start, start_velocities = disc(count)
local bodies, moved = mk.array(start, "float32x4"), mk.zeros(count, "float32x4")
local velocities = mk.array(start_velocities, "float32x3")
local kernel = mk.kernel(advance)

for _ = 1, steps - 1 do
  kernel:launch(count, bodies, velocities, moved, dt)
  bodies, moved = moved, bodies
end

-- Orbits are chaotic, so rounding errors grow without limit: compare one step, the last.
local before, velocities_before = bodies:totable(), velocities:totable()
kernel:launch(count, bodies, velocities, moved, dt)
local after, worst, spread = moved:totable(), 0, 0
for i = 1, count, count // 100 + 1 do
  for axis, expected in ipairs(advance_in_lua(before, velocities_before[i], i, dt)) do
    local difference = math.abs(after[i][axis] - expected)
    assert(difference < 1e-5, "the kernel and plain Lua disagree")
    worst = math.max(worst, difference)
  end
end
for _, body in ipairs(after) do
  spread = spread + (body[1] ^ 2 + body[2] ^ 2 + body[3] ^ 2) / count
end
print(("%d bodies, %d steps: root mean square radius %.3f"):format(count, steps, math.sqrt(spread)))
print(("agrees with plain Lua to %.1e"):format(worst))
