/* What other objects need to be exported.
 *
 * mk.export takes any object that has a method `host_function(dialect, example_arguments...)`. That returns a host
 * function (see ast/host.h) whose parameters are those of the C function. For "opencl" it may return a second, with the
 * same parameters, which then runs where the device is a CPU. */
#ifndef MK_BIND_EXPORT_H
#define MK_BIND_EXPORT_H

#include "bind/lift_input.h"

/* Pushes a host function that takes a lifted function's own arguments: its numbers as int64 or float64, its arrays,
 * vectors and complex numbers. It holds all other inputs as they are in `readings`, which have just been read, and
 * passes the lifted parameters to `inner`: a FUNCTION, whose result it returns, or a KERNEL, with an empty space. */
void mk_push_with_lua_signature(const mk_lift_source *source, const mk_lifted *lifted, const mk_reading *readings,
                                mk_node *inner);
/* Pushes a host function's complete text, in the dialect named at that index. */
int mk_push_host_source(lua_State *L, mk_state *state, mk_node *function, int dialect);

/* export_form.c */
mk_target mk_check_export_target(lua_State *L, int index);
int mk_lower_form(lua_State *L);

#endif
