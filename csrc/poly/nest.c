/* Questions about statements and the dependences between them. */
#include <isl/point.h>
#include <stdlib.h>

#include "poly/schedule.h"

static int place_of(statements s, const statement *wanted) {
    int place = s.count - 1;
    while (place >= 0 && s.items[place] != wanted) place--;
    return place;
}

nest mk_poly_part(region *r, nest whole, statements part) {
    dependences own = {mk_poly_allocate(r->p, (size_t)whole.dependences.count, sizeof(dependence)), 0};
    for (int i = 0; i < whole.dependences.count && own.items; i++) {
        const dependence *d = &whole.dependences.items[i];
        if (place_of(part, d->source) >= 0 && place_of(part, d->sink) >= 0) own.items[own.count++] = *d;
    }
    return (nest){part, own, whole.outer, whole.is_skewed};
}

static isl_map *mk_poly_agreeing(const dependence *d, const dimension *along) {
    if (along->source)
        return isl_map_equate(COPY(d->map), isl_dim_in, along->source->depth, isl_dim_out, along->source->depth);
    isl_map *from = isl_map_from_aff(COPY(along->functions[d->source->index]));
    isl_map *to = isl_map_from_aff(COPY(along->functions[d->sink->index]));
    return isl_map_intersect(COPY(d->map), isl_map_apply_range(from, isl_map_reverse(to)));
}

nest mk_poly_inside(region *r, nest n, const dimension *d) {
    dependences own = {mk_poly_allocate(r->p, (size_t)n.dependences.count, sizeof(dependence)), 0};
    outer_loop *around = mk_poly_allocate(r->p, 1, sizeof *around);
    if (!around || !own.items) return n;
    for (int i = 0; i < n.dependences.count; i++) {
        dependence left = n.dependences.items[i];
        bool is_same = left.from && !d->link;
        if (!is_same) left.map = KEEP(r, mk_poly_agreeing(&left, d));
        if (is_same || !left.from || !mk_poly_no_pairs(COPY(left.map))) own.items[own.count++] = left;
    }
    *around = (outer_loop){d, n.outer};
    return (nest){n.statements, own, around, n.is_skewed || !d->source};
}

typedef struct {
    statements all;
    bool reaches[MOST_STATEMENTS][MOST_STATEMENTS], is_placed[MOST_STATEMENTS];
    statements *parts;
    statement **next;
    int count;
} ordering;

static bool precedes(const ordering *o, int first, int second) {
    return o->reaches[first][second] && !o->reaches[second][first];
}

/* Of those that it waits for, the one that shares most loops with it goes last, where the two may fuse. */
static void place(ordering *o, int which) {
    for (int depth = 0; depth <= MOST_LOOPS; depth++)
        for (int other = 0; other < o->all.count; other++)
            if (!o->is_placed[other] && precedes(o, other, which) &&
                mk_poly_common_depth(o->all.items[other], o->all.items[which]) == depth)
                place(o, other);
    statements *part = &o->parts[o->count++];
    *part = (statements){o->next, 0};
    for (int other = 0; other < o->all.count; other++) {
        if (other != which && !(o->reaches[other][which] && o->reaches[which][other])) continue;
        o->is_placed[other] = true;
        part->items[part->count++] = o->all.items[other];
    }
    o->next += part->count;
}

int mk_poly_components(region *r, nest n, statements **parts) {
    int count = n.statements.count;
    ordering o = {n.statements, .parts = mk_poly_allocate(r->p, (size_t)count, sizeof **parts),
                  .next = mk_poly_allocate(r->p, (size_t)count, sizeof *o.next)};
    if (!(*parts = o.parts) || !o.next) return 0;
    for (int i = 0; i < n.dependences.count; i++)
        o.reaches[place_of(o.all, n.dependences.items[i].source)][place_of(o.all, n.dependences.items[i].sink)] = true;
    for (int via = 0; via < count; via++)
        for (int from = 0; from < count; from++)
            for (int to = 0; to < count && o.reaches[from][via]; to++) o.reaches[from][to] |= o.reaches[via][to];
    for (int last = 0; last < count; last++) {
        bool is_awaited = false;
        for (int other = 0; other < count; other++) is_awaited |= precedes(&o, last, other);
        if (!is_awaited && !o.is_placed[last]) place(&o, last);
    }
    return o.count;
}

