/* A GPU's work-items lie along the width, then down the depth, then over rows. Each holds a batch of points, and issues
 * all of the batch's loads before it uses one. Where the views are aligned, neighbours in a batch move as 16-byte
 * vectors; elsewhere they lie a row of work-items apart. Either way a warp's accesses are together, and the arithmetic
 * is shared. */
#include "fuse/generator.h"
#include "pass/group_size.h"
#include "pass/lower.h"

enum {
    VECTOR_BYTES = 16,
    BATCH_BYTES = 32,
    COLUMN_BYTES = 16,
    PLAIN_BYTES = 16,
    LINE_BYTES = 128,
    MOST_UNROLLED = 640
};

static bool moves_in_vectors(const mk_plan_step *step) {
    return step->is_full && step->access == MK_ACCESS_UNIT && step->kind != MK_EXPRESSION_POSITION;
}

/* One vector for each work-item keeps the memory busy, unless several loads hit the same lines or a batch has a cost of
 * its own. */
static size_t batch_bytes(const mk_generator *g, size_t views) {
    enum { MOST_VIEWS_HELD = 8 };
    if (views > MOST_VIEWS_HELD) return VECTOR_BYTES;
    if (g->recipe->stages) return g->recipe->reduces_width ? BATCH_BYTES : COLUMN_BYTES;
    return views > 3 ? BATCH_BYTES : PLAIN_BYTES;
}

static void choose_grain(mk_generator *g) {
    mk_grain *grain = g->grain;
    size_t widest = 1, views = 0;
    bool has_vectors = false, are_scalars = true, loads = false;
    for (int i = 0; i < g->recipe->step_count; i++) {
        const mk_plan_step *step = &g->recipe->steps[i];
        const mk_type *state = step->kind == MK_EXPRESSION_REDUCTION ? mk_state_type(g, i) : NULL;
        if (state && !g->recipe->reduces_width) widest = MK_MAX(widest, state->size / 2);
        if (!mk_step_is_view(step) || !step->is_full || step->access == MK_ACCESS_SAME) continue;
        if (step->kind != MK_EXPRESSION_POSITION) widest = MK_MAX(widest, step->type->size);
        views++;
        loads |= step->kind != MK_EXPRESSION_POSITION && step->kind != MK_PLAN_STORE;
        has_vectors |= moves_in_vectors(step);
        are_scalars &= !moves_in_vectors(step) || mk_is_scalar(step->type);
    }
    widest = (size_t)mk_power_of_two_above((int64_t)widest);
    grain->batch = (int64_t)MK_MAX(1, MK_MIN(batch_bytes(g, views) / widest, MK_MAX_LANES));
    /* With no load to wait for, as in random numbers, a work-item's set-up is a large part of the time. */
    int64_t most_unrolled = loads ? MOST_UNROLLED : 4 * MOST_UNROLLED;
    while (grain->batch > 1 && grain->batch * grain->cost > most_unrolled) grain->batch /= 2;
    grain->vector =
        has_vectors && are_scalars ? MK_MIN(grain->batch, (int64_t)(VECTOR_BYTES / MK_MIN(widest, VECTOR_BYTES))) : 1;
    grain->largest_group = mk_largest_merged_group(g);
}

static mk_node *power_of_two(mk_generator *g, mk_node *bits) {
    return mk_exact(g->b, MK_SHL, mk_index_constant(g, 1), bits);
}

static mk_node *times(mk_generator *g, mk_node *value, int64_t factor) {
    return factor == 1 ? value : mk_exact(g->b, MK_MUL, value, mk_index_constant(g, factor));
}

/* The place among `count` work-items, which is a power of two. */
static mk_node *place_among(mk_generator *g, mk_node *value, mk_node *count) {
    return MK_MAKE(g->b, MK_BIT_AND, value, mk_exact(g->b, MK_SUB, count, mk_index_constant(g, 1)));
}

/* A fold's work-items each take one run of the width or the depth, so that they can be merged in order. */
static bool takes_runs(const mk_generator *g) {
    return g->recipe->is_ordered && g->recipe->reduces_width;
}

