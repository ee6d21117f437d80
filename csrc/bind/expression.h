/* What the functions that build expressions share. Each reads its arguments, which may raise; makes room for its
 * result, which may run finalisers; and only then takes references, so that none is held across either. */
#ifndef MK_BIND_EXPRESSION_H
#define MK_BIND_EXPRESSION_H

#include "bind/temporary.h"
#include "fuse/operation.h"

/* A new reference to an object's expression, or to its array as it is now. Fails for a closed one. */
mk_expression *mk_expression_in(mk_state *state, const mk_array_object *object);
/* Reads a number, a boolean or a complex number. A plain pair counts as one only with `takes_pair`. */
bool mk_read_weak_operand(lua_State *L, int index, bool takes_pair, mk_operand *operand);
/* Readies an argument to be built on, which may compute it, and is true if it is a temporary. */
bool mk_prepare_operand(lua_State *L, mk_state *state, mk_call *call, mk_array_object *object);
/* Pushes the object for a result, once all operands are prepared. `temporaries` has a bit for each such argument, from
 * bit 0. */
void mk_make_room(lua_State *L, mk_state *state, mk_call *call, const mk_queue *queue, uint64_t temporaries);
/* Gives that object the expression, uses up the temporaries, and returns 1. For NULL it raises. */
int mk_return_expression(lua_State *L, mk_state *state, mk_call *call, mk_expression *e, uint64_t temporaries);
/* Whether a temporary that is passed to this function goes nowhere else. */
bool mk_uses_up_arguments(lua_CFunction function);

/* reduce.c */
int mk_reduce_function(lua_State *L); /* its second upvalue is the mk_reduction_op */
typedef struct {
    unsigned dimensions;
    bool keeps, gives_value;
} mk_reduction_request;
/* From the optional dimensions at `index` and the options after them. */
mk_reduction_request mk_check_reduction(lua_State *L, int index, const mk_array *operand);
/* Makes room as mk_make_room does, unless the result is a Lua value. */
void mk_make_room_for_reduction(lua_State *L, mk_state *state, mk_call *call, mk_reduction_request request,
                                const mk_queue *queue, uint64_t temporaries);
int mk_return_reduction(lua_State *L, mk_state *state, mk_call *call, mk_reduction_request request, mk_expression *e,
                        uint64_t temporaries);

/* map.c */
int mk_map_function(lua_State *L);
int mk_fold_function(lua_State *L);

/* matmul.c */
int mk_matmul_function(lua_State *L);

/* evaluate.c */
int mk_fuse_function(lua_State *L);
extern const luaL_Reg mk_evaluation_methods[];

#endif
