---@meta
--- The functions that kernels call. The math also works on the host.

---@class moonkern
local mk = {}

---@alias moonkern.numeric number|moonkern.vector|moonkern.array
---@alias moonkern.analytic number|moonkern.vector|moonkern.complex|moonkern.array

--- The work-item's place in the space, from 1: in one dimension, or in every one.
---@param dimension? integer
---@return integer ...
function mk.global_id(dimension) end

--- The work-item's place in its group, from 1: in one dimension, or in every one.
---@param dimension? integer
---@return integer ...
function mk.local_id(dimension) end

--- The group's place among the groups, from 1: in one dimension, or in every one.
---@param dimension? integer
---@return integer ...
function mk.group_id(dimension) end

--- The number of work-items: in one dimension, or in every one.
---@param dimension? integer
---@return integer ...
function mk.global_size(dimension) end

--- The number of work-items in a group: in one dimension, or in every one.
---@param dimension? integer
---@return integer ...
function mk.local_size(dimension) end

--- The number of groups: in one dimension, or in every one.
---@param dimension? integer
---@return integer ...
function mk.num_groups(dimension) end

--- Waits for the whole group, and makes its writes so far visible to it.
function mk.barrier() end

--- An array that the group shares. It starts undefined.
---@param type any
---@param ... integer the extents
---@return any
function mk.shared(type, ...) end

--- An array of the work-item's own. It starts zero.
---@param type any
---@param ... integer the extents
---@return any
function mk.private(type, ...) end

--- Integers wrap and floats round. A float becomes an integer by truncating and saturating, and NaN gives 0.
---@param value any
---@param type moonkern.type
---@return any
function mk.cast(value, type) end

--- Adds to `row[index]` in one indivisible step.
---@generic T: number
---@param row any
---@param index integer
---@param value T
---@return T old
function mk.atomic_add(row, index, value) end

--- Subtracts from `row[index]` in one indivisible step.
---@generic T: number
---@param row any
---@param index integer
---@param value T
---@return T old
function mk.atomic_sub(row, index, value) end

--- Keeps the lesser of `value` and `row[index]` in one indivisible step.
---@generic T: number
---@param row any
---@param index integer
---@param value T
---@return T old
function mk.atomic_min(row, index, value) end

--- Keeps the greater of `value` and `row[index]` in one indivisible step.
---@generic T: number
---@param row any
---@param index integer
---@param value T
---@return T old
function mk.atomic_max(row, index, value) end

--- Applies `&` to `row[index]` in one indivisible step.
---@param row any
---@param index integer
---@param value integer
---@return integer old
function mk.atomic_and(row, index, value) end

--- Applies `|` to `row[index]` in one indivisible step.
---@param row any
---@param index integer
---@param value integer
---@return integer old
function mk.atomic_or(row, index, value) end

--- Applies `~` to `row[index]` in one indivisible step.
---@param row any
---@param index integer
---@param value integer
---@return integer old
function mk.atomic_xor(row, index, value) end

--- Replaces `row[index]` in one indivisible step.
---@generic T: number
---@param row any
---@param index integer
---@param value T
---@return T old
function mk.atomic_exchange(row, index, value) end

--- Stores `desired` in `row[index]` if that holds `expected`, in one indivisible step.
---@param row any
---@param index integer
---@param expected number
---@param desired number
---@return number old
function mk.atomic_compare_exchange(row, index, expected, desired) end

--- The work-item's lane, from 1.
---@return integer
function mk.sub_group_local_id() end

--- The number of lanes in this sub-group.
---@return integer
function mk.sub_group_size() end

--- The sub-group's place in its group, from 1.
---@return integer
function mk.sub_group_id() end

--- The number of sub-groups in a group.
---@return integer
function mk.num_sub_groups() end

--- The value that a lane, counted from 1, gave. In all shuffles a lane outside gives the caller's own value.
---@generic T: number
---@param value T
---@param lane integer
---@return T
function mk.sub_group_shuffle(value, lane) end

--- The value of the lane whose position, counted from 0, differs in the bits of `mask`.
---@generic T: number
---@param value T
---@param mask integer
---@return T
function mk.sub_group_shuffle_xor(value, mask) end

--- The value of the lane `distance` before this one.
---@generic T: number
---@param value T
---@param distance integer
---@return T
function mk.sub_group_shuffle_up(value, distance) end

--- The value of the lane `distance` after this one.
---@generic T: number
---@param value T
---@param distance integer
---@return T
function mk.sub_group_shuffle_down(value, distance) end

