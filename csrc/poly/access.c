/* What each statement reads and writes, and whether its subscripts are in range. A subscript that is not affine may be
 * anything, and a condition that is not may hold anywhere. */
#include "ast/fold.h"
#include "poly/generate.h"

enum { ANY_SLOPE = 100 };

typedef struct {
    region *r;
    statement *s;
    int unknown_loops, plain_loops;
    bool may_fail; /* otherwise than by a subscript */
} finder;

typedef struct {
    isl_set *where;
    bool is_sure;
} setting;

static void find(finder *f, mk_node *node, setting at);

static isl_stat read_slopes(isl_set *piece, isl_aff *function, void *data) {
    int8_t *slopes = data;
    for (int i = 0; i < isl_aff_dim(function, isl_dim_in) && i < MOST_LOOPS; i++) {
        isl_val *coefficient = isl_aff_get_coefficient_val(function, isl_dim_in, i);
        double slope = coefficient ? isl_val_get_d(coefficient) : 0;
        if (slope == 0) slope = isl_aff_involves_dims(function, isl_dim_in, (unsigned)i, 1) == isl_bool_true;
        if (slope != 0) slopes[i] = (int8_t)MK_MAX(-ANY_SLOPE, MK_MIN(slope, ANY_SLOPE));
        isl_val_free(coefficient);
    }
    isl_set_free(piece);
    isl_aff_free(function);
    return isl_stat_ok;
}

/* Takes the value, which is NULL if it may be anything. */
static void add_subscript(access *a, isl_pw_aff *value) {
    if (value) isl_pw_aff_foreach_piece(value, read_slopes, a->slopes[a->rank]);
    a->map = value ? isl_map_flat_range_product(a->map, isl_map_from_pw_aff(value))
                   : isl_map_add_dims(a->map, isl_dim_out, 1);
    a->rank++;
}

static bool agree_on_strides(array *flat, mk_node *const *strides, int count) {
    for (int i = 0; i < count; i++) {
        flat->is_irregular |= i < flat->stride_count && !mk_same(flat->strides[i], strides[i]);
        flat->strides[i] = strides[i];
    }
    flat->stride_count = MK_MAX(flat->stride_count, count);
    return !flat->is_irregular;
}

static bool add_flat_subscript(finder *f, access *a, mk_node *subscript, isl_set *where) {
    isl_pw_aff *parts[MOST_STRIDES + 1];
    mk_node *strides[MOST_STRIDES];
    int count = a->array->symbol->type->length > 1 ? 0 : mk_poly_unflatten(f->r, subscript, where, parts, strides);
    if (!count) return false;
    agree_on_strides(a->array, strides, a->stride_count = count - 1);
    while (count--) add_subscript(a, parts[count]);
    return true;
}

/* Of a subscript that is not affine: 1 for `j - shift[i]` along j. */
static int8_t likely_slope(const finder *f, const mk_node *subscript, int depth) {
    if (subscript->op == MK_ADD || subscript->op == MK_SUB)
        return (int8_t)MK_MIN(2, likely_slope(f, subscript->children[0], depth) +
                                     likely_slope(f, subscript->children[1], depth));
    return !mk_poly_depends_on(f->r, f->s, subscript, depth)    ? 0
           : subscript == f->s->loops[depth]->node->children[0] ? 1
                                                                : 2;
}

/* The model counts subscripts from 0. */
static void add_subscripts(finder *f, access *a, mk_node *element, setting at) {
    if (element->op != MK_INDEX) return;
    add_subscripts(f, a, element->children[0], at);
    int bits = 0;
    mk_node *subscript = mk_poly_compute(f->r->p, MK_SUB, mk_cast(f->r->b, element->children[1], &mk_int64),
                                         mk_poly_number(f->r->p, element->integer));
    isl_pw_aff *value = subscript ? mk_poly_affine(f->r, subscript, at.where, &bits) : NULL;
    if (!value && subscript && add_flat_subscript(f, a, subscript, at.where)) return;
    bool is_hidden = !value && mk_poly_uses_own_variables(f->r, f->s, element->children[1]);
    for (int i = 0; i < f->s->depth && !value; i++)
        a->slopes[a->rank][i] = is_hidden ? 2 : likely_slope(f, element->children[1], i);
    a->is_affine &= value != NULL;
    add_subscript(a, value);
}

