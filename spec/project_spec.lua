-- The manual's examples, and installation.
local support = require "spec.support"

local FIRST_PROGRAM = support.read_file("README.md"):match("```lua\n(.-)```")

describe("the manual", function()
  for path in support.shell("ls README.md docs/*.md"):gmatch("[^\n]+") do
    local text = support.read_file(path)
    for at, snippet in text:gmatch("()```lua\n(.-)```") do
      local _, line = text:sub(1, at):gsub("\n", "")
      it(("has a working example at %s:%d"):format(path, line + 1), function()
        local globals = setmetatable({ mk = require "moonkern" }, { __index = _G })
        support.printed(assert(load(snippet, "=" .. path, "t", globals)))
      end)
    end
  end
end)

describe("an installed copy", function()
  local quote = support.quote

  local function succeed(command)
    local said, succeeded = support.shell(command)
    assert(succeeded, said)
    return said
  end

  -- From another folder: in Lua itself, and through the command with no environment.
  local function assert_runs_from(prefix)
    local env = {
      LUA_PATH_5_4 = ("%s/share/lua/5.4/?.lua;%s/share/lua/5.4/?/init.lua"):format(prefix, prefix),
      LUA_CPATH_5_4 = prefix .. "/lib/lua/5.4/?.so",
    }
    assert.matches("12.0\t24.0\t36.0", succeed("cd / && " .. support.lua_command(FIRST_PROGRAM, env)))
    local folder <close> = support.folder()
    local entries = "mk.image.save('a.png', mk.ones { 1, 1 })\nmk.image.load('a.png')[1][1]\nhelp(mk.zeros)"
    support.write_file(folder.path .. "/entries", FIRST_PROGRAM .. entries)
    local said =
      succeed(("cd %s && env -i %s -d c < entries"):format(quote(folder.path), quote(prefix .. "/bin/moonkern")))
    assert.matches("^12.0\t24.0\t36.0\n255\nmk.zeros%(shape", said)
  end

  it("works after make install", function()
    if not select(2, support.shell("make -q all")) then return pending("this tree was built elsewhere") end
    local folder <close> = support.folder()
    local prefix = folder.path .. "/with space"
    succeed("make install PREFIX=" .. quote(prefix))
    assert_runs_from(prefix)
  end)

  -- The rock is packed from a git address, so this tries both. It is not optimised, to save a minute.
  it("works as a rock that was packed from git", function()
    if not select(2, support.shell("luarocks --version")) then return pending("LuaRocks is not installed") end
    succeed("luarocks lint rockspec/moonkern-dev-1.rockspec")
    local folder <close> = support.folder()
    local source, tree = quote(folder.path .. "/source"), folder.path .. "/tree"
    succeed(("mkdir %s && tar -c --exclude=./build --exclude=./.git . | tar -x -C %s"):format(source, source))
    local commit = "git init -q && git add . && git -c user.name=test -c user.email=test commit -q -m test"
    succeed(("cd %s && %s && make rock BUILD=build"):format(source, commit))
    local install =
      "cd / && MAKEFLAGS=-j$(nproc) luarocks --lua-version 5.4 install --tree %s %s/build/*.src.rock CFLAGS=-O0"
    succeed(install:format(quote(tree), source))
    succeed("rm -rf " .. source)
    assert_runs_from(tree)
  end)
end)
