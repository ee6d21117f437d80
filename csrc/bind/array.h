/* Arrays and devices, as the rest of the binding sees them. */
#ifndef MK_BIND_ARRAY_H
#define MK_BIND_ARRAY_H

#include "bind/bind.h"
#include "runtime/array.h"

/* NULL for a value that is not an array. A closed array has no storage. */
static inline const mk_array *mk_test_array(lua_State *L, const mk_state *state, int index) {
    return mk_test_object(L, state, index, MK_CLASS_ARRAY);
}
/* Raises unless the value is an open array. */
const mk_array *mk_check_array(lua_State *L, const mk_state *state, int index);
/* Pushes a closed array, for the caller to fill with a view whose storage it has retained. */
mk_array *mk_push_array(lua_State *L, mk_state *state);

/* Pushes an array on a new storage, with undefined contents. It may collect garbage first, and a finaliser may close
 * any other array, so check those afterwards. */
mk_array *mk_push_new_array(lua_State *L, mk_state *state, mk_queue *queue, const mk_type *type, int rank,
                            const int64_t *shape);
/* A size or a list of sizes. Returns the rank. */
int mk_check_shape(lua_State *L, int index, int64_t shape[static MK_MAX_RANK]);
/* A number with an integer's value; `what` names it in the message. */
int64_t mk_check_integer(lua_State *L, int index, const char *what);

/* collector.c. Lua's collector does not see array memory, so this collects once enough has been added. */
void mk_pace_collector(lua_State *L, mk_state *state, const mk_device *device);
/* After a failure: if it was for lack of memory, clears it, collects garbage and is true. Finalisers may run. */
bool mk_collect_for_retry(lua_State *L, mk_state *state);

/* index.c: the metamethods, and `x:assign(value)`. */
int mk_array_index(lua_State *L);
int mk_array_newindex(lua_State *L);
int mk_array_assign_method(lua_State *L);

/* print.c */
int mk_array_tostring(lua_State *L);

/* device.c. These raise if there is no such device. */
mk_queue *mk_default_queue(lua_State *L, mk_state *state);
/* Of a device or a selector; of the default device for nil. */
mk_queue *mk_check_queue(lua_State *L, mk_state *state, int index);
void mk_push_device(lua_State *L, mk_state *state, const mk_device *device);

#endif
