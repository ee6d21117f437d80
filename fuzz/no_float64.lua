-- On an OpenCL device without float64, each call works or is refused by name. fuzz/driver.c hides the extension, and
-- refuses source that uses it.
--
--     MOONKERN_HIDE_FLOAT64=1 host fuzz/no_float64.lua
local features = require "fuzz.features"
local mk = require "moonkern"
local support = require "spec.support"

mk.use("opencl")
assert(not mk.device():info().has_float64)
local folder <close> = support.folder()
local x, failures = mk.array({ { 3, 1 }, { 2, 4 } }, "float32"), 0

local function try(name, text, is_refusable)
  local globals = setmetatable({ mk = mk, x = x, path = folder.path .. "/file" }, { __index = _G })
  local ok, message = pcall(assert(load(text, name, "t", globals)))
  if ok then
    ok, message = pcall(mk.wait)
  end
  if ok or is_refusable and message:find("float64") then return end
  print(name .. ": " .. message)
  failures = failures + 1
end

-- Nothing here asks for float64.
for _, text in ipairs {
  "assert(x:mean() == 2.5 and x:norm() > 5.47 and x:prod() == 24 and (x ^ 0.5 / 3):max() < 0.67)",
  "assert(mk.rand(4, 1, 'float32'):max() < 1 and mk.randn(4, 1, 'float32'):max() < 9)",
  "assert(mk.range(4, 'float32')[2] == 2 and mk.eye(2, 'float32')[2][2] == 1)",
  "assert(mk.range(1, 2, 0.25, 'float32')[4] == 1.75 and mk.linspace(0, 1, 5, 'float16')[4] == 0.75)",
  "assert(mk.linspace(2, 3, 1, 'float32')[1] == 2 and mk.linspace(-0x1p127, 0x1p127, 2, 'float32')[1] == -0x1p127)",
  [[local line = mk.linspace(-0.3, 7, 1001, 'float32'):totable()
    for k, value in ipairs(line) do assert(math.abs(value - (-0.3 + 0.0073 * (k - 1))) < 1e-6) end
    assert(line[1] == mk.cast(-0.3, 'float32') and line[1001] == 7)]],
  "assert(mk.blas.nrm2(x[2]) > 4.47 and mk.blas.asum(x[2]) == 6 and mk.blas.iamax(x[2]) == 2)",
  "assert(mk.blas.trsv(x, mk.array({ 7, 16 }, 'float32'), { upper = true })[1] == 1)",
  "assert(x:cumsum(1)[2][2] == 5 and x:astype('complex64'):abs():max() == 4)",
} do
  try(text, text)
end
for name in ("arrays expressions functions kernels vectors ordering products replay parallel"):gmatch("%a+") do
  try(name, features[name])
end

for _, text in ipairs {
  "assert(mk.ones(3):sum() == 3)",
  "assert(mk.linspace(0, 1, 5)[2] == 0.25)",
  "assert(mk.array({ 2.5, 1 }):sort()[1] == 1)",
  "assert(mk.array({ 1, 2 }):mean() == 1.5)",
  "assert(mk.matmul(mk.ones { 2, 2 }, mk.ones { 2, 2 })[1][1] == 2)",
  "assert(mk.blas.dsdot(x[1], x[2]) == 10)",
  "assert(mk.ones(2, 'complex128'):abs()[1] == 1)",
  "mk.kernel(function(y) y[1][1] = mk.global_id() / 3 end):launch(1, x)",
} do
  try(text, text, true)
end
assert(failures == 0)
