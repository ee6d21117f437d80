#include "fuse/schedule.h"

#define MEASURE(name) (s->measures[MK_MEASURE_##name])

enum {
    WARP = 32,
    USUAL_GROUP = 256,
    ITEMS_PER_PROCESSOR = 1536, /* where the driver does not say */
    ROW_ROUNDS = 2,
    COLUMN_ROUNDS = 1,
    ITEMS_ALONG_ROW = 256,
    ITEMS_ALONG_TILE = 4,
    ITEMS_ALONG_COLUMNS = 32,
    ROW_BATCHES = 4, /* for each work-item of a row */
    CHAIN_BATCHES = 2,
    CHAIN_GROUP = 512, /* a processor holds several, so one loads while another merges */
    FEWEST_ALONG = 8,
    ORDERED_ROUNDS = 16,
    LEAST_SPLIT_BATCHES = 16, /* for each work-item: fewer take less time than another launch */
    LEAST_SKEWED_BATCHES = 256,
    SKEW = 8,
    ITEMS_PER_CORE = 8,
    LEAST_ITEM_COST = 1 << 17,
    LEAST_SPLIT_ROW = 1 << 16,
    CACHED_POINTS = 1 << 16,
    NEAREST_POINTS = 1 << 12,
    MOST_CACHED_PARTS = 1024, /* each part of a chain reads every other's result */
};

/* Cuts an extent into about this many spans, each a multiple of the unit. */
static void cut(int64_t *measures, int64_t parts, int64_t unit) {
    int64_t extent = measures[0], span = MK_MAX(mk_divide_up(extent, parts * unit), 1) * unit;
    measures[1] = span;
    measures[2] = MK_MAX(mk_divide_up(extent, span), 1);
}

static void cut_by(int64_t *measures, int64_t span) {
    measures[1] = span;
    measures[2] = MK_MAX(mk_divide_up(measures[0], span), 1);
}

/* The depth is cut first, and the width only once each part has one depth: that keeps the parts in order. */
static void split(mk_schedule *s, const mk_recipe *recipe, int64_t parts, int64_t width_unit, int64_t depth_unit) {
    cut(&MEASURE(DEPTH), parts, depth_unit);
    if (recipe->reduces_width)
        cut(&MEASURE(WIDTH), MEASURE(DEPTH_SPAN) == 1 ? mk_divide_up(parts, MEASURE(DEPTH_PARTS)) : 1, width_unit);
}

static int64_t vector_limit(const mk_plan *plan, const mk_grain *grain) {
    const mk_recipe *recipe = &plan->recipe;
    int64_t bits = 0;
    for (const mk_view *view = plan->views; view < plan->views + plan->view_count; view++) {
        const mk_plan_step *step = &recipe->steps[view->step];
        if (step->access != MK_ACCESS_UNIT || !step->is_full || step->kind == MK_EXPRESSION_POSITION) continue;
        bits |= view->array->offset;
        for (int i = 1; i <= recipe->row_rank + recipe->depth_rank; i++)
            if (plan->dimensions[i].extent > 1) bits |= view->strides[plan->dimensions[i].axis];
    }
    if (bits & (grain->vector - 1)) return 0;
    return plan->dimensions->extent & (grain->vector - 1) ? plan->dimensions->extent
           : recipe->is_wide                              ? INT64_MAX
                                                          : INT32_MAX;
}

/* Halves the work-items along the width while too many of the last would be idle. */
static int64_t fitting(int64_t batches, int64_t most) {
    int64_t items = MK_MIN(mk_power_of_two_above(batches), most);
    while (items > WARP && (-batches & (items - 1)) * 16 > batches) items /= 2;
    return items;
}

