--- mk.matmul with element-wise work after it, beside the same work on a product that is computed first.
local measure = require "bench.measure"
local mk = require "moonkern"
local report = require "bench.report"

local SIZES = { { 16, 16, 16 }, { 1024, 1024, 1024 }, { 4096, 4096, 64 } }

---@param m integer
---@param n integer
---@param k integer
local function run_size(m, n, k)
  local a <close> = mk.randn({ m, k }, 1, "float32"):eval()
  local b <close> = (mk.randn({ k, n }, 2, "float32") / k):eval()
  local bias <close> = mk.randn(n, 3, "float32"):eval()
  local y <close> = mk.zeros({ m, n }, "float32")
  local p <close> = mk.empty({ m, n }, "float32")
  for _, case in ipairs {
    {
      "max(ab + bias, 0)",
      function() y:assign(mk.maximum(a:matmul(b) + bias, 0)) end,
      function() y:assign(mk.maximum(p:assign(a:matmul(b)) + bias, 0)) end,
    },
    {
      "tanh(ab)",
      function() y:assign(mk.tanh(a:matmul(b))) end,
      function() y:assign(mk.tanh(p:assign(a:matmul(b)))) end,
    },
    {
      "2 ab + y",
      function() y:assign(2 * a:matmul(b) + y) end,
      function() y:assign(2 * p:assign(a:matmul(b)) + y) end,
    },
  } do
    local fused, apart = measure.sprint(measure.repeating(case[2]), measure.repeating(case[3]))
    report.speed(("%s, %dx%dx%d, unfused"):format(case[1], m, n, k), fused, apart)
  end
end

return function()
  local mode = mk.use_cublas("off")
  for _, sizes in ipairs(SIZES) do
    run_size(table.unpack(sizes))
  end
  mk.use_cublas(mode)
end
