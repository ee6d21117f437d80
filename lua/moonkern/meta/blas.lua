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

---@class moonkern.blas.gemv_options
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `y = alpha a x + beta y`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × n
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array m
---@param options? moonkern.blas.gemv_options
---@return moonkern.array y
function blas.gemv(alpha, a, x, beta, y, options) end

---@class moonkern.blas.gbmv_options
---@field below? integer the number of diagonals below the main one; by default half of the others, rounded down
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `y = alpha a x + beta y`, for a general band `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × width
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array m
---@param options? moonkern.blas.gbmv_options
---@return moonkern.array y
function blas.gbmv(alpha, a, x, beta, y, options) end

---@class moonkern.blas.symv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `y = alpha a x + beta y`, for a symmetric `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × n
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.blas.symv_options
---@return moonkern.array y
function blas.symv(alpha, a, x, beta, y, options) end

---@class moonkern.blas.sbmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `y = alpha a x + beta y`, for a symmetric band `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × width
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.blas.sbmv_options
---@return moonkern.array y
function blas.sbmv(alpha, a, x, beta, y, options) end

---@class moonkern.blas.spmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `y = alpha a x + beta y`, for a symmetric packed `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n(n+1)/2
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.blas.spmv_options
---@return moonkern.array y
function blas.spmv(alpha, a, x, beta, y, options) end

---@class moonkern.blas.hemv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `y = alpha a x + beta y`, for a Hermitian `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × n
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.blas.hemv_options
---@return moonkern.array y
function blas.hemv(alpha, a, x, beta, y, options) end

---@class moonkern.blas.hbmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `y = alpha a x + beta y`, for a Hermitian band `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × width
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.blas.hbmv_options
---@return moonkern.array y
function blas.hbmv(alpha, a, x, beta, y, options) end

---@class moonkern.blas.hpmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `y = alpha a x + beta y`, for a Hermitian packed `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n(n+1)/2
---@param x moonkern.array n
---@param beta moonkern.blas_scalar
---@param y moonkern.array n
---@param options? moonkern.blas.hpmv_options
---@return moonkern.array y
function blas.hpmv(alpha, a, x, beta, y, options) end

---@class moonkern.blas.trmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `x = a x`, for a triangular `a`
---@param a moonkern.array n × n
---@param x moonkern.array n
---@param options? moonkern.blas.trmv_options
---@return moonkern.array x
function blas.trmv(a, x, options) end

---@class moonkern.blas.tbmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `x = a x`, for a triangular band `a`
---@param a moonkern.array n × width
---@param x moonkern.array n
---@param options? moonkern.blas.tbmv_options
---@return moonkern.array x
function blas.tbmv(a, x, options) end

---@class moonkern.blas.tpmv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `x = a x`, for a triangular packed `a`
---@param a moonkern.array n(n+1)/2
---@param x moonkern.array n
---@param options? moonkern.blas.tpmv_options
---@return moonkern.array x
function blas.tpmv(a, x, options) end

---@class moonkern.blas.trsv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `x = inverse(a) x`, for a triangular `a`
---@param a moonkern.array n × n
---@param x moonkern.array n
---@param options? moonkern.blas.trsv_options
---@return moonkern.array x
function blas.trsv(a, x, options) end

---@class moonkern.blas.tbsv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `x = inverse(a) x`, for a triangular band `a`
---@param a moonkern.array n × width
---@param x moonkern.array n
---@param options? moonkern.blas.tbsv_options
---@return moonkern.array x
function blas.tbsv(a, x, options) end

---@class moonkern.blas.tpsv_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `x = inverse(a) x`, for a triangular packed `a`
---@param a moonkern.array n(n+1)/2
---@param x moonkern.array n
---@param options? moonkern.blas.tpsv_options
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

---@class moonkern.blas.syr_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `a = alpha x xᵀ + a`, for a symmetric `a`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param a moonkern.array n × n
---@param options? moonkern.blas.syr_options
---@return moonkern.array a
function blas.syr(alpha, x, a, options) end

---@class moonkern.blas.spr_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `a = alpha x xᵀ + a`, for a symmetric packed `a`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param a moonkern.array n(n+1)/2
---@param options? moonkern.blas.spr_options
---@return moonkern.array a
function blas.spr(alpha, x, a, options) end

---@class moonkern.blas.her_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `a = alpha x xᴴ + a`, for a Hermitian `a`
---@param alpha number
---@param x moonkern.array n
---@param a moonkern.array n × n
---@param options? moonkern.blas.her_options
---@return moonkern.array a
function blas.her(alpha, x, a, options) end

---@class moonkern.blas.hpr_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `a = alpha x xᴴ + a`, for a Hermitian packed `a`
---@param alpha number
---@param x moonkern.array n
---@param a moonkern.array n(n+1)/2
---@param options? moonkern.blas.hpr_options
---@return moonkern.array a
function blas.hpr(alpha, x, a, options) end

---@class moonkern.blas.syr2_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `a = alpha x yᵀ + alpha y xᵀ + a`, for a symmetric `a`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param a moonkern.array n × n
---@param options? moonkern.blas.syr2_options
---@return moonkern.array a
function blas.syr2(alpha, x, y, a, options) end

---@class moonkern.blas.spr2_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `a = alpha x yᵀ + alpha y xᵀ + a`, for a symmetric packed `a`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param a moonkern.array n(n+1)/2
---@param options? moonkern.blas.spr2_options
---@return moonkern.array a
function blas.spr2(alpha, x, y, a, options) end

---@class moonkern.blas.her2_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `a = alpha x yᴴ + conj(alpha) y xᴴ + a`, for a Hermitian `a`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param a moonkern.array n × n
---@param options? moonkern.blas.her2_options
---@return moonkern.array a
function blas.her2(alpha, x, y, a, options) end

---@class moonkern.blas.hpr2_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `a = alpha x yᴴ + conj(alpha) y xᴴ + a`, for a Hermitian packed `a`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param a moonkern.array n(n+1)/2
---@param options? moonkern.blas.hpr2_options
---@return moonkern.array a
function blas.hpr2(alpha, x, y, a, options) end

---@class moonkern.blas.gemm_options
---@field conjugate_a? boolean use the complex conjugate of `a`
---@field conjugate_b? boolean use the complex conjugate of `b`

--- `c = alpha a b + beta c`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × k
---@param b moonkern.array k × n
---@param beta moonkern.blas_scalar
---@param c moonkern.array m × n
---@param options? moonkern.blas.gemm_options
---@return moonkern.array c
function blas.gemm(alpha, a, b, beta, c, options) end

---@class moonkern.blas.symm_options
---@field right? boolean `a` is the right factor, not the left
---@field upper? boolean the array holds the upper triangle, not the lower

--- `c = alpha a b + beta c`, for a symmetric `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × m
---@param b moonkern.array m × n
---@param beta moonkern.blas_scalar
---@param c moonkern.array m × n
---@param options? moonkern.blas.symm_options
---@return moonkern.array c
function blas.symm(alpha, a, b, beta, c, options) end

