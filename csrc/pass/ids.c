/* Work-item ids where the driver runs each work-item. Its grid is whole groups from 0, so the kernel itself masks what
 * hangs over the global size, and adds the offset and the position of this piece of the grid. */
#include "pass/lowering.h"
#include "pass/regions.h"

mk_node *mk_id_beyond_rank(mk_lowering *l, const mk_node *id) {
    if (id->op > MK_LOCAL_SIZE || id->integer < l->variant.rank) return NULL;
    return mk_integer(l->b, id->type, id->op == MK_GLOBAL_SIZE || id->op == MK_LOCAL_SIZE || id->op == MK_NUM_GROUPS);
}

mk_node *mk_shifted_group(mk_lowering *l, int dimension, mk_node *group) {
    return l->variant.is_shifted
               ? mk_exact(l->b, MK_ADD, group, mk_hidden_value(l, MK_SLOT_FIRST_GROUP, 0, dimension, &mk_int64))
               : group;
}

/* From 0, whatever the offset. */
static mk_node *position(mk_lowering *l, int dimension) {
    mk_builder *b = l->b;
    if (!l->variant.is_shifted) return mk_leaf(b, MK_GLOBAL_ID, dimension);
    mk_node *group = mk_shifted_group(l, dimension, mk_leaf(b, MK_GROUP_ID, dimension));
    return mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, group, mk_leaf(b, MK_LOCAL_SIZE, dimension)),
                    mk_leaf(b, MK_LOCAL_ID, dimension));
}

static mk_node *replace_id(void *data, mk_node *node) {
    mk_lowering *l = data;
    int dimension = (int)node->integer;
    if (node->op == MK_GLOBAL_SIZE) return mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, dimension, &mk_int64);
    if (!l->variant.is_shifted) return NULL;
    switch (node->op) {
    case MK_GLOBAL_ID:
        return mk_exact(l->b, MK_ADD, position(l, dimension),
                        mk_hidden_value(l, MK_SLOT_ORIGIN, 0, dimension, &mk_int64));
    case MK_GROUP_ID: return mk_shifted_group(l, dimension, node);
    case MK_NUM_GROUPS: return mk_hidden_value(l, MK_SLOT_NUM_GROUPS, 0, dimension, &mk_int64);
    default: return NULL;
    }
}

/* A light work-item spends its life waiting for one round of loads. Four in one thread wait together, and neighbouring
 * rows share what they load. The kernel must not be able to tell, so it knows nothing of groups. */
static bool gains_from_passes(const mk_lowering *l, const mk_node *body) {
    enum { COSTLIEST = 400 };
    return !l->request->target.is_cpu && l->variant.is_masked && !l->variant.is_shifted && !l->result->sites.count &&
           !(body->traits & (MK_KNOWS_ITS_GROUP | MK_COMMUNICATES | MK_HAS_VERBATIM)) &&
           mk_item_cost(l->root) <= COSTLIEST;
}

typedef struct {
    mk_builder *b;
    int dimension;
    mk_node *first, *distance;
} passing;

static mk_node *id_in_pass(void *data, mk_node *node) {
    const passing *p = data;
    const mk_node *id = node->op == MK_CAST && node->integer ? node->children[0] : node;
    if (id->op != MK_GLOBAL_ID || id->integer != p->dimension) return NULL;
    return mk_exact(p->b, MK_ADD, mk_cast(p->b, p->first, node->type), p->distance);
}

static mk_node *in_passes(mk_lowering *l, mk_node *body) {
    mk_builder *b = l->b;
    int last = l->variant.rank - 1;
    mk_node *passes = mk_symbol(b, "passes", &mk_int32),
            *size = mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, last, &mk_int64);
    mk_node *pass = mk_symbol(b, "pass", &mk_int32), *first = mk_symbol(b, "first", &mk_int64),
            *zero = mk_weak_integer(b, 0);
    /* Along dimension 0 a thread's work-items lie a group apart, which keeps each pass's accesses together. */
    mk_node *step = last ? mk_weak_integer(b, 1) : mk_leaf(b, MK_LOCAL_SIZE, 0),
            *start = mk_exact(b, MK_MUL, mk_leaf(b, last ? MK_GLOBAL_ID : MK_GROUP_ID, last), passes);
    if (!last) start = mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, start, step), mk_leaf(b, MK_LOCAL_ID, 0));
    passing p = {b, last, first, last ? pass : mk_exact(b, MK_MUL, pass, step)};
    body = mk_rewrite(b, mk_single_region(b, body),
                      &(mk_rewriter){.before = id_in_pass, .data = &p, .traits = MK_USES_IDS});

    mk_node *all_fit = MK_MAKE(
        b, MK_LT, mk_exact(b, MK_ADD, first, mk_exact(b, MK_MUL, step, mk_weak_integer(b, MK_PASSES - 1))), size);
    mk_node *stop =
        mk_when(b, MK_MAKE(b, MK_GE, mk_exact(b, MK_ADD, first, p.distance), size), mk_leaf(b, MK_BREAK, 0));
    l->result->takes_passes = true;
    mk_node *is_short = MK_MAKE(b, MK_LT, mk_leaf(b, MK_GLOBAL_SIZE, last), size);
    return MK_MAKE(b, MK_BLOCK,
                   MK_MAKE(b, MK_DECLARE, passes,
                           MK_MAKE(b, MK_SELECT, is_short, mk_weak_integer(b, MK_PASSES), mk_weak_integer(b, 1))),
                   MK_MAKE(b, MK_DECLARE, first, start),
                   MK_MAKE(b, MK_IF,
                           MK_MAKE(b, MK_AND, MK_MAKE(b, MK_EQ, passes, mk_weak_integer(b, MK_PASSES)), all_fit),
                           mk_counting_loop(b, pass, zero, mk_weak_integer(b, MK_PASSES), body, MK_UNROLL_FULLY),
                           mk_counting_loop(b, pass, zero, passes, MK_MAKE(b, MK_BLOCK, stop, body), 1)));
}

mk_node *mk_lower_ids(mk_lowering *l, mk_node *body) {
    mk_builder *b = l->b;
    if (!body || (!l->variant.is_masked && !l->variant.is_shifted)) return body;
    bool has_passes = gains_from_passes(l, body);
    mk_node *is_outside = NULL;
    for (int i = 0; i < l->variant.rank - has_passes && l->variant.is_masked; i++) {
        mk_node *beyond = MK_MAKE(b, MK_GE, position(l, i), mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, i, &mk_int64));
        is_outside = i ? MK_MAKE(b, MK_OR, is_outside, beyond) : beyond;
    }
    if (is_outside) mk_append(b, &l->prologue, mk_when(b, is_outside, mk_leaf(b, MK_RETURN, 0)));
    body = mk_rewrite(b, body, &(mk_rewriter){.before = replace_id, .data = l, .traits = MK_USES_IDS});
    return has_passes ? in_passes(l, body) : body;
}
