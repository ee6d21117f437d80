---@meta
-- Written by `make generate` from lua/moonkern/blas/routines.lua.

---@alias moonkern.blas_scalar number|number[]

---@class moonkern.blas
local blas = {}

--- Exchanges `x` and `y`.
---@param x moonkern.array n
---@param y moonkern.array n
---@return moonkern.array x
---@return moonkern.array y
function blas.swap(x, y) end

--- `x = alpha x`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@return moonkern.array x
function blas.scal(alpha, x) end

--- `y = x`
---@param x moonkern.array n
---@param y moonkern.array n
---@return moonkern.array y
function blas.copy(x, y) end

--- `y = alpha x + y`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@return moonkern.array y
function blas.axpy(alpha, x, y) end

--- The sum of `x[i] y[i]`.
---@param x moonkern.array n
---@param y moonkern.array n
---@return moonkern.blas_scalar
function blas.dot(x, y) end

blas.dotu = blas.dot

--- The sum of `conj(x[i]) y[i]`.
---@param x moonkern.array n
---@param y moonkern.array n
---@return moonkern.blas_scalar
function blas.dotc(x, y) end

--- The sum of `x[i] y[i]`, in `float64`.
---@param x moonkern.array n
---@param y moonkern.array n
---@return number
function blas.dsdot(x, y) end

--- `alpha + dsdot(x, y)`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@return number
function blas.sdsdot(alpha, x, y) end

--- The Euclidean norm.
---@param x moonkern.array n
---@return number
function blas.nrm2(x) end

--- The sum of the magnitudes.
---@param x moonkern.array n
---@return number
function blas.asum(x) end

--- The sum of the elements.
---@param x moonkern.array n
---@return moonkern.blas_scalar
function blas.sum(x) end

--- The position of the largest magnitude.
---@param x moonkern.array n
---@return integer
function blas.iamax(x) end

blas.amax = blas.iamax

--- The position of the smallest magnitude.
---@param x moonkern.array n
---@return integer
function blas.iamin(x) end

blas.amin = blas.iamin

--- The position of the largest element.
---@param x moonkern.array n
---@return integer
function blas.imax(x) end

blas.max = blas.imax

--- The position of the least element.
---@param x moonkern.array n
---@return integer
function blas.imin(x) end

blas.min = blas.imin

--- `x, y = c x + s y, c y - conj(s) x`
---@param x moonkern.array n
---@param y moonkern.array n
---@param c number
---@param s moonkern.blas_scalar
---@return moonkern.array x
---@return moonkern.array y
function blas.rot(x, y, c, s) end

--- Applies a modified rotation, as `rotmg` gives it, to each `x[i], y[i]`.
---@param x moonkern.array n
---@param y moonkern.array n
---@param h number[]
---@return moonkern.array x
---@return moonkern.array y
function blas.rotm(x, y, h) end

--- The rotation `c, s` that takes `a, b` to `r, 0`. `z` encodes a real one.
---@param a moonkern.blas_scalar
---@param b moonkern.blas_scalar
---@return moonkern.blas_scalar r
---@return moonkern.blas_scalar z
---@return number c
---@return moonkern.blas_scalar s
function blas.rotg(a, b) end

--- The modified rotation `h` that zeroes `y1`, and the new scales.
---@param d1 number
---@param d2 number
---@param x1 number
---@param y1 number
---@return number d1
---@return number d2
---@return number x1
---@return number[] h
function blas.rotmg(d1, d2, x1, y1) end

---@class moonkern.gemv_options
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `y = alpha a x + beta y`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × n
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array m
---@param options? moonkern.gemv_options
---@return moonkern.array y
function blas.gemv(alpha, a, x, beta, y, options) end

---@class moonkern.gbmv_options
---@field below? integer the number of diagonals below the main one; by default half of the others, rounded down
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `y = alpha a x + beta y`, for a general band matrix
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × width
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array m
---@param options? moonkern.gbmv_options
---@return moonkern.array y
function blas.gbmv(alpha, a, x, beta, y, options) end

