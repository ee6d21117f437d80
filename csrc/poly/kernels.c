/* Kernels that share out the points of their parallel dimensions. A GPU gives each point a work-item, with neighbours
 * along the dimension that follows memory. A CPU gives each work-item a block, whose size the host chooses. */
#include "poly/generate.h"

enum {
    LEAST_SHARED_WORK = 15000, /* nanoseconds that repay waking other cores */
    LEAST_TILED_WORK = 1000000,
    EMPTY_TILE = 40,
    ITEMS_PER_CORE = 4,
    SHORTEST_SWEPT = 32, /* or cores would keep writing to one line of the cache */
    LARGEST_GROUP = 1024,
};

static grid mk_poly_grid(region *r, const step *kernel) {
    grid g = {.count = kernel->parallel_count, .points = mk_poly_number(r->p, 1)};
    int best = 0, placed = 1;
    for (int i = 1; i < g.count; i++)
        if (kernel->parallel[i]->cost <= kernel->parallel[best]->cost) best = i;
    for (int i = g.count - 1; i >= 0; i--) g.dimensions[i == best ? 0 : placed++] = kernel->parallel[i];
    for (int i = 0; i < g.count; i++) {
        g.values[i] = KEEP(r, mk_poly_values(&kernel->statements, g.dimensions[i]));
        g.intervals[i] = mk_poly_interval(r, COPY(g.values[i]), 0, g.dimensions[i]->name);
        g.points = mk_poly_compute(r->p, MK_MUL, g.points, g.intervals[i].count);
    }
    g.points = mk_poly_hold(r->p, "points", g.points);
    return g;
}

void mk_poly_take_point(region *r, const step *kernel, const grid *g, int from, int to, mk_node *number) {
    planner *p = r->p;
    for (int i = from; i < to; i++) {
        mk_node *count = g->intervals[i].count,
                *offset = i + 1 < to ? mk_poly_compute(p, MK_REM, number, count) : number;
        mk_node *value =
            mk_poly_variable(p, g->dimensions[i]->name, mk_poly_compute(p, MK_ADD, g->intervals[i].first, offset));
        if (i + 1 < to) number = mk_poly_hold(p, "rest", mk_poly_compute(p, MK_QUOT, number, count));
        mk_poly_assume_within(r, value, COPY(g->values[i]), false);
        mk_poly_confine(r, kernel->statements, g->dimensions[i], value, value);
    }
}

static void launch_body(region *r, const step *kernel, size_t mark, const mk_node_space *space) {
    mk_poly_declare_variables(r, kernel);
    mk_poly_emit_steps(r, kernel->body);
    mk_poly_launch(r->p, mk_poly_take(r->p, mark), space, 0);
}

static void emit_points(region *r, const step *kernel, const grid *g) {
    planner *p = r->p;
    mk_node_space space = {.rank = MK_MAX(1, MK_MIN(g->count, 3)), .global_size = {g->points}};
    size_t mark = p->out.count;
    if (!g->count) space.local_size[0] = g->points;
    for (int i = 0; i < MK_MIN(g->count, 3); i++) {
        int end = i < 2 ? i + 1 : g->count;
        space.global_size[i] = g->intervals[i].count;
        for (int k = i + 1; k < end; k++)
            space.global_size[i] = mk_poly_compute(p, MK_MUL, space.global_size[i], g->intervals[k].count);
        mk_poly_take_point(r, kernel, g, i, end, mk_leaf(r->b, MK_GLOBAL_ID, i));
    }
    launch_body(r, kernel, mark, &space);
}

/* Whether the dimension's loop is inside one that is not parallel, which then sweeps its block again and again. */
static bool is_swept(const step *first, const dimension *d, bool is_inside) {
    for (const step *s = first; s; s = s->next)
        if (s->kind == STEP_LOOP &&
            (s->dimension->source == d->source ? is_inside : is_swept(s->body, d, is_inside || s->dimension->link)))
            return true;
    return false;
}

