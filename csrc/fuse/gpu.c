/* A GPU's work-items lie along the width, then down the depth, then over rows. Each holds a batch of points, and issues
 * all of the batch's loads before it uses one. Where the views are aligned, neighbours in a batch move as 16-byte
 * vectors; elsewhere they lie a row of work-items apart. Either way a warp's accesses are together, and the arithmetic
 * is shared. */
#include "fuse/generator.h"

enum { WARP = 32, VECTOR_BYTES = 16, BATCH_BYTES = 32, LARGEST_GROUP = 1024, EXCHANGE_BYTES = 16384 };

static bool moves_in_vectors(const mk_plan_step *step) {
    return step->is_full && step->access == MK_ACCESS_UNIT && step->kind != MK_EXPRESSION_POSITION;
}

static void choose_grain(mk_generator *g) {
    enum { MOST_VIEWS_HELD = 8, MOST_UNROLLED = 640 };
    mk_grain *grain = g->grain;
    size_t widest = 1, views = 0, states = 1;
    bool has_vectors = false, are_scalars = true;
    for (int i = 0; i < g->recipe->step_count; i++) {
        const mk_plan_step *step = &g->recipe->steps[i];
        const mk_type *state = step->kind == MK_EXPRESSION_REDUCTION ? mk_state_type(g, i) : NULL;
        if (state) states += state->size;
        if (state && !g->recipe->reduces_width) widest = MK_MAX(widest, state->size / 2);
        if (!mk_step_is_view(step) || !step->is_full || step->access == MK_ACCESS_SAME) continue;
        if (step->kind != MK_EXPRESSION_POSITION) widest = MK_MAX(widest, step->type->size);
        views++;
        has_vectors |= moves_in_vectors(step);
        are_scalars &= !moves_in_vectors(step) || mk_is_scalar(step->type);
    }
    widest = (size_t)mk_power_of_two_above((int64_t)widest);
    size_t bytes = views > MOST_VIEWS_HELD ? VECTOR_BYTES : BATCH_BYTES;
    grain->batch = (int64_t)MK_MAX(1, MK_MIN(bytes / widest, MK_MAX_LANES));
    while (grain->batch > 1 && grain->batch * grain->cost > MOST_UNROLLED) grain->batch /= 2;
    grain->vector =
        has_vectors && are_scalars ? MK_MIN(grain->batch, (int64_t)(VECTOR_BYTES / MK_MIN(widest, VECTOR_BYTES))) : 1;
    for (grain->largest_group = LARGEST_GROUP;
         grain->largest_group > WARP && grain->largest_group * (int64_t)(states - 1) > EXCHANGE_BYTES;)
        grain->largest_group /= 2;
}

static mk_node *power_of_two(mk_generator *g, mk_node *bits) {
    return mk_exact(g->b, MK_SHL, mk_index_constant(g, 1), bits);
}

static mk_node *low_bits(mk_generator *g, mk_node *value, mk_node *bits) {
    return MK_MAKE(g->b, MK_BIT_AND, value, mk_exact(g->b, MK_SUB, power_of_two(g, bits), mk_index_constant(g, 1)));
}

static mk_node *times(mk_generator *g, mk_node *value, int64_t factor) {
    return factor == 1 ? value : mk_exact(g->b, MK_MUL, value, mk_index_constant(g, factor));
}

/* A fold's work-items each take one run of the width or the depth, so that they can be merged in order. */
static bool takes_runs(const mk_generator *g) {
    return g->recipe->is_ordered && g->recipe->reduces_width;
}

static mk_node *items_along(mk_generator *g) {
    return takes_runs(g) ? mk_index_constant(g, 1) : power_of_two(g, mk_measure_of(g, MK_MEASURE_WIDTH_BITS));
}

