/* A dialect is data: how it spells types, qualifiers and operations. */
#ifndef MK_EMIT_DIALECT_H
#define MK_EMIT_DIALECT_H

#include "pass/target.h"

typedef struct {
    const char *name;
    const char
        *scalars[4][4];      /* by kind from MK_TYPE_BOOL, then by the logarithm of the size; NULL: moonkern's names */
    const char *stored_bool; /* in memory and in a kernel's parameters */
    const char *kernel, *exported, *helper, *outlined;
    const char *vector_kernel; /* for a driver that packs work-items, where the kernel has done so itself */
    const char *pointer_spaces[4], *variable_spaces[4], *launch_block, *restrict_word;
    const char *int64_suffix, *printf_int64, *float32_function_suffix;
    const char *infinity, *not_a_number; /* as float32 */
    const char *non_finite_in_code[2];   /* the same two outside tables, where those would be divisions at run time */
    const char *aligned;                 /* takes the bytes */
    const char *compound[3];             /* around the type's name and after the parts of a struct's value */
    const char *zero;                    /* the parts of an all-zero value */
    enum { MK_VECTORS_BUILT_IN, MK_VECTORS_EXTENSION, MK_VECTORS_AS_STRUCTS } vectors;
    const char
        *ids[MK_LOCAL_SIZE - MK_GLOBAL_ID + 1][2]; /* as they come, and widened; $d is 0, 1 or 2 and $x its letter */
    const char *barrier, *unroll, *independent;
    const char *uncontracted_options; /* for the compiler, where no pragma says it */
    bool has_openmp;
} mk_dialect;

extern const mk_dialect mk_dialects[MK_DIALECT_COUNT], mk_tree_dialect;

/* What a file must say at its top. */
enum {
    MK_NEEDS_FLOAT64 = 1,
    MK_NEEDS_INT64_ATOMICS = 2,
    MK_NEEDS_MATH = 4,
    MK_NEEDS_PRINTF = 8,
    MK_NEEDS_OPENMP = 16,
    MK_NEEDS_INTEGERS = 32,
    MK_NEEDS_BOOL = 64,
    MK_NEEDS_WIDE_VECTORS = 128,
    MK_NEEDS_NO_CONTRACTION = 256,
    MK_NEEDS_INDEPENDENCE = 512 /* whose pragma only gcc knows */
};

typedef struct {
    mk_dialect_id dialect;
    unsigned need;
    const char *line;
} mk_preamble_line;

extern const mk_preamble_line mk_preamble[]; /* ends with a NULL line */

/* An operation that is not one of C's operators or of libm's functions. `text` is an expression, or with `helper` the
 * body of a function of a, b and c. In both, $T is the first operand's type, $U its unsigned twin, $O the result's, $R
 * its part or lane, $L its lanes, $W its bits, $n the operation's name, $f the suffix of libm's functions, $[ and $]
 * enclose a complex value's parts, and @name is another operation on $T. In an expression $1, $2 and $3 are the
 * operands; an atomic's first is an address. */
typedef struct {
    mk_op op;
    unsigned where; /* kinds, sizes and dialects: see spelling.c */
    const char *helper, *text;
    unsigned needs;
} mk_spelling;

const mk_spelling *mk_find_spelling(const mk_node *node, const mk_target *target);

/* The C operator for an operation, or NULL, and its precedence. */
enum {
    MK_COMMA = 1,
    MK_ASSIGNMENT,
    MK_CONDITIONAL,
    MK_LOGICAL_OR,
    MK_LOGICAL_AND,
    MK_BITWISE_OR,
    MK_BITWISE_XOR,
    MK_BITWISE_AND,
    MK_EQUALITY,
    MK_RELATIONAL,
    MK_SHIFT,
    MK_ADDITIVE,
    MK_MULTIPLICATIVE,
    MK_UNARY,
    MK_POSTFIX
};

typedef struct {
    const char *symbol;
    int precedence;
} mk_operator;

extern const mk_operator mk_operators[MK_OP_COUNT];

/* Whether C, C++ or CUDA has taken the name for itself. */
bool mk_is_keyword(const char *name);
/* Whether no variable may have this name in some dialect; at file scope, the libraries' functions count too. */
bool mk_is_reserved(const char *name, bool at_file_scope);

#endif