/* The most that a block may take of a dimension, so that what it uses again stays in the cache; or 0. */
static int64_t cache_limit(const region *r, const step *kernel, const grid *g, int which) {
    static const int64_t strided[] = {8, 16, 32}, swept[] = {256, 1024, 4096}, square[] = {16, 32, 64};
    int tile = r->p->options->tile - 1;
    const dimension *first = g->dimensions[0];
    if (is_swept(kernel->body, first, false)) return which ? 0 : (first->is_strided ? strided : swept)[tile];
    bool transposes = false;
    for (int i = 1; i < g->count; i++) transposes |= first->is_strided && g->dimensions[i]->is_dense;
    return transposes ? square[tile] : 0;
}

void mk_poly_take_block(region *r, const step *kernel, const grid *g, int which, mk_node *index, mk_node *size) {
    planner *p = r->p;
    mk_node *first = mk_poly_variable(
        p, "from", mk_poly_compute(p, MK_ADD, g->intervals[which].first, mk_poly_compute(p, MK_MUL, index, size)));
    mk_node *last = mk_poly_variable(
        p, "to", mk_poly_compute(p, MK_SUB, mk_poly_compute(p, MK_ADD, first, size), mk_poly_number(p, 1)));
    if (kernel->mapping != MAPS_TILES) mk_poly_assume_within(r, first, COPY(g->values[which]), false);
    isl_pw_aff *lower = mk_poly_known(r, first, r->context), *upper = mk_poly_known(r, last, r->context);
    r->context = KEEP(r, isl_set_intersect(COPY(r->context), isl_pw_aff_le_set(lower, upper)));
    const dimension *d = g->dimensions[which];
    mk_poly_confine(r, kernel->statements, d, first, last);
    mk_poly_place_windows(r, kernel, d, mk_poly_along(r, d, d->is_turned ? last : first));
}

static void emit_blocks(region *r, const step *kernel, const grid *g) {
    planner *p = r->p;
    mk_builder *b = r->b;
    mk_node *one = mk_poly_number(p, 1), *sizes[MOST_LOOPS], *counts[MOST_LOOPS], *items = one;
    mk_node *is_small = mk_poly_variable(
        p, "is_small", MK_MAKE(b, MK_LT, mk_poly_work(r, kernel->statements), mk_weak_real(b, LEAST_SHARED_WORK)));
    for (int i = g->count - 1; i >= 0; i--) {
        /* Long rows are worth more than an even share. */
        int64_t wanted =
            (int64_t)p->options->cores * (i || !is_swept(kernel->body, g->dimensions[0], false) ? ITEMS_PER_CORE : 1);
        mk_node *parts = MK_MAKE(b, MK_SELECT, is_small, one, mk_poly_divide_up(p, mk_poly_number(p, wanted), items));
        mk_node *size = mk_poly_divide_up(p, g->intervals[i].count, parts);
        if (!i && !g->dimensions[0]->is_strided && is_swept(kernel->body, g->dimensions[0], false))
            size = mk_poly_compute(p, MK_MAX, size, mk_poly_number(p, SHORTEST_SWEPT));
        int64_t limit = cache_limit(r, kernel, g, i);
        if (mk_poly_place_windows(r, kernel, g->dimensions[i], NULL) && (!limit || limit > WINDOW)) limit = WINDOW;
        if (limit) size = mk_poly_compute(p, MK_MIN, size, mk_poly_number(p, limit));
        sizes[i] = mk_poly_variable(p, "block", size);
        counts[i] = mk_poly_variable(p, "blocks", mk_poly_divide_up(p, g->intervals[i].count, sizes[i]));
        items = mk_poly_hold(p, "items", mk_poly_compute(p, MK_MUL, items, counts[i]));
    }
    mk_node *group =
        MK_MAKE(b, MK_SELECT, is_small, mk_poly_compute(p, MK_MIN, items, mk_poly_number(p, LARGEST_GROUP)), one);
    size_t mark = p->out.count;
    mk_node *number = mk_leaf(b, MK_GLOBAL_ID, 0);
    for (int i = 0; i < g->count; i++) {
        mk_node *index = i + 1 < g->count ? mk_poly_compute(p, MK_REM, number, counts[i]) : number;
        mk_poly_take_block(r, kernel, g, i, index, sizes[i]);
        number = mk_poly_compute(p, MK_QUOT, number, counts[i]);
    }
    launch_body(r, kernel, mark, &(mk_node_space){1, {items}, {group}, {0}, false});
}

