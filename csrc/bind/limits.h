/* What a host application has forbidden a state's scripts. The values are moonkern.h's. */
#ifndef MK_BIND_LIMITS_H
#define MK_BIND_LIMITS_H

#include "bind/bind.h"

enum {
    MK_NO_RAW_SOURCE = 1 << 0,
    MK_NO_VERBATIM = 1 << 1,
    MK_NO_POINTER_ARITHMETIC = 1 << 2,
    MK_NO_UNCHECKED_KERNELS = 1 << 3,
    MK_NO_FILES = 1 << 4,
    MK_NO_C_DEVICE = 1 << 5,
};

/* Each raises for what is forbidden. */
void mk_check_allowed(lua_State *L, mk_state *state, unsigned limit);
void mk_check_tree_allowed(lua_State *L, mk_state *state, mk_node *tree);
/* The library's own Lua functions may be unchecked kernels all the same. */
void mk_check_may_be_unchecked(lua_State *L, mk_state *state, int function);

#endif
