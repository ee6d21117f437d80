/* The order inside one work-item: the source's loops, split where that frees them. On a CPU the parallel loop that
 * best follows memory goes innermost, to become vector code. */
#include <isl/ilp.h>

#include "poly/schedule.h"

step *mk_poly_new_step(region *r, step fields) {
    step *made = mk_poly_allocate(r->p, 1, sizeof *made);
    if (made) *made = fields;
    return made;
}

unsigned mk_poly_parallel_loops(region *r, nest n) {
    unsigned loops = 0;
    for (int depth = 0; depth < mk_poly_shared_depth(n.statements); depth++) {
        const dimension *d = mk_poly_source_dimension(r, n, depth);
        if (d && !d->link) loops |= 1U << depth;
    }
    return loops;
}

bool mk_poly_same_loops(statements a, statements b, unsigned loops) {
    return !(loops >> mk_poly_common_depth(a.items[0], b.items[0]));
}

statements mk_poly_join(region *r, statements first, statements second) {
    statements both = {mk_poly_allocate(r->p, (size_t)first.count + (size_t)second.count, sizeof *both.items), 0};
    if (!both.items) return first;
    for (int i = 0; i < first.count + second.count; i++)
        both.items[both.count++] = i < first.count ? first.items[i] : second.items[i - first.count];
    return both;
}

/* Whether no statement has more than a few iterations, whatever the sizes. */
bool mk_poly_is_short(region *r, nest n) {
    enum { FEW = 32 };
    for (int i = 0; i < n.dependences.count && !mk_poly_has_failed(r); i++) {
        if (n.dependences.items[i].from) continue;
        isl_set *distances = isl_map_deltas(COPY(n.dependences.items[i].map));
        double iterations = 1;
        for (int k = 0; k < n.dependences.items[i].source->depth && iterations <= FEW; k++) {
            isl_val *most = isl_set_dim_max_val(COPY(distances), k);
            iterations *= isl_val_is_int(most) == isl_bool_true ? isl_val_get_d(most) + 1 : FEW + 1;
            isl_val_free(most);
        }
        isl_set_free(distances);
        if (iterations > FEW) return false;
    }
    return true;
}

static nest deepest_alone(region *r, nest n) {
    int deepest = 0;
    for (int i = 0; i < n.statements.count; i++)
        if (n.statements.items[i]->depth > n.statements.items[deepest]->depth) deepest = i;
    return mk_poly_part(r, n, (statements){&n.statements.items[deepest], 1});
}

/* Whether the deepest statement has a loop of its own that makes better vectors. */
static bool has_better_vectors(region *r, nest n, dimension *const *free, int count, const dimension *candidate) {
    for (int i = 0; i < count; i++)
        if (!free[i]->link) n = mk_poly_inside(r, n, free[i]);
    n = deepest_alone(r, n);
    if (mk_poly_is_short(r, n)) return false;
    for (int depth = 0; depth < n.statements.items[0]->depth; depth++) {
        dimension *own = mk_poly_source_dimension(r, n, depth);
        if (!own || own->source->origin) continue;
        mk_poly_weigh(n, &own, 1, 0);
        if ((!own->link || (own->reduces && mk_poly_only_accumulates(n))) && own->cost < candidate->cost) return true;
        if (own->link && !own->reduces) n = mk_poly_inside(r, n, own);
    }
    return false;
}

static bool branches(const mk_node *code) {
    for (uint32_t i = 0; i < code->count && code->op == MK_BLOCK; i++)
        if (branches(code->children[i])) return true;
    return code->op == MK_IF;
}

/* Gathering lanes only pays where it hides the delays of arithmetic on floats. */
static bool suits_vectors(nest n, const dimension *d) {
    if (d->link && d->is_strided && mk_is_integer(d->link->from->place->type)) return false;
    for (int i = 0; i < n.statements.count && d->has_gaps; i++)
        if (branches(n.statements.items[i]->code)) return false;
    return true;
}

/* The index of the dimension that goes innermost, or -1. */
static int choose_vector(region *r, nest n, dimension *const *free, int count, bool accumulates) {
    int best = -1;
    for (int i = 0; i < count; i++) {
        if (free[i]->link && !(accumulates && free[i]->reduces)) continue;
        mk_poly_weigh(n, &free[i], 1, 0);
        if (!suits_vectors(n, free[i])) continue;
        if (best < 0 || free[i]->cost <= free[best]->cost) best = i;
    }
    return best >= 0 && !accumulates && has_better_vectors(r, n, free, count, free[best]) ? -1 : best;
}

