--- `moonkern tune`: mk.tune_matmul on random factors of the given sizes.
local command = require "moonkern.command"
local mk = require "moonkern"

local USUAL_SIZES = { { 256, 256, 256 }, { 1024, 1024, 1024 }, { 2048, 2048, 2048 } }
local TYPES = { float16 = true, float32 = true, float64 = true, complex64 = true, complex128 = true }

---@param word string "512", or "512x256x64"
---@return integer[] sizes m, n and k
local function read_sizes(word)
  local sizes = { (word:find("^%d+$") and word:rep(3, "x") or word):match("^(%d+)x(%d+)x(%d+)$") }
  for i = 1, 3 do
    sizes[i] = math.tointeger(tonumber(sizes[i] or "")) or 0
    if sizes[i] < 1 then command.misuse("tune takes sizes such as 512 or 512x256x64, got '%s'", word) end
  end
  return sizes
end

---@param words string[]
return function(words)
  local products, type, options = {}, "float32", { budget = 30.0 }
  while words[1] do
    local word = table.remove(words, 1)
    if word == "--fresh" then
      options.fresh = true
    elseif word == "--type" then
      type = table.remove(words, 1) or ""
      if not TYPES[type] then command.misuse("--type takes a float or complex type such as float32, got '%s'", type) end
    elseif word == "--budget" then
      options.budget = tonumber(table.remove(words, 1) or "") or 0
      if options.budget <= 0 then command.misuse("--budget takes a number of seconds above 0") end
    else
      products[#products + 1] = read_sizes(word)
    end
  end
  for _, sizes in ipairs(products[1] and products or USUAL_SIZES) do
    local m, n, k = table.unpack(sizes)
    local a <close> = mk.randn({ m, k }, 1, "float32"):astype(type):eval()
    local b <close> = mk.randn({ k, n }, 2, "float32"):astype(type):eval()
    local _, report = mk.tune_matmul(a, b, options)
    print(report)
    io.stdout:flush()
  end
end
