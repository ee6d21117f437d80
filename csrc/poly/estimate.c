/* Rough times, as expressions of the sizes, by which the host chooses between a region's parallel and serial forms. */
#include <math.h>

#include "poly/generate.h"

/* Nanoseconds. An operation is one node of a statement. */
#define CPU_OPERATION 0.08
#define GPU_OPERATION 4.0 /* in a lone work-item */
#define BYTE_MOVED 0.25   /* to the host and back */
#define LUA_OPERATION 1.2
#define UNKNOWN_TRIPS 300.0
enum {
    GPU_LAUNCH = 3500,
    OPENCL_CPU_LAUNCH = 12000,
    C_LAUNCH = 500,
    GPU_WAIT = 40000,
    GPU_ITEMS_PER_CORE = 512,
    LAUNCHES_PER_LOOP = 4
};

static mk_node *times(region *r, mk_node *value, double factor) {
    return MK_MAKE(r->b, MK_MUL, value, mk_real(r->b, &mk_float64, factor));
}

static mk_node *plus(region *r, mk_node *sum, mk_node *value) {
    return sum ? MK_MAKE(r->b, MK_ADD, sum, value) : value;
}

/* A loop inside the statement, within its current iterations. */
static isl_set *now(const statement *s, isl_set *inner) {
    isl_size own = isl_set_dim(inner, isl_dim_set) - s->depth;
    return isl_set_intersect(COPY(inner), isl_set_add_dims(COPY(s->current), isl_dim_set, (unsigned)MK_MAX(own, 0)));
}

static mk_node *work_of(region *r, statements all, bool guesses) {
    int deepest = 0;
    for (int i = 0; i < all.count; i++) deepest = MK_MAX(deepest, all.items[i]->depth);
    mk_node *work = NULL;
    for (int i = 0; i < all.count; i++) {
        const statement *s = all.items[i];
        if (s->depth == deepest)
            work = plus(r, work,
                        times(r, mk_poly_volume(r, COPY(s->current)), mk_poly_own_weight(s->code) * CPU_OPERATION));
        for (size_t k = 0; k < s->inner_loops.count; k++) {
            const inner_loop *l = &s->inner_loops.items[k];
            if (!guesses && !l->is_sure) continue;
            work = plus(r, work,
                        times(r, mk_poly_volume(r, now(s, l->iterations)),
                              l->weight * CPU_OPERATION * pow(UNKNOWN_TRIPS, l->unknown_loops)));
        }
    }
    return work;
}

mk_node *mk_poly_work(region *r, statements all) {
    return work_of(r, all, true);
}

mk_node *mk_poly_least_lua_time(region *r, statements all) {
    for (int i = 0; i < all.count; i++)
        for (size_t k = 0; k < all.items[i]->inner_loops.count; k++)
            if (!all.items[i]->inner_loops.items[k].is_sure)
                return mk_poly_variable(r->p, "lua_time",
                                        times(r, work_of(r, all, false), LUA_OPERATION / CPU_OPERATION));
    return NULL;
}

double mk_poly_launch_time(const region *r) {
    return !r->p->options->is_cpu ? GPU_LAUNCH : r->p->options->dialect == MK_DIALECT_C ? C_LAUNCH : OPENCL_CPU_LAUNCH;
}

double mk_poly_round_time(const region *r) {
    return LAUNCHES_PER_LOOP * mk_poly_launch_time(r);
}

static mk_node *count_of(region *r, const statements *s, const dimension *d) {
    return mk_poly_volume(r, mk_poly_values(s, d));
}

