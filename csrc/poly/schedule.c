/* Divides statements between the host's loops and kernels. Statements that do not depend on each other in a cycle go
 * their own ways. Each part is a kernel if it has a parallel loop or a reduction. Otherwise it is cut into pieces
 * or a CPU tiles it if it can, or else the host runs its outermost loop, or a wavefront if that leaves fewer loops in
 * order. Neighbouring kernels over the same loops become one. */
#include "poly/carry.h"

typedef struct {
    nest whole, inside; /* the second is within the parallel dimensions */
    int count;
    dimension *parallel[MOST_LOOPS];
    unsigned loops; /* of the source, among them */
    bool is_flat;   /* no loop is left inside */
    mapping mapping;
    struct product *product;
} survey;

static void add_parallel(region *r, survey *v, dimension *d) {
    v->inside = mk_poly_inside(r, v->inside, d);
    v->parallel[v->count++] = d;
    v->loops |= d->source ? 1U << d->source->depth : 1U << MOST_LOOPS;
}

/* In `c[i + j] = c[i + j] + a[i] * b[j]` the subscript is parallel, though neither loop is. */
static void add_subscripts(region *r, survey *v, const statement *s, const access *a) {
    isl_pw_multi_aff *subscripts = mk_poly_linear_subscripts(a);
    if (!subscripts) return;
    for (int i = 0; i < a->rank && v->count < s->depth && isl_pw_multi_aff_isa_multi_aff(subscripts) == isl_bool_true;
         i++) {
        dimension *d = mk_poly_new_dimension(r, "at");
        if (!d) break;
        d->functions[s->index] = KEEP(r, isl_pw_aff_as_aff(isl_pw_multi_aff_get_pw_aff(subscripts, i)));
        if (mk_poly_examine(r, v->inside, d) && !d->link) add_parallel(r, v, d);
    }
    isl_pw_multi_aff_free(subscripts);
}

static bool has_loop_left(region *r, nest n) {
    for (int i = 0; i < n.statements.count; i++) {
        nest alone = mk_poly_part(r, n, (statements){&n.statements.items[i], 1});
        for (int depth = 0; depth < n.statements.items[i]->depth; depth++)
            if (mk_poly_source_dimension(r, alone, depth)) return true;
    }
    return n.statements.count > 1 && mk_poly_components(r, n, &(statements *){0}) < n.statements.count;
}

static bool only_reduces(nest n) {
    bool reduces = false;
    for (int i = 0; i < n.dependences.count; i++) {
        if (n.dependences.items[i].from && !mk_poly_may_reorder(&n.dependences.items[i])) return false;
        reduces |= n.dependences.items[i].from != NULL;
    }
    return reduces;
}

static bool may_share_reductions(const region *r, nest n) {
    const statement *s = n.statements.items[0];
    for (size_t i = 0; i < s->reductions.count; i++)
        if (s->reductions.items[i]->is_ordered && (!s->reductions.items[i]->may_widen || r->p->options->is_cpu))
            return false;
    return mk_poly_only_accumulates(n);
}

static bool has_inner_regions(const region *r, const statement *s) {
    const mk_node *code = s->code == r->root ? mk_body(s->code) : s->code;
    return code->traits & MK_HAS_LOOP;
}

static survey survey_of(region *r, nest n, dimension *known) {
    survey v = {.whole = n, .inside = n};
    if (known) add_parallel(r, &v, known);
    for (int depth = 0; depth < mk_poly_shared_depth(n.statements) && v.count < MOST_LOOPS; depth++) {
        dimension *d = mk_poly_source_dimension(r, v.inside, depth);
        if (d && !d->link) add_parallel(r, &v, d);
    }
    const statement *s = n.statements.items[0];
    bool is_alone = n.statements.count == 1;
    for (size_t i = 0; i < s->accesses.count && is_alone && !v.count && only_reduces(v.inside); i++) {
        const access *a = &s->accesses.items[i];
        if (a->is_write && a->is_direct && !a->array->is_variable && !mk_poly_only_accumulates(v.inside))
            add_subscripts(r, &v, s, a);
    }
    v.is_flat = !has_loop_left(r, v.inside);
    v.mapping = v.count ? MAPS_POINTS : v.is_flat && is_alone && has_inner_regions(r, s) ? MAPS_ON_HOST : MAPS_SERIALLY;
    if (v.is_flat || !is_alone || mk_poly_is_short(r, v.inside)) return v;
    if ((!v.count || !r->p->options->is_cpu) && may_share_reductions(r, v.inside)) v.mapping = MAPS_REDUCTION;
    v.product = mk_poly_find_product(r, v.inside, v.parallel, v.count);
    return v;
}

