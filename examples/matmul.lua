--- A matrix product in tiles. A group computes one tile of the result, and loads each tile of the factors into shared
--- memory once instead of once for every work-item. The matrices may have any size.
---
---     lua5.4 examples/matmul.lua [rows] [inner] [columns]
local mk = require "moonkern"

local TILE <const> = 16

--- c = a b
---@param a moonkern.array float32
---@param b moonkern.array float32
---@param c moonkern.array float32
local function multiply(a, b, c)
  local a_tile, b_tile = mk.shared("float32", TILE, TILE), mk.shared("float32", TILE, TILE)
  local row, column = mk.global_id()
  local y, x = mk.local_id()
  local rows, inner, columns = #a, #b, b:size(2)
  local sum = 0
  for start = 0, inner - 1, TILE do
    -- Work-items beyond the edge load zeros rather than leave, because every one of them must reach the barriers.
    a_tile[y][x] = row <= rows and start + x <= inner and a[row][start + x] or 0
    b_tile[y][x] = start + y <= inner and column <= columns and b[start + y][column] or 0
    mk.barrier()
    for k = 1, TILE do
      sum = sum + a_tile[y][k] * b_tile[k][x]
    end
    mk.barrier()
  end
  if row <= rows and column <= columns then c[row][column] = sum end
end

--- Whole tiles that cover the result.
---@param c moonkern.array
---@return table
local function space_for(c) return { global_size = c:shape(), local_size = { TILE, TILE }, round = true } end

if ... == "examples.matmul" then return { multiply = multiply, space_for = space_for } end

---@param height integer
---@param width integer
---@param seed integer
---@return number[][]
local function random_matrix(height, width, seed)
  local matrix = {}
  for i = 1, height do
    matrix[i] = {}
    for j = 1, width do
      matrix[i][j] = mk.random.uniform32(seed, i, j) - 0.5
    end
  end
  return matrix
end

local rows, inner, columns = tonumber(arg[1]) or 200, tonumber(arg[2]) or 150, tonumber(arg[3]) or 170
local a, b = random_matrix(rows, inner, 1), random_matrix(inner, columns, 2)
local c = mk.zeros({ rows, columns }, "float32")
mk.kernel(multiply):launch(space_for(c), mk.array(a, "float32"), mk.array(b, "float32"), c)

local worst = 0
for i, row in ipairs(c:totable()) do
  for j, computed in ipairs(row) do
    local sum = 0
    for k = 1, inner do
      sum = sum + a[i][k] * b[k][j]
    end
    assert(math.abs(computed - sum) < 1e-6 * inner, "the kernel and plain Lua disagree")
    worst = math.max(worst, math.abs(computed - sum))
  end
end
print(("multiplied %dx%d by %dx%d"):format(rows, inner, inner, columns))
print(("agrees with plain Lua to %.1e"):format(worst))
