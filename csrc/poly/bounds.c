/* isl's sets and expressions as nodes. Each of isl's identifiers points to the symbol that it stands for. */
#include <isl/ast_build.h>
#include <isl/ilp.h>
#include <stdio.h>

#include "ast/fold.h"
#include "poly/generate.h"

static mk_op operation_of(enum isl_ast_expr_op_type type) {
    switch (type) {
    case isl_ast_expr_op_and:
    case isl_ast_expr_op_and_then: return MK_AND;
    case isl_ast_expr_op_or:
    case isl_ast_expr_op_or_else: return MK_OR;
    case isl_ast_expr_op_max: return MK_MAX;
    case isl_ast_expr_op_min: return MK_MIN;
    case isl_ast_expr_op_minus: return MK_NEG;
    case isl_ast_expr_op_add: return MK_ADD;
    case isl_ast_expr_op_sub: return MK_SUB;
    case isl_ast_expr_op_mul: return MK_MUL;
    case isl_ast_expr_op_div:
    case isl_ast_expr_op_pdiv_q: return MK_QUOT;
    case isl_ast_expr_op_fdiv_q: return MK_FLOOR_DIV;
    case isl_ast_expr_op_pdiv_r:
    case isl_ast_expr_op_zdiv_r: return MK_REM;
    case isl_ast_expr_op_eq: return MK_EQ;
    case isl_ast_expr_op_le: return MK_LE;
    case isl_ast_expr_op_lt: return MK_LT;
    case isl_ast_expr_op_ge: return MK_GE;
    case isl_ast_expr_op_gt: return MK_GT;
    default: return MK_SELECT;
    }
}

static mk_node *as_test(region *r, mk_node *node) {
    return mk_cast(r->b, node, &mk_bool);
}

static mk_node *operation(region *r, isl_ast_expr *expression) {
    planner *p = r->p;
    mk_op op = operation_of(isl_ast_expr_op_get_type(expression));
    mk_node *value = mk_poly_expression(r, isl_ast_expr_op_get_arg(expression, 0));
    if (op == MK_NEG) return mk_fold(r->b, MK_MAKE(r->b, MK_NEG, value));
    if (op == MK_SELECT) {
        mk_node *then = mk_poly_expression(r, isl_ast_expr_op_get_arg(expression, 1));
        return MK_MAKE(r->b, op, as_test(r, value), then,
                       mk_poly_expression(r, isl_ast_expr_op_get_arg(expression, 2)));
    }
    for (int i = 1; i < isl_ast_expr_op_get_n_arg(expression); i++) {
        mk_node *next = mk_poly_expression(r, isl_ast_expr_op_get_arg(expression, i));
        if (op == MK_FLOOR_DIV && next && !(next->integer & (next->integer - 1)))
            value = mk_poly_compute(p, MK_SAR, value, mk_poly_number(p, __builtin_ctzll((uint64_t)next->integer)));
        else if (op == MK_AND || op == MK_OR)
            value = mk_poly_compute(p, op, as_test(r, value), as_test(r, next));
        else
            value = mk_poly_compute(p, op, value, next);
    }
    return value;
}

mk_node *mk_poly_expression(region *r, isl_ast_expr *expression) {
    mk_node *node = NULL;
    enum isl_ast_expr_type type = isl_ast_expr_get_type(expression);
    if (type == isl_ast_expr_id) {
        isl_id *id = isl_ast_expr_id_get_id(expression);
        node = isl_id_get_user(id);
        isl_id_free(id);
    } else if (type == isl_ast_expr_int) {
        isl_val *value = isl_ast_expr_int_get_val(expression);
        if (value) node = mk_poly_number(r->p, isl_val_get_num_si(value));
        isl_val_free(value);
    } else if (type == isl_ast_expr_op) {
        node = operation(r, expression);
    }
    isl_ast_expr_free(expression);
    r->has_failed |= !node;
    return node;
}

/* Takes the set of parameters. */
static isl_ast_build *build_within(region *r, isl_set *known) {
    return isl_ast_build_from_context(isl_set_intersect(known, COPY(r->context)));
}

mk_node *mk_poly_any(region *r, isl_set *set) {
    set = isl_set_coalesce(isl_set_gist(isl_set_params(set), COPY(r->context)));
    isl_ast_build *build = build_within(r, isl_set_universe(isl_set_get_space(set)));
    mk_node *test = mk_poly_expression(r, isl_ast_build_expr_from_set(build, set));
    isl_ast_build_free(build);
    return as_test(r, test);
}

