/* Kernels that share out reductions too, always in the same way for the same sizes.
 *
 * On a GPU several lanes of a group take turns along a point's reduction, and merge their totals in local memory.
 * Where that leaves the device idle, the reduction is also cut into blocks that leave their totals in an array, and a
 * second launch of the kernel merges those. One lane then runs the point's other statements. A CPU has only blocks. */
#include "poly/generate.h"

enum {
    GROUP_BITS = 8,
    GROUP = 1 << GROUP_BITS,
    WARP_BITS = 5,
    ITEMS_PER_CORE = 2048, /* that keep a GPU's busy */
    LEAST_TURNS = 4,       /* of a lane */
    LEAST_BLOCK_TURNS = 32,
    LEAST_BLOCK_WORK = 20000, /* nanoseconds on a CPU */
};

typedef struct {
    const statement *statement;
    reduction *reduction;
    mk_node *total, *partials;
} tally;

typedef struct {
    region *r;
    planner *p;
    const step *kernel;
    MK_LIST(tally) tallies;
    bool lanes_follow_memory;
    mk_node *lane_bits, *lanes, *blocks, *is_merging; /* from the host */
    mk_node *lane, *point, *block;
} reducer;

/* Neighbouring lanes take the loop that follows memory, if the points do not do that better. */
static const step *loop_of_lanes(const step *outermost, const grid *g) {
    const step *best = outermost;
    for (const step *s = outermost; s->kind == STEP_LOOP; s = s->body)
        if (s->dimension->cost <= best->dimension->cost) best = s;
    return !g->count || best->dimension->cost <= g->dimensions[0]->cost ? best : NULL;
}

static mk_node *length_of(region *r, const step *s) {
    return mk_poly_interval(r, mk_poly_values(&s->statements, s->dimension), 0, s->dimension->name).count;
}

static mk_node *log2_of(planner *p, mk_node *value) {
    mk_node *zeros = MK_MAKE(p->b, MK_CLZ, mk_poly_compute(p, MK_MAX, value, mk_poly_number(p, 1)));
    return mk_poly_compute(p, MK_SUB, mk_poly_number(p, 63), zeros);
}

static mk_node *between(planner *p, int64_t least, mk_node *value, mk_node *most) {
    return mk_poly_compute(p, MK_MAX, mk_poly_compute(p, MK_MIN, value, most), mk_poly_number(p, least));
}

/* Returns how many groups the points take. */
static mk_node *share_out(reducer *z, const step *first, const grid *g) {
    planner *p = z->p;
    mk_builder *b = p->b;
    mk_node *one = mk_poly_number(p, 1), *outer = length_of(z->r, first);
    if (p->options->is_cpu) {
        mk_node *repaid = MK_MAKE(b, MK_DIV, mk_poly_work(z->r, first->statements), mk_weak_real(b, LEAST_BLOCK_WORK));
        mk_node *most = mk_poly_compute(p, MK_MIN, outer, mk_poly_number(p, 4 * (int64_t)p->options->cores));
        z->blocks = mk_poly_variable(p, "blocks", between(p, 1, mk_cast(b, repaid, &mk_int64), most));
        return one;
    }
    const step *turning = loop_of_lanes(first, g);
    z->lanes_follow_memory = turning;
    mk_node *length = turning && turning != first ? length_of(z->r, turning) : outer,
            *all = mk_poly_number(p, GROUP_BITS);
    mk_node *wanted = mk_poly_number(p, (int64_t)p->options->cores * ITEMS_PER_CORE);
    mk_node *bits = log2_of(p, mk_poly_compute(p, MK_QUOT, wanted, g->points));
    /* Either the lanes fill a warp, or the points fill a few memory sectors. */
    if (turning)
        bits = between(p, WARP_BITS, bits, all);
    else
        bits = mk_poly_compute(
            p, MK_MIN, bits,
            mk_poly_compute(p, MK_SUB, all, log2_of(p, mk_poly_compute(p, MK_MIN, g->points, mk_poly_number(p, 8)))));
    bits = mk_poly_compute(
        p, MK_MIN, bits,
        log2_of(p, mk_poly_compute(p, MK_QUOT, length, mk_poly_number(p, length == outer ? LEAST_TURNS : 1))));
    z->lane_bits = mk_poly_variable(p, "lane_bits", bits);
    z->lanes = mk_poly_variable(p, "lanes", mk_poly_compute(p, MK_SHL, one, z->lane_bits));
    mk_node *groups = mk_poly_variable(
        p, "groups", mk_poly_divide_up(p, mk_poly_compute(p, MK_MUL, g->points, z->lanes), mk_poly_number(p, GROUP)));
    mk_node *turns =
        mk_poly_compute(p, MK_QUOT, length == outer ? outer : mk_poly_compute(p, MK_MUL, outer, length), z->lanes);
    mk_node *most =
        mk_poly_compute(p, MK_MIN, outer, mk_poly_compute(p, MK_QUOT, turns, mk_poly_number(p, LEAST_BLOCK_TURNS)));
    z->blocks = mk_poly_variable(
        p, "blocks",
        between(p, 1, mk_poly_compute(p, MK_QUOT, wanted, mk_poly_compute(p, MK_MUL, groups, mk_poly_number(p, GROUP))),
                most));
    return groups;
}