static bool is_flat(region *r, nest n, const dimension *d) {
    nest inside = mk_poly_inside(r, n, d);
    for (int i = 0; i < n.statements.count; i++) {
        nest alone = mk_poly_part(r, inside, (statements){&n.statements.items[i], 1});
        if (isl_set_plain_is_equal(n.statements.items[i]->domain, n.statements.items[0]->domain) != isl_bool_true)
            return false;
        for (int depth = 0; depth < n.statements.items[i]->depth; depth++)
            if (mk_poly_source_dimension(r, alone, depth)) return false;
    }
    return true;
}

static bool has_floats(const mk_node *node) {
    for (uint32_t i = 0; i < node->count && node->op != MK_TABLE; i++)
        if (has_floats(node->children[i])) return true;
    return node->type->kind == MK_TYPE_FLOAT;
}

/* Lanes wait for each other and gather what they read. Only arithmetic on floats repays that. */
static bool loops_suit_lanes(const mk_node *code) {
    if (code->op == MK_RANGE && code->children[1]->traits & MK_READS_MEMORY) return false;
    if (mk_is_loop(code)) return has_floats(mk_body(code));
    for (uint32_t i = 0; i < code->count && code->traits & MK_HAS_LOOP; i++)
        if (!loops_suit_lanes(code->children[i])) return false;
    return true;
}

static step *schedule_parts(region *r, nest n, bool may_fuse);

static step *schedule_group(region *r, nest n, bool is_accumulating) {
    dimension *free[MOST_LOOPS];
    int count = 0;
    for (int depth = 0; depth < mk_poly_shared_depth(n.statements); depth++)
        if ((free[count] = mk_poly_source_dimension(r, n, depth))) count++;
    if (mk_poly_has_failed(r)) return NULL;
    if (!count && n.statements.count > 1) return schedule_parts(r, n, false);
    if (!count) return mk_poly_new_step(r, (step){STEP_STATEMENT, .statements = n.statements});

    bool accumulates = is_accumulating || mk_poly_only_accumulates(n);
    int vector = r->p->options->is_cpu ? choose_vector(r, n, free, count, accumulates) : -1;
    bool is_vector = vector == 0 && count == 1;
    if (is_vector && n.statements.count > 1 && !is_flat(r, n, free[0])) return schedule_parts(r, n, false);
    dimension *d = free[vector == 0 && count > 1];
    nest inside = mk_poly_inside(r, n, d);
    step *body = accumulates ? schedule_group(r, inside, true) : schedule_parts(r, inside, !is_vector);
    /* Under a skewed loop, one of the source's may leave nothing to the next. */
    if (vector >= 0 && body && body->kind == STEP_STATEMENT && !body->next)
        is_vector = (!d->link || (accumulates && d->reduces)) && suits_vectors(n, d);
    /* Lanes would take a statement's own loops across the rows that those run along. */
    for (int i = 0; i < n.statements.count; i++)
        is_vector &= !(n.statements.items[i]->code->traits & MK_HAS_LOOP) ||
                     (!d->is_strided && loops_suit_lanes(n.statements.items[i]->code));
    return mk_poly_new_step(r, (step){STEP_LOOP, n.statements, body, .dimension = d, .is_vector = is_vector,
                                      .accumulates = accumulates && !is_accumulating});
}

/* The outermost loop left, if it must run in order. Recurrences that share it hide each other's delays. */
static const loop *recurrence_of(region *r, nest n) {
    for (int depth = 0; depth < mk_poly_shared_depth(n.statements); depth++) {
        const dimension *d = mk_poly_source_dimension(r, n, depth);
        if (d) return d->link && !mk_poly_only_accumulates(n) ? d->source : NULL;
    }
    return NULL;
}

static step *schedule_parts(region *r, nest n, bool may_fuse) {
    statements *parts;
    step *first = NULL, **last = &first;
    int count = mk_poly_components(r, n, &parts);
    /* With no loop left to share, dependences follow the source's order. */
    r->has_failed |= !may_fuse && count == 1 && n.statements.count > 1;
    for (int i = 0; i < count && !mk_poly_has_failed(r);) {
        nest group = mk_poly_part(r, n, parts[i++]);
        unsigned loops = may_fuse && i < count ? mk_poly_parallel_loops(r, group) : 0;
        const loop *recurrence = may_fuse && i < count && !loops ? recurrence_of(r, group) : NULL;
        for (; (loops || recurrence) && i < count && mk_poly_same_loops(group.statements, parts[i], loops); i++) {
            nest next = mk_poly_part(r, n, parts[i]),
                 both = mk_poly_part(r, n, mk_poly_join(r, group.statements, parts[i]));
            if (mk_poly_parallel_loops(r, next) != loops ||
                (loops ? mk_poly_parallel_loops(r, both) != loops : recurrence_of(r, next) != recurrence))
                break;
            group = both;
        }
        for (*last = schedule_group(r, group, false); *last;) last = &(*last)->next;
    }
    return first;
}

step *mk_poly_schedule_item(region *r, nest n) {
    return schedule_parts(r, n, true);
}