int mk_poly_shared_depth(statements s) {
    int depth = MOST_LOOPS;
    for (int i = 0; i < s.count; i++) depth = MK_MIN(depth, mk_poly_common_depth(s.items[0], s.items[i]));
    return depth;
}

dimension *mk_poly_new_dimension(region *r, const char *name) {
    dimension *d = mk_poly_allocate(r->p, 1, sizeof *d);
    if (!d || !(d->functions = mk_poly_allocate(r->p, r->statements.count, sizeof *d->functions))) return NULL;
    d->name = name;
    return d;
}

static bool carries(const dependence *link, const dimension *d) {
    if (d->source) {
        int at = d->source->depth;
        return !mk_poly_no_pairs(isl_map_order_lt(COPY(link->map), isl_dim_in, at, isl_dim_out, at)) ||
               (link->from && !mk_poly_no_pairs(isl_map_order_gt(COPY(link->map), isl_dim_in, at, isl_dim_out, at)));
    }
    isl_pw_aff *from = isl_pw_aff_from_aff(COPY(d->functions[link->source->index]));
    isl_pw_aff *to = isl_pw_aff_from_aff(COPY(d->functions[link->sink->index]));
    isl_map *rising = isl_pw_aff_lt_map(COPY(from), COPY(to));
    return !mk_poly_no_pairs(isl_map_intersect(COPY(link->map), isl_map_union(rising, isl_pw_aff_gt_map(from, to))));
}

bool mk_poly_examine(region *r, nest n, dimension *d) {
    bool varies = false;
    d->link = NULL;
    d->reduces = false;
    for (int i = 0; i < n.dependences.count && (!d->link || d->reduces) && !mk_poly_has_failed(r); i++) {
        const dependence *link = &n.dependences.items[i];
        if ((link->from ? d->link && mk_poly_may_reorder(link) : varies) || !carries(link, d)) continue;
        varies = true;
        if (!link->from) continue;
        d->link = link;
        d->reduces = mk_poly_may_reorder(link);
    }
    return varies;
}

dimension *mk_poly_source_dimension(region *r, nest n, int depth) {
    const loop *source = n.statements.items[0]->loops[depth];
    for (const outer_loop *around = n.outer; around; around = around->outer)
        if (around->dimension->source == source) return NULL;
    dimension *d = mk_poly_new_dimension(r, source->node->children[0]->text);
    if (!d) return NULL;
    d->source = source;
    if (!mk_poly_examine(r, n, d)) return NULL;
    /* Where the order is free, memory is walked upwards. */
    d->is_turned = !d->link && source->node->children[3]->integer < 0;
    for (int i = 0; i < n.statements.count; i++) {
        const statement *s = n.statements.items[i];
        isl_aff *own = isl_aff_var_on_domain(isl_local_space_from_space(isl_set_get_space(s->domain)), isl_dim_set,
                                             (unsigned)depth);

        d->functions[s->index] = KEEP(r, d->is_turned ? isl_aff_neg(own) : own);
    }
    return d;
}

/* How the statement's own dimensions change with a step along one of the nest's. */
static void find_direction(const dependence *pairs, dimension *const *all, int count, int which, int64_t *direction) {
    dependence moving = *pairs;
    moving.map = COPY(pairs->map);
    for (int i = 0; i < count; i++) {
        isl_map *before = moving.map;
        isl_aff *function = all[i]->functions[pairs->source->index];
        if (i == which) {
            isl_map *next = isl_map_from_aff(isl_aff_add_constant_si(COPY(function), 1));
            moving.map = isl_map_intersect(
                COPY(before), isl_map_apply_range(next, isl_map_reverse(isl_map_from_aff(COPY(function)))));
        } else {
            moving.map = mk_poly_agreeing(&moving, all[i]);
        }
        isl_map_free(before);
    }
    isl_point *sample = isl_set_sample_point(isl_map_deltas(moving.map));
    for (int i = 0; i < pairs->source->depth && isl_point_is_void(sample) == isl_bool_false; i++) {
        isl_val *value = isl_point_get_coordinate_val(sample, isl_dim_set, i);
        direction[i] = value ? isl_val_get_num_si(value) % 1024 : 0;
        isl_val_free(value);
    }
    isl_point_free(sample);
}

