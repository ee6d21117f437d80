--- `mk.image`: PNG and JPEG files. The libraries are behind moonkern.codecs, whose source is in image/.
local arguments = require "moonkern.arguments"
local codecs = require "moonkern.codecs"
local mk = require "moonkern"
local pixels = require "moonkern.pixels"
local system = require "moonkern.core.system"

local describe, fail = require("moonkern.core.host").describe, arguments.fail

local FORMATS = { png = "png", jpg = "jpeg", jpeg = "jpeg" }
local DEFAULT_QUALITY <const> = 90

local image = {}

---@param path any
local function check_path(path)
  if not system.has_files() then fail("this application forbids file access") end
  if type(path) ~= "string" then fail("a path must be a string, got %s", describe(path)) end
  if path:find("\0", 1, true) then fail("a path holds a NUL byte") end
end

---@param path string
---@param options? moonkern.image.load_options
---@return moonkern.array
function image.load(path, options)
  check_path(path)
  options = pixels.options(options, "mk.image.load", "channels, device")
  local samples, height, width, channels, size = codecs.load(path, pixels.bounded(options, "channels", 1, 4) or 0)
  if not samples then fail("cannot load '%s': %s", path, height) end
  local shape = { height, width, channels > 1 and channels or nil }
  return mk.frombytes(samples, shape, size == 1 and "uint8" or "uint16", options.device)
end

--- The elements as uint8, or as uint16 where they are that and the format has it.
---@param x moonkern.array
---@param full integer
---@param is_jpeg boolean
---@return string
local function samples_of(x, full, is_jpeg)
  if x:dtype() == "uint8" or x:dtype() == "uint16" and not is_jpeg then return x:tobytes() end
  local rounded <close> = (x:astype("float32") * (255 / full) + 0.5):astype("uint8")
  return rounded:tobytes()
end

---@param path string
---@param x moonkern.array
---@param options? moonkern.image.save_options
function image.save(path, x, options)
  check_path(path)
  local shape = arguments.array(x, "a picture")
  options = pixels.options(options, "mk.image.save", "format, quality")
  local function refuse(reason) fail("cannot save '%s': %s", path, reason) end

  local format = FORMATS[options.format or (path:match("%.(%a+)$") or ""):lower()]
  if not format then refuse('the name must end in .png, .jpg or .jpeg, or the option format be "png" or "jpeg"') end
  local is_jpeg = format == "jpeg"
  local quality = pixels.bounded(options, "quality", 1, 100) or DEFAULT_QUALITY
  local channels = pixels.channels(shape)
  if not channels then refuse("a picture is HxW, or HxWxC with 1 to 4 channels, got " .. arguments.spell(shape)) end
  if is_jpeg and channels % 2 == 0 then refuse("JPEG has no alpha: save a view without the last channel, or a PNG") end
  local ok, reason = codecs.check_limit(shape[1], shape[2])
  if ok then
    local samples = samples_of(x, pixels.full(x, "mk.image.save"), is_jpeg)
    ok, reason = codecs.save(path, samples, shape[1], shape[2], channels, is_jpeg and quality or 0)
  end
  if not ok then refuse(reason) end
end

return image