static void take_run(mk_generator *g, mk_node *item, mk_measure run, mk_node **first, mk_node **end) {
    mk_builder *b = g->b;
    *first = mk_define(g, "run_first", mk_exact(b, MK_ADD, *first, mk_exact(b, MK_MUL, item, mk_measure_of(g, run))));
    *end = mk_define(g, "run_end", MK_MAKE(b, MK_MIN, mk_exact(b, MK_ADD, *first, mk_measure_of(g, run)), *end));
}

/* For the batches that start at `first` along the width. */
static void place_batch(mk_generator *g, mk_node *first) {
    mk_builder *b = g->b;
    mk_node *own = takes_runs(g) ? mk_index_constant(g, 0) : g->along;
    g->is_vector = g->gap = NULL;
    if (g->grain->vector > 1) {
        mk_node *end = mk_exact(b, MK_ADD, first, times(g, items_along(g), g->grain->batch));
        g->is_vector = mk_define(g, "is_vector", MK_MAKE(b, MK_LE, end, mk_measure_of(g, MK_MEASURE_VECTOR_LIMIT)));
        g->gap = mk_define(g, "gap", MK_MAKE(b, MK_SELECT, g->is_vector, mk_index_constant(g, 1), items_along(g)));
        own = MK_MAKE(b, MK_SELECT, g->is_vector, times(g, own, g->grain->vector), own);
    }
    g->start = mk_define(g, "start", mk_exact(b, MK_ADD, first, own));
}

static mk_node *place_of(mk_generator *g, mk_node *lane) {
    mk_builder *b = g->b;
    int64_t vector = g->grain->vector;
    mk_node *within = MK_MAKE(b, MK_BIT_AND, lane, mk_weak_integer(b, vector - 1));
    mk_node *whole = g->gap ? MK_MAKE(b, MK_BIT_AND, lane, mk_weak_integer(b, -vector)) : lane;
    mk_node *at = mk_exact(b, MK_ADD, g->start, mk_exact(b, MK_MUL, whole, items_along(g)));
    return g->gap ? mk_exact(b, MK_ADD, at, mk_exact(b, MK_MUL, within, g->gap)) : at;
}

static size_t open_lanes(mk_generator *g) {
    size_t mark = g->out.count;
    g->lane = mk_symbol(g->b, "k", &mk_int32);
    g->at = mk_define(g, "at", place_of(g, g->lane));
    return mark;
}

static void unroll_lanes(mk_generator *g, size_t mark) {
    mk_builder *b = g->b;
    mk_put_loop(g, mark, g->lane, mk_weak_integer(b, 0), mk_weak_integer(b, g->grain->batch), mk_weak_integer(b, 1),
                MK_UNROLL_FULLY);
}

static void close_lanes(mk_generator *g, size_t mark) {
    mk_put_code(g, mk_when(g->b, MK_MAKE(g->b, MK_LT, g->at, g->width_end), mk_take_code(g, mark + 1)));
    unroll_lanes(g, mark);
}

static void move_vector(mk_generator *g, int step, mk_node *at, int64_t first) {
    mk_builder *b = g->b;
    const struct mk_step_code *code = &g->code[step];
    size_t lanes = (size_t)g->grain->vector;
    const mk_type *type = mk_vector_type(b->types, g->recipe->steps[step].type, lanes, b->error);
    const mk_type *pointer =
        code->cursor ? mk_pointer_type(b->types, type, code->cursor->type->qualifiers, b->error) : NULL;
    if (!pointer) return;
    mk_node *place =
        MK_MAKE(b, MK_INDEX, mk_cast(b, MK_MAKE(b, MK_ADD, code->cursor, at), pointer), mk_weak_integer(b, 0));
    mk_node *elements[MK_MAX_LANES];
    for (size_t i = 0; i < lanes; i++) elements[i] = mk_extract(b, code->loaded, (size_t)first + i);
    if (g->recipe->steps[step].kind == MK_PLAN_STORE) {
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, place, mk_compose(b, type, elements, lanes)));
        return;
    }
    mk_node *vector = mk_define(g, "vector", place);
    for (size_t i = 0; i < lanes; i++) mk_put_code(g, MK_MAKE(b, MK_ASSIGN, elements[i], mk_extract(b, vector, i)));
}

