/* Every kind of node, described once. The table feeds typing, folding, printing and the names in `mk.ast`.
 *
 * X(ID, name, rule, arity, traits): arity -1 is any number of children. A comment lists the children in order, then
 * the attributes that the node uses. */
#ifndef MK_AST_OPS_H
#define MK_AST_OPS_H

#include <stdbool.h>
#include <stdint.h>

/* What a node or anything below it does. Passes read these to skip trees that hold nothing for them. */
enum {
    MK_READS_MEMORY = 1 << 0,
    MK_HAS_EFFECT = 1 << 1,
    MK_MAY_FAULT = 1 << 2, /* a subscript, an integer division or an assertion */
    MK_USES_IDS = 1 << 3,
    MK_HAS_BARRIER = 1 << 4,
    MK_USES_SUB_GROUPS = 1 << 5,
    MK_EXCHANGES_LANES = 1 << 6, /* a sub-group shuffle, reduction or match */
    MK_USES_LOCAL_MEMORY = 1 << 7,
    MK_COMMUNICATES = 1 << 8, /* atomics, fences, volatile memory or printing: the order of work-items can show */
    MK_HAS_VERBATIM = 1 << 9,
    MK_HAS_SEQUENCE = 1 << 10,
    MK_HAS_CALL = 1 << 11,
    MK_HAS_LOOP = 1 << 12,
    MK_HAS_EXIT = 1 << 13, /* break, continue, return or leave */
    MK_HAS_FAULT = 1 << 14,
    MK_HAS_PRAGMA = 1 << 15,
    MK_CALLS_LIBM = 1 << 16, /* a math function that is more than a few instructions */
    MK_DECLARES_LOCAL_MEMORY = 1 << 17,
    MK_TAKES_ADDRESS = 1 << 18,
    MK_MAY_RETURN_VERBATIM = 1 << 19,
    MK_HAS_OUTER_EFFECT = 1 << 20, /* one that a caller can see, unlike an assignment to a variable */
    MK_KNOWS_ITS_GROUP = 1 << 21,
    MK_USES_EXTENTS = 1 << 22,
    MK_HAS_INDEPENDENT_LOOP = 1 << 23,
    MK_RUNS_ON_HOST = 1 << 24, /* a FUNCTION with this is a host function: see host.h */
    MK_COOPERATES = MK_HAS_BARRIER | MK_USES_SUB_GROUPS | MK_USES_LOCAL_MEMORY,
};

/* How operands are converted and what results. Operands meet by C's usual conversions, lane by lane for vectors. */
typedef enum {
    MK_RULE_OWN,       /* typed by a function of its own */
    MK_RULE_NUMERIC,   /* integers, floats and complex numbers */
    MK_RULE_REAL,      /* integers and floats; mixed signs keep their values */
    MK_RULE_INTEGER,   /* integers only */
    MK_RULE_SHIFT,     /* the left operand's type */
    MK_RULE_FLOAT,     /* integers become float64 */
    MK_RULE_ANALYTIC,  /* as FLOAT, and complex numbers too */
    MK_RULE_MAGNITUDE, /* as NUMERIC; a complex operand gives a float */
    MK_RULE_CLASSIFY,  /* a float gives a bool */
    MK_RULE_ORDER,     /* as REAL, giving a bool */
    MK_RULE_EQUALITY,  /* as ORDER, and complex numbers and bools too */
    MK_RULE_LOGIC,     /* bools; an integer counts as true unless it is 0 */
    MK_RULE_ID,        /* no operands; integer: the dimension */
    MK_RULE_ATOMIC,    /* a place in memory, then values; gives the old value */
    MK_RULE_EXCHANGE,  /* a scalar, then a lane number if it takes one */
    MK_RULE_STATEMENT,
} mk_rule;

