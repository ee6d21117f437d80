--- Every BLAS routine, described once. The functions of `mk.blas` are made from this table as they are needed, and
--- tools/blas.lua writes their annotations, the reference page and the C wrappers from it.
local signature = require "moonkern.blas.signature"

local routines = {}

routines.list = {} ---@type moonkern.routine[]
routines.named = {} ---@type table<string, moonkern.routine>

--- The kind and the meaning of each.
routines.OPTIONS = {
  transpose = { "boolean", "use the transpose of `a`, and in `syr2k` and `her2k` of `b` too" },
  conjugate = { "boolean", "use the complex conjugate of `a`, and in `her2k` of `b` too" },
  conjugate_a = { "boolean", "use the complex conjugate of `a`" },
  conjugate_b = { "boolean", "use the complex conjugate of `b`" },
  right = { "boolean", "`a` is the right factor, not the left" },
  upper = { "boolean", "the array holds the upper triangle, not the lower" },
  unit = { "boolean", "the diagonal is all ones, and is not read" },
  below = { "integer", "the number of diagonals below the main one; by default half of the others, rounded down" },
  kernel = { "pair", "the height and width of a patch; it must be given" },
  padding = { "pair", "zeros on each side of the image; 0 by default" },
  stride = { "pair", "the step between patches; 1 by default" },
  dilation = { "pair", "the step between a patch's elements; 1 by default" },
  flip = { "boolean", "reverse each patch, for a convolution rather than a correlation" },
}

local group ---@type moonkern.routine_group

--- Starts a part of the reference, whose routines are computed by one module.
---@param title string
---@param module string
local function section(title, module) group = { title = title, module = "moonkern.blas." .. module } end

