-- A sample of what `make test-failures` tries.
local support = require "spec.support"

local HOST = package.searchpath("moonkern.core", package.cpath):gsub("moonkern/core%.so$", "fuzz/host")

local function host(words)
  local said, succeeded = support.shell(("MOONKERN_DEVICE=c %s %s"):format(HOST, words))
  assert(succeeded, said)
  return said
end

describe("when memory runs out", function()
  it("a call raises, leaks nothing and can be made again", function()
    assert.matches("^%d+ trials, 0 failed", host("fuzz/allocations.lua memory '^arrays' 3"))
    assert.matches("^%d+ trials, 0 failed", host("fuzz/allocations.lua lua '^arrays'"))
  end)

  it("a back end that could not start is tried again", function()
    local script = [[local mk = require "moonkern"
      local _, ok, device = require("host").failing("memory", 1, math.maxinteger, function() return mk.device("c") end)
      print(ok and device or nil, mk.device("c"):selector())]]
    assert.equal("nil\tc:1\n", host("-e " .. support.quote(script)))
  end)
end)

describe("a kernel that is closed during a call", function()
  it("keeps its tree for that call", function()
    local A = require("moonkern").ast
    local kernel = A.kernel("closed_midway", {}, {})
    local space = setmetatable({ global_size = 1 }, { __index = function() kernel:close() end })
    assert.equal("closed_midway", A.launch(kernel, space):children()[1]:name())
  end)
end)

describe("a file that existed", function()
  it("outlives a kill", function() assert.matches("^%d+ trials", host("fuzz/interruptions.lua kill npy")) end)
  it("outlives a full disk", function() assert.matches("^%d+ trials", host("fuzz/interruptions.lua disk export")) end)
end)
