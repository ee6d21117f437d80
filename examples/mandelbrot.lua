-- Builds the Mandelbrot set's kernel as an AST, prints it, launches it and writes a picture.
-- Usage: lua5.4 examples/mandelbrot.lua [picture.png]
local mk = require "moonkern"
local A = mk.ast

local WIDTH, HEIGHT, LIMIT = 1200, 800, 500
local LEFT, TOP, PIXEL = -2.2, 1.1, 3.3 / WIDTH

-- A plain function: the steps that c takes to escape, or `limit` if it never does. The fraction smooths the bands.
local c, limit = A.symbol("c", "complex64"), A.symbol("limit", "int32")
local z, steps, size = A.symbol("z", "complex64"), A.symbol("steps", "int32"), A.symbol("size", "float32")
local escape_time = A.func("escape_time", { c, limit }, "float32", {
  A.declare(z, 0),
  A.for_range(steps, 0, limit, {
    A.assign(z, z * z + c),
    A.declare(size, z.re * z.re + z.im * z.im),
    A.when(A.gt(size, 256), { A.ret(steps + 4 - A.log2(A.log2(size))) }),
  }),
  A.ret(limit),
})

local left, top, pixel = A.symbol("left", "float32"), A.symbol("top", "float32"), A.symbol("pixel", "float32")
local image = A.symbol("image", "uint8[][][]")
local column, row, channel = A.symbol("column", "int32"), A.symbol("row", "int32"), A.symbol("channel", "int32")
local time, shade = A.symbol("time", "float32"), A.symbol("shade", "float32")
local mandelbrot = A.kernel("mandelbrot", { left, top, pixel, limit, image }, {
  A.declare(column, A.get_global_id(0)),
  A.declare(row, A.get_global_id(1)),
  A.declare(time, escape_time(A.complex(left + column * pixel, top - row * pixel), limit)),
  A.for_range(channel, 0, 3, {
    A.declare(shade, 0.5 + 0.5 * A.cos(2.6 + 0.9 * A.sqrt(time) + 0.55 * A.cast(channel, "float32"))),
    A.assign(image[row][column][channel], A.cast(A.select(A.lt(time, limit), 255 * shade, 0), "uint8")),
  }),
})

local pixels = mk.zeros({ HEIGHT, WIDTH, 3 }, "uint8")
local device = pixels:device()
print(mandelbrot:source(device:backend()))

mandelbrot:launch({ WIDTH, HEIGHT }, LEFT, TOP, PIXEL, LIMIT, pixels)
local seconds = mk.time(mandelbrot.launch, mandelbrot, { WIDTH, HEIGHT }, LEFT, TOP, PIXEL, LIMIT, pixels)

-- The set's area is known to be about 1.5066, and stopping at LIMIT steps adds a little.
local _, black = pixels:tobytes():gsub("\0\0\0", "")
local area = black * PIXEL ^ 2
assert(area > 1.50 and area < 1.53, ("the black area is %.4f"):format(area))

local path = arg and arg[1] or "mandelbrot.png"
mk.image.save(path, pixels)
print(("%s: %.2f ms, area %.4f, wrote %s"):format(device:name(), seconds * 1e3, area, path))
