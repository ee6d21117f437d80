-- What the specs of scans, sorts and selections share.
local assert = require "luassert"
local axis = require "moonkern.axis"
local busted = require "busted"
local mk = require "moonkern"
local support = require "spec.support"

local ordering = {}

local function describe_as(title, device, changes, body, setting)
  busted.describe(title, function()
    local function change(values)
      for key, value in pairs(values) do
        axis.info(device)[key] = value
      end
      require("moonkern.core.host").forget_plans()
    end
    busted.before_each(function() change(changes) end)
    busted.after_each(function() change(device:info()) end)
    body(setting)
  end)
end

-- An optimiser takes minutes over a GPU's kernels, so they run in a process whose compiler has none.
local function emulate(path)
  local folder <close> = support.folder()
  support.write_file(folder.path .. "/cc", '#!/bin/sh\nexec cc "$@" -O0\n')
  local command = "chmod +x %s && MOONKERN_CC=%s MOONKERN_DEVICE=c MOONKERN_EMULATE=1 lua5.4 spec/run.lua %s"
  local compiler = support.quote(folder.path .. "/cc")
  local said, succeeded = support.shell(command:format(compiler, compiler, path))
  assert(succeeded, said)
end

-- Runs `body(setting)` on each device. `c` also runs the kernels for NVIDIA's GPUs, and those also run the ones for
-- other makers'. Only a setting that `is_thorough` compiles quickly enough for every type.
function ordering.each_shape(body)
  local path = debug.getinfo(body, "S").source:sub(2)
  support.each_device(function(device)
    local info = device:info()
    if os.getenv("MOONKERN_EMULATE") then
      local changes = { is_cpu = false, has_warps = true, compute_units = 2 }
      return describe_as("as a GPU", device, changes, body, { is_cpu = true, is_emulated = true })
    end
    describe_as(
      "as it is",
      device,
      {},
      body,
      { is_cpu = info.is_cpu, is_thorough = not info.is_cpu or info.backend == "c" }
    )
    if info.has_warps then describe_as("as another GPU", device, { has_warps = false }, body, {}) end
    if info.backend == "c" then busted.it("runs a GPU's kernels", function() emulate(path) end) end
  end)
end

-- An array's elements in one list, row by row.
function ordering.flat(x) return x:copy():reshape(x:size()):totable() end

local function is_same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return a == b and (a ~= 0 or 1 / a == 1 / b) or a ~= a and b ~= b end
  for key, value in pairs(a) do
    if not is_same(value, b[key]) then return false end
  end
  return true
end

-- Compares an array with a list. Unlike `assert.same`, this is quick, finds a NaN and tells 0.0 from -0.0.
function ordering.assert_holds(expected, x)
  local got = ordering.flat(x)
  assert.equal(#expected, #got)
  for i = 1, #expected do
    if not is_same(expected[i], got[i]) then
      local where = ("element %d of %s"):format(i, table.concat(x:shape(), "x"))
      assert.same(expected[i], got[i], where)
      error(where .. " has the wrong sign", 2)
    end
  end
end

-- Replaces each line of `x` along a dimension by `transform(line)`, and gives the elements row by row.
function ordering.along(x, dimension, transform)
  local values, results, length = ordering.flat(x), {}, x:size(dimension)
  local outer, inner = axis.around(x:shape(), dimension)
  for row = 0, outer * inner - 1 do
    local first = row // inner * inner * length + row % inner + 1
    local line = transform(support.list(length, function(k) return values[first + (k - 1) * inner] end))
    for k = 1, length do
      results[first + (k - 1) * inner] = line[k]
    end
  end
  return results
end

-- An array of a shape, from `draw(position)`.
function ordering.array(shape, type, draw)
  local count = axis.around(shape, #shape + 1)
  return mk.array(support.list(count, draw), type):reshape(shape)
end

-- Asserts that `fn` raises a matching message at its own line.
function ordering.refuses(pattern, fn)
  support.raises(("_spec.lua:%d: .*%s"):format(debug.getinfo(fn, "S").linedefined, pattern), fn)
end

-- Asserts that `fn` returns an array and holds no other memory, with the collector stopped.
function ordering.assert_tidy(fn)
  collectgarbage()
  collectgarbage("stop")
  local before = mk.stats().bytes
  fn():close()
  local after = mk.stats().bytes
  collectgarbage("restart")
  assert.equal(before, after)
end

return ordering