---@param name string
---@param arguments string as signature.lua reads them
---@param summary string
---@param traits? table the other fields of a routine
local function define(name, arguments, summary, traits)
  local routine = signature.read(name, arguments, traits or {})
  routine.group, routine.summary = group, summary
  routines.list[#routines.list + 1], routines.named[name] = routine, routine
  if routine.alias then routines.named[routine.alias] = routine end
end

local REAL <const> = "hsd"

section("Level 1", "level1")
define("swap", "x[n]! y[n]!", "Exchanges `x` and `y`.", { netlib = "n x y" })
define(
  "scal",
  "alpha x[n]!",
  "`x = alpha x`",
  { netlib = "n alpha x", symbols = "s? d? c? z? - - csscal:real zdscal:real" }
)
define("copy", "x[n] y[n]!", "`y = x`", { netlib = "n x y" })
define("axpy", "alpha x[n] y[n]!", "`y = alpha x + y`", { netlib = "n alpha x y" })
define("dot", "x[n] y[n]", "The sum of `x[i] y[i]`.", {
  alias = "dotu",
  returns = "scalar",
  netlib = "n x y",
  symbols = "sdot ddot cdotu_sub zdotu_sub",
})
define("dotc", "x[n] y[n]", "The sum of `conj(x[i]) y[i]`.", {
  returns = "scalar",
  netlib = "n x y",
  symbols = "- - cdotc_sub zdotc_sub",
})
define("dsdot", "x[n] y[n]", "The sum of `x[i] y[i]`, in `float64`.", {
  precisions = "hs",
  returns = "double",
  netlib = "n x y",
  symbols = "dsdot",
})
define("sdsdot", "alpha x[n] y[n]", "`alpha + dsdot(x, y)`", {
  precisions = "hs",
  returns = "real",
  netlib = "n alpha x y",
  symbols = "sdsdot",
})
define(
  "nrm2",
  "x[n]",
  "The Euclidean norm.",
  { returns = "real", netlib = "n x", symbols = "snrm2 dnrm2 scnrm2 dznrm2" }
)
define("asum", "x[n]", "The sum of the magnitudes.", {
  returns = "real",
  netlib = "n x",
  symbols = "sasum dasum scasum dzasum",
})
define("sum", "x[n]", "The sum of the elements.", { returns = "scalar" })
define("iamax", "x[n]", "The position of the largest magnitude.", {
  alias = "amax",
  returns = "position",
  netlib = "n x",
  symbols = "isamax idamax icamax izamax",
})
define("iamin", "x[n]", "The position of the smallest magnitude.", { alias = "amin", returns = "position" })
define(
  "imax",
  "x[n]",
  "The position of the largest element.",
  { alias = "max", precisions = REAL, returns = "position" }
)
define("imin", "x[n]", "The position of the least element.", { alias = "min", precisions = REAL, returns = "position" })
define(
  "rot",
  "x[n]! y[n]! c:real s",
  "`x, y = c x + s y, c y - conj(s) x`",
  { netlib = "n x y c s", symbols = "srot drot csrot:real zdrot:real" }
)
define("rotm", "x[n]! y[n]! h:rotation", "Applies a modified rotation, as `rotmg` gives it, to each `x[i], y[i]`.", {
  precisions = REAL,
  netlib = "n x y h",
})

section("Making rotations", "rotations")
define("rotg", "a b", "The rotation `c, s` that takes `a, b` to `r, 0`. `z` encodes a real one.", {
  returns = "r z c:real s",
  netlib = "a b c s",
})
define("rotmg", "d1:real d2:real x1:real y1:real", "The modified rotation `h` that zeroes `y1`, and the new scales.", {
  precisions = REAL,
  returns = "d1:real d2:real x1:real h:rotation",
  netlib = "d1 d2 x1 y1 h",
})

section("Level 2", "level2")
local PRODUCT <const> = "`y = alpha a x + beta y`"
define("gemv", "alpha a[m][n] x[n|m] beta y[m|n]!", PRODUCT, {
  storage = "full",
  structure = "general",
  options = "transpose conjugate",
  netlib = "layout trans m n alpha a x beta y",
})
define("gbmv", "alpha a[m][width] x[n|m] beta y[m|n]!", PRODUCT, {
  storage = "band",
  structure = "general",
  options = "below transpose conjugate",
  netlib = "layout trans m n kl ku alpha a x beta y",
})

local STORAGES = { { "full", "a[n][n]", "n" }, { "band", "a[n][width]", "n k" }, { "packed", "a[triangle]", "n" } }

--- Defines a routine for full, band and packed storage; "-" leaves one out. "@" stands for the matrix or its sizes.
local function define_stored(names, arguments, summary, traits)
  for k, name in ipairs(signature.words(names)) do
    local storage, matrix, sizes = table.unpack(STORAGES[k])
    local own = { storage = storage, netlib = traits.netlib:gsub("@", sizes), runs = traits.runs }
    own.structure, own.options, own.symbols = traits.structure, traits.options, traits.symbols
    if name ~= "-" then define(name, arguments:gsub("@", matrix), summary, own) end
  end
end

for _, family in ipairs {
  { "symmetric", "symv sbmv spmv", "s? d?" },
  { "hermitian", "hemv hbmv hpmv", "- - c? z?" },
} do
  define_stored(family[2], "alpha @ x[n] beta y[n]!", PRODUCT, {
    structure = family[1],
    runs = "product",
    options = "upper transpose",
    netlib = "layout uplo @ alpha a x beta y",
    symbols = family[3],
  })
end
for _, family in ipairs {
  { "multiply", "trmv tbmv tpmv", "`x = a x`" },
  { "solve", "trsv tbsv tpsv", "`x = inverse(a) x`" },
} do
  define_stored(family[2], "@ x[n]!", family[3], {
    structure = "triangular",
    runs = family[1],
    options = "upper unit transpose conjugate",
    netlib = "layout uplo trans diag @ a x",
  })
end
define("ger", "alpha x[m] y[n] a[m][n]!", "`a = alpha x yᵀ + a`", {
  alias = "geru",
  netlib = "layout m n alpha x y a",
  symbols = "sger dger cgeru zgeru",
})
define("gerc", "alpha x[m] y[n] a[m][n]!", "`a = alpha x yᴴ + a`", {
  netlib = "layout m n alpha x y a",
  symbols = "- - c? z?",
})
for _, family in ipairs {
  { "symmetric", "syr - spr", "alpha x[n] @!", "`a = alpha x xᵀ + a`", "x" },
  { "hermitian", "her - hpr", "alpha:real x[n] @!", "`a = alpha x xᴴ + a`", "x" },
  { "symmetric", "syr2 - spr2", "alpha x[n] y[n] @!", "`a = alpha x yᵀ + alpha y xᵀ + a`", "x y" },
  { "hermitian", "her2 - hpr2", "alpha x[n] y[n] @!", "`a = alpha x yᴴ + conj(alpha) y xᴴ + a`", "x y" },
} do
  define_stored(family[2], family[3], family[4], {
    structure = family[1],
    runs = family[5] == "x" and "update" or "update2",
    options = "upper transpose",
    netlib = ("layout uplo @ alpha %s a"):format(family[5]),
    symbols = family[1] == "symmetric" and "s? d?" or "- - c? z?",
  })
end

section("Level 3", "level3")
define("gemm", "alpha a[m][k] b[k][n] beta c[m][n]!", "`c = alpha a b + beta c`", {
  options = "conjugate_a conjugate_b",
  separates = true,
  netlib = "layout transa transb m n k alpha a b beta c",
})
for _, family in ipairs { { "symm", "symmetric" }, { "hemm", "hermitian", "- - c? z?" } } do
  define(family[1], "alpha a[m|n][m|n] b[m][n] beta c[m][n]!", "`c = alpha a b + beta c`", {
    structure = family[2],
    options = "right upper",
    netlib = "layout side uplo m n alpha a b beta c",
    symbols = family[3],
  })
end
for _, family in ipairs {
  { "syrk", "alpha @ beta", "`c = alpha a aᵀ + beta c`" },
  { "herk", "alpha:real @ beta:real", "`c = alpha a aᴴ + beta c`" },
  { "syr2k", "alpha @ b[n|k][k|n] beta", "`c = alpha a bᵀ + alpha b aᵀ + beta c`" },
  { "her2k", "alpha @ b[n|k][k|n] beta:real", "`c = alpha a bᴴ + conj(alpha) b aᴴ + beta c`" },
} do
  local is_hermitian = family[1]:find("^her")
  define(family[1], family[2]:gsub("@", "a[n|k][k|n]") .. " c[n][n]!", family[3], {
    structure = is_hermitian and "hermitian" or "symmetric",
    matrix = "c",
    options = is_hermitian and "upper transpose conjugate" or "upper transpose",
    netlib = ("layout uplo trans n k alpha a %s beta c"):format(family[1]:find("2") and "b" or ""),
    symbols = is_hermitian and "- - c? z?" or nil,
  })
end
for _, family in ipairs { { "trmm", "`b = alpha a b`" }, { "trsm", "`b = alpha inverse(a) b`" } } do
  define(family[1], "alpha a[m|n][m|n] b[m][n]!", family[2], {
    structure = "triangular",
    options = "right upper unit transpose conjugate",
    netlib = "layout side uplo trans diag m n alpha a b",
  })
end

section("Beyond BLAS", "extras")
define("axpy_batched", "alphas[batch]:factors x[batch][n] y[batch][n]!", "`y[i] = alphas[i] x[i] + y[i]`", {
  is_batched = true,
})
local FACTORS <const> = "a[batch][m][k] b[batch][k][n]"
define(
  "gemm_batched",
  ("alphas[batch]:factors %s betas[batch]:factors c[batch][m][n]!"):format(FACTORS),
  "`c[i] = alphas[i] a[i] b[i] + betas[i] c[i]`",
  { options = "conjugate_a conjugate_b", is_batched = true }
)
define(
  "gemm_strided_batched",
  ("alpha %s beta c[batch][m][n]!"):format(FACTORS),
  "`c[i] = alpha a[i] b[i] + beta c[i]`",
  {
    options = "conjugate_a conjugate_b",
    is_batched = true,
    separates = true,
  }
)
define("had", "alpha x[n] y[n] beta z[n]!", "`z[i] = alpha x[i] y[i] + beta z[i]`")
define("omatcopy", "alpha a[m|n][n|m] b[m][n]!", "`b = alpha a`", { options = "transpose conjugate" })
local PATCHES <const> = "kernel padding stride dilation flip"
define("im2col", "image[channels][height][width] columns[patch][places]!", "Copies each patch to a column.", {
  options = PATCHES,
  separates = true,
})
define("col2im", "columns[patch][places] image[channels][height][width]!", "Adds each column to its patch.", {
  options = PATCHES,
  separates = true,
})
define(
  "convgemm",
  "images[batch][channels][height][width] filters[count][channels][h][w] result[batch][count][down][across]!",
  "Correlates each image with each filter, summing over the channels.",
  { options = "padding stride dilation flip", separates = true }
)

return routines
