---@meta
-- Array expressions. docs/expressions.md gives the meanings in full.

---@alias moonkern.term moonkern.array|number|boolean|moonkern.complex|moonkern.vector
---@alias moonkern.array_unary fun(x: moonkern.array): moonkern.array
---@alias moonkern.array_binary fun(a: moonkern.term, b: moonkern.term): moonkern.array
---@alias moonkern.array_ternary fun(a: moonkern.term, b: moonkern.term, c: moonkern.term): moonkern.array
--- A Lua value with no dimensions, and an expression with them.
---@alias moonkern.reduction fun(x: moonkern.array, dimensions?: integer|integer[], options?: { keep: boolean? }): any

---@class moonkern.array
---@operator add(moonkern.term): moonkern.array
---@operator sub(moonkern.term): moonkern.array
---@operator mul(moonkern.term): moonkern.array
---@operator div(moonkern.term): moonkern.array
---@operator idiv(moonkern.term): moonkern.array
---@operator mod(moonkern.term): moonkern.array
---@operator pow(moonkern.term): moonkern.array
---@operator band(moonkern.term): moonkern.array
---@operator bor(moonkern.term): moonkern.array
---@operator bxor(moonkern.term): moonkern.array
---@operator shl(moonkern.term): moonkern.array
---@operator shr(moonkern.term): moonkern.array
---@operator unm: moonkern.array
---@operator bnot: moonkern.array
---@field abs moonkern.array_unary
---@field sign moonkern.array_unary
---@field floor moonkern.array_unary
---@field ceil moonkern.array_unary
---@field trunc moonkern.array_unary
---@field round moonkern.array_unary
---@field rint moonkern.array_unary
---@field sqrt moonkern.array_unary
---@field exp moonkern.array_unary
---@field log moonkern.array_unary
---@field sin moonkern.array_unary
---@field cos moonkern.array_unary
---@field tan moonkern.array_unary
---@field sinh moonkern.array_unary
---@field cosh moonkern.array_unary
---@field tanh moonkern.array_unary
---@field rsqrt moonkern.array_unary
---@field cbrt moonkern.array_unary
---@field exp2 moonkern.array_unary
---@field expm1 moonkern.array_unary
---@field log2 moonkern.array_unary
---@field log10 moonkern.array_unary
---@field log1p moonkern.array_unary
---@field asin moonkern.array_unary
---@field acos moonkern.array_unary
---@field atan moonkern.array_unary
---@field asinh moonkern.array_unary
---@field acosh moonkern.array_unary
---@field atanh moonkern.array_unary
---@field erf moonkern.array_unary
---@field erfc moonkern.array_unary
---@field tgamma moonkern.array_unary
---@field lgamma moonkern.array_unary
---@field popcount moonkern.array_unary
---@field clz moonkern.array_unary
---@field isnan moonkern.array_unary
---@field isinf moonkern.array_unary
---@field isfinite moonkern.array_unary
---@field real moonkern.array_unary
---@field imag moonkern.array_unary
---@field conj moonkern.array_unary
---@field arg moonkern.array_unary
---@field lt moonkern.array_binary
---@field le moonkern.array_binary
---@field gt moonkern.array_binary
---@field ge moonkern.array_binary
---@field eq moonkern.array_binary
---@field ne moonkern.array_binary
---@field minimum moonkern.array_binary
---@field maximum moonkern.array_binary
---@field atan2 moonkern.array_binary
---@field hypot moonkern.array_binary
---@field fmod moonkern.array_binary
---@field copysign moonkern.array_binary
---@field complex moonkern.array_binary
---@field where moonkern.array_ternary
---@field clamp moonkern.array_ternary
---@field fma moonkern.array_ternary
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

---@class moonkern
---@field sign moonkern.array_unary -1, 0 or 1.
--- Rounds down.
---@field floor fun(x: any): any
--- Rounds up.
---@field ceil fun(x: any): any
--- The inverse sine, in radians.
---@field asin fun(x: any): any
--- The inverse cosine, in radians.
---@field acos fun(x: any): any
--- The inverse tangent, in radians.
---@field atan fun(x: any): any
---@field real moonkern.array_unary The real parts.
---@field imag moonkern.array_unary The imaginary parts.
---@field arg moonkern.array_unary The angles of complex numbers.
---@field lt moonkern.array_binary `a < b` for each element, as bools.
---@field le moonkern.array_binary `a <= b` for each element, as bools.
---@field gt moonkern.array_binary `a > b` for each element, as bools.
---@field ge moonkern.array_binary `a >= b` for each element, as bools.
---@field eq moonkern.array_binary `a == b` for each element, as bools.
---@field ne moonkern.array_binary `a ~= b` for each element, as bools.
--- The lesser of each pair, or NaN if either is.
---@field minimum fun(a: any, b: any): any
--- The greater of each pair, or NaN if either is.
---@field maximum fun(a: any, b: any): any
--- The angle of the point (b, a).
---@field atan2 fun(a: any, b: any): any
--- The remainder of a division that truncates.
---@field fmod fun(a: any, b: any): any
---@field where moonkern.array_ternary `b` where the mask `a` is true, and `c` elsewhere.
---@field sum moonkern.reduction The sum, compensated for rounding.
---@field prod moonkern.reduction The product.
---@field mean moonkern.reduction The mean.
---@field norm moonkern.reduction The root of the sum of squares.
---@field min moonkern.reduction The least element. NaN wins.
---@field max moonkern.reduction The greatest element. NaN wins.
---@field argmin moonkern.reduction The first position of the least element, row by row from 1.
---@field argmax moonkern.reduction The first position of the greatest element, row by row from 1.
---@field any moonkern.reduction Whether any element is true.
---@field all moonkern.reduction Whether every element is true.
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

--- Assigns and evaluates together, as if every value were computed first. One list of pairs will do too.
---@param ... moonkern.array|[moonkern.array, moonkern.element_value|moonkern.array] or a target and its value
function mk.fuse(...) end

--- `first`, `first + step` and so on, up to and including `last`. A type and a device may follow the numbers.
---@param first number the last, if it is the only number: then the first is 1
---@param ... any `last`, and `step`
---@return moonkern.array
function mk.range(first, ...) end

--- Evenly spaced numbers, with both ends exact.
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

--- Every product of two vectors' elements.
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

--- Stores where the mask is true, as `x[mask] = value` does.
---@param x moonkern.array
---@param mask moonkern.array bools, over the leading dimensions
---@param value moonkern.element_value|moonkern.array one element, or an array that broadcasts to `x[mask]`
---@return moonkern.array x
function mk.put(x, mask, value) end

array.put, array.outer = mk.put, mk.outer
