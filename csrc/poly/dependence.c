/* Pairs of iterations that touch one element, where one of the two writes it, in the order of the source. */
#include "poly/model.h"

enum { MOST_DEPENDENCES = 3000 };

int mk_poly_common_depth(const statement *a, const statement *b) {
    int depth = 0;
    while (depth < a->depth && depth < b->depth && a->loops[depth] == b->loops[depth]) depth++;
    return depth;
}

isl_map *mk_poly_within(const dependence *d, int depth) {
    isl_map *map = COPY(d->map);
    for (int i = 0; i < depth; i++) map = isl_map_equate(map, isl_dim_in, i, isl_dim_out, i);
    return map;
}

isl_map *mk_poly_carried(const dependence *d, int depth) {
    return isl_map_order_lt(mk_poly_within(d, depth), isl_dim_in, depth, isl_dim_out, depth);
}

static isl_map *in_order(const dependence *d) {
    int common = mk_poly_common_depth(d->source, d->sink);
    isl_map *ordered =
        d->source->position < d->sink->position ? mk_poly_within(d, common) : isl_map_empty(isl_map_get_space(d->map));
    for (int depth = 0; depth < common; depth++) {
        isl_map *carried = mk_poly_carried(d, depth);
        if (isl_map_is_empty(carried) == isl_bool_true)
            isl_map_free(carried);
        else
            ordered = isl_map_union(ordered, carried);
    }
    return ordered;
}

static bool is_repeated(const statement *s, size_t index) {
    const access *a = &s->accesses.items[index];
    for (size_t i = 0; i < s->accesses.count; i++) {
        const access *other = &s->accesses.items[i];
        bool comes_first = other->is_write == a->is_write && i < index;
        if (comes_first && other->array == a->array && other->reduction == a->reduction &&
            other->is_atomic == a->is_atomic && mk_same(other->place, a->place) &&
            isl_map_plain_is_equal(other->map, a->map) == isl_bool_true)
            return true;
    }
    return a->is_row;
}

typedef MK_LIST(dependence) dependence_list;

static void relate(region *r, dependence_list *list, statement *source, statement *sink) {
    for (size_t i = 0; i < source->accesses.count; i++) {
        const access *from = &source->accesses.items[i];
        for (size_t k = 0; k < sink->accesses.count && !mk_poly_has_failed(r); k++) {
            const access *to = &sink->accesses.items[k];
            if (from->array != to->array || !(from->is_write || to->is_write) || (from->is_atomic && to->is_atomic) ||
                is_repeated(source, i) || is_repeated(sink, k))
                continue;
            dependence d = {source, sink, from, to,
                            isl_map_apply_range(COPY(from->map), isl_map_reverse(COPY(to->map)))};
            isl_map *all = d.map;
            d.map = KEEP(r, in_order(&d));
            isl_map_free(all);
            if (!mk_poly_no_pairs(COPY(d.map))) MK_PUSH(list, r->b->error, d);
            r->has_failed |= list->count > MOST_DEPENDENCES;
        }
    }
}

void mk_poly_find_dependences(region *r) {
    dependence_list list = {0};
    for (size_t i = 0; i < r->statements.count; i++) {
        statement *s = r->statements.items[i];
        if (!s->domain) continue;
        isl_map *pairs = KEEP(r, isl_map_from_domain_and_range(COPY(s->domain), COPY(s->domain)));
        MK_PUSH(&list, r->b->error, (dependence){s, s, NULL, NULL, pairs});
        for (size_t k = 0; k < r->statements.count; k++)
            if (r->statements.items[k]->domain) relate(r, &list, s, r->statements.items[k]);
    }
    dependence *items = mk_poly_allocate(r->p, list.count, sizeof *items);
    for (size_t i = 0; items && i < list.count; i++) items[i] = list.items[i];
    r->dependences = (dependences){items, items ? (int)list.count : 0};
    mk_free(list.items);
}