static void find_place(reducer *z) {
    planner *p = z->p;
    mk_builder *b = p->b;
    bool is_cpu = p->options->is_cpu;
    z->block = mk_leaf(b, is_cpu ? MK_GLOBAL_ID : MK_GROUP_ID, !is_cpu);
    z->lane = z->point = mk_poly_number(p, 0);
    if (is_cpu) return;
    mk_node *item = mk_cast(b, mk_leaf(b, MK_LOCAL_ID, 0), &mk_int64), *one = mk_poly_number(p, 1);
    mk_node *row_bits = mk_poly_compute(p, MK_SUB, mk_poly_number(p, GROUP_BITS), z->lane_bits),
            *low_bits = z->lanes_follow_memory ? z->lane_bits : row_bits;
    mk_node *low = mk_poly_compute(p, MK_BIT_AND, item,
                                   mk_poly_compute(p, MK_SUB, mk_poly_compute(p, MK_SHL, one, low_bits), one));
    mk_node *high = mk_poly_compute(p, MK_SAR, item, low_bits),
            *first = mk_poly_compute(p, MK_SHL, mk_leaf(b, MK_GROUP_ID, 0), row_bits);
    z->lane = mk_poly_variable(p, "lane", z->lanes_follow_memory ? low : high);
    z->point = mk_poly_variable(p, "point", mk_poly_compute(p, MK_ADD, first, z->lanes_follow_memory ? high : low));
}

static mk_node *partial(reducer *z, const tally *t, mk_node *block) {
    return MK_MAKE(z->p->b, MK_INDEX, MK_MAKE(z->p->b, MK_INDEX, t->partials, block), z->point);
}

static void emit_accumulations(reducer *z, const grid *g) {
    region *r = z->r;
    planner *p = z->p;
    size_t mark = p->out.count;
    mk_node *block = mk_symbol(p->b, "block", &mk_int64);
    for (size_t i = 0; i < z->tallies.count; i++) {
        const tally *t = &z->tallies.items[i];
        mk_poly_emit(p, mk_poly_combine(p, t->reduction, t->total, partial(z, t, block)));
        t->reduction->total = t->total;
    }
    mk_node *merging = MK_MAKE(p->b, MK_RANGE, block, z->lane, z->blocks, z->lanes ? z->lanes : mk_poly_number(p, 1),
                               mk_poly_take(p, mark));
    for (const step *s = z->kernel->body; s; s = s->next) {
        if (s->kind != STEP_LOOP) continue;
        const step *turning = loop_of_lanes(s, g);
        r->shared =
            (struct sharing){s, !z->lanes ? NULL : turning ? turning : s, z->block, z->blocks, z->lane, z->lanes};
        mk_poly_emit_loop(r, s);
    }
    r->shared = (struct sharing){0};
    for (size_t i = 0; i < z->tallies.count; i++) z->tallies.items[i].reduction->total = NULL;
    mk_poly_emit(p, MK_MAKE(p->b, MK_IF, z->is_merging, merging, mk_poly_take(p, mark)));
}

