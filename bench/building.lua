--- The cost of making kernels, which needs no device: building and printing trees, and lifting functions.
local measure = require "bench.measure"
local mk = require "moonkern"
local report = require "bench.report"

local A = mk.ast
local building = {}

--- A kernel that applies `steps` different steps to each element. It shares only its symbols.
---@param steps integer
---@return moonkern.ast_kernel
local function chain(steps)
  local n, a, i = A.symbol("n", "int32"), A.symbol("a", "float32"), A.symbol("i", "int32")
  local x, y, v = A.symbol("x", "const float32*"), A.symbol("y", "float32*"), A.symbol("v", "float32")
  local body = { A.declare(v, x[i]) }
  for step = 1, steps do
    body[#body + 1] = A.assign(v, (v + step) * a - A.sqrt(v * v + 0.5))
  end
  body[#body + 1] = A.assign(y[i], v)
  return A.kernel("chain", { n, a, x, y }, { A.declare(i, A.get_global_id(0)), A.when(A.lt(i, n), body) })
end

---@param steps integer
---@return integer
local function count_nodes(steps) return #chain(steps):nodes() end

function building.trees()
  local fixed = count_nodes(0)
  local per_step = count_nodes(1) - fixed

  ---@param nodes integer
  ---@return fun(count: integer) rival
  ---@return integer nodes at least as many as asked for
  local function build_and_print(nodes)
    local steps = math.ceil((nodes - fixed) / per_step)
    return function(count)
      for _ = 1, count do
        chain(steps):source("opencl")
      end
      collectgarbage() -- freeing the nodes is part of the cost
    end,
      fixed + steps * per_step
  end

  local small, small_nodes = build_and_print(50)
  report.time(("build and print %d nodes"):format(small_nodes), measure.race(small), nil, 50e-6)

  local rivals, sizes = {}, { 10000, 100000, 1000000 }
  for k, wanted in ipairs(sizes) do
    local rival, nodes = build_and_print(wanted)
    rivals[k] = function() return measure.once(rival, 1) / nodes end
  end
  local timings = { measure.in_turns(rivals, 3) }
  report.time(("a node of %d"):format(sizes[1]), timings[1])
  for k = 2, #sizes do
    report.speed(("a node of %d, against one of %d"):format(sizes[k], sizes[1]), timings[k], timings[1], 0.5)
  end
end

local FIFTY_LINES = [[
return function(positions, velocities, field, options)
  local i = mk.global_id()
  local height, width = #field, field:size(2)
  local function sample(y, x)
    local row = math.min(math.max(math.floor(y), 1), height - 1)
    local column = math.min(math.max(math.floor(x), 1), width - 1)
    local down, across = y - row, x - column
    local upper = field[row][column] * (1 - across) + field[row][column + 1] * across
    local lower = field[row + 1][column] * (1 - across) + field[row + 1][column + 1] * across
    return upper * (1 - down) + lower * down
  end
  local y, x = positions[i][1], positions[i][2]
  local velocity = { y = velocities[i][1], x = velocities[i][2] }
  local bounces, energy = 0, 0
  for step = 1, options.steps do
    local here = sample(y, x)
    if here > options.ceiling then goto continue end
    velocity.y = velocity.y - (sample(y + 1, x) - here) * options.dt
    velocity.x = velocity.x - (sample(y, x + 1) - here) * options.dt
    y, x = y + velocity.y * options.dt, x + velocity.x * options.dt
    if y < 1 or y > height then
      velocity.y, bounces = -velocity.y, bounces + 1
    elseif x < 1 or x > width then
      velocity.x, bounces = -velocity.x, bounces + 1
    else
      energy = energy + here * (step %% 2 == 0 and 0.5 or 0.25)
    end
    if bounces > %d then break end
    ::continue::
  end
  local speed = math.sqrt(velocity.y ^ 2 + velocity.x ^ 2)
  while speed > options.limit do
    velocity.y, velocity.x = velocity.y / 2, velocity.x / 2
    speed = speed / 2
  end
  local hash = i
  repeat
    hash = (hash ~ hash >> 7) * 0x2545f491
    hash = hash & 0xffffffff
  until hash %% 3 ~= 0 or hash == 0
  if energy > 0 and not (speed < 0.001) then
    local angle = hash / 0x100000000 * 2 * math.pi
    velocity.y = velocity.y + math.sin(angle) * options.noise
    velocity.x = velocity.x + math.cos(angle) * options.noise
  end
  positions[i][1] = y
  positions[i][2] = x
  velocities[i][1] = velocity.y
  velocities[i][2] = velocity.x
end]]

function building.lifting()
  local BATCH <const> = 20
  local array = mk.zeros({ 2, 2 }, "float32")
  local options = { steps = 100, ceiling = 9.5, dt = 0.01, limit = 3.5, noise = 0.1 }
  local serial = 0

  ---@param finish fun(kernel: moonkern.lua_kernel)
  ---@return fun(): number
  local function lift(finish)
    return function()
      local functions = {}
      for k = 1, BATCH do
        serial = serial + 1 -- no two are alike, so no cache can help
        functions[k] = assert(load(FIFTY_LINES:format(serial), "=particles", "t", { mk = mk, math = math }))()
      end
      return measure.once(function()
        for _, fn in ipairs(functions) do
          finish(mk.kernel(fn))
        end
      end) / BATCH
    end
  end

  local lifted, printed = measure.in_turns {
    lift(function(kernel) kernel:ast(array, array, array, options) end),
    lift(function(kernel) kernel:source("opencl", array, array, array, options) end),
  }
  report.time("lift a 50-line function", lifted, nil, 1e-3)
  report.time("lift and print it", printed)
end

return building