#define MK_LIBM(X, ID, name, rule, arity) X(ID, name, rule, arity, MK_CALLS_LIBM)
#define MK_ATOMIC(X, ID, name, arity) X(ID, name, ATOMIC, arity, MK_HAS_EFFECT | MK_COMMUNICATES)
#define MK_EXCHANGE(X, ID, name, arity) \
    X(ID, name, EXCHANGE, arity, MK_HAS_EFFECT | MK_USES_SUB_GROUPS | MK_EXCHANGES_LANES)

// clang-format off
#define MK_OPS(X) \
    X(CONSTANT, "constant", OWN, 0, 0)     /* integer or real: a scalar */ \
    X(SYMBOL, "symbol", OWN, 0, 0)         /* text, qualifiers; its identity is its address; a label has type void */ \
    X(TABLE, "table", OWN, 1, 0)           /* COMPOSE of constants; text: an array in constant memory */ \
    X(CAST, "cast", OWN, 1, 0)             /* float to integer saturates, and NaN gives 0; integer: 1 if known to fit */ \
    X(BITCAST, "bitcast", OWN, 1, 0) \
    X(SELECT, "select", OWN, 3, 0)         /* condition, then, else: only the chosen side is evaluated */ \
    X(INDEX, "index", OWN, 2, MK_READS_MEMORY | MK_MAY_FAULT) /* base, subscript; integer: the first subscript, <= 1 */ \
    X(EXTENT, "extent", OWN, 1, MK_USES_EXTENTS) /* view or pointer parameter; integer: the dimension, from 0 */ \
    X(ADDRESS, "address", OWN, 1, MK_TAKES_ADDRESS) /* place */ \
    X(FIELD, "field", OWN, 1, 0)           /* struct or complex; integer: the field's index */ \
    X(SWIZZLE, "swizzle", OWN, 1, 0)       /* vector; integer: lanes, four bits each, first lowest; type: how many */ \
    X(COMPOSE, "compose", OWN, -1, 0)      /* the parts of a vector, struct, complex or fixed array; none: all zero */ \
    X(CALL, "call", OWN, -1, MK_HAS_CALL)  /* FUNCTION, arguments... */ \
    X(SEQUENCE, "comma", OWN, 2, MK_HAS_SEQUENCE | MK_HAS_EFFECT) /* BLOCK, then a value in the block's scope */ \
    X(VERBATIM, "verbatim", OWN, -1, MK_HAS_VERBATIM | MK_HAS_EFFECT | MK_READS_MEMORY) /* operands; text: see node.h */ \
    /* In exported host code, something of a C library's. operands; text: its name; type; integer: an MK_FOREIGN_ form */ \
    X(FOREIGN, "foreign", OWN, -1, MK_RUNS_ON_HOST | MK_READS_MEMORY) \
    /* Made by passes, for CPUs. A mask is a signed vector whose lanes are 0 or -1; comparing vectors with integer 1 gives one. */ \
    X(BLEND, "blend", OWN, 3, 0)           /* mask, then, else: lanes of one width */ \
    X(ANY_SET, "any_set", OWN, 1, 0)       /* mask of int32 */ \
    X(MUL_LOW, "mul_low", OWN, 2, 0)       /* four lanes of 64 bits, whose high halves are 0 */ \
    X(LOAD_LANES, "load_lanes", OWN, 1, MK_READS_MEMORY) /* pointer to a lane, aligned as one; type: the vector */ \
    X(STORE_LANES, "store_lanes", OWN, 2, MK_HAS_EFFECT) /* vector, pointer to a lane */ \
    X(PREFETCH, "prefetch", OWN, 1, MK_HAS_EFFECT) /* an address as a uint64, valid or not; for CPUs and NVIDIA's GPUs */ \
    /* Integers wrap. integer: 1 where C's own operator is known to give the same result. */ \
    X(NEG, "neg", NUMERIC, 1, 0) \
    X(ADD, "add", NUMERIC, 2, 0) \
    X(SUB, "sub", NUMERIC, 2, 0) \
    X(MUL, "mul", NUMERIC, 2, 0) \
    X(DIV, "div", ANALYTIC, 2, 0) \
    X(FLOOR_DIV, "idiv", REAL, 2, 0)       /* Lua's // */ \
    X(MOD, "mod", REAL, 2, 0)              /* Lua's % */ \
    X(QUOT, "quot", INTEGER, 2, 0)         /* C's / */ \
    X(REM, "rem", INTEGER, 2, 0)           /* C's % */ \
    X(BIT_NOT, "bnot", INTEGER, 1, 0) \
    X(BIT_AND, "band", INTEGER, 2, 0) \
    X(BIT_OR, "bor", INTEGER, 2, 0) \
    X(BIT_XOR, "bxor", INTEGER, 2, 0) \
    X(SHL, "shl", SHIFT, 2, 0)             /* Lua's: zeros come in, and a negative count shifts the other way */ \
    X(SHR, "shr", SHIFT, 2, 0) \
    X(SAR, "sar", SHIFT, 2, 0)             /* copies of the sign come in; the count is clamped to the width */ \
    X(LT, "lt", ORDER, 2, 0) \
    X(LE, "le", ORDER, 2, 0) \
    X(GT, "gt", ORDER, 2, 0) \
    X(GE, "ge", ORDER, 2, 0) \
    X(EQ, "eq", EQUALITY, 2, 0) \
    X(NE, "ne", EQUALITY, 2, 0) \
    X(NOT, "lnot", LOGIC, 1, 0) \
    X(AND, "land", LOGIC, 2, 0)            /* scalars short-circuit */ \
    X(OR, "lor", LOGIC, 2, 0) \
    X(ABS, "abs", MAGNITUDE, 1, 0) \
    X(MIN, "min", REAL, 2, 0)              /* Lua's: the second only if it is less than the first */ \
    X(MAX, "max", REAL, 2, 0) \
    X(POPCOUNT, "popcount", INTEGER, 1, 0) \
    X(CLZ, "clz", INTEGER, 1, 0) \
    X(MUL_HI, "mul_hi", INTEGER, 2, 0) \
    X(CONJ, "conj", NUMERIC, 1, 0) \
    X(FMIN, "fmin", FLOAT, 2, 0) \
    X(FMAX, "fmax", FLOAT, 2, 0) \
    X(FLOOR, "floor", FLOAT, 1, 0) \
    X(CEIL, "ceil", FLOAT, 1, 0) \
    X(TRUNC, "trunc", FLOAT, 1, 0) \
    X(ROUND, "round", FLOAT, 1, 0) \
    X(RINT, "rint", FLOAT, 1, 0) \
    X(COPYSIGN, "copysign", FLOAT, 2, 0) \
    X(FMA, "fma", FLOAT, 3, 0) \
    X(SQRT, "sqrt", ANALYTIC, 1, 0) \
    X(RSQRT, "rsqrt", FLOAT, 1, 0) \
    MK_LIBM(X, POW, "pow", ANALYTIC, 2) \
    MK_LIBM(X, EXP, "exp", ANALYTIC, 1) \
    MK_LIBM(X, LOG, "log", ANALYTIC, 1) \
    MK_LIBM(X, SIN, "sin", ANALYTIC, 1) \
    MK_LIBM(X, COS, "cos", ANALYTIC, 1) \
    MK_LIBM(X, TAN, "tan", ANALYTIC, 1) \
    MK_LIBM(X, SINH, "sinh", ANALYTIC, 1) \
    MK_LIBM(X, COSH, "cosh", ANALYTIC, 1) \
    MK_LIBM(X, TANH, "tanh", ANALYTIC, 1) \
    MK_LIBM(X, ASIN, "asin", FLOAT, 1) \
    MK_LIBM(X, ACOS, "acos", FLOAT, 1) \
    MK_LIBM(X, ATAN, "atan", FLOAT, 1) \
    MK_LIBM(X, ATAN2, "atan2", FLOAT, 2) \
    MK_LIBM(X, ASINH, "asinh", FLOAT, 1) \
    MK_LIBM(X, ACOSH, "acosh", FLOAT, 1) \
    MK_LIBM(X, ATANH, "atanh", FLOAT, 1) \
    MK_LIBM(X, EXP2, "exp2", FLOAT, 1) \
    MK_LIBM(X, EXPM1, "expm1", FLOAT, 1) \
    MK_LIBM(X, LOG2, "log2", FLOAT, 1) \
    MK_LIBM(X, LOG10, "log10", FLOAT, 1) \
    MK_LIBM(X, LOG1P, "log1p", FLOAT, 1) \
    MK_LIBM(X, CBRT, "cbrt", FLOAT, 1) \
    MK_LIBM(X, HYPOT, "hypot", FLOAT, 2) \
    MK_LIBM(X, ERF, "erf", FLOAT, 1) \
    MK_LIBM(X, ERFC, "erfc", FLOAT, 1) \
    MK_LIBM(X, TGAMMA, "tgamma", FLOAT, 1) \
    MK_LIBM(X, LGAMMA, "lgamma", FLOAT, 1) \
    MK_LIBM(X, FMOD, "fmod", FLOAT, 2) \
    MK_LIBM(X, REMAINDER, "remainder", FLOAT, 2) \
    X(ISNAN, "isnan", CLASSIFY, 1, 0) \
    X(ISINF, "isinf", CLASSIFY, 1, 0) \
    X(ISFINITE, "isfinite", CLASSIFY, 1, 0) \
    X(SIGNBIT, "signbit", CLASSIFY, 1, 0) \
    /* Ids count from 0. The first four are int64, the rest int32. */ \
    X(GLOBAL_ID, "get_global_id", ID, 0, MK_USES_IDS) \
    X(GLOBAL_SIZE, "get_global_size", ID, 0, MK_USES_IDS) \
    X(GROUP_ID, "get_group_id", ID, 0, MK_USES_IDS | MK_KNOWS_ITS_GROUP) \
    X(NUM_GROUPS, "get_num_groups", ID, 0, MK_USES_IDS | MK_KNOWS_ITS_GROUP) \
    X(LOCAL_ID, "get_local_id", ID, 0, MK_USES_IDS | MK_KNOWS_ITS_GROUP) \
    X(LOCAL_SIZE, "get_local_size", ID, 0, MK_USES_IDS | MK_KNOWS_ITS_GROUP) \
    X(SUB_GROUP_LOCAL_ID, "get_sub_group_local_id", ID, 0, MK_USES_IDS | MK_USES_SUB_GROUPS) \
    X(SUB_GROUP_SIZE, "get_sub_group_size", ID, 0, MK_USES_IDS | MK_USES_SUB_GROUPS) \
    X(SUB_GROUP_ID, "get_sub_group_id", ID, 0, MK_USES_IDS | MK_USES_SUB_GROUPS) \
    X(NUM_SUB_GROUPS, "get_num_sub_groups", ID, 0, MK_USES_IDS | MK_USES_SUB_GROUPS) \
    MK_ATOMIC(X, ATOMIC_ADD, "atomic_add", 2) \
    MK_ATOMIC(X, ATOMIC_SUB, "atomic_sub", 2) \
    MK_ATOMIC(X, ATOMIC_MIN, "atomic_min", 2) \
    MK_ATOMIC(X, ATOMIC_MAX, "atomic_max", 2) \
    MK_ATOMIC(X, ATOMIC_AND, "atomic_and", 2) \
    MK_ATOMIC(X, ATOMIC_OR, "atomic_or", 2) \
    MK_ATOMIC(X, ATOMIC_XOR, "atomic_xor", 2) \
    MK_ATOMIC(X, ATOMIC_EXCHANGE, "atomic_exchange", 2) \
    MK_ATOMIC(X, ATOMIC_COMPARE_EXCHANGE, "atomic_compare_exchange", 3) /* place, expected, desired */ \
    /* A lane outside the sub-group gives the caller's own value. */ \
    MK_EXCHANGE(X, SHUFFLE, "sub_group_shuffle", 2) \
    MK_EXCHANGE(X, SHUFFLE_XOR, "sub_group_shuffle_xor", 2) \
    MK_EXCHANGE(X, SHUFFLE_UP, "sub_group_shuffle_up", 2) \
    MK_EXCHANGE(X, SHUFFLE_DOWN, "sub_group_shuffle_down", 2) \
    MK_EXCHANGE(X, REDUCE_ADD, "sub_group_reduce_add", 1) \
    MK_EXCHANGE(X, REDUCE_MIN, "sub_group_reduce_min", 1) \
    MK_EXCHANGE(X, REDUCE_MAX, "sub_group_reduce_max", 1) \
    MK_EXCHANGE(X, MATCH, "sub_group_match", 2) /* integer, how many bits; gives a uint32 of lanes, in runs of 32 */ \
    /* Any expression is a statement too. Every body below is a BLOCK. */ \
    X(BLOCK, "block", STATEMENT, -1, 0) \
    X(DECLARE, "declare", STATEMENT, -1, 0) /* SYMBOL, [value]: zero without one, but local memory starts undefined */ \
    X(ASSIGN, "assign", STATEMENT, 2, MK_HAS_EFFECT) /* place, value */ \
    X(IF, "when", STATEMENT, 3, 0)         /* condition, then, else */ \
    /* On loops, integer holds an unroll hint (0 for none, MK_UNROLL_FULLY or a count) and the MK_LOOP_ flags. */ \
    X(FOR, "for_loop", STATEMENT, 4, MK_HAS_LOOP) /* start BLOCK, condition, step BLOCK, body; `while` has neither */ \
    X(DO, "do_while", STATEMENT, 2, MK_HAS_LOOP)  /* body, condition */ \
    /* SYMBOL, first, limit, step, body. The three are read once, the counter never overflows and the body may not \
     * assign it, and a step of 0 is a fault. */ \
    X(RANGE, "for_range", STATEMENT, 5, MK_HAS_LOOP) \
    X(BREAK, "break_loop", STATEMENT, 0, MK_HAS_EXIT) \
    X(CONTINUE, "continue_loop", STATEMENT, 0, MK_HAS_EXIT) \
    X(RETURN, "ret", STATEMENT, -1, MK_HAS_EXIT)  /* [value] */ \
    X(LABELED, "labeled", STATEMENT, 2, 0)        /* label, body */ \
    X(LEAVE, "leave", STATEMENT, 1, MK_HAS_EXIT)  /* label: goes to the end of its LABELED */ \
    X(BARRIER, "barrier", STATEMENT, 0, MK_HAS_EFFECT | MK_HAS_BARRIER) /* orders local and global memory */ \
    X(FENCE, "fence", STATEMENT, 0, MK_HAS_EFFECT | MK_COMMUNICATES) \
    X(PRINTF, "printf", STATEMENT, -1, MK_HAS_EFFECT | MK_COMMUNICATES) /* scalars; text: the format, no length letters */ \
    X(ASSERT, "assert", STATEMENT, 1, MK_HAS_EFFECT | MK_MAY_FAULT) /* condition; text: the fault's whole message */ \
    X(FAULT, "fault", STATEMENT, 2, MK_HAS_EFFECT | MK_HAS_FAULT) /* index, extent; integer: the site. Made by passes */ \
    X(COMMENT, "comment", STATEMENT, 0, 0)        /* text */ \
    X(PRAGMA, "omp", STATEMENT, -1, MK_HAS_PRAGMA | MK_HAS_EFFECT) /* operands..., BLOCK; text: what follows `omp` */ \
    /* KERNEL, then `rank` global sizes, local sizes (0: chosen for the device) and offsets, then its arguments. An array \
     * argument is a parameter, a temporary or a row of one; local memory is a number of elements. \
     * integer: the rank, and MK_LAUNCH_ROUNDS */ \
    X(LAUNCH, "launch", STATEMENT, -1, MK_HAS_EFFECT | MK_READS_MEMORY | MK_MAY_FAULT | MK_RUNS_ON_HOST) \
    /* SYMBOL of a view type, each extent, [a TABLE of its elements, row by row]. Declares an array on the device, for \
     * the rest of the block. It starts as zeros, unless integer is MK_DECLARES_UNSET */ \
    X(TEMPORARY, "temporary", STATEMENT, -1, MK_HAS_EFFECT | MK_MAY_FAULT | MK_RUNS_ON_HOST) \
    X(FUNCTION, "func", STATEMENT, -1, 0)         /* parameters..., body; text: the name; type: the result */ \
    X(KERNEL, "kernel", STATEMENT, -1, 0)         /* parameters..., body; text: the name; integer: MK_KERNEL_ flags */
