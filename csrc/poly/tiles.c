/* A product in tiles. A group copies a slab of each operand to local memory, and each of its work-items sweeps the
 * slabs with a small block of totals in registers. A CPU's group is one work-item that takes each block in turn, with
 * vectors across the columns. Every total is accumulated in the source's order. */

#include "poly/product.h"

enum {
    SIDE = 16 /* of a GPU's group */,
    VECTOR_BYTES = 32,
    LINE_BYTES = 64,
    LARGEST_BLOCK = 8,
    CPU_BYTES = 120000,
    GPU_BYTES = 40000
};

typedef struct {
    region *r;
    planner *p;
    const product *x;
    statements alone;
    const mk_type *type;
    int lanes, block[2];     /* a block has `lanes` times as many columns */
    int64_t tile[AXES], gap; /* between a block's rows or columns */
    /* Code is made once in terms of these, which then give way to each position. */
    mk_node *symbols[AXES], *place, *value, *is_point, *is_term;
    mk_node *slabs[MOST_OPERANDS], *operands[MOST_OPERANDS + 1]; /* and then the total */
    isl_set *missing; /* the terms that a point lacks, or NULL if all have the same */
    mk_node *origin[AXES], *corner[2], *depth, *used[2]; /* a CPU skips the rest of a tile */
    mk_node *totals[LARGEST_BLOCK][LARGEST_BLOCK];
} tiler;

static mk_node *plus(const tiler *t, mk_node *value, int64_t more) {
    return mk_poly_compute(t->p, MK_ADD, value, mk_poly_number(t->p, more));
}

static mk_node *position(const tiler *t, mk_node *row, int64_t length, mk_node *column) {
    return mk_poly_compute(t->p, MK_ADD, mk_poly_compute(t->p, MK_MUL, row, mk_poly_number(t->p, length)), column);
}

/* The code at offsets from the tile's origin. An offset may be NULL if the code does not depend on it. */
static mk_node *at(const tiler *t, mk_node *code, mk_node *const offsets[AXES]) {
    mk_map values = {0};
    for (int axis = 0; axis < AXES; axis++)
        if (offsets[axis])
            mk_map_set(&values, t->symbols[axis], mk_poly_compute(t->p, MK_ADD, t->origin[axis], offsets[axis]),
                       t->p->b->error);
    code = mk_substitute(t->p->b, code, &values);
    mk_map_free(&values);
    return code;
}

/* Whether the set has a point in a box, which spans `sizes[axis]` from each first value that is given. */
static mk_node *meets(const tiler *t, isl_set *set, mk_node *const firsts[AXES], const int64_t sizes[AXES]) {
    scope entered = mk_poly_enter(t->r, t->alone);
    t->x->statement->current = set;
    for (int axis = 0; axis < AXES; axis++)
        if (firsts[axis])
            mk_poly_confine(t->r, t->alone, t->x->axes[axis], firsts[axis],
                            plus(t, firsts[axis], sizes ? sizes[axis] - 1 : 0));
    mk_node *test = mk_poly_any(t->r, COPY(t->x->statement->current));
    mk_poly_leave(t->r, entered);
    return test;
}

static mk_node *is_used(const tiler *t, int ignored) {
    mk_node *firsts[AXES];
    for (int axis = 0; axis < AXES; axis++) firsts[axis] = axis == ignored ? NULL : t->symbols[axis];
    return meets(t, t->x->statement->current, firsts, NULL);
}

static bool works_on_vectors(const tiler *t, const mk_node *node) {
    for (int i = 0; i < t->x->operand_count; i++)
        if (mk_same(node, t->x->operands[i].node)) return node->type == t->type;
    if (mk_same(node, t->x->statement->code->children[0]) || mk_poly_is_invariant(t->r, node))
        return node->type == t->type;
    bool works = (node->op >= MK_NEG && node->op <= MK_DIV) || (node->op >= MK_ABS && node->op <= MK_MAX);
    for (uint32_t i = 0; i < node->count && works; i++) works = works_on_vectors(t, node->children[i]);
    return works;
}

