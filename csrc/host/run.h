/* Runs host functions (see ast/host.h). */
#ifndef MK_HOST_RUN_H
#define MK_HOST_RUN_H

#include "runtime/kernel.h"

/* The FUNCTION as something to launch: with its own parameters, on any queue, over any space, which it ignores. It
 * retains the node and the context, and refuses what a host cannot run. Each kernel compiles at its first launch. */
mk_kernel *mk_host_function(mk_context *context, mk_node *function, mk_error *error);
/* Does the work of the launches that are marked MK_LAUNCH_DELEGATES. */
typedef struct {
    bool (*run)(void *data, const mk_argument *arguments, mk_error *error);
    void *data;
} mk_host_delegate;

void mk_host_delegate_to(mk_kernel *function, mk_host_delegate delegate);
/* Whether its last launch read from the device. */
bool mk_host_has_waited(const mk_kernel *function);
/* What its last launch returned, laid out as `*type`, which is the function's result. */
const void *mk_host_result(const mk_kernel *function, const mk_type **type);

#endif