/* The work-items whose points interleave. */
static mk_node *items_along(mk_generator *g) {
    return takes_runs(g) ? mk_index_constant(g, 1) : g->items_along;
}

static void take_run(mk_generator *g, mk_node *item, mk_measure run, mk_node **first, mk_node **end) {
    mk_builder *b = g->b;
    *first = mk_define(g, "run_first", mk_exact(b, MK_ADD, *first, mk_exact(b, MK_MUL, item, mk_measure_of(g, run))));
    *end = mk_define(g, "run_end", MK_MAKE(b, MK_MIN, mk_exact(b, MK_ADD, *first, mk_measure_of(g, run)), *end));
}

/* Places along the width are unsigned: see mk_view_element and align_stores. */
static mk_node *as_place(mk_generator *g, mk_node *value) {
    return mk_cast(g->b, value, mk_integer_type(g->index->size, false));
}

static mk_node *is_before_end(mk_generator *g, mk_node *place) {
    return MK_MAKE(g->b, MK_LT, place, as_place(g, g->width_end));
}

/* For the batches that start at `first` along the width. */
static void place_batch(mk_generator *g, mk_node *first) {
    mk_builder *b = g->b;
    mk_node *own = takes_runs(g) ? mk_index_constant(g, 0) : g->along;
    g->batch_end = mk_exact(b, MK_ADD, first, times(g, items_along(g), g->grain->batch));
    g->is_vector = NULL;
    if (g->grain->vector > 1) {
        g->is_vector =
            mk_define(g, "is_vector", MK_MAKE(b, MK_LE, g->batch_end, mk_measure_of(g, MK_MEASURE_VECTOR_LIMIT)));
        own = MK_MAKE(b, MK_SELECT, g->is_vector, times(g, own, g->grain->vector), own);
    }
    g->own_point = g->start = mk_define(g, "start", as_place(g, mk_exact(b, MK_ADD, first, own)));
    if (g->recipe->stages || g->grain->vector == 1) return;
    /* The start may be skewed to before the row's. */
    g->own_point = mk_define(g, "own_point",
                             MK_MAKE(b, MK_SELECT, is_before_end(g, g->start), g->start,
                                     MK_MAKE(b, MK_ADD, g->start, as_place(g, items_along(g)))));
}

static mk_node *place_of(mk_generator *g, mk_node *lane, bool may_be_vector) {
    mk_builder *b = g->b;
    int64_t vector = g->grain->vector;
    mk_node *distance = mk_exact(b, MK_MUL, lane, items_along(g));
    if (may_be_vector && g->is_vector) {
        mk_node *gap = MK_MAKE(b, MK_SELECT, g->is_vector, mk_index_constant(g, 1), items_along(g));
        distance = mk_exact(
            b, MK_ADD, mk_exact(b, MK_MUL, MK_MAKE(b, MK_BIT_AND, lane, mk_weak_integer(b, -vector)), items_along(g)),
            mk_exact(b, MK_MUL, MK_MAKE(b, MK_BIT_AND, lane, mk_weak_integer(b, vector - 1)), gap));
    }
    return MK_MAKE(b, MK_ADD, g->start, as_place(g, distance));
}

static size_t open_lanes(mk_generator *g, bool may_repeat) {
    mk_builder *b = g->b;
    g->lane = mk_symbol(b, "k", &mk_int32);
    g->at = place_of(g, g->lane, true);
    g->is_present = may_repeat ? NULL : is_before_end(g, g->at);
    if (may_repeat)
        g->at = MK_MAKE(b, MK_MIN, g->at, as_place(g, mk_exact(b, MK_SUB, g->width_end, mk_index_constant(g, 1))));
    return g->out.count;
}

static void close_lanes(mk_generator *g, size_t mark) {
    if (g->is_present) mk_put_code(g, mk_when(g->b, g->is_present, mk_take_code(g, mark)));
    mk_unroll_lanes(g, mark);
}