static int64_t pitch(const tiler *t, int axis) {
    return t->tile[axis] + (t->p->options->is_cpu ? LINE_BYTES / (int64_t)t->type->size : 1);
}

static void choose_sizes(tiler *t) {
    static const int gpu_blocks[][2] = {{2, 2}, {4, 4}, {8, 4}}, cpu_tiles[][2] = {{48, 64}, {96, 128}, {144, 192}};
    const mk_poly_options *options = t->p->options;
    bool has_vectors = options->is_cpu && t->type->size >= 4 && works_on_vectors(t, t->x->statement->code->children[1]);
    t->lanes = has_vectors ? (int)(VECTOR_BYTES / t->type->size) : 1;
    t->gap = options->is_cpu ? 1 : SIDE;
    for (int axis = ROWS; axis <= COLUMNS; axis++) {
        int cpu_block = axis == COLUMNS ? 2 : has_vectors && t->x->operand_count == 2 ? 6 : 4;
        t->block[axis] = options->is_cpu ? cpu_block : gpu_blocks[options->tile - 1][axis];
        t->tile[axis] = options->is_cpu ? cpu_tiles[options->tile - 1][axis] : t->block[axis] * SIDE;
    }
    int64_t bytes = 0;
    for (int i = 0; i < t->x->operand_count; i++)
        bytes += pitch(t, t->x->operands[i].axis) * (int64_t)t->x->operands[i].node->type->size;
    assert(bytes > 0);
    t->tile[DEPTH] = options->is_cpu ? CPU_BYTES / bytes / 4 * 4 : GPU_BYTES / bytes >= SIDE ? SIDE : SIDE / 2;
}

typedef struct {
    tiler *t;
    mk_node *total, *const *operands;
} filling;

static mk_node *fill_in(void *data, mk_node *node) {
    const filling *f = data;
    for (int i = 0; i < f->t->x->operand_count; i++)
        if (mk_same(node, f->t->x->operands[i].node)) return f->operands[i];
    return mk_same(node, f->t->x->statement->code->children[0]) ? f->total : NULL;
}

static void prepare(tiler *t) {
    region *r = t->r;
    const product *x = t->x;
    const statement *s = x->statement;
    for (int axis = 0; axis < AXES; axis++) t->symbols[axis] = mk_symbol(r->b, x->axes[axis]->name, &mk_int64);
    t->place = mk_poly_product_part(r, x, s->code->children[0], t->symbols);
    t->is_point = is_used(t, DEPTH);
    for (int i = 0; i < x->operand_count; i++) t->operands[i] = mk_symbol(r->b, "operand", x->operands[i].node->type);
    t->operands[x->operand_count] = mk_symbol(r->b, "total", t->type);
    filling with_symbols = {t, t->operands[x->operand_count], t->operands};
    t->value = mk_poly_product_part(
        r, x, mk_rewrite(r->b, s->code->children[1], &(mk_rewriter){.before = fill_in, .data = &with_symbols}),
        t->symbols);

    isl_set *all = isl_set_eliminate(COPY(s->current), isl_dim_set, (unsigned)x->axes[DEPTH]->source->depth, 1);
    isl_set *hull =
        isl_set_from_basic_set(isl_set_simple_hull(isl_set_remove_divs(mk_poly_values(&t->alone, x->axes[DEPTH]))));
    all = isl_set_intersect(
        all, isl_set_apply(hull, isl_map_reverse(isl_map_from_aff(COPY(x->axes[DEPTH]->functions[s->index])))));
    t->missing = KEEP(
        r, isl_set_coalesce(isl_set_intersect_params(isl_set_subtract(COPY(all), COPY(s->current)), COPY(r->context))));
    if (mk_poly_no_points(COPY(t->missing))) t->missing = NULL;
    if (t->missing) t->is_term = meets(t, KEEP(r, isl_set_gist(COPY(s->current), COPY(all))), t->symbols, NULL);
    isl_set_free(all);
}

