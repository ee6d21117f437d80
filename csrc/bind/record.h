/* Recording, as the rest of the binding sees it. A call whose numbers may change between replays is a step: a function
 * that makes the call, which each replay runs again to replace its commands. */
#ifndef MK_BIND_RECORD_H
#define MK_BIND_RECORD_H

#include "bind/lift_launch.h"

/* Whether calls are being recorded, and this one is in no step. */
static inline bool mk_is_recording(const mk_state *state) {
    return state->recorder && state->context->capture;
}

/* Pops a step and runs it. It gets true that first time, and returns whether it is worth keeping. At a replay it gets
 * false, and returns whether it issued its commands again. */
void mk_record_step(lua_State *L, mk_state *state);

/* step.c. Whether an argument from `first` on is a scalar, or with `tables` a table. */
bool mk_has_changing_argument(lua_State *L, const mk_state *state, int first, bool tables);
/* Whether it reads numbers from variables or tables. */
bool mk_reads_outside_numbers(const mk_specialisation *s);
/* Records the running C function's call with its arguments as a step. Tables before `first` are copied. */
void mk_record_call(lua_State *L, mk_state *state, int first);
/* Records a Lua kernel's launch. Its arguments start at `first`, and its function and family follow them. */
void mk_record_lifted_launch(lua_State *L, mk_state *state, const mk_space *space, const char *name, bool is_unchecked,
                             int first);
/* Moves a weak operand's number to the device, where each replay renews it from the scalar at `index`. */
void mk_record_operand(lua_State *L, mk_state *state, mk_expression *parent, size_t operand, int index);
/* The same for the numbers and tables of the function of mk.map or mk.reduce, which is at index 1. The first pushes
 * what the second finds at `kept`, and `chosen` is the index of the specialisation. */
void mk_push_mapped_arguments(lua_State *L, mk_state *state, int first, int last);
void mk_record_mapped(lua_State *L, mk_state *state, mk_expression *call, int kept, int chosen);
/* Of the step at `index`. */
void mk_close_kept_arrays(lua_State *L, int index);
void mk_open_steps(lua_State *L);

#endif
