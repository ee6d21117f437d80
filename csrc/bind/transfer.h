/* Making arrays from Lua's values, and reading them back. These are functions for Lua. */
#ifndef MK_BIND_TRANSFER_H
#define MK_BIND_TRANSFER_H

#include "bind/array.h"

int mk_array_totable(lua_State *L);
int mk_array_tobytes(lua_State *L);
/* Adds mk.array, zeros, ones, full and frombytes. */
void mk_open_transfers(lua_State *L);

#endif