static void copy_slab(const tiler *t, int index) {
    planner *p = t->p;
    mk_builder *b = p->b;
    const operand *o = &t->x->operands[index];
    int fast = o->lies_along_depth ? DEPTH : o->axis, slow = o->lies_along_depth ? o->axis : DEPTH;
    mk_node *offsets[AXES] = {0}, *outer = mk_symbol(b, "outer", &mk_int64);
    size_t mark = p->out.count;
    if (p->options->is_cpu) {
        offsets[slow] = outer;
        offsets[fast] = mk_symbol(b, "inner", &mk_int64);
    } else {
        mk_node *item = position(t, mk_leaf(b, MK_LOCAL_ID, 1), SIDE, mk_leaf(b, MK_LOCAL_ID, 0)),
                *length = mk_poly_number(p, t->tile[fast]);
        offsets[fast] = mk_poly_variable(p, "along", mk_poly_compute(p, MK_REM, item, length));
        offsets[slow] = mk_poly_variable(
            p, "across",
            position(t, outer, (int64_t)SIDE * SIDE / t->tile[fast], mk_poly_compute(p, MK_QUOT, item, length)));
    }
    mk_node *value = mk_poly_product_part(t->r, t->x, o->node, t->symbols);
    mk_node *to =
        MK_MAKE(b, MK_INDEX, t->slabs[index], position(t, offsets[DEPTH], pitch(t, o->axis), offsets[o->axis]));
    mk_poly_emit(
        p, MK_MAKE(b, MK_ASSIGN, to,
                   at(t, MK_MAKE(b, MK_SELECT, is_used(t, !o->axis), value, mk_zero(b, o->node->type)), offsets)));
    if (p->options->is_cpu) {
        mk_poly_repeat(p, mark, offsets[fast], fast == DEPTH ? t->depth : t->used[fast], MK_LOOP_INDEPENDENT);
        mk_poly_repeat(p, mark, outer, slow == DEPTH ? t->depth : t->used[slow], 0);
    } else {
        mk_poly_repeat(p, mark, outer, mk_poly_number(p, t->tile[fast] * t->tile[slow] / SIDE / SIDE), MK_UNROLL_FULLY);
    }
}

static mk_node *in_block(const tiler *t, int axis, int index, int lane) {
    return plus(t, t->corner[axis], t->gap * index * (axis == COLUMNS ? t->lanes : 1) + lane);
}

static mk_node *from_lanes(const tiler *t, mk_node *const *lanes) {
    mk_builder *b = t->p->b;
    const mk_type *type = t->lanes > 1 ? mk_vector_type(b->types, t->type, (size_t)t->lanes, b->error) : NULL;
    return type ? mk_compose(b, type, lanes, (size_t)t->lanes) : lanes[0];
}

static mk_node *lane_of(const tiler *t, mk_node *vector, int lane) {
    return t->lanes > 1 ? mk_extract(t->p->b, vector, (size_t)lane) : vector;
}

/* Neighbouring elements of an array, as a vector if the block has those. */
static mk_node *load(const tiler *t, mk_node *from, mk_node *first) {
    mk_node *lanes[MK_MAX_LANES] = {0};
    for (int lane = 0; lane < t->lanes; lane++) lanes[lane] = MK_MAKE(t->p->b, MK_INDEX, from, plus(t, first, lane));
    return from_lanes(t, lanes);
}

