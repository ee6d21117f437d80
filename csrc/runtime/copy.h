/* Filling and copying arrays. Contiguous ones take the driver's own commands; any other needs a kernel. */
#ifndef MK_RUNTIME_COPY_H
#define MK_RUNTIME_COPY_H

#include "runtime/array.h"

/* `value` is one element. */
bool mk_array_fill(const mk_array *array, const void *value, mk_error *error);
/* Between equal shapes, on any devices, as if `from` were read first. Converts as assignment in a kernel does. */
bool mk_array_assign(const mk_array *to, const mk_array *from, mk_error *error);
/* A contiguous copy on a new storage. */
bool mk_array_copy(mk_array *copy, const mk_array *from, mk_queue *queue, mk_error *error);

/* For a context whose last reference is gone. */
void mk_copy_kernels_free(mk_context *context);

#endif
