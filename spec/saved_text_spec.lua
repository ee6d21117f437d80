-- Source and paths as editors and people really make them give what clean ones give.
local mk = require "moonkern"
local support = require "spec.support"

local function untidy(text, comment)
  return "\239\187\191" .. comment .. " naïve 変数 \233\r\n" .. text:gsub("\n", "\r\n")
end

describe("text with CRLF, a byte-order mark and accents", function()
  local LUA = [[
local mk = require "moonkern"
return mk.kernel(function(x, last) -- größer
  local i = mk.global_id()
  assert(i <= last, "trop élevé */ ??/")
  x[i] = i * 3
end)
]]
  local OPENCL = "#define THRICE(v) \\\n  ((v) * 3)\ntypedef int whole; /* größer */\n"
    .. "kernel void k(global whole *x) { x[get_global_id(0)] = THRICE(get_global_id(0) + 1); } // é \\"

  support.each_device(function(device)
    it("is a Lua kernel, from a path with spaces", function()
      local folder <close> = support.folder()
      local path = folder.path .. "/my 'é' *.lua"
      support.write_file(path, untidy(LUA, "--"))
      local kernel, x = dofile(path), mk.zeros(3, "int32")
      kernel:launch(3, x, 3)
      assert.same({ 3, 6, 9 }, x:totable())
      kernel:launch(3, x, 2)
      support.raises("my 'é' %*%.lua:5: .*trop élevé %*/ %?%?/", mk.wait)
    end)

    if device:backend() == "opencl" then
      it("is a program", function()
        local x = mk.zeros(4, "int32")
        mk.program(untidy(OPENCL, "//")):kernel("k"):launch(3, x[{ { 2, 4 } }])
        assert.same({ 0, 3, 6, 9 }, x:totable())
      end)
    end
  end)
end)

describe("folders with spaces, quotes and accents", function()
  it("hold the cache, temporary files and arrays", function()
    local folder <close> = support.folder()
    local path = folder.path .. "/-my 'dön' $HOME"
    assert(select(2, support.shell("mkdir " .. support.quote(path))))
    local script = [[
      local path = os.getenv("TMPDIR") .. "/été 1.npy"
      mk.save(path, mk.array { 1, 2 } * 3)
      print(mk.load(path)[2], mk.stats().compiles)]]
    local env = { TMPDIR = path, MOONKERN_CACHE = path .. "/the cache", MOONKERN_DEVICE = "c" }
    assert.equal("6\t1\n", (support.run_lua(script, env)))
    assert.equal("6\t0\n", (support.run_lua(script, env)))
  end)
end)