static void update(const tiler *t, int row, int column, mk_node *const *operands, mk_node *term, bool is_guarded) {
    mk_builder *b = t->p->b;
    mk_map values = {0};
    mk_node *total = t->totals[row][column],
            *offsets[] = {in_block(t, ROWS, row, 0), in_block(t, COLUMNS, column, 0), term}, *lanes[MK_MAX_LANES] = {0};
    for (int i = 0; i <= t->x->operand_count; i++)
        mk_map_set(&values, t->operands[i], i < t->x->operand_count ? operands[i] : total, b->error);
    mk_node *value = at(t, mk_substitute(b, t->value, &values), offsets);
    mk_map_free(&values);
    bool differs = is_guarded && t->lanes > 1 && t->is_term && mk_poly_mentions(t->is_term, t->symbols[COLUMNS]);
    if (differs) value = mk_poly_variable(t->p, "next", value);
    for (int lane = 0; differs && lane < t->lanes; lane++) {
        offsets[COLUMNS] = in_block(t, COLUMNS, column, lane);
        lanes[lane] =
            MK_MAKE(b, MK_SELECT, at(t, t->is_term, offsets), lane_of(t, value, lane), lane_of(t, total, lane));
    }
    size_t mark = t->p->out.count;
    mk_poly_emit(t->p, MK_MAKE(b, MK_ASSIGN, total, differs ? from_lanes(t, lanes) : value));
    if (is_guarded && !differs) mk_poly_only_if(t->p, mark, at(t, t->is_term, offsets));
}

static mk_node *sweep(const tiler *t, bool is_guarded) {
    planner *p = t->p;
    size_t mark = p->out.count;
    mk_node *term = mk_symbol(p->b, "step", &mk_int64), *columns[LARGEST_BLOCK][MOST_OPERANDS] = {0};
    for (int row = 0; row < t->block[ROWS]; row++) {
        for (int i = 0; i < t->x->operand_count; i++) {
            int axis = t->x->operands[i].axis;
            for (int column = 0; column < t->block[COLUMNS] && (axis == ROWS || !row); column++) {
                mk_node *index = position(t, term, pitch(t, axis), in_block(t, axis, axis == ROWS ? row : column, 0));
                columns[column][i] = axis == ROWS && column
                                         ? columns[0][i]
                                         : mk_poly_variable(p, "operand",
                                                            axis == ROWS ? MK_MAKE(p->b, MK_INDEX, t->slabs[i], index)
                                                                         : load(t, t->slabs[i], index));
            }
        }
        for (int column = 0; column < t->block[COLUMNS]; column++)
            update(t, row, column, columns[column], term, is_guarded);
    }
    mk_poly_repeat(p, mark, term, t->depth, p->options->is_cpu || is_guarded ? 1 : SIDE / 2);
    return mk_poly_take(p, mark);
}

static void sweep_box(const tiler *t, mk_node *const firsts[AXES], const int64_t sizes[AXES]) {
    mk_node *plain = sweep(t, false);
    mk_poly_emit(t->p, t->missing ? MK_MAKE(t->p->b, MK_IF, meets(t, t->missing, firsts, sizes), sweep(t, true), plain)
                                  : plain);
}

/* Between a place of the statement's and a variable or an element, if the tile has that point. */
static void move_total(const tiler *t, mk_node *own, mk_node *row, mk_node *column, bool is_load) {
    mk_builder *b = t->p->b;
    mk_node *offsets[AXES] = {row, column}, *place = at(t, t->place, offsets), *is_point = at(t, t->is_point, offsets);
    mk_poly_emit(t->p, is_load ? MK_MAKE(b, MK_ASSIGN, own, MK_MAKE(b, MK_SELECT, is_point, place, mk_zero(b, t->type)))
                               : mk_when(b, is_point, MK_MAKE(b, MK_ASSIGN, place, own)));
}

static void move_totals(const tiler *t, mk_node *all, bool is_load) {
    planner *p = t->p;
    if (!all) {
        for (int row = 0; row < t->block[ROWS]; row++)
            for (int column = 0; column < t->block[COLUMNS]; column++)
                move_total(t, t->totals[row][column], in_block(t, ROWS, row, 0), in_block(t, COLUMNS, column, 0),
                           is_load);
        return;
    }
    size_t mark = p->out.count;
    mk_node *row = mk_symbol(p->b, "row", &mk_int64), *column = mk_symbol(p->b, "column", &mk_int64);
    move_total(t, MK_MAKE(p->b, MK_INDEX, all, position(t, row, t->tile[COLUMNS], column)), row, column, is_load);
    mk_poly_repeat(p, mark, column, t->used[COLUMNS], MK_LOOP_INDEPENDENT);
    mk_poly_repeat(p, mark, row, t->used[ROWS], 0);
}

