/* A CPU's work-item takes a block of rows, and runs along the width in loops whose iterations are independent, which
 * become vector code. A reduction keeps a total for each lane of a batch, and a transposed operand is first copied into
 * a tile. */
#include "fuse/generator.h"
#include "fuse/reduction.h"

enum {
    ROW_BATCH = 64,       /* enough totals to keep the adders busy */
    ROW_BYTES = 256,      /* or more, if they are narrow */
    COLUMN_BYTES = 16384, /* of totals: half of the nearest cache */
    TILE_ROW_BYTES = 512,
    TILE_ROWS = 64,
    TILE_BYTES = 1 << 17,
    BYTES_AHEAD = 4096,
    LINES_AHEAD = 8, /* of a transposed operand */
    LINE_BYTES = 64,
    LONGEST_LOOP = 1 << 20, /* its counter has 32 bits */
};

static bool is_tiled(const mk_plan_step *step) {
    return step->kind == MK_EXPRESSION_ARRAY && step->access == MK_ACCESS_ACROSS;
}

static void choose_grain(mk_generator *g) {
    const mk_recipe *recipe = g->recipe;
    mk_grain *grain = g->grain;
    int64_t bytes = 0, widest = 1;
    for (int i = 0; i < recipe->step_count; i++) {
        const mk_plan_step *step = &recipe->steps[i];
        const mk_type *type = step->kind == MK_EXPRESSION_REDUCTION  ? mk_state_type(g, i)
                              : is_tiled(step) || g->code[i].is_held ? step->type
                                                                     : NULL;
        if (!type) continue;
        bytes += (int64_t)type->size;
        widest = MK_MAX(widest, (int64_t)type->size);
    }
    grain->batch = LONGEST_LOOP;
    grain->vector = grain->largest_group = 1;
    if (recipe->reduces_width) {
        grain->batch = recipe->is_ordered ? 1 : MK_MAX(ROW_BATCH, ROW_BYTES / widest);
    } else if (recipe->stages) {
        grain->batch = mk_power_of_two_above(COLUMN_BYTES / (2 * MK_MAX(bytes, 1)) + 1);
    } else if (grain->has_across) {
        grain->batch = MK_MAX(1, TILE_ROW_BYTES / widest);
        grain->vector = MK_MAX(1, MK_MIN(TILE_ROWS, TILE_BYTES / (grain->batch * MK_MAX(bytes, 1))));
    }
}

/* The lanes from `first` on, and `most` of them at most. */
static void place_batch(mk_generator *g, mk_node *first, int64_t most) {
    mk_builder *b = g->b;
    mk_node *count = MK_MAKE(b, MK_MIN, mk_exact(b, MK_SUB, g->width_end, first), mk_index_constant(g, most));
    g->start = first;
    g->count = mk_define(g, "count", mk_cast(b, count, &mk_int32));
}

static size_t open_lanes(mk_generator *g, bool may_repeat) {
    (void)may_repeat;
    g->lane = mk_symbol(g->b, "k", &mk_int32);
    g->at = mk_exact(g->b, MK_ADD, g->start, g->lane);
    return g->out.count;
}

int64_t mk_independent_flags(const mk_generator *g) {
    for (const mk_plan_step *step = g->recipe->steps; step < g->recipe->steps + g->recipe->step_count; step++)
        if (step->type && step->type->kind == MK_TYPE_COMPLEX) return MK_LOOP_INDEPENDENT | MK_LOOP_IN_PARTS;
    return MK_LOOP_INDEPENDENT;
}

static void put_independent_loop(mk_generator *g, size_t mark, mk_node *counter, mk_node *count) {
    int64_t flags = mk_independent_flags(g);
    for (int i = 0; i < g->recipe->step_count && g->recipe->reduces_width && counter == g->lane; i++) {
        const mk_plan_step *step = &g->recipe->steps[i];
        if (g->code[i].is_needed && step->kind == MK_EXPRESSION_REDUCTION && step->op >= MK_REDUCTION_ARGMIN)
            flags |= MK_LOOP_IN_LANES;
    }
    mk_put_loop(g, mark, counter, mk_weak_integer(g->b, 0), count, mk_weak_integer(g->b, 1), flags);
}

static void close_lanes(mk_generator *g, size_t mark) {
    put_independent_loop(g, mark, g->lane, g->count);
}

/* The bytes between two of a view's elements along a dimension. */
static mk_node *bytes_along(mk_generator *g, int step, int dimension, int64_t count) {
    return MK_MAKE(g->b, MK_MUL, mk_cast(g->b, mk_stride_of(g, step, dimension), &mk_uint64),
                   mk_weak_integer(g->b, count * (int64_t)g->recipe->steps[step].type->size));
}

static void prefetch(mk_generator *g, mk_node *element, mk_node *distance, int64_t count) {
    mk_builder *b = g->b;
    if (!element || element->type->size > LINE_BYTES / 4) return;
    mk_node *first = mk_define(g, "ahead", MK_MAKE(b, MK_ADD, mk_address_of(g, element), distance));
    for (int64_t offset = 0; offset < count * (int64_t)element->type->size; offset += LINE_BYTES)
        mk_put_code(g, MK_MAKE(b, MK_PREFETCH, MK_MAKE(b, MK_ADD, first, mk_weak_integer(b, offset))));
}

