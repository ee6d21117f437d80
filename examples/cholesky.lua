--- Cholesky's factorisation by tiles. Each step on a tile is a task, and the runtime finds the order from the tiles.
---
---     lua5.4 examples/cholesky.lua [size] [tile] [trace.json]
local mk = require "moonkern"

local size, tile_size = math.tointeger(arg[1]) or 512, math.tointeger(arg[2]) or 64

--- Factors a tile on the diagonal. One group runs it, with a work-item for each row.
local factor = mk.kernel(function(a)
  local row = mk.global_id()
  for k = 1, #a do
    if row == k then a[k][k] = math.sqrt(a[k][k]) end
    mk.barrier()
    if row > k then a[row][k] = a[row][k] / a[k][k] end
    mk.barrier()
    for column = k + 1, row do
      a[row][column] = a[row][column] - a[row][k] * a[column][k]
    end
  end
end, { name = "factor" })

--- Divides a tile by the transpose of a factored one.
local solve = mk.kernel(function(diagonal, a)
  local row = mk.global_id()
  for column = 1, #diagonal do
    local rest = a[row][column]
    for k = 1, column - 1 do
      rest = rest - a[row][k] * diagonal[column][k]
    end
    a[row][column] = rest / diagonal[column][column]
  end
end, { name = "solve" })

local subtract_product = mk.kernel(function(left, right, a)
  local row, column = mk.global_id()
  local sum = 0
  for k = 1, #left[1] do
    sum = sum + left[row][k] * right[column][k]
  end
  a[row][column] = a[row][column] - sum
end, { name = "subtract_product" })

---@param a moonkern.array its lower triangle becomes the factor
local function cholesky(a)
  local count = (#a - 1) // tile_size + 1
  local function span(k) return { (k - 1) * tile_size + 1, math.min(k * tile_size, #a) } end
  local function tile(i, j) return a[{ span(i), span(j) }] end
  for k = 1, count do
    -- Everything else waits for this column, so it goes first.
    local diagonal = tile(k, k)
    mk.task(factor, { global_size = #diagonal, local_size = #diagonal, priority = 2 }, diagonal)
    for i = k + 1, count do
      mk.task(solve, { global_size = #tile(i, k), priority = 1 }, diagonal, tile(i, k))
    end
    for j = k + 1, count do
      for i = j, count do
        local target = tile(i, j)
        mk.task(
          subtract_product,
          { global_size = target:shape(), commutative = target },
          tile(i, k),
          tile(j, k),
          target
        )
      end
    end
  end
end

local random = mk.rand({ size, size }, 1)
local matrix = (random + random:transpose() + 2 * size * mk.eye(size)):eval()
local lower = matrix:copy()
mk.profile(function() cholesky(lower) end, { trace = arg[3] })
lower = lower * mk.range(size):reshape({ size, 1 }):ge(mk.range(size))
print(("largest error: %.1e"):format(mk.abs(mk.matmul(lower, lower:transpose()) - matrix):max()))