static void sweep_blocks(tiler *t, mk_node *all) {
    planner *p = t->p;
    mk_builder *b = p->b;
    int64_t sizes[] = {t->block[ROWS], (int64_t)t->block[COLUMNS] * t->lanes, t->tile[DEPTH]};
    mk_node *counters[2], *firsts[AXES] = {[DEPTH] = t->origin[DEPTH]};
    size_t loops = p->out.count;
    for (int axis = ROWS; axis <= COLUMNS; axis++) {
        counters[axis] = mk_symbol(b, axis == ROWS ? "rows" : "columns", &mk_int64);
        t->corner[axis] = mk_poly_compute(p, MK_MUL, counters[axis], mk_poly_number(p, sizes[axis]));
        firsts[axis] =
            mk_poly_variable(p, t->x->axes[axis]->name, mk_poly_compute(p, MK_ADD, t->origin[axis], t->corner[axis]));
    }
    size_t mark = p->out.count;
    for (int is_store = 0; is_store < 2; is_store++) {
        if (is_store) sweep_box(t, firsts, sizes);
        for (int row = 0; row < t->block[ROWS]; row++) {
            for (int column = 0; column < t->block[COLUMNS]; column++) {
                mk_node *index =
                    position(t, in_block(t, ROWS, row, 0), t->tile[COLUMNS], in_block(t, COLUMNS, column, 0));
                mk_node **total = &t->totals[row][column];
                if (!is_store) *total = mk_poly_variable(p, "total", load(t, all, index));
                for (int lane = 0; lane < t->lanes && is_store; lane++)
                    mk_poly_emit(p, MK_MAKE(b, MK_ASSIGN, MK_MAKE(b, MK_INDEX, all, plus(t, index, lane)),
                                            lane_of(t, *total, lane)));
            }
        }
    }
    mk_poly_only_if(p, mark, meets(t, t->x->statement->current, firsts, sizes));
    for (int axis = ROWS; axis <= COLUMNS; axis++)
        mk_poly_repeat(p, loops, counters[axis],
                       mk_poly_compute(p, MK_QUOT, t->used[axis], mk_poly_number(p, sizes[axis])), 0);
}

static void emit_tile(tiler *t) {
    region *r = t->r;
    planner *p = t->p;
    mk_builder *b = p->b;
    bool is_cpu = p->options->is_cpu;
    scope entered = mk_poly_enter(r, t->alone);
    for (int axis = ROWS; axis <= COLUMNS; axis++)
        mk_poly_confine(r, t->alone, t->x->axes[axis], t->origin[axis], plus(t, t->origin[axis], t->tile[axis] - 1));
    interval terms = mk_poly_interval(r, mk_poly_values(&t->alone, t->x->axes[DEPTH]), 0, t->x->axes[DEPTH]->name);
    mk_poly_leave(r, entered);
    for (int i = 0; i < t->x->operand_count; i++) {
        const operand *o = &t->x->operands[i];
        t->slabs[i] = mk_poly_fixed_array(p, "slab", o->node->type, t->tile[DEPTH] * pitch(t, o->axis),
                                          is_cpu ? MK_SPACE_PRIVATE : MK_SPACE_LOCAL);
    }
    size_t whole = p->out.count;
    mk_node *all =
        is_cpu ? mk_poly_fixed_array(p, "totals", t->type, t->tile[ROWS] * t->tile[COLUMNS], MK_SPACE_PRIVATE) : NULL;
    for (int row = 0; row < t->block[ROWS] && !is_cpu; row++)
        for (int column = 0; column < t->block[COLUMNS]; column++)
            t->totals[row][column] = mk_poly_variable(p, "total", mk_zero(b, t->type));
    move_totals(t, all, true);

    size_t mark = p->out.count;
    mk_node *slab = mk_symbol(b, "slab", &mk_int64), *thickness = mk_poly_number(p, t->tile[DEPTH]),
            *done = mk_poly_compute(p, MK_MUL, slab, thickness);
    t->origin[DEPTH] = mk_poly_variable(p, t->x->axes[DEPTH]->name, mk_poly_compute(p, MK_ADD, terms.first, done));
    t->depth = mk_poly_variable(p, "depth",
                                mk_poly_compute(p, MK_MIN, mk_poly_compute(p, MK_SUB, terms.count, done), thickness));
    for (int i = 0; i < t->x->operand_count; i++) copy_slab(t, i);
    if (is_cpu) {
        sweep_blocks(t, all);
    } else {
        mk_poly_emit(p, mk_leaf(b, MK_BARRIER, 0));
        sweep_box(t, t->origin, t->tile);
        mk_poly_emit(p, mk_leaf(b, MK_BARRIER, 0));
    }
    mk_poly_repeat(p, mark, slab, mk_poly_divide_up(p, terms.count, thickness), 0);
    move_totals(t, all, false);
    mk_poly_only_if(p, whole, mk_poly_compute(p, MK_GT, terms.count, mk_poly_number(p, 0)));
}

