/* Operations that C has no operator for, or whose meaning differs from C's. The first entry that fits is used. */
#include "emit/dialect.h"

/* In each group, naming none means any. */
enum {
    SIGNED = 1 << 0,
    UNSIGNED = 1 << 1,
    FLOAT = 1 << 2,
    COMPLEX = 1 << 3,
    KINDS = 15,
    INTEGER = SIGNED | UNSIGNED,
    BITS_16 = 1 << 4, /* or fewer */
    BITS_32 = 1 << 5,
    BITS_64 = 1 << 6,
    SIZES = 7 << 4,
    OPENCL = 1 << 7,
    CUDA = 1 << 8,
    C = 1 << 9,
    OPENCL_WITH_PTX = 1 << 10,
    OPENCL_ON_CPU = 1 << 11,
    DIALECTS = 31 << 7,
    IN_GLOBAL = 1 << 12,
    IN_LOCAL = 1 << 13,
    SPACES = 3 << 12,
    VECTOR = 1 << 14,
    GIVES_FLOAT16 = 1 << 15,
};

#define MATH MK_NEEDS_MATH
#define ATOMICS_64 MK_NEEDS_INT64_ATOMICS
#define HALVES "#ifdef __F16C__\ntypedef short halves __attribute__((vector_size(16)));\n"
#define OR_ELSE "#elif defined __FLT16_MAX__\n__extension__ typedef _Float16 halves __attribute__((vector_size(16)));\n"
/* For a compiler that has no _Float16: `y` from `x`. */
#define WIDEN_BY_HAND                                                       \
    "int scale = x >> 10 & 31, digits = (x & 1023) + (scale ? 1024 : 0);\n" \
    "float y = scale < 31 ? ldexpf(digits, scale + !scale - 25) : x & 1023 ? NAN : INFINITY;\nif (x >> 15) y = -y;\n"
#define NARROW_BY_HAND                                                                                             \
    "int scale = fabs(x) >= 0x1p-14 ? ilogb(x) : -14;\n"                                                           \
    "uint16_t y = isnan(x) ? 0x7e00 : fabs(x) >= 65520 ? 0x7c00 : (scale + 14) * 1024 + rint(ldexp(fabs(x), 10 - " \
    "scale));\n"                                                                                                   \
    "if (signbit(x)) y |= 0x8000;\n"
/* PoCL reduces every lane by its method for large angles if one needs that, which is wrong for the small ones. */
#define LARGE_LANES_APART(name)                                            \
    "$O edge = 0x1p23f;\nif (!any(fabs(a) >= edge)) return " name "(a);\n" \
    "return fabs(a) >= edge ? " name "(fabs(a) >= edge ? a : edge) : " name "(fabs(a) >= edge ? 0.0f : a);"
/* With AVX-512, some of its functions of eight doubles lose a lane's exponent, or never end. */
#define HALF_BY_HALF(name, part) name "(a" part ".lo, b" part ".lo), " name "(a" part ".hi, b" part ".hi)"
#define IF_16_LANES(name) "#if $L == 16\nreturn ($O)(" HALF_BY_HALF(name, ".lo") ", " HALF_BY_HALF(name, ".hi") ");\n"
#define IF_8_LANES(name) "#elif $L == 8\nreturn ($O)(" HALF_BY_HALF(name, "") ");\n"
#define IN_FOURS(name) IF_16_LANES(name) IF_8_LANES(name) "#else\nreturn " name "(a, b);\n#endif"
#define BY_HAND(steps) "\n#else\n$T x = a;\n" steps "return y;\n#endif"
#define LANES_BY_HAND(steps)                                                                               \
    "\n#else\n$O lanes;\nfor (int i = 0; i < $L; i++) {\n$R x = a[i];\n" steps "lanes[i] = y;\n}\nreturn " \
    "lanes;\n#endif"