static void merge_lanes(reducer *z) {
    planner *p = z->p;
    mk_builder *b = p->b;
    mk_node *item = mk_leaf(b, MK_LOCAL_ID, 0), *round = mk_symbol(b, "round", &mk_int64),
            *gap = mk_symbol(b, "gap", &mk_int64);
    mk_node *row_bits = mk_poly_compute(p, MK_SUB, mk_poly_number(p, GROUP_BITS), z->lane_bits);
    mk_node *partner =
        mk_poly_compute(p, MK_ADD, item, z->lanes_follow_memory ? gap : mk_poly_compute(p, MK_SHL, gap, row_bits));
    mk_nodes shares = {0}, merges = {0};
    for (size_t i = 0; i < z->tallies.count; i++) {
        const tally *t = &z->tallies.items[i];
        mk_node *shared = mk_poly_fixed_array(p, "totals", mk_poly_total_type(t->reduction), GROUP, MK_SPACE_LOCAL);
        mk_node *share = MK_MAKE(b, MK_ASSIGN, MK_MAKE(b, MK_INDEX, shared, item), t->total);
        mk_append(b, &shares, share);
        mk_append(b, &merges, mk_poly_combine(p, t->reduction, t->total, MK_MAKE(b, MK_INDEX, shared, partner)));
        mk_append(b, &merges, share);
    }
    mk_poly_emit(p, mk_take_block(b, &shares, 0));
    size_t mark = p->out.count;
    mk_poly_emit(p, mk_leaf(b, MK_BARRIER, 0));
    mk_poly_emit(
        p, MK_MAKE(b, MK_DECLARE, gap,
                   mk_poly_compute(p, MK_SAR, z->lanes, mk_poly_compute(p, MK_ADD, round, mk_poly_number(p, 1)))));
    mk_poly_emit(p, mk_when(b, MK_MAKE(b, MK_LT, z->lane, gap), mk_take_block(b, &merges, 0)));
    mk_poly_repeat(p, mark, round, z->lane_bits, 0);
    mk_free(shares.items);
    mk_free(merges.items);
}

/* If a wide extreme does not fit, some store would have wrapped, so the loop is run again in order. */
static void emit_update(reducer *z, const tally *t, const step *loops) {
    planner *p = z->p;
    const mk_type *type = t->reduction->place->type;
    mk_node *update = mk_poly_combine(p, t->reduction, mk_poly_place_of(z->r, t->statement, t->reduction), t->total);
    if (t->reduction->may_widen) {
        bool rises = t->reduction->op == MK_MAX;
        mk_node *end = mk_poly_number(p, (int64_t)(rises ? mk_integer_max(type) : mk_integer_min(type)));
        size_t mark = p->out.count;
        mk_poly_emit_step(z->r, loops);
        update =
            MK_MAKE(p->b, MK_IF, MK_MAKE(p->b, rises ? MK_LE : MK_GE, t->total, end), update, mk_poly_take(p, mark));
    }
    mk_poly_emit(p, update);
}

