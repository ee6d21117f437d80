--- One rank's strip of a plate, for heat.c. Its first and last rows are copies of the neighbours' rows.
local rows, columns, is_top = ...

local old = mk.zeros({ rows + 2, columns }, "float64")
if is_top then old[1] = 100 end
local new = old:copy()

local relax = mk.kernel(function(to, from)
  local i, j = mk.global_id()
  to[i + 1][j + 1] = (from[i][j + 1] + from[i + 2][j + 1] + from[i + 1][j] + from[i + 1][j + 2]) / 4
end)

local strip = {}

---@param k integer
---@return moonkern.array
function strip.row(k) return old[k] end

function strip.step()
  relax:launch({ rows, columns - 2 }, new, old)
  old, new = new, old
end

---@return number
function strip.heat() return old[{ { 2, -2 } }]:sum() end

return strip
