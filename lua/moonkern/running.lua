--- Where the intrinsics find the interpreter, which is loaded only when a kernel is interpreted.
---@class moonkern.running
---@field scheduler moonkern.scheduler? while one is
return {}
