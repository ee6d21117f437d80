--- Conway's game of life on a board whose edges wrap around.
---
---     lua5.4 examples/life.lua [size] [generations]
local mk = require "moonkern"

--- Brings about a third of the cells to life.
---@param board moonkern.array uint8
---@param seed integer
local function scatter(board, seed)
  local y, x = mk.global_id()
  board[y][x] = mk.random.uniform32(seed, y, x) < 0.35 and 1 or 0
end

--- Whether a cell lives in the next generation. It is plain Lua, and takes a table of rows as well as an array.
---@param board moonkern.array|integer[][]
---@param y integer
---@param x integer
---@return 0|1
local function fate(board, y, x)
  local height, width = #board, #board[1]
  local above, row, below = board[y > 1 and y - 1 or height], board[y], board[y < height and y + 1 or 1]
  local left, right = x > 1 and x - 1 or width, x < width and x + 1 or 1
  local neighbours = above[left]
    + above[x]
    + above[right]
    + row[left]
    + row[right]
    + below[left]
    + below[x]
    + below[right]
  return (neighbours == 3 or neighbours == 2 and row[x] == 1) and 1 or 0
end

---@param board moonkern.array
---@param next_board moonkern.array
local function step(board, next_board)
  local y, x = mk.global_id()
  next_board[y][x] = fate(board, y, x)
end

if ... == "examples.life" then return { scatter = scatter, step = step } end

local size, generations = tonumber(arg[1]) or 128, tonumber(arg[2]) or 100
local board, spare = mk.zeros({ size, size }, "uint8"), mk.zeros({ size, size }, "uint8")
mk.kernel(scatter):launch(board:shape(), board, 2024)
local expected = board:totable()

local kernel = mk.kernel(step)
for _ = 1, generations do
  kernel:launch(board:shape(), board, spare)
  board, spare = spare, board
end

for _ = 1, generations do
  local following = {}
  for y = 1, size do
    following[y] = {}
    for x = 1, size do
      following[y][x] = fate(expected, y, x)
    end
  end
  expected = following
end

local population = 0
for y, row in ipairs(board:totable()) do
  local text = table.concat(row)
  assert(text == table.concat(expected[y]), "the kernel and plain Lua disagree")
  population = population + select(2, text:gsub("1", ""))
  if y <= 24 then print((text:sub(1, 78):gsub(".", { ["0"] = " ", ["1"] = "#" }))) end
end
print(("%d cells live after %d generations"):format(population, generations))
print("agrees with plain Lua in every cell")
