--- `mk.show`: an array as a picture or a plot in the terminal. A kernel sums up the block of elements behind each dot,
--- so only as many numbers as the screen holds leave the device.
local arguments = require "moonkern.arguments"
local console = require "moonkern.core.console"
local mk = require "moonkern"
local pixels = require "moonkern.pixels"
local variable = require("moonkern.core.system").variable

local LOW <const>, HIGH <const>, MEAN <const>, FINITE <const> = 1, 2, 3, 4 -- the parts of a block's summary
local PLOT_ROWS <const>, LARGEST_OPTION <const> = 12, 4096
local SHADES <const> = " .:-=+*#%@"
local RESET <const> = "\27[0m"
local NOT_FINITE = { 255, 0, 255 }
--- From low to high, getting lighter all the way.
local RAMP = { { 10, 10, 50 }, { 40, 70, 150 }, { 30, 150, 140 }, { 130, 205, 80 }, { 255, 240, 110 } }

--- A sum of shares cannot overflow, and one for each row loses little in float32.
local summarise = mk.kernel(function(x, summaries, real)
  local row, column, channel = mk.global_id()
  local top, left = (row - 1) * #x // #summaries + 1, (column - 1) * #x[1] // #summaries[1] + 1
  local bottom = math.max(top, row * #x // #summaries)
  local right = math.max(left, column * #x[1] // #summaries[1])
  local share = mk.cast(1, real) / mk.cast((bottom - top + 1) * (right - left + 1), real)
  local low, high, sum, count = mk.cast(math.huge, real), mk.cast(-math.huge, real), mk.cast(0, real), 0
  for i = top, bottom do
    local row_sum = mk.cast(0, real)
    for j = left, right do
      local value = mk.cast(x[i][j][channel], real)
      if mk.isfinite(value) then
        low, high, row_sum, count = math.min(low, value), math.max(high, value), row_sum + value * share, count + 1
      end
    end
    sum = sum + row_sum
  end
  local summary = summaries[row][column][channel]
  local finite = mk.cast(count, real) / mk.cast((bottom - top + 1) * (right - left + 1), real)
  summary[LOW], summary[HIGH], summary[FINITE] = low, high, finite
  summary[MEAN] = math.max(low, math.min(high, sum / finite))
end, { name = "show" })

---@class moonkern.show.blocks
---@field [integer] number[][][] by row, column and channel, a summary
---@field low number of all the finite elements
---@field high number
---@field has_gaps boolean whether any element is NaN or infinite

---@param x moonkern.array
---@param shape integer[] x's, as rows, columns and channels
---@param rows integer
---@param columns integer
---@return moonkern.show.blocks
local function blocks_of(x, shape, rows, columns)
  local real = x:device():info().has_float64 and "float64" or "float32"
  local view <close> = x:reshape(shape)
  local summaries <close> = mk.empty({ rows, columns, shape[3], FINITE }, real, x:device())
  summarise:launch({ rows, columns, shape[3] }, view, summaries, real)
  local blocks = summaries:totable()
  blocks.low, blocks.high, blocks.has_gaps = math.huge, -math.huge, false
  for _, row in ipairs(blocks) do
    for _, block in ipairs(row) do
      for _, summary in ipairs(block) do
        blocks.low, blocks.high = math.min(blocks.low, summary[LOW]), math.max(blocks.high, summary[HIGH])
        blocks.has_gaps = blocks.has_gaps or summary[FINITE] < 1
      end
    end
  end
  return blocks
end

--- From 0 at `low` to 1 at `high`.
---@param value number
---@param low number
---@param high number
---@return number
local function place(value, low, high)
  local scale = high - low == math.huge and 0.5 or 1
  return low < high and math.max(0, math.min(1, (value * scale - low * scale) / (high * scale - low * scale))) or 0.5
end

--- With enough digits to tell them apart.
---@param low number
---@param high number
---@return string low
---@return string high
local function spell_bounds(low, high)
  local format = "%.5g"
  for digits = 6, 17 do
    if low == high or format:format(low) ~= format:format(high) then break end
    format = ("%%.%dg"):format(digits)
  end
  return format:format(low), format:format(high)
end

---@param fraction number
---@return number[] colour
local function ramp(fraction)
  local stop = math.min(math.floor(fraction * (#RAMP - 1)), #RAMP - 2) + 1
  local from, to, way = RAMP[stop], RAMP[stop + 1], fraction * (#RAMP - 1) - (stop - 1)
  return { from[1] + way * (to[1] - from[1]), from[2] + way * (to[2] - from[2]), from[3] + way * (to[3] - from[3]) }
end

---@param layer 38|48 the foreground or the background
---@param colour number[]
---@return string
local function escape(layer, colour)
  local red, green, blue = math.floor(colour[1] + 0.5), math.floor(colour[2] + 0.5), math.floor(colour[3] + 0.5)
  local depth = variable("COLORTERM")
  if depth == "truecolor" or depth == "24bit" then return ("\27[%d;2;%d;%d;%dm"):format(layer, red, green, blue) end
  -- The 256 colours have 24 greys from 8 to 238, and a cube whose levels are 0, 95, 135, 175, 215 and 255.
  local least, most = math.min(red, green, blue), math.max(red, green, blue)
  local function level(value) return value < 48 and 0 or math.max(1, (value - 35) // 40) end
  local is_grey = most - least < 12 and least >= 4 and most < 243
  local index = is_grey and 232 + math.max(0, (green - 3) // 10)
    or 16 + 36 * level(red) + 6 * level(green) + level(blue)
  return ("\27[%d;5;%dm"):format(layer, index)
end

--- Two dots to a character, one above the other.
---@param dots number[][][] colours
---@return string[]
local function paint(dots)
  local lines = {}
  for row = 1, #dots, 2 do
    local cells, below = {}, dots[row + 1]
    for column, colour in ipairs(dots[row]) do
      cells[column] = escape(38, colour) .. (below and escape(48, below[column]) or "") .. "▀"
    end
    lines[#lines + 1] = table.concat(cells) .. RESET
  end
  return lines
end

---@class moonkern.show.canvas
---@field width integer characters
---@field height integer
---@field has_colour boolean
---@field is_terminal boolean
---@field range? number[]

--- What a block looks like: a colour, and how bright it is from 0 to 1. Nothing if it has no finite element.
---@param block number[][]
---@param low number
---@param high number
---@return number[]? colour
---@return number? brightness
local function look_of(block, low, high)
  local levels = {}
  for channel, summary in ipairs(block) do
    if summary[FINITE] == 0 then return nil end
    levels[channel] = place(summary[MEAN], low, high)
  end
  if #levels == 1 then return ramp(levels[1]), levels[1] end
  local alpha = #levels % 2 == 0 and table.remove(levels) or 1
  local red, green, blue = alpha * levels[1], alpha * (levels[2] or levels[1]), alpha * (levels[3] or levels[1])
  return { 255 * red, 255 * green, 255 * blue }, 0.299 * red + 0.587 * green + 0.114 * blue
end

---@param x moonkern.array
---@param shape integer[] rows, columns and channels
---@param canvas moonkern.show.canvas
---@return string[] lines
---@return moonkern.show.blocks
local function picture(x, shape, canvas)
  -- A character is about twice as tall as it is wide. A small picture grows by a whole factor, to whole lines.
  local zoom = math.min(canvas.width / shape[2], 2 * canvas.height / shape[1])
  if zoom >= 1 then zoom = zoom >= 2 and math.min(zoom // 2 * 2, 4) or 1 end
  local rows = math.max(1, math.floor(shape[1] * zoom / (canvas.has_colour and 1 or 2) + 0.5))
  local blocks = blocks_of(x, shape, rows, math.max(1, math.floor(shape[2] * zoom + 0.5)))
  local low, high = blocks.low, blocks.high
  if shape[3] > 1 then
    low, high = 0, pixels.full(x, "mk.show")
  end
  low, high = table.unpack(canvas.range or { low, high })

  local dots, lines = {}, {}
  for row = 1, rows do
    local colours, shades = {}, {}
    for column, block in ipairs(blocks[row]) do
      local colour, brightness = look_of(block, low, high)
      local shade = brightness and math.min(math.floor(brightness * #SHADES) + 1, #SHADES)
      colours[column], shades[column] = colour or NOT_FINITE, shade and SHADES:sub(shade, shade) or "?"
    end
    dots[row], lines[row] = colours, table.concat(shades)
  end
  return canvas.has_colour and paint(dots) or lines, blocks
end

--- Braille's bit for each dot of a character, by column and row.
local BRAILLE = { { 1, 2, 4, 64 }, { 8, 16, 32, 128 } }

--- Each column of dots spans its block's least and greatest element, so no spike is lost, and meets the next halfway.
---@param x moonkern.array
---@param canvas moonkern.show.canvas
---@return string[] lines
---@return moonkern.show.blocks
local function plot(x, canvas)
  local MARGIN <const> = 13 -- for the bounds
  local across, down = canvas.is_terminal and 2 or 1, canvas.is_terminal and 4 or 1
  local width, height = math.max(canvas.width - MARGIN, 1), canvas.height
  local blocks = blocks_of(x, { 1, #x, 1 }, 1, width * across)
  local low, high = table.unpack(canvas.range or { blocks.low, blocks.high })
  local function dot_row(value) return math.floor((1 - place(value, low, high)) * (height * down - 1) + 0.5) end

  local spans = {}
  for column, block in ipairs(blocks[1]) do
    spans[column] = block[1][FINITE] > 0 and { dot_row(block[1][HIGH]), dot_row(block[1][LOW]) }
  end
  local bits = {} ---@type table<integer, integer> by character, row by row from 0
  for column, span in ipairs(spans) do
    local top, bottom = table.unpack(span or { 1, 0 })
    for _, other in ipairs(span and { spans[column - 1] or span, spans[column + 1] or span } or {}) do
      top, bottom = math.min(top, (span[1] + other[2]) // 2 + 1), math.max(bottom, (span[2] + other[1]) // 2)
    end
    for row = top, bottom do
      local cell = row // down * width + (column - 1) // across
      bits[cell] = (bits[cell] or 0) | BRAILLE[(column - 1) % across + 1][row % down + 1]
    end
  end

  local least, greatest = spell_bounds(low, high)
  local labels = low < high and { greatest, [height] = least } or low == high and { [height // 2 + 1] = least } or {}
  local margin, lines = math.max(#least, #greatest), {}
  for row = 1, height do
    local cells = {}
    for column = 1, width do
      local cell = bits[(row - 1) * width + column - 1]
      cells[column] = not cell and " " or canvas.is_terminal and utf8.char(0x2800 + cell) or "*"
    end
    local label = labels[row] or ""
    lines[row] = ("%s%s |%s"):format((" "):rep(margin - #label), label, table.concat(cells)):gsub(" +$", "")
  end
  lines[height + 1] = ("%s  1%s%d"):format((" "):rep(margin), (" "):rep(math.max(width - 1 - #tostring(#x), 1)), #x)
  return lines, blocks
end

---@param options any
---@param is_plot boolean
---@return moonkern.show.canvas
local function canvas_for(options, is_plot)
  options = pixels.options(options, "mk.show", "width, height, range, color")
  local range = options.range
  local low, high = table.unpack(type(range) == "table" and range or {})
  if
    range ~= nil and not (math.type(low) and math.type(high) and -math.huge < low and low < high and high < math.huge)
  then
    arguments.fail("the option 'range' must be two finite numbers, the lower first")
  end
  if options.color ~= nil and type(options.color) ~= "boolean" then
    arguments.fail("the option 'color' must be true or false")
  end
  local is_terminal, columns, rows = console.screen()
  is_terminal = is_terminal and variable("TERM") ~= "dumb"
  local has_colour = options.color
  if has_colour == nil then has_colour = is_terminal and not variable("NO_COLOR") end
  rows = math.max(rows - 3, 1) -- leaves room for the call, the caption and the prompt
  return {
    width = pixels.bounded(options, "width", 1, LARGEST_OPTION) or columns,
    height = pixels.bounded(options, "height", 1, LARGEST_OPTION) or is_plot and math.min(rows, PLOT_ROWS) or rows,
    range = range and { low + 0.0, high + 0.0 },
    has_colour = has_colour,
    is_terminal = is_terminal,
  }
end

---@param x moonkern.array
---@param options? moonkern.show_options
local function show(x, options)
  local shape = arguments.array(x, "what mk.show draws")
  local channels = pixels.channels(shape)
  if #shape > 1 and not channels then
    arguments.fail("mk.show draws N, HxW, or HxWxC with 1 to 4 channels, got %s: take a view", arguments.spell(shape))
  end
  pixels.full(x, "mk.show")
  local canvas = canvas_for(options, not channels)
  local caption = ("%s %s"):format(arguments.spell(shape), x:dtype())
  if x:size() == 0 then return print(caption .. ", empty") end

  local lines, blocks
  if channels then
    lines, blocks = picture(x, { shape[1], shape[2], channels }, canvas)
  else
    lines, blocks = plot(x, canvas)
  end
  if blocks.low > blocks.high then
    caption = caption .. ", nothing finite"
  else
    caption = caption
      .. (blocks.low < blocks.high and ", from %s to %s" or ", all %s"):format(spell_bounds(blocks.low, blocks.high))
    caption = caption .. (blocks.has_gaps and ", but for NaN or infinities" or "")
  end
  print(table.concat(lines, "\n") .. "\n" .. caption)
end

return { show = show }
