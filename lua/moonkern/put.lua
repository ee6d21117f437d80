--- Stores through a mask: what `x[mask] = value` does.
local arguments = require "moonkern.arguments"
local host = require "moonkern.core.host"
local mk = require "moonkern.core"

local fail, spell = arguments.fail, arguments.spell

local put = {}

---@param x moonkern.array
---@param mask moonkern.array
---@param value moonkern.element_value|moonkern.array
---@return moonkern.array x
function put.put(x, mask, value)
  if not (mk.is_array(x) and mk.is_array(mask) and mask:dtype() == "bool") then
    fail("put takes an array and a mask of bools, got %s and %s", host.describe(x), host.describe(mask))
  end
  local shape, covered = x:shape(), mask:shape()
  local rank = #covered
  if spell(covered) ~= table.concat(shape, "x", 1, math.min(rank, #shape)) then
    fail("a mask of %s does not fit an array of %s", spell(covered), spell(shape))
  end
  if not mk.is_array(value) then
    local one <close> = mk.full(1, value, x:dtype(), x:device())
    for k = rank + 1, #shape do
      covered[k] = 1
    end
    return x:assign(mk.where(mask:astype("bool"):reshape(covered), one, x))
  end
  local positions <close> = mk.nonzero(mask)
  if rank == 1 then return x:scatter(positions, value) end
  local packed <close> = x:copy()
  local rows <close> = packed:reshape { mask:size(), table.unpack(shape, rank + 1) }
  rows:scatter(positions, value)
  return x:assign(packed)
end

return put
