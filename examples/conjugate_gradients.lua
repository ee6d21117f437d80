--- Solves A x = b for a symmetric, positive definite A by conjugate gradients, written as a textbook writes it. The
--- vectors are expressions, and moonkern decides which of them to store.
---
---     lua5.4 examples/conjugate_gradients.lua [unknowns]
local mk = require "moonkern"

---@param a moonkern.array
---@param v moonkern.array
---@return moonkern.array
local function times(a, v) return (a * v):sum(2, { keep = false }) end

---@param u moonkern.array
---@param v moonkern.array
---@return number
local function dot(u, v) return (u * v):sum() end

---@param a moonkern.array
---@param b moonkern.array
---@param tolerance number for the residual's length, as a share of b's
---@param most_steps integer
---@param watch? fun(step: integer, residual: number)
---@return moonkern.array x
---@return integer steps
local function solve(a, b, tolerance, most_steps, watch)
  local x, r, p = mk.zeros(#b, b:dtype()), b, b
  local rr, goal = dot(r, r), tolerance * b:norm()
  for step = 1, most_steps do
    local ap = times(a, p)
    local alpha = rr / dot(p, ap)
    x = x + alpha * p
    r = r - alpha * ap
    local new_rr = dot(r, r)
    if watch then watch(step, math.sqrt(new_rr)) end
    if math.sqrt(new_rr) <= goal then return x, step end
    p = r + new_rr / rr * p
    rr = new_rr
  end
  return x, most_steps
end

--- The covariances of n points on a line, which fall with distance, and values observed at them.
---@param n integer
---@return moonkern.array a
---@return moonkern.array b
local function problem(n)
  local i = mk.range(n)
  return mk.exp(-mk.abs(i:reshape { n, 1 } - i) / 20) + 0.01 * mk.eye(n), mk.sin(i * i / 7)
end

if ... == "examples.conjugate_gradients" then return { solve = solve, problem = problem } end

local n = tonumber(arg[1]) or 1000
local a, b = problem(n)
local x, steps = solve(a, b, 1e-10, 10 * n, function(step, residual)
  if step % 25 == 0 then print(("step %4d: residual %.1e"):format(step, residual)) end
end)

local solution, worst = x:totable(), 0
for i = 1, n do
  local sum = 0.01 * solution[i]
  for j = 1, n do
    sum = sum + math.exp(-math.abs(i - j) / 20) * solution[j]
  end
  local residual = math.abs(sum - math.sin(i * i / 7))
  assert(residual < 1e-8, "the solution and plain Lua disagree")
  worst = math.max(worst, residual)
end
print(("%d unknowns in %d steps and %d launches"):format(n, steps, mk.stats().launches))
print(("agrees with plain Lua to %.1e"):format(worst))
