--- Level 1, as array expressions. None is named or passed through a Lua function: it would outlive the assignment,
--- which would then have to keep the old values for it.
local mk = require "moonkern"
local precision = require "moonkern.blas.precision"

local of = precision.of

local level1 = {}

function level1.swap(x, y) mk.fuse({ x, y }, { y, x }) end

function level1.scal(alpha, x)
  if alpha ~= 1 then x:assign(x:astype(of(x).wide) * alpha) end
end

function level1.copy(x, y) y:assign(x) end

function level1.axpy(alpha, x, y)
  if alpha ~= 0 then y:assign(x:astype(of(x).wide) * alpha + y) end
end

function level1.dot(x, y) return (x:astype(of(x).wide) * y):sum() end

function level1.dotc(x, y) return (x:astype(of(x).wide):conj() * y):sum() end

function level1.dsdot(x, y) return (x:astype("float64") * y):sum() end

function level1.sdsdot(alpha, x, y) return alpha + level1.dsdot(x, y) end

function level1.nrm2(x) return x:astype(of(x).wide):norm() end

function level1.sum(x) return x:astype(of(x).wide):sum() end

--- BLAS's magnitude of a complex number is the sum of those of its parts.
---@param x moonkern.array
---@return moonkern.array
local function magnitudes(x)
  if of(x).parts == 2 then return x:real():abs() + x:imag():abs() end
  return x:astype(of(x).wide):abs()
end

function level1.asum(x)
  local each <close> = magnitudes(x)
  return each:sum()
end

for name, reduction in pairs { max = "argmax", min = "argmin" } do
  level1["i" .. name] = function(x) return #x == 0 and 0 or x[reduction](x) end
  level1["ia" .. name] = function(x)
    local each <close> = magnitudes(x)
    return #x == 0 and 0 or each[reduction](each)
  end
end

--- `x, y = h11 x + h12 y, h21 x + h22 y`
local function transform(x, y, h11, h12, h21, h22)
  local wide = of(x).wide
  mk.fuse({ x, x:astype(wide) * h11 + y:astype(wide) * h12 }, { y, x:astype(wide) * h21 + y:astype(wide) * h22 })
end

function level1.rot(x, y, c, s) transform(x, y, c, s, type(s) == "table" and { -s[1], s[2] } or -s, c) end

function level1.rotm(x, y, h)
  local flag, h11, h21, h12, h22 = table.unpack(h)
  if flag == -1 then return transform(x, y, h11, h12, h21, h22) end
  if flag == 0 then return transform(x, y, 1.0, h12, h21, 1.0) end
  if flag == 1 then return transform(x, y, h11, 1.0, -1.0, h22) end
end

return level1