static void add_access(finder *f, array *accessed, mk_node *place, mk_node *element, bool is_write, setting at) {
    region *r = f->r;
    int depth = f->s->depth, own = isl_set_dim(at.where, isl_dim_set) - depth;
    if (!accessed || own < 0 || accessed->depth > depth) return;
    access a = {accessed,
                place,
                isl_map_from_domain(COPY(at.where)),
                .is_write = is_write,
                .is_row = mk_is_reference(place->type),
                .is_affine = true,
                .is_sure = at.is_sure};
    add_subscripts(f, &a, element, at);
    a.subscripts = KEEP(r, isl_map_range(COPY(a.map)));
    a.map = isl_map_project_out(a.map, isl_dim_in, (unsigned)depth, (unsigned)own);
    a.map = isl_map_insert_dims(a.map, isl_dim_out, 0, (unsigned)accessed->depth);
    for (int i = 0; i < accessed->depth; i++) a.map = isl_map_equate(a.map, isl_dim_in, i, isl_dim_out, i);
    const mk_node *part = place;
    while (part != element && part->children[0] != element) part = part->children[0];
    if (element->type->kind == MK_TYPE_STRUCT) {
        a.map = isl_map_add_dims(a.map, isl_dim_out, 1);
        if (part != element)
            a.map = isl_map_fix_si(a.map, isl_dim_out, (unsigned)(accessed->depth + a.rank), (int)part->integer);
    }
    a.map = KEEP(r, a.map);
    a.is_direct = a.is_affine && !own && !f->unknown_loops;
    MK_PUSH(&f->s->accesses, r->b->error, a);
}

static void find_in_place(finder *f, mk_node *place, bool is_write, setting at) {
    mk_node *root = place, *element = NULL;
    for (; root->op == MK_INDEX || root->op == MK_FIELD || root->op == MK_SWIZZLE; root = root->children[0]) {
        if (root->op != MK_INDEX) continue;
        find(f, root->children[1], at);
        f->may_fail |= !mk_is_reference(root->children[0]->type);
        if (!element && mk_is_reference(root->children[0]->type)) element = root;
    }
    if (root->op != MK_SYMBOL)
        find(f, root, at);
    else if (element)
        add_access(f, mk_poly_array(f->r, root), place, element, is_write, at);
    else if (!mk_is_reference(root->type))
        add_access(f, mk_map_get(&f->r->arrays_by_symbol, root).pointer, place, root, is_write, at);
}

static void find_in_sides(finder *f, mk_node *node, setting at) {
    find(f, node->children[0], at);
    isl_set *taken = mk_poly_condition(f->r, node->children[0], at.where);
    for (uint32_t i = 1; i < node->count; i++) {
        bool holds = i == 1 && node->op != MK_OR;
        isl_set *side = !taken ? COPY(at.where) : holds ? COPY(taken) : isl_set_subtract(COPY(at.where), COPY(taken));
        find(f, node->children[i], (setting){side, at.is_sure && taken});
        isl_set_free(side);
    }
    isl_set_free(taken);
}

static void find_in_loop(finder *f, mk_node *node, setting at) {
    isl_set *inside = KEEP(f->r, mk_poly_enter_loop(f->r, node, at.where));
    bool is_plain = node->op == MK_RANGE && !mk_poly_escapes(mk_body(node));
    f->unknown_loops += !inside;
    isl_set *entries = KEEP(f->r, COPY(at.where));
    MK_PUSH(&f->s->inner_loops, f->r->b->error,
            (inner_loop){entries, inside ? inside : entries, f->unknown_loops, mk_poly_own_weight(mk_body(node)),
                         is_plain && !f->plain_loops, at.is_sure && inside});
    f->plain_loops += is_plain;
    for (uint32_t i = node->op == MK_RANGE; i < node->count; i++) {
        bool is_header = node->op == MK_RANGE && i + 1 < node->count;
        find(f, node->children[i], is_header ? at : (setting){inside ? inside : at.where, at.is_sure && inside});
    }
    f->unknown_loops -= !inside;
    f->plain_loops -= is_plain;
    if (inside) mk_poly_leave_loop(f->r, node);
}

