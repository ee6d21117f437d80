/* Recognises products, and gives those that are plain matrix products to the library. */
#include "poly/product.h"

#include <stdlib.h>

#include "poly/schedule.h"

enum {
    LEAST_DELEGATED = 1 << 22, /* multiplications */
    LEAST_AWKWARD = 1 << 22,
    LONG_DEPTH = 2048,
};

static bool varies_along(const region *r, const product *x, const mk_node *node, int axis) {
    return mk_poly_depends_on(r, x->statement, node, x->axes[axis]->source->depth);
}

static bool holds_access(const statement *s, const mk_node *node, bool is_target) {
    for (size_t i = 0; i < s->accesses.count; i++)
        if ((s->accesses.items[i].reduction != NULL) == is_target && mk_poly_mentions(node, s->accesses.items[i].place))
            return true;
    return false;
}

static bool lies_along(const statement *s, const mk_node *node, const dimension *d) {
    for (size_t i = 0; i < s->accesses.count; i++) {
        const access *a = &s->accesses.items[i];
        if (a->rank && a->slopes[a->rank - 1][d->source->depth] && mk_poly_mentions(node, a->place)) return true;
    }
    return false;
}

static bool find_operands(const region *r, product *x, mk_node *node) {
    const statement *s = x->statement;
    if (!holds_access(s, node, false)) return !(node->traits & MK_MAY_FAULT) || holds_access(s, node, true);
    for (int axis = ROWS; axis <= COLUMNS && !holds_access(s, node, true); axis++) {
        if (varies_along(r, x, node, !axis)) continue;
        for (int i = 0; i < x->operand_count; i++)
            if (mk_same(x->operands[i].node, node)) return true;
        if (x->operand_count == MOST_OPERANDS || !mk_is_scalar(node->type)) return false;
        x->operands[x->operand_count++] = (operand){node, axis, lies_along(s, node, x->axes[DEPTH])};
        return true;
    }
    bool divides = node->op >= MK_FLOOR_DIV && node->op <= MK_REM && mk_is_integer(node->type);
    bool is_found = !divides && node->op != MK_INDEX && node->op != MK_FIELD && node->op != MK_SWIZZLE && node->count;
    for (uint32_t i = 0; i < node->count && is_found; i++) is_found = find_operands(r, x, node->children[i]);
    return is_found;
}

static bool shares_operands(const region *r, product *x) {
    bool is_shared[2] = {false};
    x->operand_count = 0;
    if (!find_operands(r, x, x->statement->code->children[1])) return false;
    for (int i = 0; i < x->operand_count; i++) {
        const operand *o = &x->operands[i];
        is_shared[o->axis] |= varies_along(r, x, o->node, o->axis) && varies_along(r, x, o->node, DEPTH);
    }
    return is_shared[ROWS] && is_shared[COLUMNS];
}

static bool is_plain(const statement *s) {
    bool plain = s->code->op == MK_ASSIGN && s->reductions.count == 1 && mk_is_scalar(s->code->children[0]->type);
    for (int i = 0; i < s->depth; i++) plain &= llabs(s->loops[i]->node->children[3]->integer) == 1;
    for (size_t i = 0; i < s->accesses.count && plain; i++) {
        isl_set *happens = isl_map_domain(COPY(s->accesses.items[i].map));
        plain = s->accesses.items[i].is_sure && s->accesses.items[i].is_affine &&
                isl_set_is_subset(s->domain, happens) == isl_bool_true;
        isl_set_free(happens);
    }
    return plain;
}

product *mk_poly_find_product(region *r, nest inside, dimension *const *parallel, int count) {
    statement *s = inside.statements.items[0];
    int outer = 0;
    for (const outer_loop *around = inside.outer; around; around = around->outer) outer++;
    if (count < 2 || outer + 1 != s->depth || inside.is_skewed || !is_plain(s) || !mk_poly_only_accumulates(inside))
        return NULL;
    product x = {.statement = s};
    for (int depth = 0; depth < s->depth && !x.axes[DEPTH]; depth++)
        x.axes[DEPTH] = mk_poly_source_dimension(r, inside, depth);
    for (int columns = count - 1; columns > 0 && x.axes[DEPTH]; columns--) {
        for (int rows = columns - 1; rows >= 0; rows--) {
            bool turns = lies_along(s, s->code->children[0], parallel[rows]);
            x.axes[ROWS] = parallel[turns ? columns : rows];
            x.axes[COLUMNS] = parallel[turns ? rows : columns];
            product *found = shares_operands(r, &x) ? mk_poly_allocate(r->p, 1, sizeof *found) : NULL;
            if (found) *found = x;
            if (found) return found;
        }
    }
    return NULL;
}

