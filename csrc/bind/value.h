/* Lua values to and from the bytes of an element type. The bytes need no alignment. */
#ifndef MK_BIND_VALUE_H
#define MK_BIND_VALUE_H

#include "bind/bind.h"

/* Writes all `type->size` bytes, padding as zeros. A bad value does not raise: it sets `state->error` to text such as
 * "expected int32, got 2.5", for the caller to prefix. No integer is narrowed; a uint64 takes any Lua integer's bits.
 * Vectors, fixed arrays and complex numbers are lists, and a struct's fields go by name or by position. A number is
 * also a complex one. Runs no metamethod and, when it succeeds, no finaliser. */
bool mk_value_from_lua(lua_State *L, mk_state *state, int index, const mk_type *type, void *out);
/* A struct becomes a table keyed by its fields' names. A uint64 above 2^63 becomes the integer with the same bits. */
void mk_push_value(lua_State *L, const mk_type *type, const void *bytes);

/* The number at `index`, whose value as a double is given. A long integer would round twice on its way through that. */
static inline float mk_to_float32(lua_State *L, int index, double value) {
    return __builtin_fabs(value) > 0x1p53 && lua_isinteger(L, index) ? (float)lua_tointeger(L, index) : (float)value;
}

#endif
