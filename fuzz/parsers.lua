-- The targets of fuzz/parsers.c. Each writes its seeds to the corpus, and returns what is called with an input.
-- MOONKERN_CACHE is a folder of the run's own, with the corpus in it.
local lift, cache = ...
local format = require "moonkern.tune.format"
local mk = require "moonkern"
local support = require "spec.support"

local folder, seed_count = assert(os.getenv("MOONKERN_CACHE")), 0

local function add_seed(bytes)
  seed_count = seed_count + 1
  support.write_file(("%s/corpus/seed%d"):format(folder, seed_count), bytes)
end

local KERNELS = {
  "x[1] = m[n][2] * 0.5 + #x // 2 - (n << 1 | 3) % 5",
  "for i = 1, #x, n do if x[i] > 1 and n ~= 2 or not (i <= 3) then break end x[i] = -x[i] ^ 2 end",
  "local s = 0 while s < n do s = s + 1 if s == 2 then goto on end x[s] = s ::on:: end repeat s = s - 1 until s < 0",
  "local function f(a, ...) return a + n, ... end local t = { 1, 2, k = 3 } x[1], x[2] = f(t[n], t.k)",
  "local r = m[1] for j = 1.5, 0, -0.5 do do local c <const> = 2 r[n] = n > c and j or ~n end end return",
}
local WITH_LIBRARIES = {
  "local i, j = mk.global_id() m[i][j] = math.max(math.floor(x[i]), 1) assert(i > 0, 'a')",
  "local t = mk.shared('float32', 4) t[mk.local_id()] = 1 mk.barrier() mk.atomic_add(x, 1, t[n])",
  "for k, v in ipairs { 1, 2 } do x[k] = mk.cast(v, 'int8') + select('#', k) end local p = mk.private('int32', 2, 2)",
}

local targets = {}

function targets.bytecode()
  for i, body in ipairs(KERNELS) do
    add_seed(string.dump(load("return function(x, m, n) " .. body .. " end", "=k")(), i % 2 == 0))
  end
  assert(lift(support.read_file(folder .. "/corpus/seed1")))
  return lift
end

-- Any function that Lua compiles is refused or printed. Nothing of the input runs.
function targets.source()
  local x, m = mk.zeros(4, "float32"), mk.zeros({ 2, 2 }, "int32")
  for _, list in ipairs { KERNELS, WITH_LIBRARIES } do
    for _, body in ipairs(list) do
      add_seed("local x, m, n = ... " .. body)
    end
  end
  return function(text)
    local fn = load(text, "=k", "t", { mk = mk, math = math, ipairs = ipairs, assert = assert, select = select })
    local kernel <close> = fn and mk.kernel(fn)
    if kernel then pcall(kernel.source, kernel, #text % 2 == 0 and "c" or "cuda", x, m, 2) end
  end
end

function targets.npy()
  local path = folder .. "/input.npy"
  local struct = mk.struct { { "a", "int8[2]" }, { "b", mk.struct { { "c", "complex64" } } } }
  for _, type in ipairs { "bool", "float16", "int64", "float32x3", struct } do
    mk.save(path, mk.zeros({ 2, 3 }, type))
    add_seed(support.read_file(path))
    add_seed((support.read_file(path):gsub("False", "True "):gsub("<", ">")))
  end
  return function(bytes)
    os.remove(path) -- a file that is emptied and written again is flushed to the disk
    support.write_file(path, bytes)
    pcall(function() mk.load(path):close() end)
  end
end

-- An entry is read whole or not at all, and any bytes can be stored.
function targets.cache()
  local path = folder .. "/0/" .. ("0"):rep(32)
  assert(cache("notes\0binary"))
  add_seed(support.read_file(path))
  return function(bytes)
    support.write_file(path, bytes)
    local read = cache()
    assert(not read or read == bytes:sub(1, -9))
    assert(cache(bytes) == bytes)
  end
end

function targets.types()
  for text in ("float32x4;const volatile local int8*;private uint16[3][4];const complex64[][];bool"):gmatch("[^;]+") do
    add_seed(text)
  end
  return function(text)
    local ok, symbol = pcall(mk.ast.symbol, "s", text)
    if ok then pcall(function() return mk.ast.kernel("k", {}, { mk.ast.declare(symbol) }):source("c") end) end
    pcall(mk.sizeof, text)
  end
end

-- A file is refused with a complaint, or its records can be written and read back.
function targets.tuning()
  local values = { a = 1, b = -2.5, c = 'x"%', d = true }
  local timed = format.line { version = "1", shape = values, parameters = values, seconds = 1e-5 }
  add_seed(
    format.HEADING
      .. timed
      .. format.line { version = "", shape = {}, parameters = {}, failure = "wrong", reason = "r" }
  )
  return function(text)
    local records, complaint = format.parse(text)
    assert(records or complaint)
    for _, record in ipairs(records or {}) do
      local line = format.line(record)
      assert(format.line(assert(format.parse(format.HEADING .. line))[1]) == line)
    end
  end
end

return targets[os.getenv("MOONKERN_FUZZ")]()