static bool is_moved(const mk_generator *g, int step, int kind, bool in_vectors) {
    const mk_plan_step *own = &g->recipe->steps[step];
    return own->kind == kind && g->code[step].is_needed && own->access != MK_ACCESS_SAME &&
           (g->is_vector && moves_in_vectors(own)) == in_vectors;
}

static mk_node *move_elements(mk_generator *g, int kind, bool in_vectors) {
    mk_builder *b = g->b;
    size_t mark = open_lanes(g);
    for (int i = 0; i < g->recipe->step_count; i++) {
        if (!is_moved(g, i, kind, in_vectors)) continue;
        mk_node *element = mk_view_element(g, i, g->code[i].cursor, g->at),
                *own = MK_MAKE(b, MK_INDEX, g->code[i].loaded, g->lane);
        mk_put_code(g,
                    kind == MK_PLAN_STORE ? MK_MAKE(b, MK_ASSIGN, element, own) : MK_MAKE(b, MK_ASSIGN, own, element));
    }
    if (g->out.count > mark + 1)
        close_lanes(g, mark);
    else
        g->out.count = mark;
    return mk_take_code(g, mark);
}

/* Between memory and the batch, for the views of one kind. */
static void move_batch(mk_generator *g, int kind) {
    mk_builder *b = g->b;
    mk_node *by_element = move_elements(g, kind, true);
    size_t mark = g->out.count;
    for (int64_t first = 0; by_element && by_element->count && first < g->grain->batch; first += g->grain->vector) {
        mk_node *at = first ? mk_exact(b, MK_ADD, g->start, times(g, items_along(g), first)) : g->start;
        size_t inner = g->out.count;
        for (int i = 0; i < g->recipe->step_count; i++)
            if (is_moved(g, i, kind, true)) move_vector(g, i, at, first);
        mk_put_code(g, mk_when(b, MK_MAKE(b, MK_LT, at, g->width_end), mk_take_code(g, inner)));
    }
    if (g->out.count > mark) mk_put_code(g, MK_MAKE(b, MK_IF, g->is_vector, mk_take_code(g, mark), by_element));
    mk_append_children(b, &g->out, move_elements(g, kind, false));
}

/* Arithmetic alone can run on the lanes past the end, which keeps the batch's chains side by side. */
static bool is_harmless(const mk_generator *g, int stage) {
    bool is_harmless = stage == g->recipe->stages && (!stage || g->recipe->reduces_width);
    for (int i = 0; i < g->recipe->step_count; i++) {
        const mk_plan_step *step = &g->recipe->steps[i];
        is_harmless &= !g->code[i].is_needed ||
                       (!step->function && (step->kind != MK_PLAN_STORE || step->access != MK_ACCESS_SAME) &&
                        step->kind != MK_EXPRESSION_POSITION);
    }
    return is_harmless;
}

static void put_batch(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    const mk_recipe *recipe = g->recipe;
    for (int i = 0; i < recipe->step_count; i++) {
        const mk_plan_step *step = &recipe->steps[i];
        struct mk_step_code *code = &g->code[i];
        if (code->is_needed && step->access != MK_ACCESS_SAME &&
            (step->kind == MK_EXPRESSION_ARRAY || step->kind == MK_PLAN_STORE)) {
            code->loaded =
                mk_declare_array(g, step->kind == MK_PLAN_STORE ? "results" : "elements", step->type, g->grain->batch);
            if (code->loaded) g->out.items[g->out.count - 1] = MK_MAKE(b, MK_DECLARE, code->loaded);
        }
        /* A batch is too short for its sum to lose much. */
        if (!mk_reduces_in(step, stage) || !recipe->reduces_width || !code->total.carries.count) continue;
        code->inner = mk_declare_accumulator(g, i, 0, false);
        mk_clear_accumulator(g, i, &code->inner, NULL);
    }
    move_batch(g, MK_EXPRESSION_ARRAY);
    size_t mark = open_lanes(g);
    mk_put_point(g, stage);
    (is_harmless(g, stage) ? unroll_lanes : close_lanes)(g, mark);
    move_batch(g, MK_PLAN_STORE);
    for (int i = 0; i < recipe->step_count; i++)
        if (mk_reduces_in(&recipe->steps[i], stage) && g->code[i].inner.sums.count)
            mk_accumulate(g, i, &g->code[i].total, NULL, g->code[i].inner.sums);
}

