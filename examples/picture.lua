--- Writes PNG files. The pixels are stored without compression, so no library is needed.
local picture = {}

local LARGEST_BLOCK <const> = 0xffff -- of deflate's stored blocks
local CHUNK <const> = 4096 -- bytes unpacked at once by the checksums

local crc_of_byte = {}
for byte = 0, 255 do
  local crc = byte
  for _ = 1, 8 do
    crc = crc >> 1 ~ (crc & 1) * 0xedb88320
  end
  crc_of_byte[byte] = crc
end

---@param data string
---@return integer
local function crc32(data)
  local crc = 0xffffffff
  for first = 1, #data, CHUNK do
    local bytes = { data:byte(first, first + CHUNK - 1) }
    for i = 1, #bytes do
      crc = crc >> 8 ~ crc_of_byte[crc & 0xff ~ bytes[i]]
    end
  end
  return crc ~ 0xffffffff
end

---@param data string
---@return integer
local function adler32(data)
  local sum, sum_of_sums = 1, 0
  for first = 1, #data, CHUNK do
    local bytes = { data:byte(first, first + CHUNK - 1) }
    for i = 1, #bytes do
      sum = sum + bytes[i]
      sum_of_sums = sum_of_sums + sum
    end
    sum, sum_of_sums = sum % 65521, sum_of_sums % 65521
  end
  return sum_of_sums << 16 | sum
end

---@param data string
---@return string
local function zlib_stream(data)
  local pieces = { "\x78\x01" }
  for first = 1, #data, LARGEST_BLOCK do
    local block = data:sub(first, first + LARGEST_BLOCK - 1)
    local is_last = first + LARGEST_BLOCK > #data
    pieces[#pieces + 1] = string.pack("<BI2I2", is_last and 1 or 0, #block, #block ~ 0xffff) .. block
  end
  return table.concat(pieces) .. string.pack(">I4", adler32(data))
end

---@param kind string
---@param data string
---@return string
local function chunk(kind, data)
  return string.pack(">I4", #data) .. kind .. data .. string.pack(">I4", crc32(kind .. data))
end

---@param path string
---@param pixels moonkern.array uint8, of shape {height, width, 3}: red, green and blue, from the top left
function picture.save(path, pixels)
  local shape = pixels:shape()
  local height, width = shape[1], shape[2]
  if pixels:dtype() ~= "uint8" or #shape ~= 3 or shape[3] ~= 3 or height * width == 0 then
    error("a picture is a uint8 array of shape {height, width, 3}, and not empty", 2)
  end
  local bytes, rows = pixels:tobytes(), {}
  for y = 1, height do
    rows[y] = "\0" .. bytes:sub((y - 1) * width * 3 + 1, y * width * 3) -- 0: the row is not filtered
  end
  local header = string.pack(">I4I4BBBBB", width, height, 8, 2, 0, 0, 0) -- 8-bit RGB, not interlaced
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write("\x89PNG\r\n\x1a\n", chunk("IHDR", header), chunk("IDAT", zlib_stream(table.concat(rows)))))
  assert(file:write(chunk("IEND", "")))
  assert(file:flush())
end

return picture
