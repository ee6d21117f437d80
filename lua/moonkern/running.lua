--- Where the intrinsics find the interpreter, which is loaded only when a kernel is interpreted.
---@class moonkern.running
---@field built_ins table<string, function>? the work-item functions, while a kernel is being interpreted
return {}