/* Takes it. Where it has no value, anything will do. */
static mk_node *value_of(region *r, isl_pw_aff *value) {
    value = isl_pw_aff_coalesce(isl_pw_aff_gist(value, COPY(r->context)));
    if (isl_pw_aff_n_piece(value) == 0) {
        isl_pw_aff_free(value);
        return mk_poly_number(r->p, 0);
    }
    isl_ast_build *build = build_within(r, isl_set_universe(isl_pw_aff_get_domain_space(value)));
    mk_node *node = mk_poly_expression(r, isl_ast_build_expr_from_pw_aff(build, value));
    isl_ast_build_free(build);
    return node;
}

static isl_set *one_dimension(isl_set *set, int position) {
    set = isl_set_project_out(set, isl_dim_set, 0, (unsigned)position);
    isl_size count = isl_set_dim(set, isl_dim_set);
    return isl_set_coalesce(
        isl_set_remove_divs(isl_set_project_out(set, isl_dim_set, 1, (unsigned)MK_MAX(count - 1, 0))));
}

static mk_node *or_zero(region *r, mk_node *exists, mk_node *value) {
    bool is_sure = exists && exists->op == MK_CONSTANT && exists->integer;
    return is_sure ? value : MK_MAKE(r->b, MK_SELECT, exists, value, mk_poly_number(r->p, 0));
}

static mk_node *count_from(region *r, isl_set *values, mk_node *first) {
    planner *p = r->p;
    mk_node *last = value_of(r, isl_set_dim_max(COPY(values), 0));
    return or_zero(r, mk_poly_any(r, values),
                   mk_poly_compute(p, MK_ADD, mk_poly_compute(p, MK_SUB, last, first), mk_poly_number(p, 1)));
}

interval mk_poly_interval(region *r, isl_set *set, int position, const char *name) {
    char first_name[64], count_name[64];
    snprintf(first_name, sizeof first_name, "%.40s_first", name);
    snprintf(count_name, sizeof count_name, "%.40s_count", name);
    set = one_dimension(set, position);
    mk_node *first = mk_poly_hold(r->p, first_name, value_of(r, isl_set_dim_min(COPY(set), 0)));
    return (interval){first, mk_poly_hold(r->p, count_name, count_from(r, set, first))};
}

mk_node *mk_poly_along(region *r, const dimension *d, mk_node *value) {
    return d->is_turned ? MK_MAKE(r->b, MK_NEG, value) : value;
}

void mk_poly_first_point(region *r, const statement *s, const mk_node *code, mk_node **coordinates) {
    isl_pw_multi_aff *point = NULL;
    for (int i = 0; i < s->depth; i++) {
        if (coordinates[i] || (coordinates[i] = s->fixed[i])) continue;
        if (!mk_poly_depends_on(r, s, code, i)) {
            coordinates[i] = mk_poly_number(r->p, 0);
            continue;
        }
        if (!point) point = isl_set_lexmin_pw_multi_aff(isl_set_intersect_params(COPY(s->current), COPY(r->context)));
        coordinates[i] = value_of(r, isl_pw_multi_aff_get_pw_aff(point, i));
    }
    isl_pw_multi_aff_free(point);
}

/* How many values a dimension takes at most once those before it are given, if the sizes do not matter; or 0. */
static double constant_width(isl_set *set, int position) {
    isl_size count = isl_set_dim(set, isl_dim_set);
    set = isl_set_remove_divs(
        isl_set_project_out(COPY(set), isl_dim_set, (unsigned)position + 1, (unsigned)(count - position - 1)));
    isl_map *pairs = isl_map_from_domain_and_range(COPY(set), set);
    for (int i = 0; i < position; i++) pairs = isl_map_equate(pairs, isl_dim_in, i, isl_dim_out, i);
    isl_val *most = isl_set_dim_max_val(isl_map_deltas(pairs), position);
    double width = isl_val_is_int(most) == isl_bool_true ? isl_val_get_d(most) + 1 : 0;
    isl_val_free(most);
    return width;
}