/* Reductions run before all else in their kernel, so what precedes them may touch only their totals. */
static bool may_reduce_first(region *r, const survey *both) {
    for (int i = 0; i < both->whole.dependences.count; i++) {
        const dependence *d = &both->whole.dependences.items[i];
        if (!d->from || d->source == d->sink || d->to->reduction) continue;
        statement *sink = d->sink;
        if (has_loop_left(r, mk_poly_part(r, both->inside, (statements){&sink, 1}))) return false;
    }
    return true;
}

static bool fuse(region *r, nest n, survey *first, const survey *second) {
    bool reduces = first->mapping == MAPS_REDUCTION || second->mapping == MAPS_REDUCTION;
    const survey *pair[] = {first, second};
    for (int i = 0; i < 2; i++) {
        const survey *v = pair[i];
        bool fits = v->mapping == MAPS_REDUCTION || v->is_flat || (v->mapping == MAPS_POINTS && !reduces);
        if (!fits || v->product || v->mapping == MAPS_ON_HOST) return false;
    }
    if (first->loops != second->loops ||
        !mk_poly_same_loops(first->whole.statements, second->whole.statements, first->loops))
        return false;
    survey both =
        survey_of(r, mk_poly_part(r, n, mk_poly_join(r, first->whole.statements, second->whole.statements)), NULL);
    if (both.loops != first->loops || (reduces && !may_reduce_first(r, &both))) return false;
    if (reduces) both.mapping = MAPS_REDUCTION;
    *first = both;
    return true;
}

/* Each statement of a reduction's kernel has its loops to itself. */
static step *one_by_one(region *r, nest n) {
    step *first = NULL, **last = &first;
    for (int i = 0; i < n.statements.count; i++)
        if ((*last = mk_poly_schedule_item(r, mk_poly_part(r, n, (statements){&n.statements.items[i], 1}))))
            last = &(*last)->next;
    return first;
}

static step *kernel_of(region *r, survey *v) {
    step kernel = {STEP_KERNEL, v->whole.statements, .mapping = v->mapping, .parallel_count = v->count,
                   .product = v->product};
    for (int i = 0; i < v->count; i++) {
        mk_poly_weigh(v->whole, v->parallel, v->count, i);
        kernel.parallel[i] = v->parallel[i];
    }
    /* A CPU's work-item takes a block of the parallel dimensions, and has loops over them. */
    bool has_blocks = r->p->options->is_cpu && v->loops < 1U << MOST_LOOPS;
    if (v->mapping != MAPS_ON_HOST)
        kernel.body = v->mapping == MAPS_REDUCTION ? one_by_one(r, v->inside)
                                                   : mk_poly_schedule_item(r, has_blocks ? v->whole : v->inside);
    if (v->mapping == MAPS_POINTS && r->p->options->is_cpu && !has_blocks) kernel.mapping = MAPS_ITEMS;
    for (step *inner = kernel.body; inner && v->mapping == MAPS_REDUCTION; inner = inner->next)
        for (step *around = inner; around && around->kind == STEP_LOOP; around = around->body)
            mk_poly_weigh(mk_poly_part(r, v->whole, around->statements), &around->dimension, 1, 0);
    return mk_poly_new_step(r, kernel);
}

bool mk_poly_has_parallel_step(const step *first) {
    for (const step *s = first; s; s = s->next)
        if (s->kind == STEP_KERNEL ? s->mapping != MAPS_SERIALLY : mk_poly_has_parallel_step(s->body)) return true;
    return false;
}

/* How many loops that have no parallel one around them nest. Pieces are too few to count as one. */
static int span_of(const step *first) {
    int span = 0;
    for (const step *s = first; s; s = s->next) {
        int own = s->kind == STEP_KERNEL && s->mapping != MAPS_SERIALLY && !s->carried
                      ? 0
                      : (s->kind == STEP_LOOP) + span_of(s->body);
        span = MK_MAX(span, own);
    }
    return span;
}

