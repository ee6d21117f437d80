--- `mk.blas`. Each function is made from the table of routines when it is first named.
local blas = {}

---@param name any
---@return function?
local function make(_, name)
  local routine = require("moonkern.blas.routines").named[name]
  if routine then blas[name] = require "moonkern.blas.checked"(routine) end
  return rawget(blas, name)
end

local function each()
  for name in pairs(require("moonkern.blas.routines").named) do
    local _ = blas[name]
  end
  return next, blas
end

return setmetatable(blas, { __index = make, __pairs = each })
