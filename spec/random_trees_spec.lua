-- MOONKERN_TREES and MOONKERN_SEED set the number of kernels and the first seed.
local mk = require "moonkern"
local random_trees = require "spec.random_trees"
local support = require "spec.support"

local COUNT, FIRST = tonumber(os.getenv("MOONKERN_TREES") or 10), tonumber(os.getenv("MOONKERN_SEED") or 1)
local GROUPS = 3

support.each_device(function()
  it("runs random trees as Lua does", function()
    local values = support.list(40, function(k) return k * k % 23 - 3 end)
    local xs, space =
      mk.array(values, "int32"), { global_size = GROUPS * random_trees.GROUP, local_size = random_trees.GROUP }
    for seed = FIRST, FIRST + COUNT - 1 do
      local kernel <close>, reference = random_trees.generate(seed)
      for _, arguments in ipairs { { 3, 7, values }, { 8, 0, values }, { -0x80000000, 0x7ffffffe, values } } do
        local expected, results = reference(GROUPS, arguments), mk.zeros(space.global_size, "int32")
        kernel:launch(space, arguments[1], arguments[2], xs, results)
        local succeeded, got = pcall(results.totable, results)
        local where = ("seed %d with %d and %d:\n%s"):format(seed, arguments[1], arguments[2], kernel)
        if expected then assert.same(expected, got, where) end
        if not expected then assert(not succeeded and got:find("out of range for 'x'"), where) end
      end
    end
  end)
end)