---@class moonkern.blas.hemm_options
---@field right? boolean `a` is the right factor, not the left
---@field upper? boolean the array holds the upper triangle, not the lower

--- `c = alpha a b + beta c`, for a Hermitian `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × m
---@param b moonkern.array m × n
---@param beta moonkern.blas_scalar
---@param c moonkern.array m × n
---@param options? moonkern.blas.hemm_options
---@return moonkern.array c
function blas.hemm(alpha, a, b, beta, c, options) end

---@class moonkern.blas.syrk_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `c = alpha a aᵀ + beta c`, for a symmetric `c`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × k
---@param beta moonkern.blas_scalar
---@param c moonkern.array n × n
---@param options? moonkern.blas.syrk_options
---@return moonkern.array c
function blas.syrk(alpha, a, beta, c, options) end

---@class moonkern.blas.herk_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `c = alpha a aᴴ + beta c`, for a Hermitian `c`
---@param alpha number
---@param a moonkern.array n × k
---@param beta number
---@param c moonkern.array n × n
---@param options? moonkern.blas.herk_options
---@return moonkern.array c
function blas.herk(alpha, a, beta, c, options) end

---@class moonkern.blas.syr2k_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too

--- `c = alpha a bᵀ + alpha b aᵀ + beta c`, for a symmetric `c`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × k
---@param b moonkern.array n × k
---@param beta moonkern.blas_scalar
---@param c moonkern.array n × n
---@param options? moonkern.blas.syr2k_options
---@return moonkern.array c
function blas.syr2k(alpha, a, b, beta, c, options) end

---@class moonkern.blas.her2k_options
---@field upper? boolean the array holds the upper triangle, not the lower
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `c = alpha a bᴴ + conj(alpha) b aᴴ + beta c`, for a Hermitian `c`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array n × k
---@param b moonkern.array n × k
---@param beta number
---@param c moonkern.array n × n
---@param options? moonkern.blas.her2k_options
---@return moonkern.array c
function blas.her2k(alpha, a, b, beta, c, options) end

---@class moonkern.blas.trmm_options
---@field right? boolean `a` is the right factor, not the left
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `b = alpha a b`, for a triangular `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × m
---@param b moonkern.array m × n
---@param options? moonkern.blas.trmm_options
---@return moonkern.array b
function blas.trmm(alpha, a, b, options) end