static int access_cost(const access *a, const int64_t *direction, int depth) {
    enum { NEAR = 4, FAR_COST = 8 };
    int cost = 0;
    for (int i = 0; i < a->rank; i++) {
        int64_t stride = 0;
        for (int k = 0; k < depth; k++) stride += a->slopes[i][k] * direction[k];
        if (stride)
            cost = MK_MAX(cost, i + 1 < a->rank || llabs(stride) > NEAR ? FAR_COST : MK_MIN((int)llabs(stride), 2));
    }
    return cost;
}

/* The deepest statements decide, and the places that they accumulate into hardly count. */
void mk_poly_weigh(nest n, dimension *const *all, int count, int which) {
    enum { FAR_COST = 8, WEIGHT = 8 };
    dimension *d = all[which];
    int deepest = 0;
    for (int i = 0; i < n.statements.count; i++) deepest = MK_MAX(deepest, n.statements.items[i]->depth);
    d->cost = 0;
    d->is_strided = d->is_dense = d->has_gaps = false;
    for (int i = 0; i < n.dependences.count; i++) {
        const dependence *pairs = &n.dependences.items[i];
        const statement *s = pairs->source;
        if (pairs->from) continue;
        int64_t direction[MOST_LOOPS] = {0};
        if (d->source) direction[d->source->depth] = 1;
        if (!d->source || (n.is_skewed && count > 1)) find_direction(pairs, all, count, which, direction);
        bool accumulates = false;
        for (int k = 0; k < n.dependences.count; k++)
            accumulates |= n.dependences.items[k].source == s && mk_poly_is_reduction(&n.dependences.items[k]);
        for (size_t k = 0; k < s->accesses.count; k++) {
            const access *a = &s->accesses.items[k];
            int cost = a->is_row ? 0 : access_cost(a, direction, s->depth);
            bool counts = s->depth == deepest && !(accumulates && a->reduction);
            d->cost += cost * (counts ? WEIGHT : 1);
            d->is_strided |= s->depth == deepest && cost == FAR_COST;
            d->has_gaps |= s->depth == deepest && cost > 1;
            d->is_dense |= s->depth == deepest && cost && cost < FAR_COST;
        }
    }
}

bool mk_poly_only_accumulates(nest n) {
    const dependence *pairs = NULL;
    bool has_reduction = false;
    for (int i = 0; i < n.dependences.count; i++) {
        const dependence *d = &n.dependences.items[i];
        if (d->from && !mk_poly_is_reduction(d)) return false;
        has_reduction |= d->from != NULL;
        if (!d->from) pairs = d;
    }
    if (n.statements.count != 1 || !has_reduction || !pairs) return false;
    const statement *s = n.statements.items[0];
    for (size_t i = 0; i < s->accesses.count; i++) {
        const access *a = &s->accesses.items[i];
        if (!a->reduction || !a->is_write || a->array->is_cell) continue;
        isl_map *same = isl_map_apply_range(COPY(a->map), isl_map_reverse(COPY(a->map)));
        bool is_fixed = isl_map_is_subset(pairs->map, same) == isl_bool_true;
        isl_map_free(same);
        if (!is_fixed) return false;
    }
    return true;
}

isl_set *mk_poly_values(const statements *s, const dimension *d) {
    isl_set *values = NULL;
    for (int i = 0; i < s->count; i++) {
        isl_set *own =
            isl_set_apply(COPY(s->items[i]->current), isl_map_from_aff(COPY(d->functions[s->items[i]->index])));
        values = i ? isl_set_union(values, own) : own;
    }
    return isl_set_coalesce(values);
}

bool mk_poly_is_plain(isl_set *set) {
    isl_set *hull = isl_set_from_basic_set(isl_set_simple_hull(isl_set_remove_divs(COPY(set))));
    return mk_poly_no_points(isl_set_subtract(hull, COPY(set)));
}

bool mk_poly_is_box(isl_set *set) {
    isl_size count = isl_set_dim(set, isl_dim_set);
    isl_set *box = isl_set_universe(isl_set_get_space(set));
    for (int i = 0; i < count; i++) {
        isl_set *side = isl_set_eliminate(isl_set_eliminate(COPY(set), isl_dim_set, 0, (unsigned)i), isl_dim_set,
                                          (unsigned)i + 1, (unsigned)(count - i - 1));
        box = isl_set_intersect(box, isl_set_from_basic_set(isl_set_simple_hull(isl_set_remove_divs(side))));
    }
    return mk_poly_no_points(isl_set_subtract(box, COPY(set)));
}
