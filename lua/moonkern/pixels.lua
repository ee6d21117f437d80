--- What `mk.image` and `mk.show` share: how an array is read as a picture.
local arguments = require "moonkern.arguments"
local describe = require("moonkern.core.host").describe

local pixels = {}

--- The value of a full channel, and so of white.
---@param x moonkern.array
---@param caller string
---@return integer
function pixels.full(x, caller)
  local name = tostring(x:dtype())
  if name == "bool" or name:find("^float%d+$") then return 1 end
  if name == "uint16" then return 65535 end
  if not name:find("^u?int%d+$") then arguments.fail("%s takes real numbers or booleans, got %s", caller, name) end
  return 255
end

--- How many channels a shape has as a picture, or nil if it is none.
---@param shape integer[]
---@return integer?
function pixels.channels(shape)
  if #shape == 2 then return 1 end
  return #shape == 3 and shape[3] >= 1 and shape[3] <= 4 and shape[3] or nil
end

--- Raises on a key that is not listed.
---@param options any
---@param caller string
---@param keys string separated by ", "
---@return table
function pixels.options(options, caller, keys)
  if options == nil then return {} end
  if type(options) ~= "table" then
    arguments.fail("%s: the options must be a table, got %s", caller, describe(options))
  end
  for key in pairs(options) do
    if not (", %s, "):format(keys):find((", %s, "):format(key), 1, true) then
      arguments.fail("%s: the options have the unknown key '%s' (expected %s)", caller, key, keys)
    end
  end
  return options
end

--- An option that is an integer within bounds, or nil.
---@param options table
---@param key string
---@param least integer
---@param most integer
---@return integer?
function pixels.bounded(options, key, least, most)
  if options[key] == nil then return nil end
  local value = arguments.integer(options[key], ("the option '%s'"):format(key))
  if value < least or value > most then
    arguments.fail("the option '%s' must be from %d to %d, got %d", key, least, most, value)
  end
  return value
end

return pixels
