---@meta
-- Array expressions. docs/expressions.md gives the meanings in full.

---@alias moonkern.operand moonkern.array|number|boolean|moonkern.complex|moonkern.vector
---@alias moonkern.unary fun(x: moonkern.array): moonkern.array
---@alias moonkern.binary fun(a: moonkern.operand, b: moonkern.operand): moonkern.array
---@alias moonkern.ternary fun(a: moonkern.operand, b: moonkern.operand, c: moonkern.operand): moonkern.array
--- A Lua value with no dimensions, and an expression with them.
---@alias moonkern.reduction fun(x: moonkern.array, dimensions?: integer|integer[], options?: { keep: boolean? }): any

---@class moonkern.array
---@operator add(moonkern.operand): moonkern.array
---@operator sub(moonkern.operand): moonkern.array
---@operator mul(moonkern.operand): moonkern.array
---@operator div(moonkern.operand): moonkern.array
---@operator idiv(moonkern.operand): moonkern.array
---@operator mod(moonkern.operand): moonkern.array
---@operator pow(moonkern.operand): moonkern.array
---@operator band(moonkern.operand): moonkern.array
---@operator bor(moonkern.operand): moonkern.array
---@operator bxor(moonkern.operand): moonkern.array
---@operator shl(moonkern.operand): moonkern.array
---@operator shr(moonkern.operand): moonkern.array
---@operator unm: moonkern.array
---@operator bnot: moonkern.array
---@field abs moonkern.unary
---@field sign moonkern.unary
---@field floor moonkern.unary
---@field ceil moonkern.unary
---@field trunc moonkern.unary
---@field round moonkern.unary
---@field rint moonkern.unary
---@field sqrt moonkern.unary
---@field exp moonkern.unary
---@field log moonkern.unary
---@field sin moonkern.unary
---@field cos moonkern.unary
---@field tan moonkern.unary
---@field sinh moonkern.unary
---@field cosh moonkern.unary
---@field tanh moonkern.unary
---@field rsqrt moonkern.unary
---@field cbrt moonkern.unary
---@field exp2 moonkern.unary
---@field expm1 moonkern.unary
---@field log2 moonkern.unary
---@field log10 moonkern.unary
---@field log1p moonkern.unary
---@field asin moonkern.unary
---@field acos moonkern.unary
---@field atan moonkern.unary
---@field asinh moonkern.unary
---@field acosh moonkern.unary
---@field atanh moonkern.unary
---@field erf moonkern.unary
---@field erfc moonkern.unary
---@field tgamma moonkern.unary
---@field lgamma moonkern.unary
---@field popcount moonkern.unary
---@field clz moonkern.unary
---@field isnan moonkern.unary
---@field isinf moonkern.unary
---@field isfinite moonkern.unary
---@field real moonkern.unary
---@field imag moonkern.unary
---@field conj moonkern.unary
---@field arg moonkern.unary
---@field lt moonkern.binary
---@field le moonkern.binary
---@field gt moonkern.binary
---@field ge moonkern.binary
---@field eq moonkern.binary
---@field ne moonkern.binary
---@field minimum moonkern.binary
---@field maximum moonkern.binary
---@field atan2 moonkern.binary
---@field hypot moonkern.binary
---@field fmod moonkern.binary
---@field copysign moonkern.binary
---@field complex moonkern.binary
---@field where moonkern.ternary
---@field clamp moonkern.ternary
---@field fma moonkern.ternary
---@field sum moonkern.reduction
---@field prod moonkern.reduction
---@field mean moonkern.reduction
---@field norm moonkern.reduction
---@field min moonkern.reduction
---@field max moonkern.reduction
---@field argmin moonkern.reduction
---@field argmax moonkern.reduction
---@field any moonkern.reduction
---@field all moonkern.reduction
local array = {}

--- The elements converted: integers wrap, and floats truncate and saturate.
---@param type moonkern.type
---@return moonkern.array
function array:astype(type) end

--- Computes an expression now.
---@return moonkern.array self
function array:eval() end

--- A line for each kernel that evaluating it would run.
---@return string
function array:explain() end

--- The source of those kernels.
---@param dialect moonkern.backend
---@return string
function array:source(dialect) end

--- Stores where the mask is true, as `x[mask] = value` does.
---@param mask moonkern.array bools, over the leading dimensions
---@param value moonkern.element_value|moonkern.array one element, or an array that broadcasts to `x[mask]`
---@return moonkern.array self
function array:put(mask, value) end

---@class moonkern
---@field sign moonkern.unary
---@field floor fun(x: any): any
---@field ceil fun(x: any): any
---@field asin fun(x: any): any
---@field acos fun(x: any): any
---@field atan fun(x: any): any
---@field real moonkern.unary
---@field imag moonkern.unary
---@field arg moonkern.unary
---@field lt moonkern.binary
---@field le moonkern.binary
---@field gt moonkern.binary
---@field ge moonkern.binary
---@field eq moonkern.binary
---@field ne moonkern.binary
---@field minimum fun(a: any, b: any): any
---@field maximum fun(a: any, b: any): any
---@field atan2 fun(a: any, b: any): any
---@field fmod fun(a: any, b: any): any
---@field where moonkern.ternary
---@field sum moonkern.reduction
---@field prod moonkern.reduction
---@field mean moonkern.reduction
---@field norm moonkern.reduction
---@field min moonkern.reduction
---@field max moonkern.reduction
---@field argmin moonkern.reduction
---@field argmax moonkern.reduction
---@field any moonkern.reduction
---@field all moonkern.reduction
local mk = {}

--- Applies a function, written as a kernel's is, to the elements of its broadcast operands.
---@param fn function
---@param ... any at least one array; anything else is passed as it is
---@return moonkern.array
function mk.map(fn, ...) end

--- Folds the elements with an associative function.
---@param fn fun(a: any, b: any): any
---@param initial moonkern.element_value used once
---@param x moonkern.array
---@param dimensions? integer|integer[]
---@param options? { keep: boolean? }
---@return any result a Lua value with no dimensions, and an expression with them
function mk.reduce(fn, initial, x, dimensions, options) end

--- Assigns and evaluates together, as if every value were computed first. One list of the arguments will do too.
---@param ... moonkern.array|[moonkern.array, moonkern.element_value|moonkern.array] an expression, or a target and its value
function mk.fuse(...) end

--- `first`, `first + step` and so on, up to and including `last`. A type and a device may follow the numbers.
---@param first number the last, if it is the only number: then the first is 1
---@param ... any `last`, and `step`
---@return moonkern.array
function mk.range(first, ...) end

---@param first number
---@param last number
---@param count integer
---@param type? moonkern.type float64 by default
---@param device? moonkern.device|string
---@return moonkern.array
function mk.linspace(first, last, count, type, device) end

--- Ones on the diagonal. The number of columns, a type and a device may follow.
---@param rows integer
---@param ... any
---@return moonkern.array
function mk.eye(rows, ...) end

---@param a moonkern.array
---@param b moonkern.array
---@return moonkern.array
function mk.outer(a, b) end

--- Uniform in [0, 1), and the same on every device.
---@param shape moonkern.sizes
---@param seed? integer a new one by default
---@param type? "float16"|"float32"|"float64" float64 by default
---@param device? moonkern.device|string
---@return moonkern.array
function mk.rand(shape, seed, type, device) end

--- Standard normal, and the same on every device.
---@param shape moonkern.sizes
---@param seed? integer a new one by default
---@param type? "float16"|"float32"|"float64" float64 by default
---@param device? moonkern.device|string
---@return moonkern.array
function mk.randn(shape, seed, type, device) end
