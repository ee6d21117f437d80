/* Combines the totals of the work-items that share a row, in butterflies: at each distance both partners combine the
 * lower one's state with the upper one's, so all end with the same result, and in order. */
#include "fuse/generator.h"

enum { WARP = 32, LARGEST_GROUP = 1024, LARGEST_GROUP_OVER_COLUMNS = 256, EXCHANGE_BYTES = 16384 };

void mk_unroll_lanes(mk_generator *g, size_t mark) {
    mk_builder *b = g->b;
    mk_put_loop(g, mark, g->lane, mk_weak_integer(b, 0), mk_weak_integer(b, g->grain->batch), mk_weak_integer(b, 1),
                MK_UNROLL_FULLY);
}

static bool merges_in_warps(const mk_generator *g) {
    return g->target->has_warps && g->recipe->reduces_width;
}

/* The states that one reduction exchanges through local memory. */
static int64_t exchange_length(const mk_generator *g, int64_t group) {
    return merges_in_warps(g) ? group / WARP : g->recipe->reduces_width ? group : group * g->grain->batch;
}

/* Without warps, reductions of one type take turns at one array. */
static bool shares_exchange(mk_generator *g, int step) {
    for (int i = 0; i < step && !merges_in_warps(g); i++)
        if (g->recipe->steps[i].kind == MK_EXPRESSION_REDUCTION && mk_state_type(g, i) == mk_state_type(g, step))
            return true;
    return false;
}

int64_t mk_largest_merged_group(mk_generator *g) {
    int64_t bytes = 0,
            group = g->recipe->stages && !g->recipe->reduces_width ? LARGEST_GROUP_OVER_COLUMNS : LARGEST_GROUP;
    for (int i = 0; i < g->recipe->step_count; i++) {
        const mk_type *state = g->recipe->steps[i].kind == MK_EXPRESSION_REDUCTION ? mk_state_type(g, i) : NULL;
        if (state && !shares_exchange(g, i)) bytes += (int64_t)state->size;
    }
    while (group > WARP && exchange_length(g, group) * bytes > EXCHANGE_BYTES) group /= 2;
    return group;
}

static mk_node *exchange_for(mk_generator *g, int step) {
    mk_builder *b = g->b;
    const mk_type *state = mk_state_type(g, step);
    for (size_t i = 0; i < g->shared.count && !merges_in_warps(g); i++)
        if (g->shared.items[i]->children[0]->type->element == state) return g->shared.items[i]->children[0];
    mk_attributes symbol = {
        .type = mk_array_type(b->types, state, (size_t)exchange_length(g, g->grain->largest_group), b->error),
        .text = "exchange",
        .integer = MK_SYMBOL_UNCHECKED,
        .qualifiers.space = MK_SPACE_LOCAL};
    mk_node *exchange = symbol.type ? mk_build(b, MK_SYMBOL, &symbol, NULL, 0) : NULL;
    return mk_append(b, &g->shared, MK_MAKE(b, MK_DECLARE, exchange)) ? exchange : NULL;
}

static void combine_with(mk_generator *g, int step, mk_tally own, mk_tally other, mk_node *distance) {
    mk_builder *b = g->b;
    mk_tally lower = own, upper = own;
    mk_node *is_upper = MK_MAKE(b, MK_NE, MK_MAKE(b, MK_BIT_AND, g->item, distance), mk_weak_integer(b, 0));
    if (g->code[step].total.carries.count) upper = other; /* a sum commutes exactly */
    for (int i = 0; i < own.count && !g->code[step].total.carries.count; i++) {
        lower.parts[i] = MK_MAKE(b, MK_SELECT, is_upper, other.parts[i], own.parts[i]);
        upper.parts[i] = MK_MAKE(b, MK_SELECT, is_upper, own.parts[i], other.parts[i]);
    }
    mk_assign_tally(g, own, mk_combine(g, step, lower, upper));
}

static mk_node *shuffled(mk_generator *g, mk_node *value, mk_node *distance) {
    mk_builder *b = g->b;
    if (!value) return NULL;
    if (mk_is_scalar(value->type))
        return mk_define(g, "theirs", mk_cast(b, MK_MAKE(b, MK_SHUFFLE_XOR, value, distance), value->type));
    mk_nodes parts = {0};
    for (size_t i = 0; i < mk_part_count(value->type); i++)
        mk_append(b, &parts, shuffled(g, mk_extract(b, value, i), distance));
    mk_node *whole = mk_compose(b, value->type, parts.items, parts.count);
    mk_free(parts.items);
    return whole;
}