/* PoCL rounds with arithmetic where the processor has an instruction. */
#define ROUNDING(builtin) \
    "#if defined __SSE4_1__ && __clang_major__ >= 14\nreturn " builtin "(a);\n#else\nreturn $n(a);\n#endif"
#define RELAXED ", __ATOMIC_RELAXED)"

// clang-format off
static const mk_spelling spellings[] = {
    {MK_CAST, VECTOR | FLOAT | BITS_16 | OPENCL, "widen", "return vload_half8(0, (const half *)&a);", 0},
    {MK_CAST, VECTOR | GIVES_FLOAT16 | OPENCL, "narrow", "$O bits;\nvstore_half8_rte(a, 0, (half *)&bits);\nreturn bits;", 0},
    {MK_CAST, VECTOR | FLOAT | BITS_16 | C, "widen",
     HALVES "return __builtin_ia32_vcvtph2ps256((halves)a);\n" OR_ELSE "return __builtin_convertvector((halves)a, $O);" LANES_BY_HAND(WIDEN_BY_HAND), MATH},
    {MK_CAST, VECTOR | GIVES_FLOAT16 | C, "narrow",
     "#ifdef __F16C__\nreturn ($O)__builtin_ia32_vcvtps2ph256(a, 0);\n" OR_ELSE "return ($O)__builtin_convertvector(a, halves);" LANES_BY_HAND(NARROW_BY_HAND), MATH},
    {MK_CAST, VECTOR | OPENCL, NULL, "convert_$O($1)", 0},
    {MK_CAST, VECTOR | C, NULL, "__builtin_convertvector($1, $O)", 0},
    {MK_BLEND, OPENCL, NULL, "select($3, $2, $1)", 0},
    {MK_BLEND, C, "blend", "return ($O)((a & ($T)b) | (~a & ($T)c));", 0},
    {MK_ANY_SET, OPENCL, NULL, "any($1)", 0},
    {MK_ANY_SET, C, "any_set",
     "#ifdef __AVX__\ntypedef float signs __attribute__((vector_size(sizeof a)));\n"
     "#if $L == 8\nreturn __builtin_ia32_movmskps256((signs)a);\n#else\nreturn __builtin_ia32_movmskps((signs)a);\n#endif\n"
     "#else\nint bits = 0;\nfor (int i = 0; i < $L; i++) bits |= a[i];\nreturn bits;\n#endif", 0},
    {MK_MUL_LOW, C, "mul_low",
     "#ifdef __AVX2__\ntypedef int halves __attribute__((vector_size(32)));\n"
     "return ($O)__builtin_ia32_pmuludq256((halves)a, (halves)b);\n#else\n"
     "typedef uint64_t whole __attribute__((vector_size(32)));\nreturn ($O)((whole)a * (whole)b);\n#endif", 0},
    {MK_LOAD_LANES, OPENCL, NULL, "vload8(0, $1)", 0},
    {MK_LOAD_LANES, C, "load", "$O lanes;\n__builtin_memcpy(&lanes, a, sizeof lanes);\nreturn lanes;", 0},
    {MK_STORE_LANES, OPENCL, NULL, "vstore8($1, 0, $2)", 0},
    {MK_STORE_LANES, C, "store", "__builtin_memcpy(b, &a, sizeof a);", 0},
    {MK_FLOOR, OPENCL_ON_CPU, "floor", ROUNDING("__builtin_elementwise_floor"), 0},
    {MK_CEIL, OPENCL_ON_CPU, "ceil", ROUNDING("__builtin_elementwise_ceil"), 0},
    {MK_TRUNC, OPENCL_ON_CPU, "trunc", ROUNDING("__builtin_elementwise_trunc"), 0},
    {MK_SIN, OPENCL_ON_CPU | VECTOR | FLOAT | BITS_32, "sin", LARGE_LANES_APART("sin"), 0},
    {MK_COS, OPENCL_ON_CPU | VECTOR | FLOAT | BITS_32, "cos", LARGE_LANES_APART("cos"), 0},
    {MK_TAN, OPENCL_ON_CPU | VECTOR | FLOAT | BITS_32, "tan", LARGE_LANES_APART("tan"), 0},
    {MK_POW, OPENCL_ON_CPU | VECTOR | FLOAT | BITS_64, "pow", IN_FOURS("pow"), 0},
    {MK_FMOD, OPENCL_ON_CPU | VECTOR | FLOAT | BITS_64, "fmod", IN_FOURS("fmod"), 0},
    {MK_REMAINDER, OPENCL_ON_CPU | VECTOR | FLOAT | BITS_64, "remainder", IN_FOURS("remainder"), 0},
    {MK_RINT, OPENCL_ON_CPU, "rint", ROUNDING("__builtin_elementwise_roundeven"), 0},

    /* No division traps: a zero divisor gives 0, and the least integer over -1 wraps. */
    {MK_FLOOR_DIV, SIGNED, "floor_div", "if (b == 0 || b == -1) return b ? ($T)(0 - ($U)a) : 0;\nreturn a / b - (a % b != 0 && (a < 0) != (b < 0));", 0},
    {MK_MOD, SIGNED, "floor_mod", "if (b == 0 || b == -1) return 0;\n$T rest = a % b;\nreturn rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;", 0},
    {MK_QUOT, SIGNED, "quotient", "if (b == 0 || b == -1) return b ? ($T)(0 - ($U)a) : 0;\nreturn a / b;", 0},
    {MK_REM, SIGNED, "rest", "return b == 0 || b == -1 ? 0 : a % b;", 0},
    {MK_QUOT, UNSIGNED, "quotient", "return b ? a / b : 0;", 0},
    {MK_REM, UNSIGNED, "rest", "return b ? a % b : 0;", 0},
    {MK_MOD, FLOAT, "floor_mod", "$T rest = fmod$f(a, b);\nreturn (rest > 0 ? b < 0 : rest < 0 && b > 0) ? rest + b : rest;", MATH},
    {MK_SHL, INTEGER, "shift_left", "if (b <= -$W || b >= $W) return 0;\nreturn ($T)(b >= 0 ? ($U)a << b : ($U)a >> -b);", 0},
    {MK_SHR, INTEGER, "shift_right", "if (b <= -$W || b >= $W) return 0;\nreturn ($T)(b >= 0 ? ($U)a >> b : ($U)a << -b);", 0},
    {MK_SAR, INTEGER, "shift_signed", "return a >> (b < 0 ? 0 : b < $W ? b : $W - 1);", 0},

    {MK_ABS, SIGNED, "abs", "return a < 0 ? ($T)(0 - ($U)a) : a;", 0},
    {MK_ABS, FLOAT, NULL, "fabs$f($1)", MATH},
    {MK_MIN, INTEGER | OPENCL | CUDA, NULL, "min($1, $2)", 0},
    {MK_MAX, INTEGER | OPENCL | CUDA, NULL, "max($1, $2)", 0},
    {MK_MIN, VECTOR | C, "min", "#pragma omp simd\nfor (int i = 0; i < $L; i++) a[i] = b[i] < a[i] ? b[i] : a[i];\nreturn a;", 0},
    {MK_MAX, VECTOR | C, "max", "#pragma omp simd\nfor (int i = 0; i < $L; i++) a[i] = a[i] < b[i] ? b[i] : a[i];\nreturn a;", 0},
    {MK_MIN, 0, "min", "return b < a ? b : a;", 0},
    {MK_MAX, 0, "max", "return a < b ? b : a;", 0},
    {MK_POPCOUNT, OPENCL, NULL, "popcount($1)", 0},
    {MK_POPCOUNT, CUDA, NULL, "($T)__popcll(($U)($1))", 0},
    {MK_POPCOUNT, C, NULL, "($T)__builtin_popcountll(($U)($1))", 0},
    {MK_CLZ, OPENCL, NULL, "clz($1)", 0},
    {MK_CLZ, CUDA | BITS_32, NULL, "($T)__clz($1)", 0},
    {MK_CLZ, CUDA, NULL, "($T)__clzll($1)", 0},
    {MK_CLZ, C, "clz", "return a ? __builtin_clzll(($U)a) - (64 - $W) : $W;", 0},
    {MK_MUL_HI, OPENCL, NULL, "mul_hi($1, $2)", 0},
    {MK_MUL_HI, CUDA | SIGNED | BITS_32, NULL, "__mulhi($1, $2)", 0},
    {MK_MUL_HI, CUDA | UNSIGNED | BITS_32, NULL, "__umulhi($1, $2)", 0},
    {MK_MUL_HI, CUDA | SIGNED, NULL, "__mul64hi($1, $2)", 0},
    {MK_MUL_HI, CUDA | UNSIGNED, NULL, "__umul64hi($1, $2)", 0},
    {MK_MUL_HI, C, "mul_hi", "return ($T)(__extension__(unsigned __int128)a * b >> $W);", 0},
    {MK_RSQRT, C, "rsqrt", "return 1 / sqrt$f(a);", MATH},
    {MK_ISNAN, C, NULL, "(isnan($1) != 0)", MATH},
    {MK_ISINF, C, NULL, "(isinf($1) != 0)", MATH},
    {MK_ISFINITE, C, NULL, "(isfinite($1) != 0)", MATH},
    {MK_SIGNBIT, C, NULL, "(signbit($1) != 0)", MATH},

    /* A float16 is held as its bits, so it needs no extension and no header. */
    {MK_CAST, FLOAT | BITS_16 | OPENCL, "widen", "return vload_half(0, (const half *)&a);", 0},
    {MK_CAST, FLOAT | BITS_16 | CUDA, "widen", "float wide;\nasm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(wide) : \"h\"(a));\nreturn wide;", 0},
    {MK_CAST, FLOAT | BITS_16 | C, "widen",
     "#ifdef __FLT16_MAX__\n__extension__ _Float16 value;\n__builtin_memcpy(&value, &a, 2);\nreturn value;" BY_HAND(WIDEN_BY_HAND), MATH},
    {MK_CAST, FLOAT | OPENCL, "float16_from", "ushort bits;\nvstore_half_rte(a, 0, (half *)&bits);\nreturn bits;", 0},
    {MK_CAST, FLOAT | BITS_32 | CUDA, "float16_from", "unsigned short bits;\nasm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(bits) : \"f\"(a));\nreturn bits;", 0},
    {MK_CAST, FLOAT | BITS_64 | CUDA, "float16_from", "unsigned short bits;\nasm(\"cvt.rn.f16.f64 %0, %1;\" : \"=h\"(bits) : \"d\"(a));\nreturn bits;", 0},
    {MK_CAST, FLOAT | C, "float16_from",
     "#ifdef __FLT16_MAX__\n__extension__ _Float16 value = (_Float16)a;\nuint16_t bits;\n__builtin_memcpy(&bits, &value, 2);\nreturn bits;"
     BY_HAND(NARROW_BY_HAND), MATH},
    {MK_BITCAST, OPENCL | BITS_16, NULL, "as_$O(($T)($1))", 0},
    {MK_BITCAST, OPENCL, NULL, "as_$O($1)", 0},
    {MK_BITCAST, CUDA, "bits_of", "$O result;\nmemcpy(&result, &a, sizeof result);\nreturn result;", 0},
    {MK_BITCAST, C, "bits_of", "$O result;\n__builtin_memcpy(&result, &a, sizeof result);\nreturn result;", 0},

    {MK_MUL, COMPLEX, "mul", "return $[a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re$];", 0},
    /* Smith's method, which does not overflow where the quotient would not. */
    {MK_DIV, COMPLEX, "div",
     "if (b.im == 0) return $[a.re / b.re, a.im / b.re$];\n"
     "if (fabs$f(b.re) >= fabs$f(b.im)) {\n"
     "    $R ratio = b.im / b.re, scale = b.re + b.im * ratio;\n"
     "    return $[(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale$];\n}\n"
     "$R ratio = b.re / b.im, scale = b.re * ratio + b.im;\n"
     "return $[(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale$];", MATH},
    {MK_CONJ, COMPLEX, "conj", "return $[a.re, -a.im$];", 0},
    {MK_ABS, COMPLEX, "abs", "return hypot$f(a.re, a.im);", MATH},
    {MK_EQ, COMPLEX, "equal", "return a.re == b.re && a.im == b.im;", 0},
    {MK_NE, COMPLEX, "unequal", "return a.re != b.re || a.im != b.im;", 0},
    {MK_SQRT, COMPLEX, "sqrt",
     "if (a.re == 0 && a.im == 0) return $[0, a.im$];\n"
     "$R larger = sqrt$f(fabs$f(a.re) / 2 + hypot$f(a.re / 2, a.im / 2)), smaller = fabs$f(a.im) / (2 * larger);\n"
     "return a.re >= 0 ? $[larger, copysign$f(smaller, a.im)$] : $[smaller, copysign$f(larger, a.im)$];", MATH},
    {MK_EXP, COMPLEX, "exp", "$R size = exp$f(a.re);\nreturn $[size * cos$f(a.im), a.im == 0 ? a.im : size * sin$f(a.im)$];", MATH},
    {MK_LOG, COMPLEX, "log", "return $[log$f(hypot$f(a.re, a.im)), atan2$f(a.im, a.re)$];", MATH},
    {MK_POW, COMPLEX, "pow",
     "if (b.re == 0 && b.im == 0) return $[1, 0$];\nif (a.re == 0 && a.im == 0 && b.re > 0) return a;\nreturn @exp(@mul(b, @log(a)));", 0},
    {MK_SIN, COMPLEX, "sin", "return $[sin$f(a.re) * cosh$f(a.im), cos$f(a.re) * sinh$f(a.im)$];", MATH},
    {MK_COS, COMPLEX, "cos", "return $[cos$f(a.re) * cosh$f(a.im), -sin$f(a.re) * sinh$f(a.im)$];", MATH},
    {MK_SINH, COMPLEX, "sinh", "return $[sinh$f(a.re) * cos$f(a.im), cosh$f(a.re) * sin$f(a.im)$];", MATH},
    {MK_COSH, COMPLEX, "cosh", "return $[cosh$f(a.re) * cos$f(a.im), sinh$f(a.re) * sin$f(a.im)$];", MATH},
    {MK_TANH, COMPLEX, "tanh",
     "$R real = tanh$f(a.re), imaginary = tan$f(a.im), falls = 1 / cosh$f(a.re);\n"
     "$R scale = 1 + real * real * imaginary * imaginary;\n"
     "return $[real * (1 + imaginary * imaginary) / scale, imaginary * falls * falls / scale$];", MATH},
    {MK_TAN, COMPLEX, "tan", "$T turned = @tanh($[-a.im, a.re$]);\nreturn $[turned.im, -turned.re$];", 0},

    /* Any other atomic is a loop around one of these compare-and-exchanges. */
    {MK_ATOMIC_COMPARE_EXCHANGE, INTEGER | OPENCL | BITS_32, NULL, "atomic_cmpxchg($1, $2, $3)", 0},
    {MK_ATOMIC_COMPARE_EXCHANGE, INTEGER | OPENCL, NULL, "atom_cmpxchg($1, $2, $3)", ATOMICS_64},
    {MK_ATOMIC_COMPARE_EXCHANGE, INTEGER | CUDA, NULL, "($T)atomicCAS(($U *)$1, $2, $3)", 0},
    {MK_ATOMIC_COMPARE_EXCHANGE, INTEGER | C, NULL, "__sync_val_compare_and_swap($1, $2, $3)", 0},
    {MK_ATOMIC_ADD, INTEGER | OPENCL | BITS_32, NULL, "atomic_add($1, $2)", 0},
    {MK_ATOMIC_ADD, INTEGER | OPENCL, NULL, "atom_add($1, $2)", ATOMICS_64},
    {MK_ATOMIC_ADD, FLOAT | OPENCL_WITH_PTX | BITS_64 | IN_GLOBAL, "atomic_add",
     "double old;\n__asm__ volatile(\"atom.global.add.f64 %0, [%1], %2;\" : \"=d\"(old) : \"l\"(a), \"d\"(b) : \"memory\");\nreturn old;", 0},
    {MK_ATOMIC_ADD, FLOAT | OPENCL_WITH_PTX | BITS_32 | IN_GLOBAL, "atomic_add",
     "float old;\n__asm__ volatile(\"atom.global.add.f32 %0, [%1], %2;\" : \"=f\"(old) : \"l\"(a), \"f\"(b) : \"memory\");\nreturn old;", 0},
    {MK_ATOMIC_ADD, SIGNED | CUDA | BITS_64, NULL, "($T)atomicAdd(($U *)$1, $2)", 0},
    {MK_ATOMIC_ADD, CUDA, NULL, "atomicAdd($1, $2)", 0},
    {MK_ATOMIC_ADD, INTEGER | C, NULL, "__atomic_fetch_add($1, $2" RELAXED, 0},
    {MK_ATOMIC_MIN, INTEGER | OPENCL | BITS_32, NULL, "atomic_min($1, $2)", 0},
    {MK_ATOMIC_MIN, INTEGER | CUDA, NULL, "atomicMin($1, $2)", 0},
    {MK_ATOMIC_MAX, INTEGER | OPENCL | BITS_32, NULL, "atomic_max($1, $2)", 0},
    {MK_ATOMIC_MAX, INTEGER | CUDA, NULL, "atomicMax($1, $2)", 0},
    {MK_ATOMIC_AND, OPENCL | BITS_32, NULL, "atomic_and($1, $2)", 0},
    {MK_ATOMIC_AND, CUDA, NULL, "($T)atomicAnd(($U *)$1, $2)", 0},
    {MK_ATOMIC_AND, C, NULL, "__atomic_fetch_and($1, $2" RELAXED, 0},
    {MK_ATOMIC_OR, OPENCL | BITS_32, NULL, "atomic_or($1, $2)", 0},
    {MK_ATOMIC_OR, CUDA, NULL, "($T)atomicOr(($U *)$1, $2)", 0},
    {MK_ATOMIC_OR, C, NULL, "__atomic_fetch_or($1, $2" RELAXED, 0},
    {MK_ATOMIC_XOR, OPENCL | BITS_32, NULL, "atomic_xor($1, $2)", 0},
    {MK_ATOMIC_XOR, CUDA, NULL, "($T)atomicXor(($U *)$1, $2)", 0},
    {MK_ATOMIC_XOR, C, NULL, "__atomic_fetch_xor($1, $2" RELAXED, 0},
    {MK_ATOMIC_EXCHANGE, OPENCL | BITS_32, NULL, "atomic_xchg($1, $2)", 0},
    {MK_ATOMIC_EXCHANGE, INTEGER | CUDA, NULL, "($T)atomicExch(($U *)$1, $2)", 0},
    {MK_ATOMIC_EXCHANGE, INTEGER | C, NULL, "__atomic_exchange_n($1, $2" RELAXED, 0},
    {MK_PREFETCH, OPENCL_WITH_PTX, NULL, "__asm__ volatile(\"prefetch.global.L2 [%0];\" : : \"l\"($1))", 0},
    {MK_PREFETCH, CUDA, NULL, "asm volatile(\"prefetch.global.L2 [%0];\" : : \"l\"($1))", 0},
    {MK_PREFETCH, OPENCL | C, NULL, "__builtin_prefetch((const void *)($1))", 0},
    {MK_FENCE, OPENCL_WITH_PTX, NULL, "__asm__ volatile(\"membar.gl;\" ::: \"memory\")", 0},
    {MK_FENCE, OPENCL, NULL, "mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)", 0},
    {MK_FENCE, CUDA, NULL, "__threadfence()", 0},
    {MK_FENCE, C, NULL, "__atomic_thread_fence(__ATOMIC_SEQ_CST)", 0},
};

