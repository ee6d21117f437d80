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

/* After a failure: if it was for lack of memory, clears it, collects garbage and is true. Finalisers may run. */
bool mk_collect_for_retry(lua_State *L, mk_state *state);

/* device.c. These raise if there is no such device. */
mk_queue *mk_default_queue(lua_State *L, mk_state *state);
/* Of a device or a selector; of the default device for nil. */
mk_queue *mk_check_queue(lua_State *L, mk_state *state, int index);
void mk_push_device(lua_State *L, mk_state *state, const mk_device *device);

#endif