---@class moonkern.symv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `y = alpha a x + beta y`, for a symmetric matrix
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × n
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.symv_options
---@return moonkern.array y
function blas.symv(alpha, a, x, beta, y, options) end

---@class moonkern.sbmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `y = alpha a x + beta y`, for a symmetric band matrix
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × width
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.sbmv_options
---@return moonkern.array y
function blas.sbmv(alpha, a, x, beta, y, options) end

---@class moonkern.spmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `y = alpha a x + beta y`, for a symmetric packed matrix
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n(n+1)/2
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.spmv_options
---@return moonkern.array y
function blas.spmv(alpha, a, x, beta, y, options) end

---@class moonkern.hemv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `y = alpha a x + beta y`, for a Hermitian matrix
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × n
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.hemv_options
---@return moonkern.array y
function blas.hemv(alpha, a, x, beta, y, options) end

---@class moonkern.hbmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `y = alpha a x + beta y`, for a Hermitian band matrix
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × width
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.hbmv_options
---@return moonkern.array y
function blas.hbmv(alpha, a, x, beta, y, options) end

---@class moonkern.hpmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `y = alpha a x + beta y`, for a Hermitian packed matrix
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n(n+1)/2
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.hpmv_options
---@return moonkern.array y
function blas.hpmv(alpha, a, x, beta, y, options) end

---@class moonkern.trmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `x = a x`, for a triangular matrix
---@param a moonkern.array n × n
---@param x moonkern.array n
---@param options? moonkern.trmv_options
---@return moonkern.array x
function blas.trmv(a, x, options) end

---@class moonkern.tbmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `x = a x`, for a triangular band matrix
---@param a moonkern.array n × width
---@param x moonkern.array n
---@param options? moonkern.tbmv_options
---@return moonkern.array x
function blas.tbmv(a, x, options) end

---@class moonkern.tpmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `x = a x`, for a triangular packed matrix
---@param a moonkern.array n(n+1)/2
---@param x moonkern.array n
---@param options? moonkern.tpmv_options
---@return moonkern.array x
function blas.tpmv(a, x, options) end

---@class moonkern.trsv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `x = inverse(a) x`, for a triangular matrix
---@param a moonkern.array n × n
---@param x moonkern.array n
---@param options? moonkern.trsv_options
---@return moonkern.array x
function blas.trsv(a, x, options) end

---@class moonkern.tbsv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `x = inverse(a) x`, for a triangular band matrix
---@param a moonkern.array n × width
---@param x moonkern.array n
---@param options? moonkern.tbsv_options
---@return moonkern.array x
function blas.tbsv(a, x, options) end

---@class moonkern.tpsv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `x = inverse(a) x`, for a triangular packed matrix
---@param a moonkern.array n(n+1)/2
---@param x moonkern.array n
---@param options? moonkern.tpsv_options
---@return moonkern.array x
function blas.tpsv(a, x, options) end

--- `a = alpha x yᵀ + a`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array m
---@param y moonkern.array n
---@param a moonkern.array m × n
---@return moonkern.array a
function blas.ger(alpha, x, y, a) end

blas.geru = blas.ger

--- `a = alpha x yᴴ + a`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array m
---@param y moonkern.array n
---@param a moonkern.array m × n
---@return moonkern.array a
function blas.gerc(alpha, x, y, a) end

---@class moonkern.syr_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `a = alpha x xᵀ + a`, for a symmetric matrix
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param a moonkern.array n × n
---@param options? moonkern.syr_options
---@return moonkern.array a
function blas.syr(alpha, x, a, options) end

---@class moonkern.spr_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `a = alpha x xᵀ + a`, for a symmetric packed matrix
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param a moonkern.array n(n+1)/2
---@param options? moonkern.spr_options
---@return moonkern.array a
function blas.spr(alpha, x, a, options) end