static mk_node *kernel_time(region *r, const step *kernel) {
    const mk_poly_options *options = r->p->options;
    mk_node *items =
        mk_real(r->b, &mk_float64,
                kernel->mapping == MAPS_SERIALLY ? 1 : options->cores * (options->is_cpu ? 1 : GPU_ITEMS_PER_CORE));
    if (kernel->mapping == MAPS_POINTS || kernel->mapping == MAPS_ITEMS || kernel->mapping == MAPS_PIECES) {
        if (kernel->carried) items = MK_MAKE(r->b, MK_MIN, items, mk_poly_useful_pieces(r, kernel));
        mk_node *points = mk_real(r->b, &mk_float64, 1);
        for (int i = 0; i < kernel->parallel_count; i++)
            points = MK_MAKE(r->b, MK_MUL, points, count_of(r, &kernel->statements, kernel->parallel[i]));
        items = MK_MAKE(r->b, MK_MAX, MK_MAKE(r->b, MK_MIN, items, points), mk_weak_real(r->b, 1));
    }
    mk_node *time = MK_MAKE(r->b, MK_DIV, mk_poly_work(r, kernel->statements), items);
    if (!options->is_cpu) time = times(r, time, GPU_OPERATION / CPU_OPERATION);
    if (kernel->carried && !options->is_cpu)
        time = plus(r, times(r, time, 2), mk_real(r->b, &mk_float64, 2 * GPU_LAUNCH));
    const statement *s = kernel->statements.items[0];
    for (size_t i = 0; i < s->inner_loops.count && kernel->mapping == MAPS_ON_HOST; i++) {
        const inner_loop *l = &s->inner_loops.items[i];
        double each = mk_poly_round_time(r) * pow(UNKNOWN_TRIPS, l->unknown_loops - (l->entries == l->iterations));
        if (l->is_outermost_plain) time = plus(r, time, times(r, mk_poly_volume(r, now(s, l->entries)), each));
    }
    return time;
}

/* `rounds` is how often the host gets to these steps. */
static mk_node *time_of(region *r, const step *first, mk_node *rounds, bool counts_kernels) {
    mk_node *time = NULL;
    for (const step *s = first; s; s = s->next) {
        if (s->kind == STEP_LOOP) {
            mk_node *inside = MK_MAKE(r->b, MK_MUL, rounds, count_of(r, &s->statements, s->dimension));
            time = plus(r, time, time_of(r, s->body, mk_poly_variable(r->p, "rounds", inside), counts_kernels));
        } else {
            time = plus(r, time, times(r, rounds, mk_poly_launch_time(r)));
            if (counts_kernels) time = plus(r, time, kernel_time(r, s));
        }
    }
    return time;
}

mk_node *mk_poly_parallel_time(region *r, const step *first) {
    return time_of(r, first, mk_real(r->b, &mk_float64, 1), true);
}

mk_node *mk_poly_launching_time(region *r, const step *first) {
    return time_of(r, first, mk_real(r->b, &mk_float64, 1), false);
}

mk_node *mk_poly_size(region *r, const array *a, double factor) {
    mk_node *count = mk_real(r->b, &mk_float64, factor);
    for (size_t k = 0; k < MK_MAX(a->symbol->type->length, 1); k++)
        count = MK_MAKE(r->b, MK_MUL, count, MK_MAKE_WITH(r->b, MK_EXTENT, (int64_t)k, a->symbol));
    return count;
}

mk_node *mk_poly_elements(region *r, bool in_bytes) {
    mk_node *total = mk_real(r->b, &mk_float64, 0);
    for (size_t i = 0; i < r->arrays.count; i++) {
        const array *a = r->arrays.items[i];
        if (!a->is_variable && !a->original)
            total = plus(r, total, mk_poly_size(r, a, in_bytes ? (double)a->symbol->type->element->size : 1));
    }
    return total;
}

mk_node *mk_poly_moving_time(region *r) {
    if (r->p->options->is_cpu) return mk_real(r->b, &mk_float64, 0);
    return plus(r, times(r, mk_poly_elements(r, true), BYTE_MOVED), mk_real(r->b, &mk_float64, GPU_WAIT));
}

mk_node *mk_poly_serial_time(region *r, statements s, mk_node **prefers_host) {
    mk_node *work = r->work = mk_poly_variable(r->p, "work", mk_poly_work(r, s));
    if (r->p->options->is_cpu) return work;
    mk_node *there = times(r, work, GPU_OPERATION / CPU_OPERATION);
    mk_node *here = mk_poly_variable(r->p, "host_time", plus(r, work, mk_poly_moving_time(r)));
    *prefers_host = MK_MAKE(r->b, MK_LT, here, there);
    return MK_MAKE(r->b, MK_MIN, here, there);
}
