/* Integer expressions and conditions as isl's. The bits of each value's magnitude are counted, so that nothing which
 * may wrap is taken for the mathematical result. */
#include <stdio.h>

#include "pass/variables.h"
#include "poly/model.h"

enum { MOST_BITS = 62, FLOAT_BITS = 52, NARROW_BITS = 30, MOST_PARAMETERS = 32, MOST_PIECES = 16, HEAVIEST = 200 };

bool mk_poly_is_invariant(region *r, const mk_node *node) {
    if (node->op == MK_EXTENT) return !mk_map_get(&r->inner, mk_place_root(node->children[0])).number;
    if (node->op == MK_INDEX)
        return mk_map_get(&r->p->cells, node->children[0]).number &&
               !(mk_map_get(&r->written, node->children[0]).number & MK_STORED_TO);
    if (!mk_is_scalar(node->type)) return false;
    if (node->op == MK_SYMBOL) return !mk_map_get(&r->inner, node).number;
    mk_rule rule = mk_ops[node->op].rule;
    if (node->op != MK_CONSTANT && node->op != MK_CAST && node->op != MK_SELECT &&
        (rule == MK_RULE_OWN || rule >= MK_RULE_ID))
        return false;
    for (uint32_t i = 0; i < node->count; i++)
        if (!mk_poly_is_invariant(r, node->children[i])) return false;
    return true;
}

/* The host evaluates parameters ahead of time, so they must not fail. */
static mk_node *without_faults(void *data, mk_node *node, mk_node *const *children) {
    region *r = data;
    mk_builder *b = r->b;
    if (node->op == MK_EXTENT) {
        mk_node *view = mk_place_root(children[0]);
        int64_t skipped = view == children[0] ? 0 : (int64_t)(view->type->length - children[0]->type->length);
        return MK_MAKE_WITH(b, MK_EXTENT, node->integer + skipped, view);
    }
    if (node->op < MK_FLOOR_DIV || node->op > MK_REM || !mk_is_integer(node->type) ||
        (children[1]->op == MK_CONSTANT && children[1]->integer))
        return mk_rebuild(b, node, children, node->count);
    mk_node *is_usable = MK_MAKE(b, MK_NE, children[1], mk_weak_integer(b, 0));
    mk_append(b, &r->conditions, is_usable);
    return MK_MAKE(b, node->op, children[0], MK_MAKE(b, MK_SELECT, is_usable, children[1], mk_weak_integer(b, 1)));
}

static isl_id *parameter_id(region *r, mk_node *node) {
    planner *p = r->p;
    mk_builder *b = r->b;
    node = mk_rewrite(b, node, &(mk_rewriter){.after = without_faults, .data = r});
    for (size_t i = 0; i < r->parameters.count && node; i++)
        if (mk_same(r->parameters.items[i].node, node)) return r->parameters.items[i].id;
    if (!node || r->parameters.count == MOST_PARAMETERS) return NULL;
    const mk_node *leaf = node;
    while (leaf->count) leaf = leaf->children[0];
    char name[64];
    snprintf(name, sizeof name, node->op == MK_EXTENT ? "%.40s_size%d" : "%.40s", leaf->text ? leaf->text : "size",
             (int)node->integer + 1);
    size_t mark = p->out.count;
    mk_node *symbol = mk_poly_variable(p, name, mk_cast(b, node, &mk_int64));
    if (symbol && symbol->type == node->type && node->op == MK_SYMBOL)
        symbol = node;
    else if (p->out.count > mark)
        mk_append(b, &r->prologue, p->out.items[mark]);
    p->out.count = mark;
    if (node->op != MK_EXTENT && node->type != &mk_bool) {
        mk_node *most = mk_poly_number(p, (int64_t)1 << (node->type->size < 8 ? NARROW_BITS : PARAMETER_BITS));
        mk_append(b, &r->conditions, MK_MAKE(b, MK_LT, symbol, most));
        mk_append(b, &r->conditions, MK_MAKE(b, MK_GT, symbol, mk_poly_compute(p, MK_SUB, mk_poly_number(p, 0), most)));
    }
    isl_id *id = symbol ? KEEP(r, isl_id_alloc(p->isl, name, symbol)) : NULL;
    return id && MK_PUSH(&r->parameters, b->error, (parameter){node, id}) ? id : NULL;
}

static isl_set *universe_of(isl_set *where) {
    return isl_set_universe(isl_set_get_space(where));
}

isl_pw_aff *mk_poly_parameter(region *r, mk_node *node, isl_set *where) {
    isl_id *id = node && node->type != &mk_uint64 && mk_poly_is_invariant(r, node) ? parameter_id(r, node) : NULL;
    return id ? isl_pw_aff_param_on_domain_id(universe_of(where), COPY(id)) : NULL;
}

