/* Nested Lua lists to and from elements in host memory. */
#ifndef MK_BIND_TABLE_H
#define MK_BIND_TABLE_H

#include "bind/bind.h"
#include "runtime/mapping.h"

/* Whether the value has the form of one element of the type, rather than of a list of them. */
bool mk_looks_like_element(lua_State *L, int index, const mk_type *type);
/* The shape of a table, by its first rows. Returns the rank. A NULL `*type` is set from the first element. */
int mk_measure_table(lua_State *L, int index, const mk_type **type, int64_t shape[static MK_MAX_RANK]);
/* Packs a table that has the array's shape into `out`, as elements of its type, or sets `state->error` with the
 * position. An inferred int64 becomes float64 if the table turns out to hold a float. */
bool mk_pack_table(lua_State *L, mk_state *state, int index, mk_array *array, bool is_inferred, char *out);
void mk_push_table(lua_State *L, const mk_array *array, const mk_mapping *mapping);

#endif
