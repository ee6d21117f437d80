--- Tunes a transpose at two sizes, and then uses it at a third. A second run finds the results stored, and goes on from
--- them.
---
---     lua5.4 examples/tuning.lua [size] [candidates for each size]
local mk = require "moonkern"

--- Each work-item moves `rows` elements of one column.
local direct = mk.kernel(function(src, dst, rows)
  local block, j = mk.global_id()
  for i = (block - 1) * rows + 1, math.min(block * rows, #src) do
    dst[j][i] = src[i][j]
  end
end)

--- A group passes a square through shared memory, so that it both reads and writes along rows.
local staged = mk.kernel(function(src, dst, side, rows)
  local tile = mk.shared(src:dtype(), side, side + 1)
  local down, across = mk.group_id()
  local top, left = (down - 1) * side, (across - 1) * side
  local y, x = mk.local_id()
  for k = y, side, side // rows do
    if top + k <= #src and left + x <= #dst then tile[k][x] = src[top + k][left + x] end
  end
  mk.barrier()
  for k = y, side, side // rows do
    if left + k <= #dst and top + x <= #src then dst[left + k][top + x] = tile[x][k] end
  end
end)

---@type moonkern.tune.problem
local problem = {
  name = "example transpose",
  space = { staged = { false, true }, side = { 8, 16, 32, 64 }, rows = { 1, 4, 8, 16 } },
  constraint = function(p, _, info) return p.rows <= p.side and p.side * p.side // p.rows <= info.largest_group end,
  shape = function(src) return { rows = #src, columns = src:size(2), type = src:dtype() } end,
  run = function(p, src, dst)
    local space = {
      global_size = { (#src + p.rows - 1) // p.rows, #dst },
      local_size = { p.side // p.rows, p.side },
      round = true,
    }
    if p.staged then return staged:launch(space, src, dst, p.side, p.rows) end
    direct:launch(space, src, dst, p.rows)
  end,
  reference = function(src, dst) dst:assign(src:transpose()) end,
  budget = 20,
  trials = tonumber(arg[2]),
}

local size = tonumber(arg[1]) or 2000
for _, n in ipairs { size // 8 + 1, size } do
  local _, report = mk.tune(problem, mk.rand({ n, n }, 1, "float32"), mk.zeros({ n, n }, "float32"))
  print(report)
end

local transpose = mk.tuned(problem)
local rows, columns = size // 2 + 3, size // 3 + 1
local src, dst = mk.rand({ rows, columns }, 2, "float32"), mk.zeros({ columns, rows }, "float32")
transpose(src, dst)

local turned = dst:totable()
for i, row in ipairs(src:totable()) do
  for j, value in ipairs(row) do
    assert(turned[j][i] == value, "the kernel and plain Lua disagree")
  end
end
print(("at %dx%d, which was not tuned, it agrees with plain Lua"):format(rows, columns))