static void merge_within_warp(mk_generator *g, int step, mk_node *count) {
    mk_node *distance = mk_symbol(g->b, "distance", &mk_int32);
    size_t mark = g->out.count;
    mk_tally own = g->code[step].total.sums, other = own;
    for (int i = 0; i < own.count; i++) other.parts[i] = shuffled(g, own.parts[i], distance);
    combine_with(g, step, own, other, distance);
    mk_put_loop(g, mark, distance, mk_weak_integer(g->b, 1), count, distance, 1);
}

/* Each warp leaves its total, and then each takes up all of its row's, one in a lane. */
static void merge_in_warps(mk_generator *g, int step, mk_node *count) {
    mk_builder *b = g->b;
    mk_node *warp = mk_weak_integer(b, WARP), *exchange = exchange_for(g, step);
    mk_tally own = g->code[step].total.sums;
    merge_within_warp(g, step, MK_MAKE(b, MK_MIN, count, warp));
    size_t mark = g->out.count;
    mk_node *own_warp = mk_exact(b, MK_QUOT, g->item, warp),
            *warps = mk_define(g, "warps", mk_exact(b, MK_QUOT, count, warp));
    mk_node *is_first =
        MK_MAKE(b, MK_EQ, MK_MAKE(b, MK_BIT_AND, g->item, mk_weak_integer(b, WARP - 1)), mk_weak_integer(b, 0));
    mk_put_code(g,
                mk_when(b, is_first,
                        MK_MAKE(b, MK_ASSIGN, MK_MAKE(b, MK_INDEX, exchange, own_warp), mk_pack_tally(g, step, own))));
    mk_put_code(g, mk_leaf(b, MK_BARRIER, 0));
    mk_node *mask = mk_exact(b, MK_SUB, warps, mk_weak_integer(b, 1));
    mk_node *taken = MK_MAKE(b, MK_BIT_OR, MK_MAKE(b, MK_BIT_AND, own_warp, MK_MAKE(b, MK_BIT_NOT, mask)),
                             MK_MAKE(b, MK_BIT_AND, g->item, mask));
    mk_assign_tally(g, own, mk_unpack_tally(g, MK_MAKE(b, MK_INDEX, exchange, taken)));
    merge_within_warp(g, step, warps);
    mk_put_code(g, mk_when(b, MK_MAKE(b, MK_GT, count, warp), mk_take_code(g, mark)));
}

/* Leaves this work-item's totals there, or with a distance combines them with its partner's. */
static void exchange_totals(mk_generator *g, int step, mk_node *exchange, mk_node *distance) {
    mk_builder *b = g->b;
    size_t mark = g->out.count;
    mk_node *at = distance ? MK_MAKE(b, MK_BIT_XOR, g->item, distance) : g->item;
    g->lane = g->recipe->reduces_width ? NULL : mk_symbol(b, "k", &mk_int32);
    if (g->lane)
        at = mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, g->lane, mk_weak_integer(b, g->grain->largest_group)), at);
    mk_node *slot = MK_MAKE(b, MK_INDEX, exchange, at);
    mk_tally own = mk_tally_at(g, g->code[step].total.sums, g->lane);
    if (distance)
        combine_with(g, step, own, mk_unpack_tally(g, slot), distance);
    else
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, slot, mk_pack_tally(g, step, own)));
    if (g->lane) mk_unroll_lanes(g, mark);
    mk_put_code(g, mk_leaf(b, MK_BARRIER, 0));
}

void mk_merge_totals(mk_generator *g, int step) {
    mk_builder *b = g->b;
    mk_node *count = mk_cast(b, mk_exact(b, MK_MUL, g->items_along, g->items_down), &mk_int32);
    if (merges_in_warps(g)) {
        merge_in_warps(g, step, count);
        return;
    }
    mk_node *distance = mk_symbol(b, "distance", &mk_int32), *exchange = exchange_for(g, step);
    size_t mark = g->out.count;
    exchange_totals(g, step, exchange, NULL);
    exchange_totals(g, step, exchange, distance);
    mk_put_loop(g, mark, distance,
                g->recipe->reduces_width ? mk_weak_integer(b, 1) : mk_cast(b, g->items_along, &mk_int32), count,
                distance, 1);
}