static mk_node *box_volume(region *r, isl_set *set) {
    mk_node *volume = mk_real(r->b, &mk_float64, 1);
    for (int i = 0; i < isl_set_dim(set, isl_dim_set); i++) {
        isl_set *values = one_dimension(COPY(set), i);
        mk_node *first = value_of(r, isl_set_dim_min(COPY(values), 0));
        mk_node *count = mk_cast(r->b, count_from(r, values, first), &mk_float64);
        double width = i ? constant_width(set, i) : 0;
        if (width > 0) count = MK_MAKE(r->b, MK_MIN, count, mk_weak_real(r->b, width));
        isl_val *stride = isl_set_get_stride(set, i);
        if (stride && isl_val_get_d(stride) > 1)
            count = MK_MAKE(r->b, MK_CEIL, MK_MAKE(r->b, MK_DIV, count, mk_weak_real(r->b, isl_val_get_d(stride))));
        isl_val_free(stride);
        volume = i ? MK_MAKE(r->b, MK_MUL, volume, count) : count;
    }
    isl_set_free(set);
    return volume;
}

/* A union such as `t % 100 == 0 or t == n` has no stride, but its parts do. */
mk_node *mk_poly_volume(region *r, isl_set *set) {
    enum { MOST_PARTS = 4 };
    isl_size count = isl_set_n_basic_set(set);
    if (count < 2 || count > MOST_PARTS || isl_set_involves_locals(set) != isl_bool_true) return box_volume(r, set);
    isl_basic_set_list *parts = isl_set_get_basic_set_list(set);
    mk_node *sum = NULL;
    for (int i = 0; i < count; i++) {
        mk_node *own = box_volume(r, isl_set_from_basic_set(isl_basic_set_list_get_at(parts, i)));
        sum = i ? MK_MAKE(r->b, MK_ADD, sum, own) : own;
    }
    isl_basic_set_list_free(parts);
    return MK_MAKE(r->b, MK_MIN, sum, box_volume(r, set));
}

isl_pw_aff *mk_poly_known(region *r, mk_node *symbol, isl_set *where) {
    if (symbol && symbol->count == 2)
        return (symbol->op == MK_ADD ? isl_pw_aff_add : isl_pw_aff_sub)(mk_poly_known(r, symbol->children[0], where),
                                                                        mk_poly_known(r, symbol->children[1], where));
    isl_set *all = isl_set_universe(isl_set_get_space(where));
    if (symbol && symbol->op == MK_CONSTANT)
        return isl_pw_aff_val_on_domain(all, isl_val_int_from_si(r->p->isl, symbol->integer));
    r->has_failed |= !symbol;
    return isl_pw_aff_param_on_domain_id(all, isl_id_alloc(r->p->isl, symbol ? symbol->text : "", symbol));
}

scope mk_poly_enter(region *r, statements s) {
    scope entered = {s, r->context, mk_poly_allocate(r->p, (size_t)s.count, sizeof(statement))};
    for (int i = 0; i < s.count && entered.saved; i++) entered.saved[i] = *s.items[i];
    return entered;
}

void mk_poly_leave(region *r, scope entered) {
    r->context = entered.context;
    for (int i = 0; i < entered.statements.count && entered.saved; i++) *entered.statements.items[i] = entered.saved[i];
}

void mk_poly_confine(region *r, statements s, const dimension *d, mk_node *first, mk_node *last) {
    for (int i = 0; i < s.count; i++) {
        isl_set *own = s.items[i]->current;
        isl_pw_aff *value = isl_pw_aff_from_aff(COPY(d->functions[s.items[i]->index]));
        isl_set *kept =
            (first == last ? isl_pw_aff_eq_set : isl_pw_aff_ge_set)(COPY(value), mk_poly_known(r, first, own));
        if (first != last) kept = isl_set_intersect(kept, isl_pw_aff_le_set(COPY(value), mk_poly_known(r, last, own)));
        isl_pw_aff_free(value);
        if (first == last && d->source) s.items[i]->fixed[d->source->depth] = mk_poly_along(r, d, first);
        s.items[i]->current = KEEP(r, isl_set_intersect(COPY(own), kept));
    }
}

void mk_poly_assume_within(region *r, mk_node *symbol, isl_set *values, bool is_exact) {
    if (!is_exact || isl_set_n_basic_set(values) > 1)
        values = isl_set_from_basic_set(isl_set_unshifted_simple_hull(isl_set_remove_divs(values)));
    isl_pw_aff *value = isl_pw_aff_var_on_domain(isl_local_space_from_space(isl_set_get_space(values)), isl_dim_set, 0);
    isl_set *same = isl_pw_aff_eq_set(value, mk_poly_known(r, symbol, values));
    r->context = KEEP(r, isl_set_intersect(COPY(r->context), isl_set_params(isl_set_intersect(values, same))));
}
