/* Shared by the three parts of the pass that acts on ranges: flow.c (statements), arithmetic.c and subscript.c. */
#ifndef MK_PASS_GUARD_H
#define MK_PASS_GUARD_H

#include "pass/lowering.h"
#include "pass/values.h"

/* An int64 expression may come back as an int32 of the same value. */
typedef struct {
    mk_node *node;
    mk_term term;
} mk_value;

typedef struct {
    mk_lowering *l;
    mk_builder *b;
    mk_values v;
    mk_map variables; /* symbol -> flags */
    mk_map narrowed;  /* symbol -> its int32 form, or what else stands for it */
    mk_map serials;   /* symbol -> its position in the proof's variables, from 1 */
    mk_map labels;    /* label -> its merge */
    mk_map *functions;
    mk_nodes out, operands;
    struct mk_loop_exits *loop;
    size_t declared;
    bool is_kernel, narrows;
    bool wants_checks, checks; /* in the kernel, and at this point of it */
    bool is_in_range;          /* inside a loop that vouches for its subscripts */
    int literal_depth;         /* OpenMP needs the statement in its plain form, and this many with those inside it */
} mk_guard;

/* Whether this variant may rely on the range lying between two others. */
bool mk_holds_between(mk_guard *g, mk_range range, mk_range floor, mk_range ceiling);
/* The same for a choice that is only about speed, so that no claim is made about a range that comes from data. */
bool mk_holds(mk_guard *g, mk_range range, mk_wide low, mk_wide high);
bool mk_fits_int32(mk_guard *g, mk_range range);
bool mk_cannot_overflow(mk_guard *g, mk_range exact, const mk_type *type);

mk_value mk_guard_value(mk_guard *g, mk_node *node);
/* In the node's own type. */
mk_node *mk_guard_exactly(mk_guard *g, mk_node *node);
/* For an operand that may not be evaluated, or is evaluated again: its checks stay inside it. */
mk_value mk_guard_enclosed(mk_guard *g, mk_node *node);
/* `node` over guarded operands. */
mk_node *mk_guard_operands(mk_guard *g, mk_node *node);
mk_node *mk_guard_function(mk_guard *g, mk_node *function);
mk_range mk_input_range(mk_guard *g, mk_slot_kind kind, int argument, int dimension, mk_wide low, mk_wide high);
/* The value itself if it costs nothing to name again, else a variable that holds it. */
mk_node *mk_guard_hold(mk_guard *g, mk_node *value, const char *name);
/* Emits `if (fails) fault`. */
void mk_emit_check(mk_guard *g, mk_node *fails, mk_site site, mk_node *index, mk_node *extent);
void mk_emit_plain_check(mk_guard *g, mk_node *fails, const mk_node *where, const char *message);

mk_node *mk_guard_subscript(mk_guard *g, mk_node *node, bool is_accessed);
mk_value mk_guard_extent(mk_guard *g, mk_node *node);

#endif
