/* An expression in a local variable is followed from one use to the next, through its function's bytecode. If each use
 * is an operator that is sure to be ours, and the variable's scope ends with no other, the last one closes it. */
#ifndef MK_BIND_VARIABLE_H
#define MK_BIND_VARIABLE_H

#include "bind/temporary.h"

/* For a result that is no temporary, while its caller's frame is still there. */
void mk_follow_variable(lua_State *L, const mk_state *state, struct mk_fate *fate);
/* An operator has taken its own reference to the operand's expression, and keeps no other. Does not raise. */
void mk_pass_variable(lua_State *L, const mk_state *state, mk_call *call, mk_array_object *object);

#endif
