/* Filling, copying and assigning arrays. Contiguous ones take the driver's own commands; any other needs a kernel. */
#ifndef MK_FUSE_ASSIGN_H
#define MK_FUSE_ASSIGN_H

#include "fuse/plan.h"

/* `value` is one element. */
bool mk_array_fill(const mk_array *array, const void *value, mk_error *error);
/* Fails unless the value broadcasts to the target's shape, and converts as assignment in a kernel does. */
bool mk_check_assignment(const mk_array *target, const mk_expression *value, mk_error *error);
/* Checks that too. It works between any devices, as if the value were computed first: see mk_evaluate_together. */
bool mk_assign(const mk_array *target, mk_expression *value, mk_error *error);
bool mk_array_assign(const mk_array *to, const mk_array *from, mk_error *error);
/* A contiguous copy on a new storage. */
bool mk_array_copy(mk_array *copy, const mk_array *from, mk_queue *queue, mk_error *error);

#endif
