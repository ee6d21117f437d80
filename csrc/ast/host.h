/* Host code. A host function is a FUNCTION whose body launches kernels: host/run.h runs one, and mk.export prints one.
 *
 * Its parameters are values, views and pointers. Beside LAUNCH and TEMPORARY (see ops.h) it may hold declarations,
 * loops, conditions, exits, assertions, calls, arithmetic on scalars, extents, and reads and writes of scalar elements.
 * Subscripts and divisions are checked. Everything happens in program order, and reading an element waits. */
#ifndef MK_AST_HOST_H
#define MK_AST_HOST_H

#include "ast/node.h"

typedef enum { MK_GLOBAL_SIZES, MK_LOCAL_SIZES, MK_OFFSETS, MK_LAUNCH_PARTS } mk_launch_part;

/* Dimension 0 varies fastest. A local size or an offset may be NULL. */
typedef struct {
    int rank;
    mk_node *global_size[3], *local_size[3], *offset[3];
    bool round;
} mk_node_space;

/* A LAUNCH, with one argument for each of the kernel's parameters. */
mk_node *mk_launch_node(mk_builder *b, mk_node *kernel, const mk_node_space *space, mk_node *const *arguments,
                        size_t count);

static inline int mk_launch_rank(const mk_node *launch) {
    return (int)(launch->integer & MK_LAUNCH_RANK_MASK);
}
static inline mk_node *const *mk_launch_sizes(const mk_node *launch, mk_launch_part part) {
    return launch->children + 1 + (size_t)part * (size_t)mk_launch_rank(launch);
}
static inline mk_node *const *mk_launch_arguments(const mk_node *launch) {
    return mk_launch_sizes(launch, MK_LAUNCH_PARTS);
}

#endif