static void move_vector(mk_generator *g, int step, mk_node *at, int64_t first) {
    mk_builder *b = g->b;
    const struct mk_step_code *code = &g->code[step];
    size_t lanes = (size_t)g->grain->vector;
    const mk_type *type = mk_vector_type(b->types, g->recipe->steps[step].type, lanes, b->error);
    mk_node *address = MK_MAKE(b, MK_ADDRESS, mk_view_element(g, step, code->cursor, at));
    const mk_type *pointer = address ? mk_pointer_type(b->types, type, address->type->qualifiers, b->error) : NULL;
    if (!pointer) return;
    mk_node *place = MK_MAKE(b, MK_INDEX, mk_cast(b, address, pointer), mk_weak_integer(b, 0)), *elements[MK_MAX_LANES];
    for (size_t i = 0; i < lanes; i++) elements[i] = mk_extract(b, code->loaded, (size_t)first + i);
    if (g->recipe->steps[step].kind == MK_PLAN_STORE) {
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, place, mk_compose(b, type, elements, lanes)));
        return;
    }
    mk_node *vector = mk_define(g, "vector", place);
    for (size_t i = 0; i < lanes; i++) mk_put_code(g, MK_MAKE(b, MK_ASSIGN, elements[i], mk_extract(b, vector, i)));
}

static bool is_batched(const mk_generator *g, int step) {
    const mk_plan_step *own = &g->recipe->steps[step];
    return g->code[step].is_needed && own->access != MK_ACCESS_SAME &&
           (own->kind == MK_EXPRESSION_ARRAY || own->kind == MK_PLAN_STORE);
}

static bool is_moved(const mk_generator *g, int step, int kind, bool has_vectors) {
    const mk_plan_step *own = &g->recipe->steps[step];
    return own->kind == kind && is_batched(g, step) && (g->is_vector && moves_in_vectors(own)) == has_vectors;
}

/* A load past the end reads a point of the work-item's own instead, which spares it a branch. */
static mk_node *or_own_point(mk_generator *g, mk_node *place) {
    return mk_define(g, "at", MK_MAKE(g->b, MK_SELECT, is_before_end(g, place), place, g->own_point));
}

/* Of the views that have a vector form, when they cannot use it; or of the others. */
static mk_node *move_elements(mk_generator *g, int kind, bool has_vectors) {
    mk_builder *b = g->b;
    /* A running place, since the multiples of its step would each keep a register through the loop over batches. */
    size_t start = g->out.count;
    mk_node *running = has_vectors ? mk_define(g, "place", g->start) : NULL;
    size_t mark = open_lanes(g, false);
    mk_node *at = running ? running : g->at;
    g->is_present = kind == MK_PLAN_STORE ? is_before_end(g, at) : NULL;
    if (kind != MK_PLAN_STORE) at = or_own_point(g, at);
    size_t first = g->out.count;
    for (int i = 0; i < g->recipe->step_count; i++) {
        if (!is_moved(g, i, kind, has_vectors)) continue;
        mk_node *element = mk_view_element(g, i, g->code[i].cursor, at),
                *own = MK_MAKE(b, MK_INDEX, g->code[i].loaded, g->lane);
        mk_put_code(g,
                    kind == MK_PLAN_STORE ? MK_MAKE(b, MK_ASSIGN, element, own) : MK_MAKE(b, MK_ASSIGN, own, element));
    }
    if (g->out.count == first) return mk_take_code(g, g->out.count = start);
    if (g->is_present) mk_put_code(g, mk_when(b, g->is_present, mk_take_code(g, mark)));
    if (running)
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, running, MK_MAKE(b, MK_ADD, running, as_place(g, items_along(g)))));
    mk_unroll_lanes(g, mark);
    return mk_take_code(g, start);
}