static void loop(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    const mk_recipe *recipe = g->recipe;
    mk_node *depth = recipe->stages ? mk_symbol(b, "d", g->index) : NULL, *first = mk_symbol(b, "i", g->index);
    size_t outer = g->out.count;
    mk_enter_depth(g, stage, depth);
    size_t inner = g->out.count;
    if (recipe->reduces_width) place_batch(g, first);
    put_batch(g, stage);
    if (recipe->reduces_width)
        mk_put_loop(g, inner, first, g->width_first, g->width_end, times(g, items_along(g), g->grain->batch), 1);
    if (!depth) return;
    mk_node *step =
        recipe->is_ordered ? mk_index_constant(g, 1) : power_of_two(g, mk_measure_of(g, MK_MEASURE_DEPTH_BITS));
    mk_put_loop(g, outer, depth, g->depth_first, g->depth_end, step, 1);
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

static mk_node *exchange_for(mk_generator *g, const mk_type *state) {
    mk_builder *b = g->b;
    for (size_t i = 0; i < g->shared.count; i++)
        if (g->shared.items[i]->children[0]->type->element == state) return g->shared.items[i]->children[0];
    mk_attributes symbol = {.type = mk_array_type(b->types, state, (size_t)g->grain->largest_group, b->error),
                            .text = "exchange",
                            .integer = MK_SYMBOL_UNCHECKED,
                            .qualifiers.space = MK_SPACE_LOCAL};
    mk_node *exchange = mk_build(b, MK_SYMBOL, &symbol, NULL, 0);
    return mk_append(b, &g->shared, MK_MAKE(b, MK_DECLARE, exchange)) ? exchange : NULL;
}

/* One round of a butterfly: both partners combine the lower one's state with the upper one's, so they agree. */
static void merge_round(mk_generator *g, int step, mk_node *distance, bool is_within_warp) {
    mk_builder *b = g->b;
    size_t mark = g->out.count;
    g->lane = g->recipe->reduces_width ? NULL : mk_symbol(b, "k", &mk_int32);
    mk_tally own = mk_tally_at(g, g->code[step].total.sums, g->lane), other = own, lower = own, upper = own;
    if (is_within_warp) {
        for (int i = 0; i < own.count; i++) other.parts[i] = shuffled(g, own.parts[i], distance);
    } else {
        mk_node *exchange = exchange_for(g, mk_state_type(g, step));
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, MK_MAKE(b, MK_INDEX, exchange, g->item), mk_pack_tally(g, step, own)));
        mk_put_code(g, mk_leaf(b, MK_BARRIER, 0));
        other = mk_unpack_tally(g, MK_MAKE(b, MK_INDEX, exchange, MK_MAKE(b, MK_BIT_XOR, g->item, distance)));
        mk_put_code(g, mk_leaf(b, MK_BARRIER, 0));
    }
    mk_node *is_upper = MK_MAKE(b, MK_NE, MK_MAKE(b, MK_BIT_AND, g->item, distance), mk_weak_integer(b, 0));
    for (int i = 0; i < own.count; i++) {
        lower.parts[i] = MK_MAKE(b, MK_SELECT, is_upper, other.parts[i], own.parts[i]);
        upper.parts[i] = MK_MAKE(b, MK_SELECT, is_upper, own.parts[i], other.parts[i]);
    }
    mk_assign_tally(g, own, mk_combine(g, step, lower, upper));
    if (g->lane) unroll_lanes(g, mark);
}