static void emit_results(reducer *z) {
    region *r = z->r;
    planner *p = z->p;
    size_t mark = p->out.count;
    for (size_t i = 0; i < z->tallies.count; i++)
        mk_poly_emit(p,
                     MK_MAKE(p->b, MK_ASSIGN, partial(z, &z->tallies.items[i], z->block), z->tallies.items[i].total));
    mk_node *leaving = mk_poly_take(p, mark);
    mk_poly_declare_variables(r, z->kernel);
    for (const step *s = z->kernel->body; s; s = s->next) {
        const statement *own = s->statements.items[0];
        if (s->kind != STEP_LOOP) mk_poly_emit_step(r, s);
        size_t updates = p->out.count;
        for (size_t i = 0; i < z->tallies.count; i++) {
            const tally *t = &z->tallies.items[i];
            if (t->statement == own) emit_update(z, t, s);
        }
        if (s->kind == STEP_LOOP) mk_poly_only_if(p, updates, mk_poly_any(r, COPY(own->current)));
    }
    mk_node *is_last = MK_MAKE(p->b, MK_OR, z->is_merging, MK_MAKE(p->b, MK_EQ, z->blocks, mk_poly_number(p, 1)));
    mk_poly_emit(p, MK_MAKE(p->b, MK_IF, is_last, mk_poly_take(p, mark), leaving));
}

void mk_poly_emit_reduction(region *r, const step *kernel, const grid *g) {
    planner *p = r->p;
    mk_builder *b = r->b;
    reducer z = {r, p, kernel, .is_merging = mk_symbol(b, "is_merging", &mk_bool)};
    const step *first = kernel->body;
    while (first && first->kind != STEP_LOOP) first = first->next;
    if (!first) return;
    mk_node *groups = share_out(&z, first, g), *one = mk_poly_number(p, 1), *is_cut = MK_MAKE(b, MK_GT, z.blocks, one);
    mk_node *extents[] = {z.blocks, MK_MAKE(b, MK_SELECT, is_cut, g->points, one)};
    for (const step *s = first; s; s = s->next) {
        const statement *own = s->statements.items[0];
        for (size_t i = 0; i < own->reductions.count && s->kind == STEP_LOOP; i++) {
            mk_node *partials =
                mk_poly_temporary(p, "partials", mk_poly_total_type(own->reductions.items[i]), extents, 2);
            MK_PUSH(&z.tallies, b->error, (tally){own, own->reductions.items[i], NULL, partials});
        }
    }
    size_t launches = p->out.count;
    mk_node *pass = mk_symbol(b, "pass", &mk_int64);
    mk_poly_emit(p, MK_MAKE(b, MK_DECLARE, z.is_merging, MK_MAKE(b, MK_EQ, pass, one)));

    size_t body = p->out.count;
    find_place(&z);
    for (size_t i = 0; i < z.tallies.count; i++)
        z.tallies.items[i].total = mk_poly_variable(p, "total", mk_poly_identity(p, z.tallies.items[i].reduction));
    mk_poly_take_point(r, kernel, g, 0, g->count, z.point);
    mk_node *is_point = mk_poly_compute(p, MK_LT, z.point, g->points);
    size_t mark = p->out.count;
    emit_accumulations(&z, g);
    mk_poly_only_if(p, mark, is_point);
    if (z.lanes) merge_lanes(&z);
    mark = p->out.count;
    emit_results(&z);
    mk_poly_only_if(p, mark,
                    mk_poly_compute(p, MK_AND, is_point, mk_poly_compute(p, MK_EQ, z.lane, mk_poly_number(p, 0))));

    mk_node *blocks = MK_MAKE(b, MK_SELECT, z.is_merging, one, z.blocks), *size = mk_poly_number(p, GROUP);
    mk_node_space space =
        z.lanes ? (mk_node_space){2, {mk_poly_compute(p, MK_MUL, groups, size), blocks}, {size, one}, {0}, false}
                : (mk_node_space){1, {blocks}, {one}, {0}, false};
    mk_poly_launch(p, mk_poly_take(p, body), &space, 0);
    mk_poly_repeat(p, launches, pass, MK_MAKE(b, MK_SELECT, is_cut, mk_poly_number(p, 2), one), 0);
    mk_free(z.tallies.items);
}