mk_node *mk_poly_product_part(region *r, const product *x, mk_node *code, mk_node *const values[AXES]) {
    const statement *s = x->statement;
    mk_node *point[MOST_LOOPS] = {0};
    for (int axis = 0; axis < AXES; axis++)
        point[x->axes[axis]->source->depth] = mk_poly_along(r, x->axes[axis], values[axis]);
    if (code) mk_poly_first_point(r, s, code, point);
    return mk_poly_instance(r, s, code, point);
}

typedef struct {
    mk_node *scale;
    const access *matrices[AXES]; /* the one that does not vary along each axis */
} factors;

/* Whether it is a matrix over the other two axes, with each in a subscript of its own. */
static bool is_matrix(const product *x, const access *a, int absent) {
    int found = 0;
    for (int i = 0; i < a->rank; i++) {
        int own = 0;
        for (int axis = 0; axis < AXES; axis++)
            own += !a->slopes[i][x->axes[axis]->source->depth] ? 0 : axis == absent ? AXES : 1;
        found += own > 1 ? AXES : own;
    }
    isl_pw_multi_aff *subscripts = mk_poly_linear_subscripts(a);
    bool is_linear = subscripts;
    isl_pw_multi_aff_free(subscripts);
    return is_linear && (absent == DEPTH ? found <= 2 : found == 2) &&
           (a->place->op == MK_INDEX || a->place->op == MK_SYMBOL);
}

static bool find_factors(region *r, const product *x, mk_node *node, factors *f) {
    const statement *s = x->statement;
    if (node->op == MK_MUL) return find_factors(r, x, node->children[0], f) && find_factors(r, x, node->children[1], f);
    for (size_t i = 0; i < s->accesses.count; i++) {
        const access *a = &s->accesses.items[i];
        if (a->place != node) continue;
        int absent = varies_along(r, x, node, ROWS) ? COLUMNS : ROWS;
        if (f->matrices[absent] || a->array == f->matrices[DEPTH]->array || !varies_along(r, x, node, !absent) ||
            !is_matrix(x, a, absent))
            return false;
        return (f->matrices[absent] = a);
    }

    f->scale = MK_MAKE(r->b, MK_MUL, f->scale, mk_cast(r->b, node, &mk_float64));
    return mk_poly_is_invariant(r, node) && !(node->traits & MK_MAY_FAULT);
}

static bool is_matrix_product(region *r, const step *kernel, factors *f) {
    const product *x = kernel->product;
    const statement *s = x->statement;
    mk_node *place = s->code->children[0], *value = s->code->children[1];
    const mk_poly_options *options = r->p->options;
    if (!options->may_delegate || !options->may_reorder || kernel->parallel_count != 2 ||
        (place->type != &mk_float32 && place->type != &mk_float64) || (value->op != MK_ADD && value->op != MK_SUB))
        return false;
    *f = (factors){mk_real(r->b, &mk_float64, value->op == MK_ADD ? 1 : -1),
                   {[DEPTH] = &s->accesses.items[s->accesses.count - 1]}};
    bool is_first = mk_same(value->children[0], place);
    return (is_first || mk_same(value->children[1], place)) && is_matrix(x, f->matrices[DEPTH], DEPTH) &&
           find_factors(r, x, value->children[is_first], f) && f->matrices[ROWS] && f->matrices[COLUMNS] &&
           mk_poly_is_box(KEEP(r, isl_set_intersect_params(COPY(s->current), COPY(r->context))));
}

static void add_subscripts(planner *p, mk_nodes *arguments, mk_node *element) {
    if (!element || element->op != MK_INDEX) return;
    add_subscripts(p, arguments, element->children[0]);
    mk_append(p->b, arguments,
              mk_poly_compute(p, MK_SUB, mk_cast(p->b, element->children[1], &mk_int64),
                              mk_poly_number(p, element->integer)));
}

