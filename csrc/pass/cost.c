/* A rough count of the operations in one work-item, which decides how a CPU shares out a launch. */
#include "pass/lower.h"

enum { LIBM_CALL = 30 };

/* Of a RANGE with constant bounds; otherwise as good as endless. */
static double trips_of(const mk_node *loop) {
    for (uint32_t i = 1; i < 4; i++)
        if (loop->op != MK_RANGE || loop->children[i]->op != MK_CONSTANT || (i == 3 && !loop->children[i]->integer))
            return MK_UNKNOWN_COST;
    double trips =
        ((double)loop->children[2]->integer - (double)loop->children[1]->integer) / (double)loop->children[3]->integer;
    return MK_MAX(trips, 0) + 1;
}

/* The walk stops once the count is as good as endless, which bounds it on a tree that shares its parts. */
static double cost_of(const mk_node *node) {
    if (!(node->traits & (MK_HAS_LOOP | MK_HAS_CALL | MK_CALLS_LIBM))) return node->weight;
    double cost = mk_ops[node->op].traits & MK_CALLS_LIBM ? LIBM_CALL : 1;
    for (uint32_t i = 0; i < node->count && cost < MK_UNKNOWN_COST; i++) cost += cost_of(node->children[i]);
    return mk_is_loop(node) ? cost * trips_of(node) : cost;
}

int64_t mk_item_cost(const mk_node *kernel) {
    double cost = cost_of(mk_body(kernel));
    return (int64_t)MK_MIN(cost, MK_UNKNOWN_COST);
}