static step *host_loop(region *r, nest n, dimension *d) {
    return mk_poly_new_step(
        r, (step){STEP_LOOP, n.statements, mk_poly_schedule(r, mk_poly_inside(r, n, d)), .dimension = d});
}

static step *along_wavefront(region *r, nest n, bool may_reorder) {
    dimension *d = mk_poly_wavefront(r, n, may_reorder);
    if (!d || d->link) return d ? host_loop(r, n, d) : NULL;
    survey v = survey_of(r, n, d);
    return kernel_of(r, &v);
}

/* Inside a tile the source's order holds. */
static step *in_tiles(region *r, nest n, const dependence *link) {
    step kernel = {STEP_KERNEL, n.statements, .mapping = MAPS_TILES};
    dimension *members[MOST_LOOPS];
    kernel.parallel_count = mk_poly_band(r, n, members);
    if (kernel.parallel_count < 2 || kernel.parallel_count > MOST_TILED) return NULL;
    for (int i = 0; i < kernel.parallel_count; i++) (kernel.parallel[i] = members[i])->link = link;
    kernel.body = mk_poly_schedule_item(r, n);
    return mk_poly_new_step(r, kernel);
}

static step *in_pieces(region *r, nest n, dimension *outermost) {
    struct carried *carried = outermost ? mk_poly_find_carried(r, n, outermost) : NULL;
    return carried ? mk_poly_new_step(r, (step){STEP_KERNEL, n.statements, mk_poly_schedule_item(r, n),
                                                .mapping = MAPS_PIECES, .parallel_count = 1, .parallel = {outermost},
                                                .carried = carried})
                   : NULL;
}

/* Whether every part of the loop's body is a parallel kernel. */
static bool has_plain_form(region *r, nest n, const dimension *outermost) {
    statements *parts;
    nest inside = mk_poly_inside(r, n, outermost);
    int count = mk_poly_components(r, inside, &parts);
    for (int i = 0; i < count; i++)
        if (!mk_poly_parallel_loops(r, mk_poly_part(r, inside, parts[i]))) return false;
    return true;
}

static step *in_order(region *r, survey *v) {
    nest n = v->whole;
    dimension *outermost = NULL;
    for (int depth = 0; depth < mk_poly_shared_depth(n.statements) && !outermost; depth++)
        outermost = mk_poly_source_dimension(r, n, depth);
    step *cut = in_pieces(r, n, outermost);
    if (cut && r->p->options->is_cpu) return cut;
    step *tiled = outermost && r->p->options->is_cpu && !n.is_skewed ? in_tiles(r, n, outermost->link) : NULL;
    if (tiled && has_plain_form(r, n, outermost)) tiled->untiled = host_loop(r, n, outermost);
    if (tiled) return tiled;
    step *best = outermost ? host_loop(r, n, outermost) : NULL;
    if (best && span_of(best) > 1 && !n.is_skewed) {
        step *skewed = along_wavefront(r, n, true);
        if (skewed && span_of(skewed) < span_of(best)) best = skewed;
    }
    if (cut && (span_of(best) > 1 || !mk_poly_has_parallel_step(best))) return cut;
    return mk_poly_has_parallel_step(best) ? best : kernel_of(r, v);
}

step *mk_poly_schedule(region *r, nest n) {
    statements *parts;
    step *first = NULL, *latest = NULL;
    int count = mk_poly_components(r, n, &parts);
    survey group = {0};
    for (int i = 0; i <= count && !mk_poly_has_failed(r); i++) {
        survey next = i < count ? survey_of(r, mk_poly_part(r, n, parts[i]), NULL) : (survey){0};
        if (i && i < count && fuse(r, n, &group, &next)) continue;
        step *made = !i                                                 ? NULL
                     : group.mapping == MAPS_SERIALLY && !group.is_flat ? in_order(r, &group)
                                                                        : kernel_of(r, &group);
        if (made && !(latest && mk_poly_overlay(r, n, latest, made)))
            latest = *(latest ? &latest->next : &first) = made;
        group = next;
    }
    return first;
}