/* Between memory and the batch, for the views of one kind. */
static void move_batch(mk_generator *g, int kind) {
    mk_builder *b = g->b;
    mk_node *by_element = move_elements(g, kind, true);
    size_t mark = g->out.count;
    for (int64_t first = 0; by_element && by_element->count && first < g->grain->batch; first += g->grain->vector) {
        size_t inner = g->out.count;
        mk_node *at = first ? place_of(g, mk_weak_integer(b, first), false) : g->start;
        if (first && kind != MK_PLAN_STORE) at = or_own_point(g, at);
        for (int i = 0; i < g->recipe->step_count; i++)
            if (is_moved(g, i, kind, true)) move_vector(g, i, at, first);
        if (first && kind == MK_PLAN_STORE) mk_put_code(g, mk_when(b, is_before_end(g, at), mk_take_code(g, inner)));
    }
    if (g->out.count > mark) mk_put_code(g, MK_MAKE(b, MK_IF, g->is_vector, mk_take_code(g, mark), by_element));
    mk_append_children(b, &g->out, move_elements(g, kind, false));
}

/* Whether it ends, and does no harm, whatever its arguments are. */
static bool is_total(const mk_node *function) {
    return !(function->traits & (MK_MAY_FAULT | MK_HAS_OUTER_EFFECT)) && mk_item_cost(function) < MK_UNKNOWN_COST;
}

/* Arithmetic alone can run on the lanes past the end, which keeps the batch's chains side by side, with no branches. */
static bool is_harmless(const mk_generator *g) {
    bool is_harmless = true;
    for (int i = 0; i < g->recipe->step_count; i++) {
        const mk_plan_step *step = &g->recipe->steps[i];
        bool is_arithmetic = !step->function || (!g->recipe->stages && is_total(step->function));
        is_harmless &= !g->code[i].is_needed || (is_arithmetic && (step->kind != MK_PLAN_STORE || is_batched(g, i)));
    }
    return is_harmless;
}

/* The lanes past the end have added junk to a row's terms. Only a row's last batch has any. */
static void blank_absent_terms(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    size_t mark = open_lanes(g, false);
    for (int i = 0; i < g->recipe->step_count; i++)
        if (mk_reduces_in(&g->recipe->steps[i], stage))
            mk_assign_tally(g, mk_tally_at(g, g->code[i].terms, g->lane), mk_identity(g, i));
    g->is_present = MK_MAKE(b, MK_NOT, g->is_present);
    close_lanes(g, mark);
    mk_put_code(g, mk_when(b, MK_MAKE(b, MK_GT, g->batch_end, g->width_end), mk_take_code(g, mark)));
}

static bool divides_by_row(const mk_generator *g, int index) {
    const mk_plan_step *step = &g->recipe->steps[index];
    return g->code[index].is_needed && step->kind == MK_EXPRESSION_OPERATION && step->op == MK_DIV && step->is_full &&
           step->type == &mk_float32 && !g->recipe->steps[step->operands[1]].is_full && !step->function;
}

static mk_node *lies_within(mk_builder *b, mk_node *value, double bound) {
    mk_node *size = MK_MAKE(b, MK_ABS, value);
    return MK_MAKE(b, MK_BIT_AND, mk_cast(b, MK_MAKE(b, MK_GE, size, mk_weak_real(b, 1 / bound)), &mk_int32),
                   mk_cast(b, MK_MAKE(b, MK_LE, size, mk_weak_real(b, bound)), &mk_int32));
}

/* NVIDIA's division branches for each element. With the divisor's rounded reciprocal, a product and one correction give
 * the same rounded quotient unless something leaves the range (Brisebarre, Muller and Raina, 2004), so one test serves
 * the batch. */
