-- Arrays as plain Lua, for references: a shape, and the elements row by row.
local mk = require "moonkern"

local grid = {}

-- `element(at)` gives the element at a list of subscripts. It is called row by row.
function grid.new(shape, element)
  local made, at = { shape = shape }, {}
  local function fill(d)
    for i = 1, shape[d] or 0 do
      at[d] = i
      fill(d + 1)
    end
    if d > #shape then made[#made + 1] = element(table.move(at, 1, #at, 1, {})) end
  end
  fill(1)
  return made
end

-- Where an element is kept. Subscripts broadcast as NumPy's shapes do.
function grid.place(g, at)
  local place = 0
  for d, size in ipairs(g.shape) do
    place = place * size + (size == 1 and 0 or at[d + #at - #g.shape] - 1)
  end
  return place + 1
end

function grid.get(g, at) return g[grid.place(g, at)] end

function grid.of(array)
  local g = mk.frombytes(array:tobytes(), nil, array:dtype()):totable()
  g.shape = array:shape()
  return g
end

function grid.array(g, type) return mk.array(#g > 0 and g or {}, type):reshape(g.shape) end

-- The same elements in a view that runs backwards through every second one of a transposed array.
function grid.strided(g, type)
  local rank, shape, slices = #g.shape, {}, {}
  for d = 1, rank do
    shape[d], slices[d] = 2 * g.shape[rank + 1 - d], g.shape[d] > 0 and { -1, 1, -2 } or {}
  end
  local spread = grid.new(shape, function(at)
    local source = {}
    for d = 1, rank do
      source[d] = g.shape[d] + 1 - (at[rank + 1 - d] + 1) // 2
    end
    return grid.get(g, source)
  end)
  return grid.array(spread, type):transpose()[slices]
end

return grid
