/* mk.scalar: a number in a cell, which a recording reads again at each replay. */
#ifndef MK_BIND_SCALAR_H
#define MK_BIND_SCALAR_H

#include "bind/bind.h"

static inline bool mk_is_scalar_object(lua_State *L, const mk_state *state, int index) {
    return mk_test_object(L, state, index, MK_CLASS_SCALAR);
}
/* Pushes the number of the scalar at `index`. */
void mk_push_scalar_value(lua_State *L, const mk_state *state, int index);
/* If the value is a scalar, puts its number in its place and is true. While recording it raises, unless the
 * number `is_renewed` at each replay. */
bool mk_unwrap_scalar(lua_State *L, mk_state *state, int index, bool is_renewed);

#endif
