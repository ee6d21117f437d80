/* On a GPU, independent kernels with no loops inside and nearly the same box of points become one launch, in which
 * they share what they load. One with fewer dimensions takes the other's first row or plane. */
#include <isl/ilp.h>

#include "poly/schedule.h"

enum { NEAR = 8 };

static bool is_plain(const step *kernel) {
    bool plain = kernel->kind == STEP_KERNEL && kernel->mapping == MAPS_POINTS && !kernel->product;
    for (const step *s = kernel->body; s && plain; s = s->next)
        plain = s->kind == STEP_STATEMENT && mk_poly_is_box(s->statements.items[0]->domain);
    return plain;
}

static bool are_independent(region *r, nest n, const step *first, const step *second) {
    int apart = mk_poly_part(r, n, first->statements).dependences.count +
                mk_poly_part(r, n, second->statements).dependences.count;
    return mk_poly_part(r, n, mk_poly_join(r, first->statements, second->statements)).dependences.count == apart;
}

/* Takes both. */
static bool are_near(isl_pw_aff *a, isl_pw_aff *b) {
    isl_set *differences = isl_map_range(isl_map_from_pw_aff(isl_pw_aff_from_range(isl_pw_aff_sub(a, b))));
    isl_set *above = isl_set_lower_bound_si(COPY(differences), isl_dim_set, 0, NEAR);
    return mk_poly_no_points(isl_set_union(above, isl_set_upper_bound_si(differences, isl_dim_set, 0, -NEAR)));
}

/* The large kernel's dimension for the statements of both, or NULL. */
static dimension *shared_dimension(region *r, const step *large, const step *small, int which) {
    int own = which - (large->parallel_count - small->parallel_count);
    const dimension *given = large->parallel[which];
    dimension *d = mk_poly_new_dimension(r, given->name);
    if (!d) return NULL;
    d->cost = given->cost;
    for (int i = 0; i < large->statements.count; i++)
        d->functions[large->statements.items[i]->index] = given->functions[large->statements.items[i]->index];
    isl_set *values = KEEP(r, mk_poly_values(&large->statements, given));
    isl_val *first = isl_set_dim_min_val(COPY(values), 0);
    bool fits = own >= 0 || isl_val_is_int(first) == isl_bool_true;
    for (int i = 0; i < small->statements.count && fits; i++) {
        const statement *s = small->statements.items[i];
        d->functions[s->index] =
            own >= 0 ? small->parallel[own]->functions[s->index]
                     : KEEP(r, isl_aff_val_on_domain(isl_local_space_from_space(isl_set_get_space(s->domain)),
                                                     isl_val_copy(first)));
    }
    isl_val_free(first);
    isl_set *others = own >= 0 ? KEEP(r, mk_poly_values(&small->statements, small->parallel[own])) : NULL;
    if (others)
        fits = are_near(isl_set_dim_min(COPY(values), 0), isl_set_dim_min(COPY(others), 0)) &&
               are_near(isl_set_dim_max(COPY(values), 0), isl_set_dim_max(COPY(others), 0));
    return fits ? d : NULL;
}

bool mk_poly_overlay(region *r, nest n, step *first, const step *second) {
    if (r->p->options->is_cpu || !is_plain(first) || !is_plain(second) || !are_independent(r, n, first, second))
        return false;
    const step *large = second->parallel_count > first->parallel_count ? second : first,
               *small = large == first ? second : first;
    step both = {STEP_KERNEL, mk_poly_join(r, first->statements, second->statements), first->body,
                 .mapping = MAPS_POINTS, .parallel_count = large->parallel_count};
    for (int i = 0; i < both.parallel_count; i++)
        if (!(both.parallel[i] = shared_dimension(r, large, small, i))) return false;
    step **end = &both.body;
    while (*end) end = &(*end)->next;
    *end = second->body;
    *first = both;
    return true;
}
