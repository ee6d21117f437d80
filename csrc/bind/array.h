/* Arrays and devices, as the rest of the binding sees them. */
#ifndef MK_BIND_ARRAY_H
#define MK_BIND_ARRAY_H

#include "bind/bind.h"
#include "fuse/expression.h"

/* An array, or an expression that becomes one in place. It is closed if it has neither a storage nor a node. */
typedef struct {
    mk_array array;
    mk_expression *pending;
    struct mk_fate {            /* temporary.c */
        const uint32_t *user;   /* where the only code that can be handed it resumes; NULL if others may get it */
        int named_if_local;     /* a register, from 1: that holds only if it is no local variable; or 0 */
        int variable;           /* variable.c: the register, from 1, that still has it after `user`; or 0 */
        const uint32_t *origin; /* the instruction after the one that made it; valid only while that runs */
        int level;              /* of that frame, likewise */
        bool is_named;          /* `user` is only its next use */
    } fate;
} mk_array_object;

static inline mk_array_object *mk_test_array_object(lua_State *L, const mk_state *state, int index) {
    return mk_test_object(L, state, index, MK_CLASS_ARRAY);
}
/* Raises unless the value is an open array or expression. */
mk_array_object *mk_check_array_object(lua_State *L, mk_state *state, int index);
/* The type and the shape of an open one, computed or not. */
static inline const mk_array *mk_outline_of(const mk_array_object *object) {
    return object->pending ? &object->pending->array : &object->array;
}
static inline mk_queue *mk_queue_of(const mk_array_object *object) {
    return object->pending ? object->pending->queue : object->array.storage->queue;
}
void mk_close_array_object(mk_array_object *object);
/* Turns an expression into an array, or raises. Only a lack of memory makes it run finalisers. */
void mk_force(lua_State *L, mk_state *state, mk_array_object *object);

/* NULL for a value that is not an array or an expression, which it forces. A closed array has no storage. */
static inline const mk_array *mk_test_array(lua_State *L, mk_state *state, int index) {
    mk_array_object *object = mk_test_array_object(L, state, index);
    if (object && object->pending) mk_force(L, state, object);
    return object ? &object->array : NULL;
}
/* The same, but raises unless it is open. */
const mk_array *mk_check_array(lua_State *L, mk_state *state, int index);
/* Pushes a view of the array at index 1, which is forced already, as a function's result. */
int mk_return_view(lua_State *L, mk_state *state, const mk_array *view);
/* Counts from 1, and returns it counted from 0. */
int mk_check_dimension(lua_State *L, int index, const mk_array *array);

/* For the caller to fill. */
static inline mk_array *mk_push_closed_array(lua_State *L, mk_state *state) {
    return mk_new_object(L, state, MK_CLASS_ARRAY, sizeof(mk_array_object), 0);
}
/* Pushes a view that has its own reference to the storage. It is closed if a finaliser closes `view` meanwhile. */
void mk_push_view(lua_State *L, mk_state *state, const mk_array *view);
/* Pushes an array on a new storage, with undefined contents. It may collect garbage first, and a finaliser may close
 * any other array, so check those afterwards. */
mk_array *mk_push_new_array(lua_State *L, mk_state *state, mk_queue *queue, const mk_type *type, int rank,
                            const int64_t *shape);
/* The type at `index`, or float64 for nil. */
const mk_type *mk_check_element_type(lua_State *L, mk_state *state, int index);
/* A size or a list of sizes. Returns the rank. */
int mk_check_shape(lua_State *L, int index, int64_t shape[static MK_MAX_RANK]);
/* A number with an integer's value; `what` names it in the message. */
int64_t mk_check_integer(lua_State *L, int index, const char *what);

/* collector.c. Lua's collector does not see array memory, so this collects once enough has been added. */
void mk_pace_collector_now(lua_State *L, mk_state *state, const mk_device *device);
static inline void mk_pace_collector(lua_State *L, mk_state *state, const mk_device *device) {
    if (state->context->stats.bytes != state->paced_bytes) mk_pace_collector_now(L, state, device);
}
/* After a failure: if it was for lack of memory, clears it, collects garbage and is true. Finalisers may run. */
bool mk_collect_for_retry(lua_State *L, mk_state *state);

/* index.c: the metamethods, and `x:assign(value)`. */
int mk_array_index(lua_State *L);
int mk_array_newindex(lua_State *L);
int mk_array_assign_method(lua_State *L);
/* Assigns the array or expression at `value`, which it uses up if that is a temporary. Finalisers run only on a retry.
 */
void mk_assign_array(lua_State *L, mk_state *state, const mk_array *target, int value);

/* print.c */
int mk_array_tostring(lua_State *L);

/* device.c. These raise if there is no such device. */
mk_queue *mk_default_queue(lua_State *L, mk_state *state);
/* Of a device or a selector; of the default device for nil. */
mk_queue *mk_check_queue(lua_State *L, mk_state *state, int index);
void mk_push_device(lua_State *L, mk_state *state, const mk_device *device);

#endif
