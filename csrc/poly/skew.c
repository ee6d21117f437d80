/* isl's scheduler, for statements whose own loops leave too little parallel. It runs under a limit on its operations,
 * and only the outermost dimensions of its answer are used. */
#include <isl/options.h>
#include <isl/schedule.h>
#include <isl/schedule_node.h>
#include <isl/union_map.h>
#include <isl/union_set.h>
#include <stdio.h>

#include "poly/schedule.h"

enum {
    MOST_SOLVES = 4,
    LARGEST_PROBLEM = 10,
    MOST_PIECES = 120,
    DIVIDED_PIECE = 4,
    MOST_OPERATIONS = 50000,
    LARGEST_COEFFICIENT = 16
};

typedef struct {
    region *r;
    nest n;
    isl_id *tuples[MOST_STATEMENTS]; /* by a statement's index */
    int outer_count;
    isl_id *outer_ids[MOST_LOOPS];
    const dimension *outer[MOST_LOOPS];
} problem;

/* The loops around the nest become parameters. */
static isl_set *domain_of(problem *q, const statement *s) {
    isl_set *domain = COPY(s->domain);
    for (int i = 0; i < q->outer_count; i++) {
        isl_pw_aff *value = isl_pw_aff_param_on_domain_id(COPY(domain), COPY(q->outer_ids[i]));
        domain = isl_set_intersect(
            domain, isl_pw_aff_eq_set(value, isl_pw_aff_from_aff(COPY(q->outer[i]->functions[s->index]))));
    }
    return isl_set_set_tuple_id(domain, COPY(q->tuples[s->index]));
}

static isl_schedule_constraints *constraints_of(problem *q, bool may_reorder) {
    isl_ctx *isl = q->r->p->isl;
    isl_union_set *domain = isl_union_set_empty_ctx(isl);
    isl_union_map *order = isl_union_map_empty_ctx(isl);
    for (int i = 0; i < q->n.statements.count; i++)
        domain = isl_union_set_add_set(domain, domain_of(q, q->n.statements.items[i]));
    for (int i = 0; i < q->n.dependences.count; i++) {
        const dependence *d = &q->n.dependences.items[i];
        if (!d->from || (may_reorder && mk_poly_may_reorder(d))) continue;
        isl_map *map = isl_map_set_tuple_id(COPY(d->map), isl_dim_in, COPY(q->tuples[d->source->index]));
        order = isl_union_map_add_map(order, isl_map_set_tuple_id(map, isl_dim_out, COPY(q->tuples[d->sink->index])));
    }
    if (q->outer_count) order = isl_union_map_intersect_domain(order, isl_union_set_copy(domain));
    order = isl_union_map_coalesce(order);
    isl_schedule_constraints *constraints = isl_schedule_constraints_on_domain(domain);
    constraints = isl_schedule_constraints_set_validity(constraints, isl_union_map_copy(order));
    constraints = isl_schedule_constraints_set_coincidence(constraints, isl_union_map_copy(order));
    return isl_schedule_constraints_set_proximity(constraints, order);
}

static isl_stat take_piece(isl_set *piece, isl_aff *function, void *found) {
    isl_set_free(piece);
    isl_aff_free(*(isl_aff **)found);
    *(isl_aff **)found = function;
    return isl_stat_ok;
}

/* One statement's function, with the outer loops in place of their parameters. */
static isl_aff *function_of(problem *q, isl_union_pw_aff *member, const statement *s) {
    isl_space *space = isl_space_set_tuple_id(isl_set_get_space(s->domain), isl_dim_set, COPY(q->tuples[s->index]));
    isl_pw_aff *pieces =
        isl_union_pw_aff_extract_pw_aff(member, isl_space_add_dims(isl_space_from_domain(space), isl_dim_out, 1));
    pieces = isl_pw_aff_reset_tuple_id(pieces, isl_dim_in);
    isl_aff *function = NULL;
    if (isl_pw_aff_n_piece(pieces) == 1) isl_pw_aff_foreach_piece(pieces, take_piece, &function);
    isl_pw_aff_free(pieces);
    for (int i = 0; i < q->outer_count && function; i++) {
        isl_space *own = isl_aff_get_domain_space(function);
        int at = isl_space_find_dim_by_id(own, isl_dim_param, q->outer_ids[i]);
        isl_space_free(own);
        if (at < 0) continue;
        isl_aff *part = isl_aff_scale_val(COPY(q->outer[i]->functions[s->index]),
                                          isl_aff_get_coefficient_val(function, isl_dim_param, at));
        function = isl_aff_drop_dims(function, isl_dim_param, (unsigned)at, 1);
        part = isl_aff_align_params(part, isl_aff_get_domain_space(function));
        function = isl_aff_align_params(function, isl_aff_get_domain_space(part));
        function = isl_aff_add(function, part);
    }
    return KEEP(q->r, function);
}

