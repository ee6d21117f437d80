-- The manual's examples, and installation.
local support = require "spec.support"

local FIRST_PROGRAM = support.read_file("README.md"):match("```lua\n(.-)```")

describe("the manual", function()
  for path in support.shell("ls README.md docs/*.md"):gmatch("[^\n]+") do
    local text = support.read_file(path)
    for at, snippet in text:gmatch("()```lua\n(.-)```") do
      local _, line = text:sub(1, at):gsub("\n", "")
      it(("has a working example at %s:%d"):format(path, line + 1), function()
        local quiet = setmetatable({ mk = require "moonkern", print = function() end }, { __index = _G })
        assert(load(snippet, "=" .. path, "t", quiet))()
      end)
    end
  end
end)

describe("an installed copy", function()
  local function assert_runs_from(prefix)
    local env = {
      LUA_PATH_5_4 = ("%s/share/lua/5.4/?.lua;%s/share/lua/5.4/?/init.lua"):format(prefix, prefix),
      LUA_CPATH_5_4 = prefix .. "/lib/lua/5.4/?.so",
    }
    local said, succeeded = support.shell("cd / && " .. support.lua_command(FIRST_PROGRAM, env))
    assert(succeeded, said)
    assert.matches("12.0\t24.0\t36.0", said)
  end

  it("works after make install", function()
    if not select(2, support.shell("make -q all")) then return pending("this tree was built elsewhere") end
    local folder <close> = support.folder()
    local prefix = folder.path .. "/with space"
    local said, succeeded = support.shell("make install PREFIX=" .. support.quote(prefix))
    assert(succeeded, said)
    assert_runs_from(prefix)
  end)

  it("works after luarocks make", function()
    if not select(2, support.shell("luarocks --version")) then return pending("LuaRocks is not installed") end
    local folder <close> = support.folder()
    local said, succeeded = support.shell("luarocks --lua-version 5.4 make --tree " .. support.quote(folder.path))
    assert(succeeded, said)
    assert_runs_from(folder.path)
  end)
end)
