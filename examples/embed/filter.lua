--- The image filter that filter.c runs. Change it while that is running.
local sharpen = mk.kernel(function(from, to)
  local y, x, channel = mk.global_id()
  local left, right = from[y][math.max(x - 1, 1)][channel], from[y][math.min(x + 1, #from[1])][channel]
  to[y][x][channel] = math.max(0, math.min(255, 3 * from[y][x][channel] - left - right))
end)

---@param from moonkern.array height x width x 3 bytes, which it may only read
---@param to moonkern.array
return function(from, to) sharpen:launch(to:shape(), from, to) end
