--- Stores through a mask: what `x[mask] = value` does.
local arguments = require "moonkern.arguments"
local host = require "moonkern.core.host"
local mk = require "moonkern.core"

local fail, spell = arguments.fail, arguments.spell

--- The values are the mask's, in order.
local function put_array(x, mask, values)
  local positions <close> = mk.nonzero(mask)
  local rank = #mask:shape()
  if rank == 1 then return x:scatter(positions, values) end
  local packed <close> = x:copy()
  local rows <close> = packed:reshape { mask:size(), table.unpack(x:shape(), rank + 1) }
  rows:scatter(positions, values)
  return x:assign(packed)
end

local put = host.planned(function(model, model_mask, model_value)
  if not (mk.is_array(model) and mk.is_array(model_mask) and model_mask:dtype() == "bool") then
    fail("put takes an array and a mask of bools, got %s and %s", host.describe(model), host.describe(model_mask))
  end
  local shape, covered, type, device = model:shape(), model_mask:shape(), model:dtype(), model:device()
  local rank = #covered
  if spell(covered) ~= table.concat(shape, "x", 1, math.min(rank, #shape)) then
    fail("a mask of %s does not fit an array of %s", spell(covered), spell(shape))
  end
  if mk.is_array(model_value) then return put_array end
  for k = rank + 1, #shape do
    covered[k] = 1
  end
  return function(x, mask, value)
    local one <close> = mk.full(1, value, type, device)
    return x:assign(mk.where(rank == #shape and mask or mask:astype("bool"):reshape(covered), one, x))
  end
end, { 3 })

return { put = put }