--- The sum of the sub-group's values.
---@generic T: number
---@param value T
---@return T
function mk.sub_group_reduce_add(value) end

--- The least of the sub-group's values.
---@generic T: number
---@param value T
---@return T
function mk.sub_group_reduce_min(value) end

--- The greatest of the sub-group's values.
---@generic T: number
---@param value T
---@return T
function mk.sub_group_reduce_max(value) end

--- A bit for each lane whose value has the same low bits, the first lane's lowest. A sub-group of more than 32 is
--- matched in runs of 32.
---@param value integer
---@param bits integer a constant, from 1 to 32
---@return integer
function mk.sub_group_match(value, bits) end

--- A vector of a type such as "float32x4", from its lanes or from one scalar.
---@param type string
---@param ... moonkern.numeric
---@return moonkern.vector
function mk.vector(type, ...) end

--- The sum of the products of two vectors' elements.
---@param a moonkern.vector
---@param b moonkern.vector
---@return number
function mk.dot(a, b) end

--- A complex number from its parts.
---@param re number
---@param im number
---@return moonkern.complex
function mk.complex(re, im) end

--- The complex conjugate.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.conj(x) end

--- The magnitude of a number, a complex number or each lane.
---@param x moonkern.analytic
---@return any
function mk.abs(x) end

--- e to the power `x`.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.exp(x) end

--- The natural logarithm.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.log(x) end

--- The square root.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.sqrt(x) end

--- The sine, of radians.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.sin(x) end

--- The cosine, of radians.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.cos(x) end

--- The tangent, of radians.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.tan(x) end

--- The hyperbolic sine.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.sinh(x) end

--- The hyperbolic cosine.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.cosh(x) end

--- The hyperbolic tangent.
---@generic T: moonkern.analytic
---@param x T
---@return T
function mk.tanh(x) end

--- The inverse hyperbolic sine.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.asinh(x) end

--- The inverse hyperbolic cosine.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.acosh(x) end

--- The inverse hyperbolic tangent.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.atanh(x) end

--- The error function.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.erf(x) end

--- `1 - erf(x)`, accurate for large `x`.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.erfc(x) end

--- 2 to the power `x`.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.exp2(x) end

--- `exp(x) - 1`, accurate near 0.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.expm1(x) end

--- The logarithm to base 2.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.log2(x) end

--- The logarithm to base 10.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.log10(x) end

--- `log(1 + x)`, accurate near 0.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.log1p(x) end

--- The cube root.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.cbrt(x) end

--- 1 / sqrt(x)
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.rsqrt(x) end

--- The nearest whole float towards zero.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.trunc(x) end

--- The nearest whole float; halves go away from zero.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.round(x) end

--- The nearest whole float; halves go to the even one.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.rint(x) end

--- The gamma function.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.tgamma(x) end

--- The logarithm of the gamma function's magnitude.
---@generic T: moonkern.numeric
---@param x T
---@return T
function mk.lgamma(x) end

--- `sqrt(x^2 + y^2)`, without overflow on the way.
---@generic T: moonkern.numeric
---@param x T
---@param y moonkern.numeric
---@return T
function mk.hypot(x, y) end

--- The magnitude of `x` with the sign of `y`.
---@generic T: moonkern.numeric
---@param x T
---@param sign moonkern.numeric
---@return T
function mk.copysign(x, sign) end

--- a * b + c, rounded once.
---@generic T: moonkern.numeric
---@param a T
---@param b moonkern.numeric
---@param c moonkern.numeric
---@return T
function mk.fma(a, b, c) end

--- math.min(math.max(x, low), high)
---@generic T: moonkern.numeric
---@param x T
---@param low moonkern.numeric
---@param high moonkern.numeric
---@return T
function mk.clamp(x, low, high) end

--- Whether it is NaN.
---@param x moonkern.numeric
---@return boolean|moonkern.vector
function mk.isnan(x) end

--- Whether it is infinite.
---@param x moonkern.numeric
---@return boolean|moonkern.vector
function mk.isinf(x) end

--- Whether it is neither infinite nor NaN.
---@param x moonkern.numeric
---@return boolean|moonkern.vector
function mk.isfinite(x) end

--- The number of bits that are set.
---@generic T: integer|moonkern.vector
---@param x T
---@return T
function mk.popcount(x) end

--- The number of zero bits above the highest one that is set.
---@generic T: integer|moonkern.vector
---@param x T
---@return T
function mk.clz(x) end

--- The upper half of the signed product.
---@generic T: integer|moonkern.vector
---@param a T
---@param b integer|moonkern.vector
---@return T
function mk.mul_hi(a, b) end