/* poly.h gives the arguments' order. */
static void delegate(region *r, const product *x, const factors *f, const interval spans[AXES]) {
    static const int axes[][AXES] = {{COLUMNS, ROWS, DEPTH}, {ROWS, DEPTH, COLUMNS}, {DEPTH, ROWS, COLUMNS}};
    planner *p = r->p;
    mk_builder *b = r->b;
    mk_nodes arguments = {0}, parameters = {0};
    mk_append(b, &arguments, f->scale);
    for (size_t i = 0; i < MK_COUNT(axes); i++) {
        for (int moved = 0; moved < AXES; moved++) {
            mk_node *values[AXES];
            for (int axis = 0; axis < AXES; axis++)
                values[axis] =
                    mk_poly_compute(p, MK_ADD, spans[axis].first, mk_poly_number(p, moved && axis == axes[i][moved]));
            mk_node *element = mk_poly_product_part(r, x, f->matrices[axes[i][0]]->place, values);
            if (element) mk_append(b, &arguments, moved ? spans[axes[i][moved]].count : mk_place_root(element));
            add_subscripts(p, &arguments, element);
        }
    }
    for (size_t i = 0; i < arguments.count; i++)
        mk_append(b, &parameters, mk_symbol(b, "part", arguments.items[i]->type));
    mk_node *kernel = mk_function(b, MK_KERNEL, &(mk_attributes){.text = "gemm"}, parameters.items, parameters.count,
                                  mk_leaf(b, MK_BLOCK, 0));
    mk_node *launch = mk_poly_has_failed(r)
                          ? NULL
                          : mk_launch_node(b, kernel, &(mk_node_space){.rank = 1, {mk_poly_number(p, 1)}},
                                           arguments.items, arguments.count);
    mk_poly_emit(p, mk_poly_flagged(p, launch, MK_LAUNCH_DELEGATES));
    mk_free(arguments.items);
    mk_free(parameters.items);
}

static mk_node *is_below(planner *p, mk_node *value, int64_t limit) {
    return MK_MAKE(p->b, MK_LT, value, mk_weak_integer(p->b, limit));
}

/* Tiles would be mostly empty, or too few. */
static mk_node *is_awkward(planner *p, const grid *g, const interval spans[AXES]) {
    bool is_cpu = p->options->is_cpu;
    mk_node *is_thin =
        is_below(p, mk_poly_compute(p, MK_MIN, spans[ROWS].count, spans[COLUMNS].count), is_cpu ? 4 : 16);
    is_thin = mk_poly_compute(p, MK_OR, is_thin, is_below(p, spans[DEPTH].count, 4));
    mk_node *is_long = MK_MAKE(p->b, MK_NOT, is_below(p, spans[DEPTH].count, LONG_DEPTH));
    return is_cpu ? is_thin
                  : mk_poly_compute(
                        p, MK_OR, is_thin,
                        mk_poly_compute(p, MK_AND, is_long, is_below(p, g->points, (int64_t)p->options->cores * 1024)));
}

mk_node *mk_poly_emit_product(region *r, const step *kernel, const grid *g) {
    planner *p = r->p;
    mk_builder *b = r->b;
    product *x = kernel->product;
    interval spans[AXES] = {
        [DEPTH] = mk_poly_interval(r, mk_poly_values(&kernel->statements, x->axes[DEPTH]), 0, x->axes[DEPTH]->name)};
    for (int i = 0; i < g->count; i++)
        for (int axis = ROWS; axis <= COLUMNS; axis++)
            if (g->dimensions[i] == x->axes[axis]) spans[axis] = g->intervals[i];
    mk_node *size =
        mk_poly_variable(p, "size", MK_MAKE(b, MK_MUL, mk_cast(b, g->points, &mk_float64), spans[DEPTH].count));
    mk_node *is_own = mk_integer(b, &mk_bool, true);
    factors f;
    if ((x->is_delegated = is_matrix_product(r, kernel, &f))) {
        f.scale = mk_poly_hold(p, "scale", f.scale);
        /* With no scale the library would not read the factors, and miss their NaNs. */
        mk_node *vanishes =
            MK_MAKE(b, MK_EQ, mk_cast(b, f.scale, x->statement->code->children[0]->type), mk_weak_integer(b, 0));
        is_own = mk_poly_variable(p, "is_own", MK_MAKE(b, MK_OR, is_below(p, size, LEAST_DELEGATED), vanishes));
        size_t mark = p->out.count;
        delegate(r, x, &f, spans);
        mk_poly_only_if(p, mark, MK_MAKE(b, MK_NOT, is_own));
    }
    mk_node *is_general =
        MK_MAKE(b, MK_AND, MK_MAKE(b, MK_NOT, is_below(p, size, LEAST_AWKWARD)), is_awkward(p, g, spans));
    is_general = mk_poly_variable(p, "is_awkward", mk_poly_compute(p, MK_AND, is_own, is_general));
    size_t mark = p->out.count;
    mk_poly_emit_tiles(r, kernel, g, spans);
    mk_poly_only_if(p, mark, mk_poly_compute(p, MK_AND, is_own, MK_MAKE(b, MK_NOT, is_general)));
    return is_general;
}