static void emit_items(region *r, const step *kernel, const grid *g) {
    planner *p = r->p;
    size_t mark = p->out.count;
    mk_poly_take_point(r, kernel, g, 0, g->count, mk_leaf(r->b, MK_GLOBAL_ID, 0));
    mk_node *group = mk_poly_divide_up(p, g->points, mk_poly_number(p, (int64_t)p->options->cores * 64));
    launch_body(r, kernel, mark,
                &(mk_node_space){
                    1, {g->points}, {mk_poly_compute(p, MK_MIN, group, mk_poly_number(p, LARGEST_GROUP))}, {0}, false});
}

static bool has_reduction(const step *kernel) {
    for (int i = 0; i < kernel->statements.count; i++)
        if (kernel->statements.items[i]->reductions.count) return true;
    return false;
}

/* Sets the tiles' sizes, innermost first. There is one tile for all if more would not repay their launches. */
static void size_tiles(region *r, const step *kernel, const grid *g, mk_node **sizes, mk_node *work) {
    static const int64_t stencils[][MOST_TILED] = {{2048, 64}, {2048, 16, 8}, {512, 32, 8, 8}},
                         others[][MOST_TILED] = {{512, 64}, {256, 64, 32}, {256, 16, 8, 8}};
    planner *p = r->p;
    mk_builder *b = r->b;
    assert(g->count >= 2 && g->count <= MOST_TILED);
    bool is_stencil = kernel->untiled || (g->count > 2 && !has_reduction(kernel));
    mk_node *tiles = mk_real(b, &mk_float64, 1), *waves = mk_poly_number(p, 0);
    for (int i = 0; i < g->count; i++) {
        int64_t usual = (is_stencil ? stencils[g->count - 2][i] : others[g->count - 2][i]) << p->options->tile >> 2;
        mk_node *size = mk_poly_number(p, usual);
        /* The outermost two decide how many tiles a wave has. */
        if (i + 2 >= g->count) {
            mk_node *share =
                mk_poly_compute(p, MK_QUOT, g->intervals[i].count,
                                mk_poly_number(p, (int64_t)p->options->cores * (i + 1 < g->count ? 2 : 1)));
            size = mk_poly_compute(p, MK_MAX, mk_poly_compute(p, MK_MIN, size, share),
                                   mk_poly_number(p, i ? 1 : usual / 4));
        }
        sizes[i] = mk_poly_hold(p, "tile", size);
        mk_node *count = mk_poly_variable(p, "tiles", mk_poly_divide_up(p, g->intervals[i].count, sizes[i]));
        tiles = MK_MAKE(b, MK_MUL, tiles, count);
        waves = mk_poly_compute(p, MK_ADD, waves, count);
    }
    mk_node *waste = MK_MAKE(b, MK_ADD, MK_MAKE(b, MK_MUL, tiles, mk_weak_real(b, EMPTY_TILE)),
                             MK_MAKE(b, MK_MUL, waves, mk_weak_real(b, 2 * mk_poly_launch_time(r))));
    mk_node *is_whole = mk_poly_variable(
        p, "is_whole", MK_MAKE(b, MK_LT, work, MK_MAKE(b, MK_MAX, waste, mk_weak_real(b, LEAST_TILED_WORK))));
    for (int i = 0; i < g->count; i++)
        sizes[i] = mk_poly_variable(p, "tile", MK_MAKE(b, MK_SELECT, is_whole, g->intervals[i].count, sizes[i]));
}

