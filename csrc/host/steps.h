/* A host function as a tree of steps: its normalised nodes, each with the place of its value already found. */
#ifndef MK_HOST_STEPS_H
#define MK_HOST_STEPS_H

#include "ast/fold.h"
#include "runtime/kernel.h"

typedef struct mk_host_step {
    const mk_node *node;
    struct mk_host_step *children; /* one for each of the node's; none for a kernel or a table */
    union {
        struct mk_host_variable *variable; /* of a SYMBOL */
        struct mk_host_launch *launch;
        const void *bytes; /* of a TABLE, or a COMPOSE of constants */
    };
} mk_host_step;

typedef struct mk_host_variable {
    mk_scalar scalar;
    const void *bytes; /* of a parameter that has parts */
    mk_array array;
} mk_host_variable;

typedef struct mk_host_launch {
    mk_kernel *kernel;
    mk_argument *arguments;
    mk_host_variable *values; /* what they point to */
    mk_array *copies;         /* or these, on the host */
} mk_host_launch;

/* Starts zeroed. */
typedef struct {
    mk_context *context;
    mk_node *function, *body;
    mk_host_step root;
    mk_host_variable **parameters;
    MK_LIST(mk_kernel *) kernels;
    mk_arena arena;
} mk_host_program;

/* Free the program after a failure too. */
bool mk_host_program_make(mk_host_program *program, mk_context *context, mk_node *function, mk_error *error);
void mk_host_program_free(mk_host_program *program);

#endif
