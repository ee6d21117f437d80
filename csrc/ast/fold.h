#ifndef MK_AST_FOLD_H
#define MK_AST_FOLD_H

#include "ast/node.h"

/* A scalar of a known type, as a CONSTANT holds it. */
typedef union {
    int64_t integer;
    double real;
} mk_scalar;

static inline mk_wide mk_scalar_widen(mk_scalar scalar, const mk_type *type) {
    return type == &mk_uint64 ? (mk_wide)(uint64_t)scalar.integer : (mk_wide)scalar.integer;
}
/* convert.c. What a CAST gives; to its own type, the value wrapped or rounded. */
mk_scalar mk_scalar_cast(mk_scalar scalar, const mk_type *from, const mk_type *to);
/* What an operator node gives for these operands. Spare ones are ignored, and an integer divisor must not be 0. */
mk_scalar mk_scalar_operation(const mk_node *node, const mk_scalar operands[3]);
/* To and from memory as a device holds it. */
void mk_scalar_store(mk_scalar scalar, const mk_type *type, void *out);
mk_scalar mk_scalar_load(const void *bytes, const mk_type *type);

/* The constant that an operator on scalar constants gives; any other node, and a division by zero, unchanged. */
mk_node *mk_fold(mk_builder *b, mk_node *node);

/* A float operator or math function in float64; a bool result is 0 or 1. Spare operands are ignored. */
double mk_real_operation(mk_op op, double x, double y, double z);

/* Writes a constant, or a COMPOSE of them, into zeroed memory as a device would hold it. */
void mk_constant_bytes(const mk_node *node, void *out);

#endif