static void divide_batch(mk_generator *g, int index) {
    mk_builder *b = g->b;
    const uint16_t *operands = g->recipe->steps[index].operands;
    mk_node *by = mk_define(g, "divisor", mk_cast(b, mk_step_value(g, operands[1]), &mk_float32));
    mk_node *inverse = mk_define(g, "inverse", MK_MAKE(b, MK_DIV, mk_weak_real(b, 1), by));
    mk_node *is_moderate = mk_define(g, "is_moderate", lies_within(b, by, 0x1p30));
    mk_node *quotients = mk_declare_array(g, "quotients", &mk_float32, g->grain->batch), *forms[2];
    size_t mark = open_lanes(g, false);
    mk_node *own = MK_MAKE(b, MK_INDEX, quotients, g->lane);
    mk_put_code(g, MK_MAKE(b, MK_ASSIGN, own, mk_cast(b, mk_step_value(g, operands[0]), &mk_float32)));
    mk_put_code(g,
                MK_MAKE(b, MK_ASSIGN, is_moderate, MK_MAKE(b, MK_BIT_AND, is_moderate, lies_within(b, own, 0x1p90))));
    mk_unroll_lanes(g, mark);
    mk_forget_values(g);
    for (int is_plain = 0; is_plain < 2; is_plain++) {
        mark = open_lanes(g, false);
        own = MK_MAKE(b, MK_INDEX, quotients, g->lane);
        mk_node *value =
            is_plain ? MK_MAKE(b, MK_DIV, own, by) : mk_define(g, "near", MK_MAKE(b, MK_MUL, own, inverse));
        if (!is_plain)
            value = MK_MAKE(b, MK_FMA, MK_MAKE(b, MK_FMA, MK_MAKE(b, MK_NEG, value), by, own), inverse, value);
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, own, value));
        mk_unroll_lanes(g, mark);
        forms[is_plain] = mk_take_code(g, mark);
    }
    mk_put_code(g, MK_MAKE(b, MK_IF, mk_cast(b, is_moderate, &mk_bool), forms[0], forms[1]));
    g->code[index].loaded = quotients;
}

static void put_batch(mk_generator *g, int stage) {
    const mk_recipe *recipe = g->recipe;
    size_t start = g->out.count;
    bool is_unguarded = is_harmless(g), has_terms = is_unguarded && recipe->reduces_width && stage < recipe->stages;
    for (int i = 0; i < recipe->step_count; i++) {
        const mk_plan_step *step = &recipe->steps[i];
        if (is_batched(g, i))
            g->code[i].loaded =
                mk_declare_array(g, step->kind == MK_PLAN_STORE ? "results" : "elements", step->type, g->grain->batch);
        if (has_terms && mk_reduces_in(step, stage))
            g->code[i].terms = mk_declare_tally(g, i, "terms", g->grain->batch);
    }
    move_batch(g, MK_EXPRESSION_ARRAY);
    for (int i = 0; i < recipe->step_count && is_unguarded && recipe->reduces_width && g->target->has_warps; i++)
        if (divides_by_row(g, i)) divide_batch(g, i);
    size_t mark = open_lanes(g, false);
    mk_put_point(g, stage);
    (is_unguarded ? mk_unroll_lanes : close_lanes)(g, mark);
    move_batch(g, MK_PLAN_STORE);
    if (has_terms) blank_absent_terms(g, stage);
    for (int i = 0; i < recipe->step_count && has_terms; i++)
        if (mk_reduces_in(&recipe->steps[i], stage))
            mk_accumulate(g, i, &g->code[i].total, NULL, mk_combine_lanes(g, i, g->code[i].terms, g->grain->batch));
    mk_put_code(g, mk_when(g->b, is_before_end(g, g->own_point), mk_take_code(g, start)));
}

/* A chain's group leaves the memory idle after its first stage, so it asks for a line for each work-item at once. */
static void prefetch_row(mk_generator *g) {
    mk_builder *b = g->b;
    for (int i = 0; i < g->recipe->step_count; i++) {
        const mk_plan_step *step = &g->recipe->steps[i];
        if (step->kind != MK_EXPRESSION_ARRAY || !is_batched(g, i) || !moves_in_vectors(step) ||
            step->type->size > VECTOR_BYTES)
            continue;
        mk_node *at = mk_exact(b, MK_ADD, g->width_first, times(g, g->along, (int64_t)(LINE_BYTES / step->type->size)));
        mk_node *line = mk_address_of(g, mk_view_element(g, i, g->code[i].cursor, at));
        mk_put_code(g, mk_when(b, MK_MAKE(b, MK_LT, at, g->width_end), MK_MAKE(b, MK_PREFETCH, line)));
    }
}