/* The hardware reads too little ahead of a lone stream. A chain's second stage finds its row in the cache, so it asks
 * for the next. */
void mk_prefetch_batch(mk_generator *g, int stage, mk_node *first) {
    for (int i = 0; i < g->recipe->step_count && stage <= g->recipe->reduces_width; i++) {
        const mk_plan_step *step = &g->recipe->steps[i];
        if (!g->code[i].is_needed || step->kind != MK_EXPRESSION_ARRAY || step->access != MK_ACCESS_UNIT) continue;
        prefetch(g, mk_view_element(g, i, g->code[i].cursor, first),
                 stage ? bytes_along(g, i, 1, 1) : mk_weak_integer(g->b, BYTES_AHEAD),
                 g->recipe->reduces_width ? g->grain->batch : ROW_BATCH);
    }
}

/* A batch of columns is long, so it goes in pieces with prefetches between. */
static void reduce_columns(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    mk_node *piece = mk_symbol(b, "piece", &mk_int32), *counter = mk_symbol(b, "k", &mk_int32),
            *most = mk_weak_integer(b, ROW_BATCH);
    size_t outer = g->out.count;
    mk_prefetch_batch(g, stage, mk_exact(b, MK_ADD, g->start, piece));
    mk_node *count = mk_define(g, "count", MK_MAKE(b, MK_MIN, mk_exact(b, MK_SUB, g->count, piece), most));
    size_t inner = g->out.count;
    g->lane = mk_exact(b, MK_ADD, piece, counter);
    g->at = mk_exact(b, MK_ADD, g->start, g->lane);
    mk_put_point(g, stage);
    put_independent_loop(g, inner, counter, count);
    mk_put_loop(g, outer, piece, mk_weak_integer(b, 0), g->count, most, 0);
}

/* Halves the lanes in use until one holds the total. */
static void fold_lanes(mk_generator *g, int stage, mk_node *used) {
    mk_builder *b = g->b;
    mk_node *one = mk_weak_integer(b, 1), *nothing = mk_leaf(b, MK_BLOCK, 0), *lane = mk_symbol(b, "k", &mk_int32);
    size_t round = g->out.count;
    mk_node *pairs = mk_define(g, "pairs", mk_exact(b, MK_SAR, used, one));
    mk_put_code(g, MK_MAKE(b, MK_ASSIGN, used, mk_exact(b, MK_SUB, used, pairs)));
    size_t mark = g->out.count;
    for (int i = 0; i < g->recipe->step_count; i++) {
        if (!mk_reduces_in(&g->recipe->steps[i], stage)) continue;
        mk_tally own = mk_tally_at(g, g->code[i].inner.sums, lane);
        mk_assign_tally(g, own,
                        mk_combine(g, i, own, mk_tally_at(g, g->code[i].inner.sums, mk_exact(b, MK_ADD, used, lane))));
    }
    put_independent_loop(g, mark, lane, pairs);
    mk_put_code(g, MK_MAKE_WITH(b, MK_FOR, MK_LOOP_COUNTED, nothing, MK_MAKE(b, MK_GT, used, one), nothing,
                                mk_take_code(g, round)));
    for (int i = 0; i < g->recipe->step_count; i++)
        if (mk_reduces_in(&g->recipe->steps[i], stage))
            mk_assign_tally(g, g->code[i].total.sums, mk_tally_at(g, g->code[i].inner.sums, mk_weak_integer(b, 0)));
}

/* Returns the variable that counts the lanes in use, of which there is always one. */
static mk_node *start_lanes(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    for (int i = 0; i < g->recipe->step_count; i++)
        if (mk_reduces_in(&g->recipe->steps[i], stage))
            g->code[i].inner = mk_declare_accumulator(g, i, g->grain->batch);
    place_batch(g, g->width_first, g->grain->batch);
    mk_node *used = mk_define(g, "used", MK_MAKE(b, MK_MAX, g->count, mk_weak_integer(b, 1)));
    size_t mark = open_lanes(g, false);
    for (int i = 0; i < g->recipe->step_count; i++)
        if (mk_reduces_in(&g->recipe->steps[i], stage)) mk_clear_accumulator(g, i, &g->code[i].inner, g->lane);
    put_independent_loop(g, mark, g->lane, used);
    return used;
}