/* libm's functions on C's vectors, by arity. Told that glibc has vector forms of one, the compiler calls those. */
#define HAS_LIBMVEC "#if defined __x86_64__ && !defined __clang__ && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 235\n"
#define DECLARE_SIMD(parameters) HAS_LIBMVEC "__attribute__((simd(\"notinbranch\"))) $R $n$f(" parameters ");\n#endif\n"
#define LANE_LOOP(clauses, operands) "#pragma omp simd" clauses "\nfor (int i = 0; i < $L; i++) a[i] = $n$f(" operands ");\nreturn a;"
#define EACH_LANE(operands) LANE_LOOP("", operands)
/* Unless it is told the length, gcc splits an fma of 64 bytes, by way of memory. */
static const mk_spelling on_c_vectors[][3] = {
    {{0, 0, "", EACH_LANE("a[i]"), MATH}, {0, 0, "", EACH_LANE("a[i], b[i]"), MATH}, {0, 0, "", LANE_LOOP(" simdlen($L)", "a[i], b[i], c[i]"), MATH}},
    {{0, 0, "", DECLARE_SIMD("$R") EACH_LANE("a[i]"), MATH}, {0, 0, "", DECLARE_SIMD("$R, $R") EACH_LANE("a[i], b[i]"), MATH}},
};
// clang-format on

