--- y = a x + y, with the four arguments that the floors pass.
local mk = require "moonkern"

local saxpy = {}

---@return moonkern.ast_kernel
function saxpy.from_ast()
  local A = mk.ast
  local n, a, i = A.symbol("n", "int32"), A.symbol("a", "float32"), A.symbol("i", "int32")
  local x, y = A.symbol("x", "const float32*"), A.symbol("y", "float32*")
  return A.kernel("saxpy", { n, a, x, y }, {
    A.declare(i, A.get_global_id(0)),
    A.when(A.lt(i, n), { A.assign(y[i], a * x[i] + y[i]) }),
  })
end

---@param n integer
---@param a number
---@param x moonkern.array
---@param y moonkern.array
function saxpy.in_lua(n, a, x, y)
  local i = mk.global_id()
  if i <= n then y[i] = a * x[i] + y[i] end
end

return saxpy