static void merge(mk_generator *g, int step) {
    mk_builder *b = g->b;
    mk_node *width_bits = mk_measure_of(g, MK_MEASURE_WIDTH_BITS);
    mk_node *end = mk_cast(b, power_of_two(g, mk_exact(b, MK_ADD, width_bits, mk_measure_of(g, MK_MEASURE_DEPTH_BITS))),
                           &mk_int32);
    mk_node *first =
        mk_cast(b, g->recipe->reduces_width ? mk_index_constant(g, 1) : power_of_two(g, width_bits), &mk_int32);
    for (int is_within_warp = g->target->has_warps; is_within_warp >= 0; is_within_warp--) {
        mk_node *distance = mk_symbol(b, "distance", &mk_int32), *warp = mk_weak_integer(b, WARP);
        size_t mark = g->out.count;
        merge_round(g, step, distance, is_within_warp);
        mk_put_loop(g, mark, distance, first, is_within_warp ? MK_MAKE(b, MK_MIN, end, warp) : end, distance, 1);
        first = MK_MAKE(b, MK_MAX, first, warp);
    }
}

static void place_reducers(mk_generator *g, mk_node *above, mk_node *depth_bits) {
    mk_builder *b = g->b;
    mk_node *down = mk_define(g, "down", low_bits(g, above, depth_bits));
    g->rank = !g->recipe->reduces_width
                  ? down
                  : mk_define(g, "rank",
                              low_bits(g, mk_cast(b, g->item, g->index),
                                       mk_exact(b, MK_ADD, mk_measure_of(g, MK_MEASURE_WIDTH_BITS), depth_bits)));
    if (takes_runs(g)) take_run(g, g->along, MK_MEASURE_WIDTH_RUN, &g->width_first, &g->width_end);
    if (g->recipe->is_ordered)
        take_run(g, down, MK_MEASURE_DEPTH_RUN, &g->depth_first, &g->depth_end);
    else
        g->depth_first = mk_exact(b, MK_ADD, g->depth_first, down);
    /* Those past the last row have no points, but they come to the barriers. */
    g->is_active = mk_define(g, "is_active", MK_MAKE(b, MK_LT, g->row, mk_measure_of(g, MK_MEASURE_ROWS)));
    mk_node *zero = mk_index_constant(g, 0);
    mk_put_code(g, mk_when(b, MK_MAKE(b, MK_NOT, g->is_active),
                           MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, g->row, zero),
                                   MK_MAKE(b, MK_ASSIGN, g->depth_end, zero))));
}

static void place_rows(mk_generator *g) {
    mk_builder *b = g->b;
    mk_place_group(g);
    g->leave = mk_leaf(b, MK_RETURN, 0);
    g->item = mk_define(g, "item", mk_leaf(b, MK_LOCAL_ID, 0));
    mk_node *item = mk_cast(b, g->item, g->index), *width_bits = mk_measure_of(g, MK_MEASURE_WIDTH_BITS);
    mk_node *above = mk_exact(b, MK_SAR, item, width_bits),
            *depth_bits = g->recipe->stages ? mk_measure_of(g, MK_MEASURE_DEPTH_BITS) : NULL;
    g->along = mk_define(g, "along", low_bits(g, item, width_bits));
    g->row = mk_define(g, "row",
                       mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, g->row_block, mk_measure_of(g, MK_MEASURE_ROW_SPAN)),
                                depth_bits ? mk_exact(b, MK_SAR, above, depth_bits) : above));
    if (depth_bits)
        place_reducers(g, above, depth_bits);
    else
        mk_put_code(g, mk_when(b, MK_MAKE(b, MK_GE, g->row, mk_measure_of(g, MK_MEASURE_ROWS)), g->leave));
    if (!g->recipe->reduces_width) place_batch(g, g->width_first);
    mk_generate_row(g);
}

const mk_strategy mk_gpu_strategy = {choose_grain, place_rows, open_lanes, close_lanes, loop, merge};