---@class moonkern.blas.trsm_options
---@field right? boolean `a` is the right factor, not the left
---@field upper? boolean the array holds the upper triangle, not the lower
---@field unit? boolean the diagonal is all ones, and is not read
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `b = alpha inverse(a) b`, for a triangular `a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × m
---@param b moonkern.array m × n
---@param options? moonkern.blas.trsm_options
---@return moonkern.array b
function blas.trsm(alpha, a, b, options) end

--- `y[i] = alphas[i] x[i] + y[i]`
---@param alphas moonkern.blas_scalar[]|moonkern.array batch
---@param x moonkern.array|moonkern.array[] batch × n
---@param y moonkern.array|moonkern.array[] batch × n
---@return moonkern.array y
function blas.axpy_batched(alphas, x, y) end

---@class moonkern.blas.gemm_batched_options
---@field conjugate_a? boolean use the complex conjugate of `a`
---@field conjugate_b? boolean use the complex conjugate of `b`

--- `c[i] = alphas[i] a[i] b[i] + betas[i] c[i]`
---@param alphas moonkern.blas_scalar[]|moonkern.array batch
---@param a moonkern.array|moonkern.array[] batch × m × k
---@param b moonkern.array|moonkern.array[] batch × k × n
---@param betas moonkern.blas_scalar[]|moonkern.array batch
---@param c moonkern.array|moonkern.array[] batch × m × n
---@param options? moonkern.blas.gemm_batched_options
---@return moonkern.array c
function blas.gemm_batched(alphas, a, b, betas, c, options) end

---@class moonkern.blas.gemm_strided_batched_options
---@field conjugate_a? boolean use the complex conjugate of `a`
---@field conjugate_b? boolean use the complex conjugate of `b`

--- `c[i] = alpha a[i] b[i] + beta c[i]`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array|moonkern.array[] batch × m × k
---@param b moonkern.array|moonkern.array[] batch × k × n
---@param beta moonkern.blas_scalar
---@param c moonkern.array|moonkern.array[] batch × m × n
---@param options? moonkern.blas.gemm_strided_batched_options
---@return moonkern.array c
function blas.gemm_strided_batched(alpha, a, b, beta, c, options) end

--- `z[i] = alpha x[i] y[i] + beta z[i]`
---@param alpha moonkern.blas_scalar
---@param x moonkern.array n
---@param y moonkern.array n
---@param beta moonkern.blas_scalar
---@param z moonkern.array n
---@return moonkern.array z
function blas.had(alpha, x, y, beta, z) end

---@class moonkern.blas.omatcopy_options
---@field transpose? boolean use the transpose of `a`, and in `syr2k` and `her2k` of `b` too
---@field conjugate? boolean use the complex conjugate of `a`, and in `her2k` of `b` too

--- `b = alpha a`
---@param alpha moonkern.blas_scalar
---@param a moonkern.array m × n
---@param b moonkern.array m × n
---@param options? moonkern.blas.omatcopy_options
---@return moonkern.array b
function blas.omatcopy(alpha, a, b, options) end

---@class moonkern.blas.im2col_options
---@field kernel? integer|integer[] the height and width of a patch; it must be given
---@field padding? integer|integer[] zeros on each side of the image; 0 by default
---@field stride? integer|integer[] the step between patches; 1 by default
---@field dilation? integer|integer[] the step between a patch's elements; 1 by default
---@field flip? boolean reverse each patch, for a convolution rather than a correlation

--- Copies each patch to a column.
---@param image moonkern.array channels × height × width
---@param columns moonkern.array patch × places
---@param options? moonkern.blas.im2col_options
---@return moonkern.array columns
function blas.im2col(image, columns, options) end

---@class moonkern.blas.col2im_options
---@field kernel? integer|integer[] the height and width of a patch; it must be given
---@field padding? integer|integer[] zeros on each side of the image; 0 by default
---@field stride? integer|integer[] the step between patches; 1 by default
---@field dilation? integer|integer[] the step between a patch's elements; 1 by default
---@field flip? boolean reverse each patch, for a convolution rather than a correlation

--- Adds each column to its patch.
---@param columns moonkern.array patch × places
---@param image moonkern.array channels × height × width
---@param options? moonkern.blas.col2im_options
---@return moonkern.array image
function blas.col2im(columns, image, options) end

---@class moonkern.blas.convgemm_options
---@field padding? integer|integer[] zeros on each side of the image; 0 by default
---@field stride? integer|integer[] the step between patches; 1 by default
---@field dilation? integer|integer[] the step between a patch's elements; 1 by default
---@field flip? boolean reverse each patch, for a convolution rather than a correlation

--- Correlates each image with each filter, summing over the channels.
---@param images moonkern.array batch × channels × height × width
---@param filters moonkern.array count × channels × h × w
---@param result moonkern.array batch × count × down × across
---@param options? moonkern.blas.convgemm_options
---@return moonkern.array result
function blas.convgemm(images, filters, result, options) end

---@class moonkern
---@field blas moonkern.blas
