--- GPU programming for Lua 5.4. The interface is declared for editors in moonkern/meta.
---@class moonkern
local mk = require "moonkern.core"

mk.version = "0.1.0"
mk.ast = require "moonkern.ast"
mk.random = require "moonkern.random"

local intrinsics = require "moonkern.intrinsics"
require("moonkern.core.lift").define_intrinsics(intrinsics)
for name, intrinsic in pairs(intrinsics) do
  mk[name] = intrinsic
end

require "moonkern.library"

return mk
