/* Element-wise operations: their names, NumPy 2's types for them, and their code. */
#ifndef MK_FUSE_OPERATION_H
#define MK_FUSE_OPERATION_H

#include "fuse/expression.h"

/* An mk_op, or one of these. MIN and MAX pass NaN on. */
typedef enum {
    MK_ELEMENT_SIGN = MK_OP_COUNT,
    MK_ELEMENT_CLAMP,
    MK_ELEMENT_REAL,
    MK_ELEMENT_IMAG,
    MK_ELEMENT_ARG,
    MK_ELEMENT_COMPLEX,
    MK_ELEMENT_SMALL_POWER,  /* the second operand is an int32 from 0 to 7 */
    MK_ELEMENT_COMMON_POWER, /* of floats, with one exponent for all */
} mk_element_op;

typedef struct {
    const char *name;  /* of the function, or the operator's symbol */
    const char *event; /* an operator's metamethod */
    uint8_t op, arity, rule;
} mk_operation;

extern const mk_operation mk_operations[]; /* ends with a NULL name */

static inline bool mk_is_costly_operation(int op) {
    return op == MK_MOD || op == MK_FLOOR_DIV || op == MK_ELEMENT_COMMON_POWER ||
           (op < MK_OP_COUNT && mk_ops[op].traits & MK_CALLS_LIBM);
}

/* An expression, or a Lua value, which is weak: it takes the type of what it meets. */
typedef struct {
    mk_expression *expression;
    mk_type_kind kind; /* BOOL, SIGNED, FLOAT or COMPLEX */
    int64_t integer;
    double re, im;
} mk_operand;

/* At least one operand is an expression. */
mk_expression *mk_operate(const mk_operation *operation, const mk_operand *operands, mk_error *error);
mk_expression *mk_expression_cast(mk_expression *operand, const mk_type *type, mk_error *error);

/* The type in which operands meet, or NULL if there is none. */
const mk_type *mk_common_type(const mk_operand *operands, size_t count);
/* A new reference to the expression, or the Lua value as a scalar of the type. */
mk_expression *mk_operand_as(const mk_operand *operand, const mk_type *type, mk_queue *queue, mk_error *error);

/* element.c. The code for one element. `operand_type` may be NULL, and so may `type`, to learn it. */
mk_node *mk_element(mk_builder *b, int op, const mk_type *type, const mk_type *operand_type, mk_node **operands,
                    size_t count);

#endif
