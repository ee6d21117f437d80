/* On a CPU, short loops with constant bounds are written out. A filter's taps or a pixel's channels are then one
 * statement, whose variables stay in registers while the loop around it becomes vector code. */
#include "poly/model.h"

enum { MOST_TRIPS = 9, HEAVIEST = 2500 };

/* 0 unless the loop is to be written out. */
static int64_t trips_of(const mk_node *node) {
    if (node->op != MK_RANGE || mk_body(node)->traits & (MK_HAS_LOOP | MK_HAS_EXIT)) return 0;
    for (int i = 1; i <= 3; i++)
        if (!mk_is_integer_constant(node->children[i]) ||
            node->children[i]->integer != (int16_t)node->children[i]->integer)
            return 0;
    int64_t by = node->children[3]->integer, span = node->children[2]->integer - node->children[1]->integer;
    if (by < 0) span = -span, by = -by;
    span -= !(node->integer & MK_LOOP_INCLUSIVE);
    int64_t trips = by && span >= 0 ? span / by + 1 : 0;
    return trips <= MOST_TRIPS && trips * mk_body(node)->weight <= HEAVIEST ? trips : 0;
}

static mk_node *unrolled(void *data, mk_node *old, mk_node *const *children) {
    planner *p = data;
    mk_node *node = mk_rebuild(p->b, old, children, old->count);
    int64_t trips = node ? trips_of(node) : 0;
    if (!trips) return node;
    size_t mark = p->out.count;
    for (int64_t i = 0; i < trips; i++)
        mk_poly_emit(p, mk_poly_copy(p, mk_body(node), node->children[0],
                                     mk_integer(p->b, node->children[0]->type,
                                                node->children[1]->integer + i * node->children[3]->integer)));
    mk_poly_note(p, old, "unrolled");
    p->b->location = mk_location_of(old);
    return mk_poly_fold_all(p, mk_poly_take(p, mark));
}

mk_node *mk_poly_unroll_inside(planner *p, mk_node *root) {
    return mk_poly_replace(
        p, root, mk_body(root),
        mk_rewrite(p->b, mk_body(root), &(mk_rewriter){.after = unrolled, .data = p, .traits = MK_HAS_LOOP}));
}