static unsigned describe(const mk_node *node, const mk_target *target) {
    unsigned traits = (unsigned)OPENCL << target->dialect;
    if (target->dialect == MK_DIALECT_OPENCL && target->has_warps) traits |= OPENCL_WITH_PTX;
    if (target->dialect == MK_DIALECT_OPENCL && target->is_cpu) traits |= OPENCL_ON_CPU;
    if (!node->count) return traits;
    const mk_type *type = mk_lane_type(node->children[0]->type);
    if (type->kind >= MK_TYPE_SIGNED && type->kind <= MK_TYPE_COMPLEX)
        traits |= (unsigned)SIGNED << (type->kind - MK_TYPE_SIGNED);
    if (node->children[0]->type != type) traits |= VECTOR;
    if (mk_lane_type(node->type) == &mk_float16) traits |= GIVES_FLOAT16;
    mk_qualifiers place;
    if (mk_is_place(node->children[0], &place)) traits |= place.space == MK_SPACE_LOCAL ? IN_LOCAL : IN_GLOBAL;
    return traits | (type->size <= 2 ? BITS_16 : type->size == 4 ? BITS_32 : BITS_64);
}

const mk_spelling *mk_find_spelling(const mk_node *node, const mk_target *target) {
    static const unsigned groups[] = {KINDS, SIZES, DIALECTS, SPACES, VECTOR, GIVES_FLOAT16};
    unsigned traits = describe(node, target);
    if (traits & VECTOR && traits & C && node->op >= MK_FMIN && node->op <= MK_REMAINDER)
        return &on_c_vectors[node->op >= MK_POW && node->op <= MK_ERFC][node->count - 1];
    for (size_t i = 0; i < MK_COUNT(spellings); i++) {
        bool fits = spellings[i].op == node->op;
        for (size_t j = 0; j < MK_COUNT(groups) && fits; j++)
            fits = !(spellings[i].where & groups[j]) || spellings[i].where & groups[j] & traits;
        if (fits) return &spellings[i];
    }
    return NULL;
}
