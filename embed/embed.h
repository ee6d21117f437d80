/* What the files behind moonkern.h share. */
#ifndef MK_EMBED_EMBED_H
#define MK_EMBED_EMBED_H

#include <pthread.h>

#pragma GCC visibility push(default)
#include "moonkern.h"
#pragma GCC visibility pop

#include "bind/array.h"
#include "runtime/foreign.h"
#include "runtime/mapping.h"

/* An array that the host or a DLPack consumer is using. */
typedef struct moonkern_lease {
    struct moonkern_lease *next, **link;
    struct mk_lender *lender;
    mk_array array; /* retained and pinned */
    mk_mapping mapping;
    unsigned flags;
    bool is_mirrored;
} mk_lease;

/* A state's leases. Tensors may come back on any thread, so they wait here for the state's own, or once that has closed
 * are ended under the lock. */
typedef struct mk_lender {
    pthread_mutex_t lock;
    size_t references; /* the state, and each tensor */
    bool is_closed;
    _Atomic(mk_lease *) returned;
    mk_lease *acquired, *spare;
} mk_lender;

/* call.c. Runs `body` protected, with the state as its upvalue and the value at `index`, unless that is 0, as its first
 * argument. It leaves `results` values. */
typedef void mk_host_body(lua_State *L, mk_state *state, void *data);
int mk_call_for_host(lua_State *L, mk_host_body *body, void *data, int index, int results);
__attribute__((returns_nonnull)) void *mk_check_pointer(lua_State *L, void *pointer, const char *what);
void mk_check_access_flags(lua_State *L, unsigned flags);
/* With the state's userdata on top of the stack, which it pops. */
void mk_accept_host_calls(lua_State *L);

/* lease.c. The first pushes the userdata that closes it. */
mk_lender *mk_push_lender(lua_State *L);
void mk_take_tensors_back(mk_lender *lender);
/* Settles the array for the device's own memory to be used, and fills in `array`. */
void mk_lend_on_device(lua_State *L, mk_state *state, mk_lease *lease, const mk_array *array, bool waits);
/* Counts a tensor out, and back in, which frees its lease. */
void mk_lend_tensor(mk_lender *lender, mk_lease *lease);
void mk_return_tensor(mk_lease *lease);
void mk_describe_on_device(const mk_array *array, void **memory, size_t *offset);

/* wrap.c. Pushes an array with that view's type, shape and strides. */
void mk_push_wrapped(lua_State *L, mk_state *state, mk_queue *queue, const mk_array *layout, const mk_loan *loan);

/* open.c. For the library's own C: pushes one of its modules. */
void mk_require_embedded(lua_State *L, const char *name);

#endif