static isl_pw_aff *constant(region *r, int64_t value, isl_set *where) {
    return isl_pw_aff_val_on_domain(universe_of(where), isl_val_int_from_si(r->p->isl, value));
}

static isl_pw_aff *counter_value(const loop *counted, isl_set *where) {
    isl_size depth = isl_set_dim(where, isl_dim_set);
    return depth < 0 ? NULL
                     : isl_pw_aff_add_dims(COPY(counted->counter), isl_dim_in, (unsigned)(depth - counted->depth - 1));
}

/* math.floor(n / 2) and math.ceil(n / 2). */
static isl_pw_aff *rounded_quotient(region *r, mk_node *node, isl_set *where, int *bits) {
    if ((node->op != MK_FLOOR && node->op != MK_CEIL) || node->type != &mk_float64 || node->children[0]->op != MK_DIV)
        return NULL;
    mk_node *dividend = node->children[0]->children[0], *divisor = node->children[0]->children[1];
    if (dividend->op != MK_CAST || divisor->op != MK_CONSTANT || !(divisor->real >= 1 && divisor->real <= 4096) ||
        divisor->real != (int)divisor->real)
        return NULL;
    isl_pw_aff *value = mk_poly_affine(r, dividend->children[0], where, bits);
    if (!value || *bits > FLOAT_BITS) return isl_pw_aff_free(value);
    value = isl_pw_aff_scale_down_val(value, isl_val_int_from_si(r->p->isl, (int)divisor->real));
    return node->op == MK_FLOOR ? isl_pw_aff_floor(value) : isl_pw_aff_ceil(value);
}

static isl_pw_aff *choice(region *r, mk_node *node, isl_set *where, int *bits) {
    int other = 0;
    isl_set *all = universe_of(where), *test = mk_poly_condition(r, node->children[0], all);
    isl_pw_aff *then = test ? mk_poly_affine(r, node->children[1], where, bits) : NULL;
    isl_pw_aff *otherwise = then ? mk_poly_affine(r, node->children[2], where, &other) : NULL;
    *bits = MK_MAX(*bits, other);
    isl_set_free(all);
    if (otherwise) return isl_pw_aff_cond(isl_set_indicator_function(test), then, otherwise);
    isl_set_free(test);
    return isl_pw_aff_free(then);
}

/* `x % n` at a periodic boundary, where x is never more than n away from the range. */
static isl_pw_aff *wrapped(region *r, mk_node *node, isl_set *where, int *bits) {
    int other = 0;
    isl_pw_aff *x =
        mk_poly_is_invariant(r, node->children[0]) ? NULL : mk_poly_affine(r, node->children[0], where, bits);
    isl_pw_aff *n = x ? mk_poly_affine(r, node->children[1], where, &other) : NULL;
    if (!n) return isl_pw_aff_free(x);
    isl_pw_aff *raised = isl_pw_aff_add(COPY(x), COPY(n)), *lowered = isl_pw_aff_sub(COPY(x), COPY(n));
    isl_set *near = isl_set_intersect(isl_pw_aff_nonneg_set(COPY(raised)), isl_pw_aff_lt_set(COPY(lowered), COPY(n)));
    bool is_near = mk_poly_no_points(isl_set_subtract(COPY(where), isl_set_intersect(near, isl_pw_aff_pos_set(n))));
    *bits = MK_MAX(*bits, other);
    isl_set *is_above = isl_pw_aff_nonneg_set(COPY(lowered)), *is_natural = isl_pw_aff_nonneg_set(COPY(x));
    x = isl_pw_aff_cond(isl_set_indicator_function(is_natural),
                        isl_pw_aff_cond(isl_set_indicator_function(is_above), lowered, x), raised);
    return is_near ? isl_pw_aff_gist(x, COPY(where)) : isl_pw_aff_free(x);
}

