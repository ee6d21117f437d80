--- Traces spheres on a chequered floor, with shadows and reflections, and writes a picture.
---
---     lua5.4 examples/raytracer.lua [picture.png] [width]
local mk = require "moonkern"

local BOUNCES <const> = 5
local SAMPLES <const> = 3 -- rays across a pixel, and as many down it
local NEAR <const> = 1e-3 -- a ray ignores the surface that it starts on
local FAR <const> = 1e4
local SKY <const> = 0 -- what a ray may hit beside a sphere
local FLOOR <const> = -1

local sphere = mk.struct {
  name = "sphere",
  { "center", "float32x3" },
  { "colour", "float32x3" },
  { "radius", "float32" },
  { "mirror", "float32" }, -- the share of light that it reflects
}

---@alias vec3 moonkern.vector
---@alias spheres moonkern.array|{ center: vec3, colour: vec3, radius: number, mirror: number }[]

---@param x number
---@param y number
---@param z number
---@return vec3
local function vec3(x, y, z) return mk.vector("float32x3", x, y, z) end

---@param v vec3
---@return vec3
local function normalize(v) return v * mk.rsqrt(mk.dot(v, v)) end

---@param spheres spheres
---@param origin vec3
---@param direction vec3 of length 1
---@return integer hit a sphere's index, FLOOR or SKY
---@return number distance
local function nearest(spheres, origin, direction)
  local hit, distance = SKY, FAR
  if direction.y < 0 and origin.y < -direction.y * FAR then
    hit, distance = FLOOR, origin.y / -direction.y
  end
  for k = 1, #spheres do
    local to_center, radius = spheres[k].center - origin, spheres[k].radius
    local along = mk.dot(to_center, direction)
    local half_chord_squared = radius * radius + along * along - mk.dot(to_center, to_center)
    if half_chord_squared > 0 then
      local entry = along - math.sqrt(half_chord_squared)
      if entry > NEAR and entry < distance then
        hit, distance = k, entry
      end
    end
  end
  return hit, distance
end

--- The light that comes back along a ray. A device has no recursion, so reflections are a loop.
---@param spheres spheres
---@param origin vec3
---@param direction vec3
---@return vec3
local function trace(spheres, origin, direction)
  local to_sun, horizon = vec3(-0.48, 0.8, -0.36), vec3(0.8, 0.87, 0.95)
  local light, share = vec3(0, 0, 0), 1
  for _ = 1, BOUNCES do
    local hit, distance = nearest(spheres, origin, direction)
    if hit == SKY then return light + (horizon - vec3(0.9, 0.7, 0.25) * math.abs(direction.y)) * share end
    origin = origin + direction * distance
    local normal, colour, mirror = vec3(0, 1, 0), vec3(0.75, 0.72, 0.66), 0.15
    if hit ~= FLOOR then
      local ball = spheres[hit]
      normal, colour, mirror = normalize(origin - ball.center), ball.colour, ball.mirror
    elseif (mk.cast(origin.x + FAR, "int32") + mk.cast(origin.z + FAR, "int32")) % 2 == 0 then
      colour = vec3(0.08, 0.1, 0.13)
    end
    direction = direction - normal * (2 * mk.dot(direction, normal))

    local lit = colour * 0.15
    local facing = mk.dot(normal, to_sun)
    if facing > 0 and nearest(spheres, origin, to_sun) == SKY then
      local glint = math.max(mk.dot(direction, to_sun) * 50 - 49, 0)
      lit = lit + colour * (0.85 * facing) + glint * glint * 2
    end
    local clarity = 1 / (1 + distance * distance * 0.0008) -- haze hides the far floor
    light = light + (lit * ((1 - mirror) * clarity) + horizon * (1 - clarity)) * share
    share = share * mirror * clarity
  end
  return light
end

--- A pixel's red, green and blue, from 0 to 255.
---@param spheres spheres
---@param y integer
---@param x integer
---@param height integer
---@param width integer
---@return vec3
local function shade(spheres, y, x, height, width)
  local scale = 0.5 / mk.cast(height * SAMPLES, "float32")
  local sum = vec3(0, 0, 0)
  for down = 1, SAMPLES do
    for across = 1, SAMPLES do
      local right = ((2 * x - 2 - width) * SAMPLES + 2 * across - 1) * scale
      local up = ((height - 2 * y + 2) * SAMPLES - 2 * down + 1) * scale
      sum = sum + trace(spheres, vec3(0, 1.7, -6), normalize(vec3(right, up - 0.2, 1.35)))
    end
  end
  return mk.sqrt(mk.clamp(sum / (SAMPLES * SAMPLES), 0, 1)) * 255 -- the root stands in for a screen's gamma
end

---@param pixels moonkern.array uint8, of shape {height, width, 3}
---@param spheres moonkern.array
local function render(pixels, spheres)
  local y, x = mk.global_id()
  local colour, pixel = shade(spheres, y, x, #pixels, pixels:size(2)), pixels[y][x]
  pixel[1], pixel[2], pixel[3] = mk.cast(colour.x, "uint8"), mk.cast(colour.y, "uint8"), mk.cast(colour.z, "uint8")
end

local scene = {
  { center = vec3(0, 1, 0.5), colour = vec3(0.9, 0.9, 0.9), radius = 1, mirror = 0.85 },
  { center = vec3(-2.1, 0.8, -0.2), colour = vec3(0.85, 0.06, 0.05), radius = 0.8, mirror = 0.15 },
  { center = vec3(2.1, 0.7, -0.4), colour = vec3(0.04, 0.2, 0.85), radius = 0.7, mirror = 0.2 },
  { center = vec3(0.8, 0.35, -1.6), colour = vec3(0.95, 0.6, 0.04), radius = 0.35, mirror = 0.1 },
  { center = vec3(-0.8, 0.3, -1.8), colour = vec3(0.06, 0.6, 0.15), radius = 0.3, mirror = 0.1 },
}

if ... == "examples.raytracer" then return { render = render, sphere = sphere, scene = scene } end

local path, width = arg[1] or "raytracer.png", tonumber(arg[2]) or 960
local height = width * 9 // 16
local pixels = mk.zeros({ height, width, 3 }, "uint8")
mk.kernel(render):launch({ height, width }, pixels, mk.array(scene, sphere))
mk.image.save(path, pixels)

-- `shade` is plain Lua too. Rounding may send a ray to the other side of an edge, so a few pixels may differ.
local probes, matches = 200, 0
for probe = 1, probes do
  local y, x = mk.random.integer(1, height, 1, probe), mk.random.integer(1, width, 2, probe)
  local difference = mk.vector("float32x3", table.unpack(pixels[y][x]:totable())) - shade(scene, y, x, height, width)
  if mk.dot(difference, difference) < 12 then matches = matches + 1 end
end
assert(matches >= 0.97 * probes, "the kernel and plain Lua disagree")
print(("wrote %s, %dx%d"):format(path, width, height))
print(("agrees with plain Lua in %d of %d pixels"):format(matches, probes))