static void loop(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    const mk_recipe *recipe = g->recipe;
    bool reduces = stage < recipe->stages, has_lanes = reduces && recipe->reduces_width && !recipe->is_ordered;
    bool walks_width = recipe->reduces_width || (!recipe->stages && !g->grain->has_across);
    mk_node *used = has_lanes ? start_lanes(g, stage) : NULL;
    mk_node *depth = recipe->stages ? mk_symbol(b, "d", g->index) : NULL, *first = mk_symbol(b, "i", g->index);
    size_t outer = g->out.count;
    mk_enter_depth(g, stage, depth);
    for (int i = 0; i < recipe->step_count; i++)
        if (is_tiled(&recipe->steps[i])) g->code[i].loaded = MK_MAKE(b, MK_INDEX, g->code[i].tile, g->tile_row);
    mk_skim skim = has_lanes ? mk_skim_line(g, stage) : (mk_skim){.first = g->width_first};
    size_t inner = g->out.count;
    int64_t most = reduces ? g->grain->batch : LONGEST_LOOP;
    if (reduces && recipe->reduces_width && recipe->is_ordered) {
        g->at = first;
        mk_put_point(g, stage);
    } else if (reduces && !recipe->reduces_width) {
        reduce_columns(g, stage);
    } else {
        if (walks_width) place_batch(g, first, most);
        if (reduces) mk_prefetch_batch(g, stage, first);
        size_t mark = open_lanes(g, false);
        mk_put_point(g, stage);
        close_lanes(g, mark);
    }
    mk_node *stride = mk_index_constant(g, most);
    if (skim.pause)
        stride = MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_EQ, mk_exact(b, MK_ADD, first, stride), skim.pause),
                         mk_exact(b, MK_SUB, skim.resumption, first), stride);
    if (walks_width) mk_put_loop(g, inner, first, skim.first, g->width_end, stride, 0);
    if (depth) mk_put_loop(g, outer, depth, g->depth_first, g->depth_end, mk_index_constant(g, 1), 0);
    if (has_lanes) fold_lanes(g, stage, used);
}

/* Reads each transposed operand along its own lines. The tile's rows are padded, so they fall in different cache sets.
 */
static void fill_tiles(mk_generator *g, mk_node *first_row, mk_node *end_row) {
    mk_builder *b = g->b;
    mk_node *zero = mk_index_constant(g, 0), *one = mk_index_constant(g, 1);
    mk_node *rows = mk_define(g, "tile_rows", mk_exact(b, MK_SUB, end_row, first_row));
    for (int i = 0; i < g->recipe->step_count; i++) {
        const mk_type *type = g->recipe->steps[i].type;
        if (!is_tiled(&g->recipe->steps[i])) continue;
        if (type == &mk_bool) type = &mk_uint8;
        size_t length = (size_t)g->grain->batch + LINE_BYTES / type->size;
        g->code[i].tile =
            mk_declare_array(g, "tile", mk_array_type(b->types, type, length, b->error), g->grain->vector);
        size_t outer = open_lanes(g, false);
        prefetch(g, mk_view_element(g, i, mk_view_at_row(g, i, first_row), g->at), bytes_along(g, i, 0, LINES_AHEAD),
                 g->grain->vector);
        size_t inner = g->out.count;
        mk_node *down = mk_symbol(b, "t", g->index);
        mk_node *element = mk_view_element(g, i, mk_view_at_row(g, i, mk_exact(b, MK_ADD, first_row, down)), g->at);
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, MK_MAKE(b, MK_INDEX, MK_MAKE(b, MK_INDEX, g->code[i].tile, down), g->lane),
                               element));
        mk_put_loop(g, inner, down, zero, rows, one, 0);
        mk_put_loop(g, outer, g->lane, mk_weak_integer(b, 0), g->count, mk_weak_integer(b, 1), 0);
    }
}

static void put_rows(mk_generator *g, mk_node *first, mk_node *end) {
    mk_builder *b = g->b;
    size_t mark = g->out.count;
    g->row = mk_symbol(b, "row", g->index);
    g->tile_row = mk_exact(b, MK_SUB, g->row, first);
    g->leave = mk_leaf(b, MK_CONTINUE, 0);
    mk_generate_row(g);
    mk_put_loop(g, mark, g->row, first, end, mk_index_constant(g, 1), 0);
}

static void place_rows(mk_generator *g) {
    mk_builder *b = g->b;
    mk_place_group(g);
    mk_node *span = mk_measure_of(g, MK_MEASURE_ROW_SPAN),
            *first = mk_define(g, "first_row", mk_exact(b, MK_MUL, g->row_block, span));
    mk_node *end = mk_define(g, "end_row",
                             MK_MAKE(b, MK_MIN, mk_exact(b, MK_ADD, first, span), mk_measure_of(g, MK_MEASURE_ROWS)));
    if (g->grain->has_across || (g->recipe->stages && !g->recipe->reduces_width))
        place_batch(g, g->width_first, g->grain->batch);
    if (!g->grain->has_across) {
        put_rows(g, first, end);
        return;
    }
    size_t mark = g->out.count;
    mk_node *top = mk_symbol(b, "top", g->index), *height = mk_index_constant(g, g->grain->vector);
    mk_node *bottom = mk_define(g, "bottom", MK_MAKE(b, MK_MIN, mk_exact(b, MK_ADD, top, height), end));
    fill_tiles(g, top, bottom);
    put_rows(g, top, bottom);
    mk_put_loop(g, mark, top, first, end, height, 0);
}

const mk_strategy mk_cpu_strategy = {choose_grain, place_rows, open_lanes, close_lanes, loop, NULL};
