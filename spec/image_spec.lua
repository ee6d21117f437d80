-- mk.image, against files that ImageMagick writes and reads, and mk.show.
local mk = require "moonkern"
local support = require "spec.support"

local HEIGHT, WIDTH = 21, 70

local function convert(folder, arguments)
  local said, succeeded = support.shell(("cd %s && convert %s"):format(support.quote(folder.path), arguments))
  assert(succeeded, said)
end

local function largest_difference(a, b)
  assert.equal(#a, #b)
  local largest = 0
  for i = 1, #a do
    largest = math.max(largest, math.abs(a:byte(i) - b:byte(i)))
  end
  return largest
end

local function noise(shape, type)
  local random, count = support.random(7), mk.sizeof(type) * shape[1] * shape[2] * (shape[3] or 1)
  return mk.frombytes(table.concat(support.list(count, function() return string.char(random(0, 255)) end)), shape, type)
end

describe("mk.image", function()
  if not select(2, support.shell("convert -version")) then return pending("ImageMagick is not installed") end
  local folder, previous
  local function path(name) return folder.path .. "/" .. name end

  -- The samples of a file, upright, as ImageMagick reads them.
  local function reference(name, channels, depth)
    local layout = ({ "gray", nil, "rgb", "rgba" })[channels]
    convert(folder, ("%s -auto-orient -colorspace sRGB -depth %d -endian LSB %s:raw"):format(name, depth, layout))
    return support.read_file(path "raw")
  end

  setup(function()
    folder, previous = support.folder(), mk.use "c"
    local samples = {}
    for i = 0, HEIGHT * WIDTH - 1 do
      local y, x = i // WIDTH, i % WIDTH
      samples[i + 1] = string.pack("<I2I2I2I2", 900 * x + y, 3000 * y + x, 400 * (x + y), 65535 - 700 * x)
    end
    support.write_file(path "raw", table.concat(samples))
    convert(folder, ("-size %dx%d -depth 16 -endian LSB rgba:raw source.miff"):format(WIDTH, HEIGHT))
  end)
  teardown(function()
    mk.use(previous or "c")
    getmetatable(folder).__close()
  end)

  for name, case in pairs {
    ["RGB"] = { "-alpha off PNG24:", 3 },
    ["RGBA"] = { "PNG32:", 4 },
    ["a palette"] = { "-alpha off -colors 16 PNG8:", 3 },
    ["a palette with transparency"] = { "-channel A -threshold 60% +channel PNG8:", 4 },
    ["grey"] = { "-alpha off -colorspace Gray -depth 8 PNG:", 1 },
    ["one bit"] = { "-alpha off -monochrome PNG:", 1 },
    ["grey and alpha"] = { "-colorspace Gray -depth 8 -define png:color-type=4 PNG:", 2 },
    ["16 bits"] = { "PNG64:", 4, 16 },
    ["interlacing"] = { "-alpha off -interlace PNG PNG48:", 3, 16 },
    ["JPEG"] = { "-alpha off JPEG:", 3 },
    ["progressive JPEG"] = { "-alpha off -sampling-factor 2x2 -interlace JPEG JPEG:", 3 },
    ["grey JPEG"] = { "-alpha off -colorspace Gray JPEG:", 1 },
    ["CMYK"] = { "-alpha off -colorspace CMYK JPEG:", 3, 8, 1 },
  } do
    it("loads a file with " .. name .. ", whatever its name", function()
      local channels, depth = case[2], case[3] or 8
      convert(folder, "source.miff " .. case[1] .. "file.dat")
      local x = mk.image.load(path "file.dat")
      assert.same({ HEIGHT, WIDTH, channels > 1 and channels or nil }, x:shape())
      assert.equal("uint" .. depth, x:dtype())
      local expanded = mk.image.load(path "file.dat", { channels = 4 }):tobytes()
      assert.is_true(largest_difference(reference("file.dat", 4, depth), expanded) <= (case[4] or 0))
      if channels > 2 then
        assert.equal(
          x:tobytes(),
          mk.frombytes(expanded, { HEIGHT, WIDTH, 4 }, x:dtype())[{ {}, {}, { 1, channels } }]:tobytes()
        )
      end
    end)
  end

  it("turns a picture upright, in either byte order", function()
    convert(folder, "source.miff -alpha off plain.jpg")
    local plain = support.read_file(path "plain.jpg")
    for orientation = 1, 8 do
      local order = orientation % 3 == 0 and { "II", "<" } or { "MM", ">" }
      local exif = "Exif\0\0"
        .. order[1]
        .. string.pack(order[2] .. "I2I4I2 I2I2I4I2I2 I4", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0)
      support.write_file(path "turned.jpg", "\xff\xd8\xff\xe1" .. string.pack(">I2", #exif + 2) .. exif .. plain:sub(3))
      local x = mk.image.load(path "turned.jpg")
      assert.equal(orientation > 4 and WIDTH or HEIGHT, #x)
      assert.is_true(reference("turned.jpg", 3, 8) == x:tobytes(), orientation)
    end
  end)

  it("makes grey of colours", function()
    mk.image.save(path "a.png", mk.array({ { { 255, 0, 0 }, { 0, 255, 0 }, { 9, 9, 9 } } }, "uint8"))
    assert.same({ { 76, 150, 9 } }, mk.image.load(path "a.png", { channels = 1 }):totable())
  end)

  it("saves PNG files that hold the same samples", function()
    for channels = 1, 4 do
      for depth = 8, 16, 8 do
        local x = noise({ 5, 7, channels }, "uint" .. depth)
        mk.image.save(path "out.PNG", x)
        assert.equal(x:tobytes(), mk.image.load(path "out.PNG"):tobytes())
        if channels ~= 2 then assert.equal(x:tobytes(), reference("out.PNG", channels, depth)) end
      end
    end
  end)

  it("saves JPEG files, smaller at a lower quality", function()
    convert(folder, "source.miff -alpha off PNG24:smooth.png")
    local x = mk.image.load(path "smooth.png")
    mk.image.save(path "fine.jpg", x)
    mk.image.save(path "coarse", x, { format = "jpeg", quality = 10 })
    assert.is_true(largest_difference(x:tobytes(), reference("fine.jpg", 3, 8)) <= 5)
    assert.is_true(#support.read_file(path "coarse") < #support.read_file(path "fine.jpg"))
  end)

  it("scales and clamps other types, and takes views", function()
    for _, case in ipairs {
      { mk.array { { -1, 0.5, 1, 7, 0 / 0, math.huge } }, { { 0, 128, 255, 255, 0, 255 } } },
      { mk.array { { -5, 100, 300 } }:transpose(), { { 0 }, { 100 }, { 255 } } },
      { mk.array { { true, false } }, { { 255, 0 } } },
    } do
      mk.image.save(path "out.png", case[1])
      assert.same(case[2], mk.image.load(path "out.png"):totable())
    end
  end)

  it("names the damage in a file, and never makes up pixels", function()
    for _, name in ipairs { "whole.png", "whole.jpg" } do
      mk.image.save(path(name), noise({ 16, 16, 3 }, "uint8"))
      local whole, random = support.read_file(path(name)), support.random(1)
      for length = 1, #whole - 3, 37 do
        support.write_file(path "cut", whole:sub(1, length))
        support.raises(
          "^spec/image_spec.lua:%d+: cannot load '.*cut': the %u+ file is damaged",
          function() mk.image.load(path "cut") end
        )
      end
      for _ = 1, 100 do
        local at = random(#whole)
        support.write_file(
          path "bent",
          whole:sub(1, at - 1) .. string.char(whole:byte(at) ~ 1 << random(0, 7)) .. whole:sub(at + 1)
        )
        local ok, message = pcall(mk.image.load, path "bent")
        assert(ok and name == "whole.jpg" or not ok and message:find("cannot load"), message)
      end
    end
    support.write_file(path "other.png", "GIF89a")
    support.raises("neither a PNG nor a JPEG", mk.image.load, path "other.png")
    support.write_file(path "other.png", "")
    support.raises("the file is empty", mk.image.load, path "other.png")
    support.raises("No such file", mk.image.load, path "none.png")
    support.raises("Is a directory", mk.image.load, folder.path)
  end)

  it("refuses a picture over the limit before it takes the memory", function()
    mk.image.save(path "small.jpg", mk.zeros({ 8, 8 }, "uint8"))
    local forged = support.read_file(path "small.jpg"):gsub("(\xff\xc0...)....", "%1\xf0\x00\xf0\x00")
    support.write_file(path "huge.jpg", forged)
    support.raises("61440 rows of 61440 pixels are over the limit", mk.image.load, path "huge.jpg")
    support.raises("over the limit", mk.image.save, path "huge.png", mk.eye(1 << 20))
  end)

  it("leaves an old file whole when saving fails", function()
    local old = path "old.jpg"
    support.write_file(old, "old")
    support.raises("JPEG has no alpha", mk.image.save, old, mk.zeros { 2, 2, 4 })
    support.raises("cannot be empty", mk.image.save, old, mk.zeros { 0, 2 })
    support.raises("HxW, or HxWxC with 1 to 4 channels, got 3x5x5", mk.image.save, old, mk.zeros { 3, 5, 5 })
    support.raises("real numbers or booleans, got complex64", mk.image.save, old, mk.zeros({ 2, 2 }, "complex64"))
    support.raises("65500 pixels", mk.image.save, old, mk.zeros({ 1, 70000 }, "uint8"))
    support.raises("'quality' must be from 1 to 100", mk.image.save, old, mk.zeros { 2, 2 }, { quality = 0 })
    support.raises("unknown key 'qualty'", mk.image.save, old, mk.zeros { 2, 2 }, { qualty = 1 })
    support.raises("must end in .png", mk.image.save, path "a.gif", mk.zeros { 2, 2 })
    local script = ("mk.image.save(%q, mk.zeros({ 500, 500 }, 'uint8', 'c'))"):format(old)
    assert.matches("File too large", (support.shell("trap '' XFSZ; ulimit -f 1; " .. support.lua_command(script))))
    assert.equal("old", support.read_file(old))
    assert.not_matches("moonkern", (support.shell("ls -a " .. support.quote(folder.path))))
  end)

  it("keeps to a host's ban on files", function()
    local ban = "require('moonkern.core.system').has_files = function() return false end "
    assert.matches("forbids file", (support.run_lua(ban .. ("mk.image.load(%q)"):format(path "out.png"))))
    assert.matches("forbids file", (support.run_lua(ban .. ("mk.image.save(%q, mk.eye(2))"):format(path "out.png"))))
  end)

  it(
    "is not loaded by require",
    function() assert.not_matches("libpng", (support.run_lua("print(io.open('/proc/self/maps'):read('a'))"))) end
  )
end)
