-- Kills a writer, or fills its disk, at each write, fsync and rename in turn. Each file must then be the old one or
-- the new one, whole, and the next writer must succeed.
--
--     host fuzz/interruptions.lua kill|disk [pattern]
local support = require "spec.support"

local kind, pattern = arg[1], arg[2] or ""

-- Each writes the version `n` of its files, in `folder`.
local WRITERS = {
  npy = { "x.npy", text = [[mk.save(folder .. "/x.npy", mk.full(100, n, "int8"))]] },
  export = {
    "made.h",
    "made.c",
    text = [[local kernel, x = mk.kernel(function(y) y[1] = 1 end), mk.zeros(1, n == 1 and "int8" or "int32")
      mk.export(kernel, { name = "made", dialect = "c", directory = folder }, x)]],
  },
  tuning = {
    "tuning/*/kept.txt",
    text = [[local record = { version = "", shape = {}, parameters = { n = n }, seconds = 1 }
      require("moonkern.tune.store").add("kept", mk.device(), { record })]],
  },
  -- The first run's entry must be kept; the second's must not be trusted unless it is whole.
  cache = {
    text = [[local x = mk.zeros(1, n == 1 and "int8" or "int32")
      mk.kernel(function(y) y[1] = 7 end):launch(1, x)
      assert(x[1] == 7)]],
    check = "assert(mk.stats().compiles == 0)",
  },
}

local scratch <close> = support.folder()
local folder, quote = scratch.path .. "/work", support.quote
local env = { MOONKERN_CACHE = folder .. "/cache", MOONKERN_TUNING = folder .. "/tuning", TMPDIR = scratch.path }

local function write(writer, n, failing)
  local script = [[local folder, n = %q, %d
    local calls, ok, message = require("host").failing(%q, %d, %d, function() %s end)
    assert(ok or message:find("No space left"), message)
    io.write(calls, ok and " done" or " refused")]]
  local first, last = failing or -1, failing and math.maxinteger or -1
  -- With a command after it, the shell's word on the kill is captured too.
  return support.shell(support.lua_command(script:format(folder, n, kind, first, last, writer.text), env) .. "; exit")
end

local function shell(command) assert(select(2, support.shell("cd " .. quote(scratch.path) .. " && " .. command))) end

local function contents(writer)
  return support.list(#writer, function(i) return (support.shell(("cat %s/%s"):format(quote(folder), writer[i]))) end)
end

local trials = 0
for name, writer in pairs(WRITERS) do
  if name:find(pattern) then
    shell("rm -rf work old && mkdir work")
    assert(write(writer, 1):find("done"))
    shell("cp -R work old")
    local old, calls = contents(writer), assert(write(writer, 2):match("^(%d+) done$"))
    local new = contents(writer)
    for failing = 1, tonumber(calls) do
      shell("rm -rf work && cp -R old work")
      local said, survived = write(writer, 2, failing)
      local what = ("%s, at call %d: %s"):format(name, failing, said)
      assert(survived == (kind == "disk"), what)
      local now = contents(writer)
      for i, text in ipairs(now) do
        assert(old[i] ~= new[i] and (text == new[i] or text == old[i] and not said:find("done")), what)
        assert(not said:find("refused") or text == old[i], what)
      end
      if writer.check then assert(write({ text = writer.text .. writer.check }, 1):find("done"), what) end
      assert(write(writer, 2):find("done"), what)
      trials = trials + 1
    end
  end
end
print(trials .. " trials, 0 failed")
assert(trials > 0)
