---@meta
-- Help, drawing in the terminal, and picture files. docs/pictures.md gives the meanings in full.

---@class moonkern.show_options
---@field width? integer the most characters across; by default the terminal's
---@field height? integer the most lines
---@field range? [number, number] the values at the ends of the scale
---@field color? boolean by default only in a terminal, and unless NO_COLOR is set

---@class moonkern
---@field version string
---@field image moonkern.image
local mk = {}

--- Prints what a function, method, module or object is. A string is a name, or a word to search for.
---@param subject? any
function mk.help(subject) end

--- Prints a 1-D array as a plot, and one of HxW, or HxWxC with 1 to 4 channels, as a picture.
---@param x moonkern.array
---@param options? moonkern.show_options
function mk.show(x, options) end

---@class moonkern.image.load_options
---@field channels? 1|2|3|4 grey, grey and alpha, RGB or RGBA; by default what the file has
---@field device? moonkern.device|string

---@class moonkern.image.save_options
---@field format? "png"|"jpeg" by default from the path's extension
---@field quality? integer of a JPEG file, from 1 to 100; 90 by default

--- PNG and JPEG files.
---@class moonkern.image
local image = {}

--- Reads a PNG or JPEG file, upright: HxW if it is grey, else HxWxC. It is uint8, or uint16 if the file has 16 bits.
---@param path string
---@param options? moonkern.image.load_options
---@return moonkern.array
function image.load(path, options) end

--- Writes a PNG or JPEG file, which replaces an old one only once it is complete.
--- White is 1 for floats, 65535 for uint16 and 255 for other integers.
---@param path string
---@param x moonkern.array HxW, or HxWxC with 1 to 4 channels
---@param options? moonkern.image.save_options
function image.save(path, x, options) end