static void loop(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    const mk_recipe *recipe = g->recipe;
    mk_node *depth = recipe->stages ? mk_symbol(b, "d", g->index) : NULL, *first = mk_symbol(b, "i", g->index);
    size_t outer = g->out.count;
    mk_enter_depth(g, stage, depth);
    if (!stage && recipe->last_loop && recipe->reduces_width && !recipe->is_ordered && g->target->has_warps)
        prefetch_row(g);
    size_t inner = g->out.count;
    if (recipe->reduces_width) place_batch(g, first);
    put_batch(g, stage);
    if (recipe->reduces_width)
        mk_put_loop(g, inner, first, g->width_first, g->width_end, times(g, items_along(g), g->grain->batch), 1);
    if (depth)
        mk_put_loop(g, outer, depth, g->depth_first, g->depth_end,
                    recipe->is_ordered ? mk_index_constant(g, 1) : g->items_down, 1);
}

static void place_reducers(mk_generator *g, mk_node *above, mk_node *depth_bits) {
    mk_builder *b = g->b;
    g->items_down = mk_define(g, "items_down", power_of_two(g, depth_bits));
    mk_node *down = mk_define(g, "down", place_among(g, above, g->items_down));
    g->rank = !g->recipe->reduces_width ? down
                                        : mk_define(g, "rank",
                                                    place_among(g, mk_cast(b, g->item, g->index),
                                                                mk_exact(b, MK_MUL, g->items_along, g->items_down)));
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

/* A store that covers part of a sector costs more than a whole one, so the batches start where the output's sectors do.
 * The places before the row's start are then huge, and so lie past its end. */
static void align_stores(mk_generator *g) {
    mk_builder *b = g->b;
    int output = g->recipe->step_count - 1;
    const mk_plan_step *step = &g->recipe->steps[output];
    if (step->access != MK_ACCESS_UNIT || g->grain->vector == 1) return;
    mk_node *address = mk_address_of(g, mk_view_element(g, output, mk_view_at_row(g, output, g->row), NULL));
    mk_node *skew =
        mk_cast(b, mk_exact(b, MK_SHR, address, mk_weak_integer(b, __builtin_ctzll(step->type->size))), g->index);
    g->width_first = mk_define(
        g, "skewed_first",
        mk_exact(b, MK_SUB, g->width_first, MK_MAKE(b, MK_BIT_AND, skew, mk_measure_of(g, MK_MEASURE_SKEW_MASK))));
    g->width_end = mk_measure_of(g, MK_MEASURE_WIDTH);
}

static void place_rows(mk_generator *g) {
    mk_builder *b = g->b;
    mk_place_group(g);
    g->leave = mk_leaf(b, MK_RETURN, 0);
    g->item = mk_define(g, "item", mk_leaf(b, MK_LOCAL_ID, 0));
    mk_node *item = mk_cast(b, g->item, g->index), *width_bits = mk_measure_of(g, MK_MEASURE_WIDTH_BITS);
    mk_node *above = mk_exact(b, MK_SAR, item, width_bits),
            *depth_bits = g->recipe->stages ? mk_measure_of(g, MK_MEASURE_DEPTH_BITS) : NULL;
    g->items_along = mk_define(g, "items_along", power_of_two(g, width_bits));
    g->along = mk_define(g, "along", place_among(g, item, g->items_along));
    g->row = mk_define(g, "row",
                       mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, g->row_block, mk_measure_of(g, MK_MEASURE_ROW_SPAN)),
                                depth_bits ? mk_exact(b, MK_SAR, above, depth_bits) : above));
    if (depth_bits)
        place_reducers(g, above, depth_bits);
    else
        mk_put_code(g, mk_when(b, MK_MAKE(b, MK_GE, g->row, mk_measure_of(g, MK_MEASURE_ROWS)), g->leave));
    if (!depth_bits) align_stores(g);
    if (!g->recipe->reduces_width) place_batch(g, g->width_first);
    mk_generate_row(g);
}

const mk_strategy mk_gpu_strategy = {choose_grain, place_rows, open_lanes, close_lanes, loop, mk_merge_totals};
