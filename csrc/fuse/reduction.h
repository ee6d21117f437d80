/* Reductions as expressions. */
#ifndef MK_FUSE_REDUCTION_H
#define MK_FUSE_REDUCTION_H

#include "fuse/expression.h"

typedef enum {
    MK_REDUCTION_SUM,
    MK_REDUCTION_PROD,
    MK_REDUCTION_MEAN, /* the second operand is the number of elements */
    MK_REDUCTION_NORM,
    MK_REDUCTION_ANY,
    MK_REDUCTION_ALL,
    MK_REDUCTION_MIN,
    MK_REDUCTION_MAX,
    MK_REDUCTION_ARGMIN, /* the second operand is each element's position, here and below */
    MK_REDUCTION_ARGMAX,
    MK_REDUCTION_FOLD, /* then the initial value, and the function's arguments after its first two */
} mk_reduction_op;

extern const char *const mk_reduction_names[MK_REDUCTION_FOLD + 1];

/* `dimensions` has a bit for each one that is reduced. They stay, with size 1. */
mk_expression *mk_reduce(mk_reduction_op op, mk_expression *operand, unsigned dimensions, mk_error *error);
/* `arguments` has one for each of the function's parameters: the elements, the initial value, and the rest. */
mk_expression *mk_fold_with(mk_node *function, mk_expression *const *arguments, unsigned dimensions, mk_error *error);
/* Without those dimensions, but never without all. */
mk_expression *mk_drop_dimensions(mk_expression *operand, unsigned dimensions, mk_error *error);

#endif
