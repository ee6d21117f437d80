--- Where a convolution's patches lie in an image.
local fail = require("moonkern.arguments").fail

local LARGEST <const> = (1 << 31) - 1 -- so that a patch's reach cannot wrap

---@class moonkern.patches
---@field kernel_y integer
---@field kernel_x integer
---@field padding_y integer
---@field padding_x integer
---@field stride_y integer
---@field stride_x integer
---@field dilation_y integer
---@field dilation_x integer
---@field image_y integer
---@field image_x integer
---@field places_y integer how many patches
---@field places_x integer

local patches = {}

--- Where a patch's element lies along one side of the image, all counted from 0. It serves numbers, nodes and kernels.
---@param patch any
---@param tap any
---@param stride any
---@param dilation any
---@param padding any
---@return any
function patches.pixel(patch, tap, stride, dilation, padding) return patch * stride + tap * dilation - padding end

--- The options have passed their checks of type.
---@param name string the routine's
---@param height integer
---@param width integer
---@param kernel integer|integer[]
---@param options table
---@return moonkern.patches
function patches.describe(name, height, width, kernel, options)
  local g = { image_y = height, image_x = width }
  for key, least in pairs { kernel = 1, padding = 0, stride = 1, dilation = 1 } do
    local given = key == "kernel" and kernel or options[key] or least
    for d, suffix in ipairs { "_y", "_x" } do
      local value = math.tointeger(type(given) == "table" and given[d] or given)
      if value < least or value > LARGEST then
        fail("%s: the %s must be in %d..%d, got %d", name, key, least, LARGEST, value)
      end
      g[key .. suffix] = value
    end
  end
  g.places_y = math.max((height + 2 * g.padding_y - (g.kernel_y - 1) * g.dilation_y - 1) // g.stride_y + 1, 0)
  g.places_x = math.max((width + 2 * g.padding_x - (g.kernel_x - 1) * g.dilation_x - 1) // g.stride_x + 1, 0)
  return g
end

return patches