static void find(finder *f, mk_node *node, setting at) {
    switch (node->op) {
    case MK_TABLE: return;
    case MK_SYMBOL:
    case MK_INDEX:
    case MK_FIELD:
    case MK_SWIZZLE: find_in_place(f, node, false, at); return;
    case MK_ASSIGN:
        find(f, node->children[1], at);
        find_in_place(f, node->children[0], true, at);
        return;
    case MK_ATOMIC_ADD:
        find(f, node->children[1], at);
        find_in_place(f, node->children[0], true, at);
        if (f->s->accesses.count) f->s->accesses.items[f->s->accesses.count - 1].is_atomic = true;
        return;
    case MK_IF:
    case MK_SELECT:
    case MK_AND:
    case MK_OR: find_in_sides(f, node, at); return;
    case MK_FOR:
    case MK_DO:
    case MK_RANGE: find_in_loop(f, node, at); return;
    default:
        f->may_fail |= node->op >= MK_FLOOR_DIV && node->op <= MK_REM && mk_is_integer(mk_lane_type(node->type)) &&
                       (node->children[1]->op != MK_CONSTANT || !node->children[1]->integer);
        for (uint32_t i = 0; i < node->count; i++) find(f, node->children[i], at);
    }
}

void mk_poly_find_accesses(region *r, statement *s) {
    find(&(finder){.r = r, .s = s}, s->code, (setting){s->domain, !(s->code->traits & MK_HAS_EXIT)});
}

bool mk_poly_check_ahead(region *r, mk_node *node, isl_set *where) {
    int bits = 0;
    statement alone = {0};
    finder f = {.r = r, .s = &alone};
    find(&f, node, (setting){where, true});
    /* The divisors of parameters are checked with them. */
    isl_pw_aff *value = f.may_fail ? mk_poly_affine(r, node, where, &bits) : NULL;
    isl_set *test = f.may_fail && !value ? mk_poly_condition(r, node, where) : NULL;
    bool is_proved = (!f.may_fail || value || test) && !(node->traits & MK_HAS_EFFECT);
    for (size_t i = 0; i < alone.accesses.count; i++) is_proved &= mk_poly_is_proved(&alone.accesses.items[i]);
    for (size_t i = 0; i < alone.accesses.count && is_proved; i++)
        MK_PUSH(&r->checks, r->b->error, alone.accesses.items[i]);
    isl_pw_aff_free(value);
    isl_set_free(test);
    mk_free(alone.accesses.items);
    return is_proved;
}

isl_pw_multi_aff *mk_poly_linear_subscripts(const access *a) {
    isl_map *linear = isl_map_from_basic_map(isl_basic_map_remove_divs(isl_map_affine_hull(COPY(a->map))));
    if (isl_map_is_single_valued(linear) == isl_bool_true) return isl_pw_multi_aff_from_map(linear);
    isl_map_free(linear);
    return NULL;
}

/* Gives an access to a flat array as many subscripts as the others have. */
static void align(region *r, access *a) {
    unsigned missing = (unsigned)(a->array->stride_count - a->stride_count);
    if (a->array->is_irregular) {
        a->is_affine = a->is_direct = false;
        a->map = KEEP(r, isl_map_from_domain(isl_map_domain(COPY(a->map))));
        return;
    }
    if (!missing) return;
    isl_map *map = isl_map_insert_dims(COPY(a->map), isl_dim_out, 0, missing);
    isl_set *subscripts = isl_set_insert_dims(COPY(a->subscripts), isl_dim_set, 0, missing);
    for (unsigned i = 0; i < missing && a->is_affine; i++) {
        map = isl_map_fix_si(map, isl_dim_out, i, 0);
        subscripts = isl_set_fix_si(subscripts, isl_dim_set, i, 0);
    }
    a->map = KEEP(r, map);
    a->subscripts = KEEP(r, subscripts);
    a->stride_count = a->array->stride_count;
}