---@class moonkern.her_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `a = alpha x xᴴ + a`, for a Hermitian matrix
---@param alpha number
---@param x moonkern.array n
---@param a moonkern.array n × n
---@param options? moonkern.her_options
---@return moonkern.array a
function blas.her(alpha, x, a, options) end

---@class moonkern.hpr_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `a = alpha x xᴴ + a`, for a Hermitian packed matrix
---@param alpha number
---@param x moonkern.array n
---@param a moonkern.array n(n+1)/2
---@param options? moonkern.hpr_options
---@return moonkern.array a
function blas.hpr(alpha, x, a, options) end

---@class moonkern.syr2_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `a = alpha x yᵀ + alpha y xᵀ + a`, for a symmetric matrix
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param a moonkern.array n × n
---@param options? moonkern.syr2_options
---@return moonkern.array a
function blas.syr2(alpha, x, y, a, options) end

---@class moonkern.spr2_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `a = alpha x yᵀ + alpha y xᵀ + a`, for a symmetric packed matrix
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param a moonkern.array n(n+1)/2
---@param options? moonkern.spr2_options
---@return moonkern.array a
function blas.spr2(alpha, x, y, a, options) end

---@class moonkern.her2_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `a = alpha x yᴴ + conj(alpha) y xᴴ + a`, for a Hermitian matrix
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param a moonkern.array n × n
---@param options? moonkern.her2_options
---@return moonkern.array a
function blas.her2(alpha, x, y, a, options) end

---@class moonkern.hpr2_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of the matrix that `a` holds

--- `a = alpha x yᴴ + conj(alpha) y xᴴ + a`, for a Hermitian packed matrix
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param a moonkern.array n(n+1)/2
---@param options? moonkern.hpr2_options
---@return moonkern.array a
function blas.hpr2(alpha, x, y, a, options) end

--- `y[b] = alphas[b] x[b] + y[b]`
---@param alphas moonkern.blas_scalar[]|moonkern.array batch
---@param x moonkern.array batch × n
---@param y moonkern.array batch × n
---@return moonkern.array y
function blas.axpy_batched(alphas, x, y) end

--- `z[i] = alpha x[i] y[i] + beta z[i]`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param beta moonkern.blas_scalar
---@param z moonkern.array n
---@return moonkern.array z
function blas.had(alpha, x, y, beta, z) end

---@class moonkern.omatcopy_options
---@field transpose? boolean use the transpose of the matrix that `a` holds
---@field conjugate? boolean use the complex conjugate of `a`

--- `b = alpha a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × n
---@param b moonkern.array m × n
---@param options? moonkern.omatcopy_options
---@return moonkern.array b
function blas.omatcopy(alpha, a, b, options) end

---@class moonkern.im2col_options
---@field kernel? integer|integer[] the height and width of a patch; it must be given
---@field padding? integer|integer[] zeros on each side of the image; 0 by default
---@field stride? integer|integer[] the step between patches; 1 by default
---@field dilation? integer|integer[] the step between a patch's elements; 1 by default
---@field flip? boolean reverse each patch, for a convolution rather than a correlation

--- Copies each patch to a column.
---@param image moonkern.array channels × height × width
---@param columns moonkern.array patch × places
---@param options? moonkern.im2col_options
---@return moonkern.array columns
function blas.im2col(image, columns, options) end

---@class moonkern.col2im_options
---@field kernel? integer|integer[] the height and width of a patch; it must be given
---@field padding? integer|integer[] zeros on each side of the image; 0 by default
---@field stride? integer|integer[] the step between patches; 1 by default
---@field dilation? integer|integer[] the step between a patch's elements; 1 by default
---@field flip? boolean reverse each patch, for a convolution rather than a correlation

--- Adds each column to its patch.
---@param columns moonkern.array patch × places
---@param image moonkern.array channels × height × width
---@param options? moonkern.col2im_options
---@return moonkern.array image
function blas.col2im(columns, image, options) end

---@class moonkern
---@field blas moonkern.blas
