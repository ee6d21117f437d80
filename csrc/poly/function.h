/* Serial loops as something to launch. */
#ifndef MK_POLY_FUNCTION_H
#define MK_POLY_FUNCTION_H

#include "host/run.h"
#include "poly/poly.h"

/* It ignores its space, and makes a plan for each device and each way in which its arrays overlap. `options` says
 * nothing of those. The last `result_count` parameters of a KERNEL, or the result of a FUNCTION, are no parameters of
 * its: a launch waits for them. Retains the tree and the context. */
mk_kernel *mk_parallel_function(mk_context *context, mk_node *tree, size_t result_count, const mk_poly_options *options,
                                mk_error *error);
/* Lets go of the device memory that it keeps for a replay. */
void mk_parallel_forget(mk_kernel *function);
/* For the next launch. */
void mk_parallel_delegate_to(mk_kernel *function, mk_host_delegate delegate);
/* One of the last launch's results, counted from 0; then NULL. */
const void *mk_parallel_result(const mk_kernel *function, size_t index, const mk_type **type);

/* The plan that a launch would run, which the function keeps. With a target it is one that needs no library. */
const mk_poly_plan *mk_parallel_plan(mk_kernel *function, const mk_device *device, const mk_target *target,
                                     const mk_argument *arguments, mk_error *error);

#endif
