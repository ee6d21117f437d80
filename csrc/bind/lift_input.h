/* The Lua values behind a lifted kernel's inputs (see lift/lift.h): described once, and found again at each launch.
 * Reading them may run metamethods, and so may raise. */
#ifndef MK_BIND_LIFT_INPUT_H
#define MK_BIND_LIFT_INPUT_H

#include "bind/array.h"
#include "lift/lift.h"
#include "poly/poly.h"

/* Where a call's values are on the stack. */
typedef struct {
    lua_State *L;
    mk_state *state;
    int function, first_argument, argument_count;
    bool takes_elements;             /* an array among the arguments stands for one of its elements */
    bool ignores_arrays;             /* their readings are left as they are */
    bool renews_scalars;             /* if it is recorded, the caller sees to them */
    int anchors;                     /* while lifting: a table that keeps what was described */
    const mk_poly_options *parallel; /* of a serial function */
} mk_lift_source;

/* The numbers below an input's EACH steps. */
typedef struct {
    const mk_type *type;
    int64_t shape[MK_MAX_RANK];
    size_t count;
    bool has_changed;                 /* set here, and never cleared */
    mk_number items[MK_MAX_GATHERED]; /* packed as `type` */
} mk_gathered;

/* What a launch takes from an input. */
typedef struct {
    union {
        mk_number number;
        const mk_array *array;
        mk_gathered *gathered; /* given, for an input below an EACH step: NULL, or where its numbers go */
    };
    int index; /* of its value on the stack */
} mk_reading;

/* The `describe` of a request, whose data is a source. It does not raise. */
bool mk_describe_input(void *source, mk_input *input, mk_error *error);
/* Fills each input's reading, for as long as they fit their descriptions. Values that are not on the stack yet are
 * pushed above `top`, which is its top now. */
bool mk_read_inputs(const mk_lift_source *source, int top, const mk_lifted *lifted, mk_reading *readings);
/* Tells the Lua function at `index` from any with other bytecode. A built-in or any other value gives 0. */
lua_Integer mk_bytecode_hash(const mk_lift_source *source, int index);

#endif