// clang-format on

typedef enum {
#define X(ID, name, rule, arity, traits) MK_##ID,
    MK_OPS(X)
#undef X
        MK_OP_COUNT
} mk_op;

enum { MK_UNROLL_MASK = 0xffff, MK_UNROLL_FULLY = 0xffff };
enum {
    MK_LOOP_INCLUSIVE = 1 << 16,   /* a RANGE reaches its limit, as Lua's `for` does */
    MK_LOOP_INDEPENDENT = 1 << 17, /* a FOR from 0 by steps of 1, where no iteration touches what another writes */
    MK_LOOP_COUNTED = 1 << 18,     /* a FOR that was a RANGE, so it ends by itself */
    MK_LOOP_IN_LANES = 1 << 19,    /* an independent one that OpenCL's compilers would leave as scalar code */
    MK_LOOP_IN_PARTS = 1 << 20,    /* one that they vectorise once its complex numbers are pairs of scalars */
    MK_LOOP_IN_RANGE = 1 << 21,    /* a RANGE in which the subscripts of views and pointers need no checks */
};
enum {
    MK_KERNEL_UNCHECKED = 1,
    MK_FUNCTION_LOWERED = 2,    /* made by a pass from checked parts, so not checked again */
    MK_FUNCTION_OUTLINED = 4,   /* the compiler is asked not to inline it */
    MK_KERNEL_UNCONTRACTED = 8, /* no multiplication is fused with an addition, and no value depends on its lane */
};