static int read_band(problem *q, isl_schedule_node *node, dimension **members, int most) {
    if (isl_schedule_node_get_type(node) != isl_schedule_node_band) return 0;
    int count = MK_MIN(
        most, isl_schedule_node_band_get_permutable(node) == isl_bool_true ? isl_schedule_node_band_n_member(node) : 1);
    isl_multi_union_pw_aff *band = isl_schedule_node_band_get_partial_schedule(node);
    for (int i = 0; i < count; i++) {
        isl_union_pw_aff *member = isl_multi_union_pw_aff_get_union_pw_aff(band, i);
        members[i] = mk_poly_new_dimension(q->r, "wave");
        for (int k = 0; k < q->n.statements.count && count; k++) {
            const statement *s = q->n.statements.items[k];
            if (!members[i] || !(members[i]->functions[s->index] = function_of(q, member, s))) count = 0;
        }
        isl_union_pw_aff_free(member);
    }
    isl_multi_union_pw_aff_free(band);
    return count;
}

/* The work of one operation grows with the problem, so the limit alone would not keep a large one short. */
static bool is_small(nest n) {
    int pieces = 0;
    for (int i = 0; i < n.dependences.count; i++) {
        isl_set *pairs = isl_map_wrap(COPY(n.dependences.items[i].map)), *plain = isl_set_remove_divs(COPY(pairs));
        pieces +=
            isl_set_n_basic_set(pairs) * (isl_set_plain_is_equal(pairs, plain) == isl_bool_true ? 1 : DIVIDED_PIECE);
        isl_set_free(pairs);
        isl_set_free(plain);
    }
    return n.statements.count <= LARGEST_PROBLEM && pieces <= MOST_PIECES;
}

static int solve(region *r, nest n, bool may_reorder, dimension **members, int most) {
    isl_ctx *isl = r->p->isl;
    problem q = {.r = r, .n = n};
    if (r->is_hurried || r->solves == MOST_SOLVES || !is_small(n)) return 0;
    r->solves++;
    for (int i = 0; i < n.statements.count; i++) {
        char name[16];
        snprintf(name, sizeof name, "S%d", i);
        q.tuples[n.statements.items[i]->index] = KEEP(r, isl_id_alloc(isl, name, NULL));
    }
    for (const outer_loop *around = n.outer; around; around = around->outer) {
        if (q.outer_count == MOST_LOOPS) return 0;
        q.outer_ids[q.outer_count] = KEEP(r, isl_id_alloc(isl, "outer", (void *)around));
        q.outer[q.outer_count++] = around->dimension;
    }
    isl_schedule_constraints *constraints = constraints_of(&q, may_reorder);
    if (mk_poly_has_failed(r)) return isl_schedule_constraints_free(constraints) != NULL;
    isl_options_set_schedule_outer_coincidence(isl, most == 1);
    isl_options_set_schedule_maximize_band_depth(isl, most > 1);
    isl_options_set_schedule_max_coefficient(isl, LARGEST_COEFFICIENT);
    isl_options_set_schedule_whole_component(isl, true);
    mk_watch_allow(&r->p->watch, MOST_OPERATIONS);
    isl_schedule *schedule = isl_schedule_constraints_compute_schedule(constraints);
    if (isl_ctx_last_error(isl) != isl_error_none) schedule = isl_schedule_free(schedule);
    mk_poly_begin_stage(r);
    isl_schedule_node *node = schedule ? isl_schedule_node_child(isl_schedule_get_root(schedule), 0) : NULL;
    int count = node ? read_band(&q, node, members, most) : 0;
    isl_schedule_node_free(node);
    isl_schedule_free(schedule);
    return count;
}

dimension *mk_poly_wavefront(region *r, nest n, bool may_reorder) {
    dimension *found = NULL;
    return solve(r, n, may_reorder, &found, 1) && mk_poly_examine(r, n, found) ? found : NULL;
}

int mk_poly_band(region *r, nest n, dimension **members) {
    return solve(r, n, false, members, MOST_LOOPS);
}
