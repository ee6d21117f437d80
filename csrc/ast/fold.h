#ifndef MK_AST_FOLD_H
#define MK_AST_FOLD_H

#include "ast/node.h"

/* The constant that an operator on scalar constants gives; any other node, and a division by zero, unchanged. */
mk_node *mk_fold(mk_builder *b, mk_node *node);

/* A float operator or math function in float64; a bool result is 0 or 1. Spare operands are ignored. */
double mk_real_operation(mk_op op, double x, double y, double z);

/* Writes a constant, or a COMPOSE of them, into zeroed memory as a device would hold it. */
void mk_constant_bytes(const mk_node *node, void *out);

#endif
