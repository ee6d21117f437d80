-- The C library's functions that Lua's `math` lacks.
require "moonkern.core"
return require "moonkern.core.math"
