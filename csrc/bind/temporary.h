/* Lua has no reference counts, so a temporary that is dead looks like an array that is wanted: a write would have to
 * keep what it reads, and its memory would wait for the collector. But the caller's bytecode shows where a result goes.
 * If that is straight to another of our functions and nowhere else, that function uses it up, and its userdata serves
 * again. */
#ifndef MK_BIND_TEMPORARY_H
#define MK_BIND_TEMPORARY_H

#include "bind/array.h"

/* The code that called the running C function. */
typedef struct {
    lua_Debug frame;
    const uint32_t *next; /* its next instruction; NULL if it is not Lua */
    int lowest_unnamed;   /* register known so far; variables lie below temporaries */
} mk_call;

void mk_find_call(lua_State *L, const mk_state *state, mk_call *call);
/* Whether nothing but this call can reach an argument. */
bool mk_is_temporary(lua_State *L, mk_call *call, const mk_array_object *object);
/* Whether the running function was called as a statement. */
bool mk_is_result_unused(lua_State *L, const mk_state *state);
/* For the object that the call returns. */
struct mk_fate mk_fate_of_result(lua_State *L, const mk_state *state, mk_call *call);
/* Pushes a closed object with that fate, for the caller to fill. Finalisers may run. */
mk_array_object *mk_push_result(lua_State *L, mk_state *state, mk_call *call);
/* Closes a temporary, and keeps it for a later result. Neither of these raises. */
void mk_retire(lua_State *L, mk_state *state, int index);
void mk_retire_if_temporary(lua_State *L, mk_state *state, int index);

void mk_open_temporaries(lua_State *L);

#endif
