local A = require("moonkern.core").ast

--- A kernel that calls a plain function, and stores its result through one more parameter.
---@param func moonkern.node
---@return moonkern.ast_kernel
return function(func)
  local parameters = A.children(func)
  parameters[#parameters] = nil
  local call, returns = A.call(func, table.unpack(parameters)), A.type(func) ~= "void"
  local result = A.symbol("result", (returns and A.type(func) or "int32") .. "*")
  parameters[#parameters + 1] = result
  return A.kernel(A.name(func) --[[@as string]], parameters, returns and A.assign(result[0], call) or call)
end
