/* What the passes share while one kernel is lowered. Each takes a normalised body and returns one. */
#ifndef MK_PASS_LOWERING_H
#define MK_PASS_LOWERING_H

#include <assert.h>

#include "ast/walk.h"
#include "pass/lower.h"
#include "pass/normalize.h"
#include "pass/variables.h"

typedef struct {
    mk_slot slot;
    mk_node *symbol;
} mk_hidden;

typedef struct {
    mk_builder *b;
    mk_node *root;
    const mk_request *request;
    mk_variant variant;
    mk_lowered *result;
    mk_map arguments; /* parameter -> its index, from 1 */
    MK_LIST(mk_hidden) hidden;
    mk_words hidden_by_slot;
    mk_nodes prologue; /* runs once in each group, in front of the body */
} mk_lowering;

static inline bool mk_is_listing(const mk_lowering *l) {
    return l->request->purpose <= MK_LOWER_CHECKED_LISTING;
}

static inline int mk_rank(const mk_lowering *l) {
    assert(l->variant.rank <= 3);
    return l->variant.rank;
}

/* signature.c. The parameter through which the runtime supplies a value, made at first use. */
mk_node *mk_hidden_value(mk_lowering *l, mk_slot_kind kind, int argument, int dimension, const mk_type *type);
/* Appends the parameters, and in the same pass the slots that fill them. May add to the prologue. */
bool mk_make_signature(mk_lowering *l, mk_node *body, mk_nodes *parameters);

/* flow.c. Lowers views and counted loops, chooses each integer operation's width and form, and adds the checks. */
mk_node *mk_guard_body(mk_lowering *l, mk_node *body);
/* subgroup.c */
mk_node *mk_lower_sub_group_ids(mk_lowering *l, mk_node *body);
mk_node *mk_lower_exchanges(mk_lowering *l, mk_node *body);
/* fault.c. Makes loops that could wait on a faulted work-item watch the record. */
mk_node *mk_watch_for_faults(mk_lowering *l, mk_node *body);
/* Turns each FAULT into a report and an exit that skips no barrier. */
mk_node *mk_lower_faults(mk_lowering *l, mk_node *body, bool has_regions);
/* local.c. Moves local memory to the prologue. */
mk_node *mk_place_local_memory(mk_lowering *l, mk_node *body);
/* Where one thread runs the whole group, its local memory needs no atomics. */
mk_node *mk_relax_local_atomics(mk_lowering *l, mk_node *body);
/* ids.c. For a driver that runs each work-item: masks, offsets and pieces. */
mk_node *mk_lower_ids(mk_lowering *l, mk_node *body);
/* The position in the whole space, of a group or of a work-item, given the driver's own. */
mk_node *mk_shifted_group(mk_lowering *l, int dimension, mk_node *group);
/* The constant that an id is beyond the launch's rank, or NULL. */
mk_node *mk_id_beyond_rank(mk_lowering *l, const mk_node *id);
/* items.c. The body of one group, as loops over its work-items. `varying` is NULL for a single region. */
mk_node *mk_loop_over_items(mk_lowering *l, mk_node *body, const mk_map *varying, mk_node *const groups[3]);
/* vectorize.c. A loop of `item` from 0 to below `count` that runs several at a time as the lanes of vectors, where that
 * gains anything and the statement has a vector form; else a plain one with the flags. */
enum { MK_MOST_LANES = 8 };
mk_node *mk_loop_in_lanes(mk_builder *b, const mk_target *target, mk_node *item, mk_node *count, mk_node *statement,
                          int64_t flags);
/* Does that to each loop that is marked independent. */
mk_node *mk_vectorize_loops(mk_lowering *l, mk_node *body);
/* groups.c. The C function that spreads the groups over threads. */
mk_node *mk_loop_over_groups(mk_lowering *l, const mk_attributes *attributes, mk_nodes *parameters, mk_node *body,
                             mk_node *const groups[3]);

/* The plainer C that a reader is given when groups play no part: one nest of loops over the global ids. */
mk_node *mk_loop_over_space(mk_lowering *l, mk_node *region);

/* for (counter = first; counter < limit; counter++) */
mk_node *mk_counting_loop(mk_builder *b, mk_node *counter, mk_node *first, mk_node *limit, mk_node *body,
                          int64_t flags);

#endif