enum {
    MK_FOREIGN_NAME,
    MK_FOREIGN_MEMBER, /* of its operand */
    MK_FOREIGN_QUERY,  /* a call that stays where it is, and may be repeated or dropped */
    MK_FOREIGN_ACTION, /* a call with an effect */
    MK_FOREIGN_CAST,   /* the text has its parentheses */
    MK_FOREIGN_STRING,
    MK_FOREIGN_LIST,   /* of strings, defined once under the name and ended by NULL */
    MK_FOREIGN_KERNEL, /* the driver's handle of its operand, which an export replaces */
};
enum {
    MK_LAUNCH_RANK_MASK = 3,
    MK_LAUNCH_ROUNDS = 4,       /* as a space's `round` */
    MK_LAUNCH_PREFERS_HOST = 8, /* the host's processor would be faster, though the arrays must go there and back */
    MK_LAUNCH_DELEGATES = 16,   /* the kernel only lists the arguments of the runner's delegate */
};

/* What the library's own kernels vouch for, so that they pay for no checks beside those of the functions they call. */
enum {
    MK_SYMBOL_UNCHECKED = 1,   /* its subscripts are in range */
    MK_DIVISION_UNCHECKED = 2, /* a divisor of 0 gives 0, and is no fault */
};

enum {
    MK_DECLARES_LAUNCH_BLOCK = 1, /* the local memory whose size each launch gives */
    MK_DECLARES_UNSET,            /* a variable that is written before it is read */
};

typedef struct {
    const char *name;
    mk_rule rule;
    int arity;
    uint32_t traits;
} mk_op_info;

extern const mk_op_info mk_ops[MK_OP_COUNT];

/* An id or a size along one dimension of the launch. */
static inline bool mk_is_id(mk_op op) {
    return op >= MK_GLOBAL_ID && op <= MK_LOCAL_SIZE;
}

#endif
