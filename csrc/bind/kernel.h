/* Kernels and launches, as the rest of the binding sees them. */
#ifndef MK_BIND_KERNEL_H
#define MK_BIND_KERNEL_H

#include "bind/bind.h"
#include "runtime/kernel.h"

typedef struct {
    mk_kernel *kernel; /* NULL once closed */
    mk_node *tree;     /* the kernel's own, if it was made from one */
    void *room;        /* for one launch's arguments */
    bool is_allowed;   /* it is known to keep to the state's limits, or is exempt from them */
    mk_node *kept; /* the tree, until the collector comes: a call may be using it when a metamethod closes the kernel */
} mk_kernel_object;

/* Pushes a kernel object, and returns the place for the kernel that it will own. */
mk_kernel **mk_push_kernel(lua_State *L, mk_state *state);

/* Reads a launch's space, or raises. With `is_reversed` the last dimension of the lists varies fastest. It passes
 * over `more_keys`, a list that ends with NULL. Is true if the local size is to be learned. */
bool mk_check_space_with(lua_State *L, int index, const char *kernel, bool is_reversed, const char *const *more_keys,
                         mk_space *space);
static inline bool mk_check_space(lua_State *L, int index, const char *kernel, bool is_reversed, mk_space *space) {
    return mk_check_space_with(L, index, kernel, is_reversed, NULL, space);
}
/* Reads the space at index 2 likewise, and into the object's room the arguments from there to `last`. */
bool mk_read_launch(lua_State *L, mk_state *state, mk_kernel_object *object, int last, const char *const *more_keys,
                    mk_space *space);
/* Launches on the device that holds the arrays, or the default one if there are none. A failure leaves `state->error`
 * set and naming the kernel: call mk_collect_for_retry and read the arguments again, or mk_raise. */
bool mk_launch_kernel(mk_state *state, mk_kernel *kernel, const mk_space *space, const mk_argument *arguments);
/* The same, for a space whose local size is to be learned. */
bool mk_launch_and_learn(mk_state *state, mk_kernel *kernel, const mk_space *space, const mk_argument *arguments);

/* A typical device of the dialect that is named there. */
mk_target mk_check_dialect(lua_State *L, int index);
/* Pushes a KERNEL's or FUNCTION's text in the dialect named at `dialect`. */
int mk_push_source(lua_State *L, mk_state *state, mk_node *tree, int dialect, bool with_checks);

/* launch.c: the methods themselves. */
int mk_kernel_launch(lua_State *L);

typedef struct {
    const mk_type *type;
    size_t bytes;
} mk_local_memory;
int mk_new_local_memory(lua_State *L);

#endif