static void for_gpu(mk_schedule *s, const mk_plan *plan, const mk_grain *grain) {
    const mk_recipe *recipe = &plan->recipe;
    int64_t rows = MEASURE(ROWS), depth = MEASURE(DEPTH),
            batches = MK_MAX(mk_divide_up(MEASURE(WIDTH), grain->batch), 1);
    /* Whole rounds of groups, since a last round that is part empty would leave the memory idle. */
    int64_t wanted = recipe->queue->device->compute_units * (grain->resident ? grain->resident : ITEMS_PER_PROCESSOR) *
                     (recipe->reduces_width ? ROW_ROUNDS : COLUMN_ROUNDS);
    int64_t group = MK_MIN(USUAL_GROUP, grain->largest_group), along, down = 1;
    if (!recipe->stages) {
        along = fitting(batches, grain->has_across ? ITEMS_ALONG_TILE
                                 : rows > 1        ? MK_MIN(group, ITEMS_ALONG_ROW)
                                                   : group);
    } else if (!recipe->reduces_width) {
        bool is_shallow = rows * batches >= wanted || depth < 8;
        along = fitting(batches, is_shallow ? group : ITEMS_ALONG_COLUMNS);
        if (!is_shallow) down = MK_MIN(group / along, mk_power_of_two_above(depth / 4));
    } else {
        /* A work-item's set-up and merging cost as much as a batch or two, so it takes several if there are rows
         * enough. A chain reads its row again at each stage, so it spreads a long one wider, and the rows under way
         * stay in the cache. */
        int64_t spread = mk_power_of_two_above(batches), enough = mk_power_of_two_above(batches / ROW_BATCHES);
        if (recipe->last_loop) {
            enough = MK_MAX(enough, MK_MIN(mk_power_of_two_above(batches / CHAIN_BATCHES), CHAIN_GROUP));
            group = MK_MIN(MK_MAX(enough, CHAIN_GROUP), grain->largest_group);
        }
        enough = MK_MAX(MK_MAX(enough, FEWEST_ALONG), mk_power_of_two_above(wanted / 4 / MK_MAX(rows * depth, 1)));
        along = recipe->is_ordered && depth > 1 ? 1 : MK_MIN(MK_MIN(spread, enough), group);
        down = MK_MIN(group / along, mk_power_of_two_above(depth));
    }
    s->group_size = MK_MAX(WARP, MK_MIN(group, mk_power_of_two_above(rows) * along * down));
    s->row_blocks = mk_divide_up(rows, MEASURE(ROW_SPAN) = s->group_size / (along * down));
    MEASURE(WIDTH_BITS) = __builtin_ctzll((uint64_t)along);
    MEASURE(DEPTH_BITS) = __builtin_ctzll((uint64_t)down);
    MEASURE(VECTOR_LIMIT) = vector_limit(plan, grain);
    if (!recipe->reduces_width) cut_by(&MEASURE(WIDTH), along * grain->batch);
    if (!recipe->stages && !MEASURE(VECTOR_LIMIT) && batches >= LEAST_SKEWED_BATCHES && along >= WARP) {
        MEASURE(SKEW_MASK) = SKEW - 1;
        MEASURE(WIDTH_PARTS) = mk_divide_up(MEASURE(WIDTH) + MEASURE(SKEW_MASK), MEASURE(WIDTH_SPAN));
    }
    if (!recipe->stages) return;

    int64_t items = s->row_blocks * s->group_size * (recipe->reduces_width ? 1 : MEASURE(WIDTH_PARTS));
    int64_t turns = mk_divide_up(depth, down) * (recipe->reduces_width ? mk_divide_up(batches, along) : 1);
    bool splits = turns >= LEAST_SPLIT_BATCHES && items * 4 <= wanted;
    /* In order, a work-item's elements lie together, and only short runs leave its neighbours' near them. */
    if (recipe->is_ordered && recipe->reduces_width) wanted *= ORDERED_ROUNDS;
    int64_t parts = splits ? MK_MIN(wanted / items, turns / 2) : 1;
    split(s, recipe, parts, along * grain->batch, down);
    MEASURE(WIDTH_RUN) = MEASURE(WIDTH_SPAN) / along;
    MEASURE(DEPTH_RUN) = MEASURE(DEPTH_SPAN) / down;
}

static void for_cpu(mk_schedule *s, const mk_plan *plan, const mk_grain *grain) {
    const mk_recipe *recipe = &plan->recipe;
    int64_t rows = MEASURE(ROWS), cores = recipe->queue->device->compute_units;
    double row = (double)MEASURE(WIDTH) * (double)MEASURE(DEPTH),
           shares = row * (double)rows * (double)grain->cost / LEAST_ITEM_COST;
    int64_t items = (int64_t)MK_MAX(1, MK_MIN(shares, (double)(cores * ITEMS_PER_CORE)));
    if (!recipe->reduces_width && (recipe->stages || grain->has_across))
        cut_by(&MEASURE(WIDTH), grain->batch);
    else if (!recipe->stages && plan->interleaved_rows)
        cut_by(&MEASURE(WIDTH), mk_divide_up(NEAREST_POINTS, plan->interleaved_rows * WARP) * WARP);
    else if (!recipe->stages)
        cut(&MEASURE(WIDTH), mk_divide_up(items, rows), WARP);
    int64_t columns = recipe->reduces_width ? 1 : MEASURE(WIDTH_PARTS);
    MEASURE(ROW_SPAN) = mk_divide_up(rows, mk_divide_up(items, columns) * grain->vector) * grain->vector;
    /* Rows that interleave stay together, and take the width in parts that the cache holds from one to the next. */
    if (plan->interleaved_rows) MEASURE(ROW_SPAN) = plan->interleaved_rows;
    s->row_blocks = mk_divide_up(rows, MEASURE(ROW_SPAN));
    s->group_size = 1;
    if (!recipe->stages) return;
    int64_t busy = s->row_blocks * columns;
    bool splits =
        row >= LEAST_SPLIT_ROW && (busy < cores || (!recipe->reduces_width && busy % cores && busy < 4 * cores));
    int64_t parts = splits ? mk_divide_up(items, busy) : 1;
    if (plan->interleaved_rows)
        parts = MK_MAX(parts, MK_MIN((int64_t)row * MEASURE(ROW_SPAN) / CACHED_POINTS, MOST_CACHED_PARTS));
    split(s, recipe, parts, grain->batch, 1);
}

void mk_make_schedule(mk_schedule *s, const mk_plan *plan, const mk_grain *grain) {
    const mk_recipe *recipe = &plan->recipe;
    *s = (mk_schedule){.measures = {[MK_MEASURE_WIDTH] = plan->dimensions->extent,
                                    [MK_MEASURE_ROWS] = 1,
                                    [MK_MEASURE_DEPTH] = 1,
                                    [MK_MEASURE_DEPTH_PARTS] = 1,
                                    [MK_MEASURE_PHASE] = -1}};
    for (int i = 1; i <= recipe->row_rank + recipe->depth_rank; i++)
        s->measures[i <= recipe->row_rank ? MK_MEASURE_ROWS : MK_MEASURE_DEPTH] *= plan->dimensions[i].extent;
    (recipe->queue->device->target.is_cpu ? for_cpu : for_gpu)(s, plan, grain);
    MEASURE(PARTIALS) = MEASURE(DEPTH_PARTS) * (recipe->reduces_width ? MEASURE(WIDTH_PARTS) : 1);
    int64_t bits = MEASURE(DEPTH_BITS) + (recipe->reduces_width ? MEASURE(WIDTH_BITS) : 0);
    MEASURE(PARTIAL_RUN) = ((MEASURE(PARTIALS) - 1) >> bits) + 1;
}