void mk_poly_align_accesses(region *r) {
    for (size_t i = 0; i < r->checks.count; i++) {
        align(r, &r->checks.items[i]);
        r->has_failed |= r->checks.items[i].array->is_irregular;
    }
    for (size_t i = 0; i < r->statements.count; i++) {
        statement *s = r->statements.items[i];
        for (size_t k = 0; k < s->accesses.count; k++) align(r, &s->accesses.items[k]);
    }
}

/* What a subscript must stay below. A flat array's first has as many whole rows as fit. */
static isl_pw_aff *extent_of(region *r, const array *a, int subscript, isl_set *space) {
    mk_builder *b = r->b;
    int bits = 0;
    if (subscript && a->stride_count) return mk_poly_affine(r, a->strides[a->stride_count - subscript], space, &bits);
    mk_node *extent = MK_MAKE_WITH(b, MK_EXTENT, subscript, a->symbol), *one = mk_poly_number(r->p, 1);
    for (int i = 0; i < a->stride_count; i++)
        extent = MK_MAKE(b, MK_FLOOR_DIV, extent, MK_MAKE(b, MK_MAX, a->strides[i], one));
    return mk_poly_parameter(r, extent, space);
}

/* Two subscripts of a flat array are different elements only if all but the first are in range, so those are tested
 * even where the access may not happen. */
static isl_set *add_values(isl_set *values, const access *a, const array *of, int subscript) {
    isl_size rank = isl_set_dim(a->subscripts, isl_dim_set);
    bool is_tested = a->is_affine && (a->is_sure || (subscript && of->stride_count));
    if (a->array != of || !is_tested || subscript >= rank) return values;
    isl_set *own = isl_set_project_out(COPY(a->subscripts), isl_dim_set, (unsigned)subscript + 1,
                                       (unsigned)(rank - subscript - 1));
    own = isl_set_project_out(own, isl_dim_set, 0, (unsigned)subscript);
    return values ? isl_set_union(values, own) : own;
}

static mk_node *subscript_in_bounds(region *r, const array *a, int subscript) {
    isl_set *values = NULL;
    for (size_t i = 0; i < r->checks.count; i++) values = add_values(values, &r->checks.items[i], a, subscript);
    for (size_t i = 0; i < r->statements.count; i++)
        for (size_t k = 0; k < r->statements.items[i]->accesses.count; k++)
            values = add_values(values, &r->statements.items[i]->accesses.items[k], a, subscript);
    if (!values) return mk_integer(r->b, &mk_bool, true);
    values = isl_set_coalesce(values);
    isl_pw_aff *value = isl_pw_aff_var_on_domain(isl_local_space_from_space(isl_set_get_space(values)), isl_dim_set, 0);
    isl_pw_aff *extent = extent_of(r, a, subscript, values);
    r->has_failed |= !extent;
    isl_set *outside =
        isl_set_union(isl_pw_aff_ge_set(COPY(value), extent), isl_pw_aff_pos_set(isl_pw_aff_neg(COPY(value))));
    isl_pw_aff_free(value);
    return mk_fold(r->b, MK_MAKE(r->b, MK_NOT, mk_poly_any(r, isl_set_intersect(values, outside))));
}

mk_node *mk_poly_in_bounds(region *r) {
    mk_node *all = mk_integer(r->b, &mk_bool, true);
    for (size_t i = 0; i < r->arrays.count; i++) {
        const array *a = r->arrays.items[i];
        if (a->is_variable || a->original || a->is_cell) continue;
        int rank = a->stride_count ? a->stride_count + 1 : (int)MK_MAX(a->symbol->type->length, 1);
        for (int k = 0; k < rank; k++) all = mk_poly_compute(r->p, MK_AND, all, subscript_in_bounds(r, a, k));
    }
    return all;
}
