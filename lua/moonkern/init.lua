--- GPU programming for Lua 5.4. The interface is declared for editors in moonkern/meta.
---@class moonkern
local mk = require "moonkern.core"

mk.version = "0.1.0"
mk.ast = require "moonkern.ast"
mk.random = require "moonkern.random"
mk.blas = require "moonkern.blas"

local define_intrinsics = require("moonkern.core.lift").define_intrinsics
local expression = require "moonkern.core.expression"
local intrinsics = require "moonkern.intrinsics"

--- A function of arrays passes numbers on to the function of that name, and kernels take the one for the other.
local operations, like_math = expression.operations, {}
for name, intrinsic in pairs(intrinsics) do
  expression.on_numbers[name] = intrinsic
  mk[name] = operations[name] or intrinsic
end
for name, operation in pairs(operations) do
  if not intrinsics[name] and math[name] then
    expression.on_numbers[name], like_math[name] = math[name], operation
  end
end
define_intrinsics("mk.", intrinsics)
define_intrinsics("mk.", operations)
define_intrinsics("math.", like_math)

require "moonkern.library"

return mk