static isl_pw_aff *binary(region *r, mk_node *node, isl_set *where, int *bits) {
    mk_op op = node->op;
    const mk_node *by = node->children[1];
    if (op == MK_MOD && by->op != MK_CONSTANT) return wrapped(r, node, where, bits);
    bool shifts = op == MK_SHL || op == MK_SAR, divides = op >= MK_FLOOR_DIV && op <= MK_REM;
    bool masks = op == MK_BIT_AND && by->op == MK_CONSTANT && by->integer > 0 && by->integer < 4096 &&
                 !(by->integer & (by->integer + 1));
    if ((shifts || divides) && (by->op != MK_CONSTANT || by->integer <= 0 || by->integer > (shifts ? 20 : 1 << 20)))
        return NULL;
    if (op == MK_MUL && by->op != MK_CONSTANT && node->children[0]->op != MK_CONSTANT) return NULL;
    if (!shifts && !divides && !masks && op != MK_ADD && op != MK_SUB && op != MK_MUL && op != MK_MIN && op != MK_MAX)
        return NULL;
    int other = 0;
    isl_pw_aff *left = mk_poly_affine(r, node->children[0], where, bits), *right = NULL;
    if (left && (shifts || masks))
        right = constant(r, masks ? by->integer + 1 : 1 << by->integer, where);
    else if (left)
        right = mk_poly_affine(r, node->children[1], where, &other);
    if (!right) return isl_pw_aff_free(left);
    *bits = op == MK_MUL   ? *bits + other
            : op == MK_SHL ? *bits + (int)by->integer
                           : MK_MAX(*bits, other) + (op <= MK_SUB);
    switch (op) {
    case MK_ADD: return isl_pw_aff_add(left, right);
    case MK_SUB: return isl_pw_aff_sub(left, right);
    case MK_MUL:
    case MK_SHL: return isl_pw_aff_mul(left, right);
    case MK_MIN: return isl_pw_aff_min(left, right);
    case MK_MAX: return isl_pw_aff_max(left, right);
    case MK_QUOT: return isl_pw_aff_tdiv_q(left, right);
    case MK_REM: return isl_pw_aff_tdiv_r(left, right);
    case MK_MOD:
    case MK_BIT_AND:
        isl_pw_aff_free(right);
        return isl_pw_aff_mod_val(left, isl_val_int_from_si(r->p->isl, by->integer + masks));
    default: return isl_pw_aff_floor(isl_pw_aff_div(left, right));
    }
}

static isl_pw_aff *convert(region *r, mk_node *node, isl_set *where, int *bits) {
    const loop *counted = mk_map_get(&r->counters, node).constant;
    mk_node *operand = node->count ? node->children[0] : node;
    isl_pw_aff *value;
    switch (node->op) {
    case MK_CONSTANT:
        *bits = 64 - __builtin_clzll((node->integer < 0 ? -(uint64_t)node->integer : (uint64_t)node->integer) | 1);
        return constant(r, node->integer, where);
    case MK_SYMBOL:
        if (counted) *bits = counted->bits;
        return counted ? counter_value(counted, where) : NULL;
    case MK_CAST:
        if (operand->type->kind == MK_TYPE_FLOAT && node->type == &mk_int64)
            return rounded_quotient(r, operand, where, bits);
        return operand->type->size <= node->type->size || operand->op == MK_EXTENT
                   ? mk_poly_affine(r, operand, where, bits)
                   : NULL;
    case MK_NEG: return isl_pw_aff_neg(mk_poly_affine(r, operand, where, bits));
    case MK_ABS:
        value = mk_poly_affine(r, operand, where, bits);
        return value ? isl_pw_aff_max(isl_pw_aff_neg(COPY(value)), value) : NULL;
    case MK_SELECT: return choice(r, node, where, bits);
    default: return node->count == 2 && node->op != MK_INDEX ? binary(r, node, where, bits) : NULL;
    }
}

isl_pw_aff *mk_poly_affine(region *r, mk_node *node, isl_set *where, int *bits) {
    if (!mk_is_integer(node->type) || node->weight > HEAVIEST) return NULL;
    bool is_signed = node->type == &mk_int64 || node->type == &mk_int32;
    isl_pw_aff *value = is_signed ? convert(r, node, where, bits) : NULL;
    if (value && *bits <= MOST_BITS && isl_pw_aff_n_piece(value) <= MOST_PIECES) return value;
    isl_pw_aff_free(value);
    *bits = PARAMETER_BITS;
    return mk_poly_parameter(r, node, where);
}

static isl_set *comparison(region *r, mk_node *node, isl_set *where) {
    static isl_set *(*const tests[])(isl_pw_aff *, isl_pw_aff *) = {isl_pw_aff_lt_set, isl_pw_aff_le_set,
                                                                    isl_pw_aff_gt_set, isl_pw_aff_ge_set,
                                                                    isl_pw_aff_eq_set, isl_pw_aff_ne_set};
    int bits = 0;
    isl_pw_aff *left = mk_poly_affine(r, node->children[0], where, &bits);
    isl_pw_aff *right = left ? mk_poly_affine(r, node->children[1], where, &bits) : NULL;
    if (right) return isl_set_intersect(tests[node->op - MK_LT](left, right), COPY(where));
    isl_pw_aff_free(left);
    return NULL;
}