void mk_poly_emit_tiles(region *r, const step *kernel, const grid *g, const interval spans[AXES]) {
    planner *p = r->p;
    mk_builder *b = r->b;
    const product *x = kernel->product;
    bool is_cpu = p->options->is_cpu;
    tiler t = {r, p, x, kernel->statements, .type = x->statement->code->children[0]->type};
    choose_sizes(&t);
    scope entered = mk_poly_enter(r, t.alone);
    size_t mark = p->out.count;
    mk_node *side = mk_poly_number(p, is_cpu ? 1 : SIDE);
    mk_node_space space = {3, {[2] = mk_poly_number(p, 1)}, {side, side, mk_poly_number(p, 1)}, {0}, false};
    grid batch = {0};
    for (int i = 0; i < g->count; i++) {
        if (g->dimensions[i] == x->axes[ROWS] || g->dimensions[i] == x->axes[COLUMNS]) continue;
        batch.dimensions[batch.count] = g->dimensions[i];
        batch.values[batch.count] = g->values[i];
        batch.intervals[batch.count++] = g->intervals[i];
        space.global_size[2] = mk_poly_compute(p, MK_MUL, space.global_size[2], g->intervals[i].count);
    }
    mk_poly_take_point(r, kernel, &batch, 0, batch.count, mk_leaf(b, is_cpu ? MK_GLOBAL_ID : MK_GROUP_ID, 2));
    for (int axis = ROWS; axis <= COLUMNS; axis++) {
        mk_node *size = mk_poly_number(p, t.tile[axis]),
                *unit = mk_poly_number(p, (int64_t)t.block[axis] * (axis == ROWS ? 1 : t.lanes));
        mk_node *done = mk_poly_compute(p, MK_MUL, mk_leaf(b, is_cpu ? MK_GLOBAL_ID : MK_GROUP_ID, !axis), size);
        space.global_size[!axis] = mk_poly_compute(p, MK_MUL, mk_poly_divide_up(p, spans[axis].count, size), side);
        t.origin[axis] = mk_poly_variable(p, x->axes[axis]->name, mk_poly_compute(p, MK_ADD, spans[axis].first, done));
        mk_node *blocks = mk_poly_divide_up(
            p, mk_poly_compute(p, MK_MIN, mk_poly_compute(p, MK_SUB, spans[axis].count, done), size), unit);
        if (is_cpu) t.used[axis] = mk_poly_variable(p, "used", mk_poly_compute(p, MK_MUL, blocks, unit));
        t.corner[axis] = mk_cast(b, mk_leaf(b, MK_LOCAL_ID, !axis), &mk_int64);
    }
    prepare(&t);
    if (!mk_poly_has_failed(r)) emit_tile(&t);
    mk_poly_launch(p, mk_poly_take(p, mark), &space, 0);
    mk_poly_leave(r, entered);
}