/* Tiles whose coordinates have the same sum are independent. */
static void emit_waves(region *r, const step *kernel, const grid *g, mk_node *work) {
    planner *p = r->p;
    mk_builder *b = r->b;
    mk_node *one = mk_poly_number(p, 1), *sizes[MOST_TILED], *counts[MOST_TILED], *items = one, *waves = one;
    size_tiles(r, kernel, g, sizes, work);
    for (int i = 0; i < g->count; i++) {
        counts[i] = mk_poly_variable(p, "tiles", mk_poly_divide_up(p, g->intervals[i].count, sizes[i]));
        waves = mk_poly_compute(p, MK_ADD, waves, mk_poly_compute(p, MK_SUB, counts[i], one));
    }
    size_t launches = p->out.count;
    mk_node *wave = mk_symbol(b, "wave", &mk_int64), *firsts[MOST_TILED],
            *last_wave = mk_poly_compute(p, MK_SUB, waves, one);
    /* The outermost coordinate follows from the rest, which the wave's number bounds. */
    for (int i = 0; i + 1 < g->count; i++) {
        mk_node *last = mk_poly_compute(p, MK_SUB, counts[i], one), *left = mk_poly_compute(p, MK_SUB, last_wave, wave);
        firsts[i] = mk_poly_variable(
            p, "first", mk_poly_compute(p, MK_MAX, mk_poly_compute(p, MK_SUB, last, left), mk_poly_number(p, 0)));
        counts[i] = mk_poly_variable(
            p, "open",
            mk_poly_compute(p, MK_ADD, mk_poly_compute(p, MK_SUB, mk_poly_compute(p, MK_MIN, last, wave), firsts[i]),
                            one));
        items = mk_poly_compute(p, MK_MUL, items, counts[i]);
    }
    size_t mark = p->out.count;
    mk_node *number = mk_leaf(b, MK_GLOBAL_ID, 0), *rest = wave;
    for (int i = 0; i + 1 < g->count; i++) {
        mk_node *index = mk_poly_variable(
            p, "index", mk_poly_compute(p, MK_ADD, firsts[i], mk_poly_compute(p, MK_REM, number, counts[i])));
        mk_poly_take_block(r, kernel, g, i, index, sizes[i]);
        number = mk_poly_compute(p, MK_QUOT, number, counts[i]);
        rest = mk_poly_compute(p, MK_SUB, rest, index);
    }
    mk_poly_take_block(r, kernel, g, g->count - 1, rest, sizes[g->count - 1]);
    launch_body(r, kernel, mark, &(mk_node_space){1, {items}, {one}, {0}, false});
    mk_poly_repeat(p, launches, wave, waves, 0);
}

static void emit_tiles(region *r, const step *kernel, const grid *g) {
    planner *p = r->p;
    mk_node *work = mk_poly_variable(p, "work", mk_poly_work(r, kernel->statements));
    size_t mark = p->out.count;
    mk_poly_emit_steps(r, kernel->untiled);
    mk_node *untiled = mk_poly_take(p, mark);
    emit_waves(r, kernel, g, work);
    if (!kernel->untiled) return;
    mk_node *has_few =
        mk_poly_compute(p, MK_LT, g->intervals[g->count - 1].count, mk_poly_number(p, p->options->cores));
    mk_node *is_large = MK_MAKE(r->b, MK_GE, work, mk_weak_real(r->b, LEAST_TILED_WORK));
    mk_poly_emit(p,
                 MK_MAKE(r->b, MK_IF, mk_poly_compute(p, MK_AND, has_few, is_large), untiled, mk_poly_take(p, mark)));
}

void mk_poly_emit_kernel(region *r, const step *kernel) {
    planner *p = r->p;
    size_t all = p->out.count;
    grid g = mk_poly_grid(r, kernel);
    size_t launch = p->out.count;
    p->parallel_count += kernel->mapping != MAPS_SERIALLY;
    mk_node *is_needed = kernel->product ? mk_poly_emit_product(r, kernel, &g) : mk_integer(r->b, &mk_bool, true);
    size_t general = p->out.count;
    scope entered = mk_poly_enter(r, kernel->statements);
    if (kernel->mapping == MAPS_REDUCTION)
        mk_poly_emit_reduction(r, kernel, &g);
    else if (kernel->mapping == MAPS_ITEMS)
        emit_items(r, kernel, &g);
    else if (kernel->mapping == MAPS_PIECES)
        mk_poly_emit_pieces(r, kernel, &g);
    else if (kernel->mapping == MAPS_TILES)
        emit_tiles(r, kernel, &g);
    else
        (p->options->is_cpu && g.count ? emit_blocks : emit_points)(r, kernel, &g);
    mk_poly_leave(r, entered);
    mk_poly_only_if(p, general, is_needed);
    mk_poly_only_if(p, launch, mk_poly_compute(p, MK_GT, g.points, mk_poly_number(p, 0)));
    mk_poly_emit(p, mk_poly_take(p, all));
}