static isl_set *logic(region *r, mk_node *node, isl_set *where) {
    isl_set *first = mk_poly_condition(r, node->children[0], where);
    if (node->op == MK_NOT) return first ? isl_set_subtract(COPY(where), first) : NULL;
    isl_set *second = first ? mk_poly_condition(r, node->children[1], where) : NULL;
    if (!second) return isl_set_free(first);
    return node->op == MK_AND ? isl_set_intersect(first, second) : isl_set_union(first, second);
}

isl_set *mk_poly_condition(region *r, mk_node *node, isl_set *where) {
    if (node->type != &mk_bool || node->weight > HEAVIEST) return NULL;
    isl_set *set = node->op >= MK_LT && node->op <= MK_NE    ? comparison(r, node, where)
                   : node->op >= MK_NOT && node->op <= MK_OR ? logic(r, node, where)
                                                             : NULL;
    isl_pw_aff *flag = set ? NULL : mk_poly_parameter(r, node, where);
    if (flag) set = isl_set_intersect(isl_pw_aff_pos_set(flag), COPY(where));
    set = isl_set_coalesce(set);
    return set && isl_set_n_basic_set(set) > MOST_PIECES ? isl_set_free(set) : set;
}

typedef struct {
    int count;
    isl_pw_aff *parts[MOST_STRIDES + 1];
    mk_node *strides[MOST_STRIDES];
} digits;

static digits discard(digits d) {
    while (d.count) isl_pw_aff_free(d.parts[--d.count]);
    return d;
}

/* In `a[at + n]` and `a[at - n]` the stride itself counts as one row. */
static digits in_rows_of(region *r, digits d, mk_node *node, const digits *other, isl_set *where) {
    if (d.count != 1 || other->count < 2 || !mk_same(node, other->strides[0])) return d;
    discard(d);
    return (digits){2, {constant(r, 0, where), constant(r, 1, where)}, {node}};
}

static digits add_digits(digits left, digits right, bool subtracts) {
    bool agree = left.count && right.count;
    for (int i = 0; i + 1 < MK_MIN(left.count, right.count); i++) agree &= mk_same(left.strides[i], right.strides[i]);
    if (!agree) {
        discard(right);
        return discard(left);
    }
    for (int i = 0; i < right.count; i++) {
        isl_pw_aff *part = subtracts ? isl_pw_aff_neg(right.parts[i]) : right.parts[i];
        left.parts[i] = i < left.count ? isl_pw_aff_add(left.parts[i], part) : part;
        if (i) left.strides[i - 1] = right.strides[i - 1];
    }
    left.count = MK_MAX(left.count, right.count);
    return left;
}

static digits digits_of(region *r, mk_node *node, isl_set *where) {
    if (node->op == MK_CAST && node->children[0]->type == &mk_int32) node = node->children[0];
    if (node->type->kind != MK_TYPE_SIGNED || node->type->size < 4 || node->weight > HEAVIEST) return (digits){0};
    if (node->op == MK_ADD || node->op == MK_SUB) {
        digits left = digits_of(r, node->children[0], where), right = digits_of(r, node->children[1], where);
        right = in_rows_of(r, right, node->children[1], &left, where);
        return add_digits(in_rows_of(r, left, node->children[0], &right, where), right, node->op == MK_SUB);
    }
    bool scales = node->op == MK_MUL && node->children[0]->op != MK_CONSTANT && node->children[1]->op != MK_CONSTANT;
    for (int side = 1; side >= 0 && scales; side--) {
        if (!mk_poly_is_invariant(r, node->children[side])) continue;
        digits rows = digits_of(r, node->children[!side], where);
        if (!rows.count || rows.count > MOST_STRIDES) return discard(rows);
        digits shifted = {rows.count + 1, {constant(r, 0, where)}, {node->children[side]}};
        for (int i = 0; i < rows.count; i++) {
            shifted.parts[i + 1] = rows.parts[i];
            if (i) shifted.strides[i] = rows.strides[i - 1];
        }
        return shifted;
    }
    int bits = 0;
    isl_pw_aff *value = mk_poly_affine(r, node, where, &bits);
    return (digits){value != NULL, .parts = {value}};
}

int mk_poly_unflatten(region *r, mk_node *node, isl_set *where, isl_pw_aff **parts, mk_node **strides) {
    digits d = digits_of(r, node, where);
    for (int i = 0; i < d.count; i++) {
        parts[i] = d.parts[i];
        if (i) strides[i - 1] = d.strides[i - 1];
    }
    return d.count;
}
