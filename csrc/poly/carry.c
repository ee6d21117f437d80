/* What a loop hands from one iteration to the next: totals, running totals, the winner of a contest, or bins. */
#include "poly/carry.h"

typedef struct {
    region *r;
    nest n;
    const dimension *along;
    struct carried *found;
} finder;

#define EACH_ACCESS(n, s, a)                                                                                     \
    for (statement *const *(s) = (n).statements.items; (s) < (n).statements.items + (n).statements.count; (s)++) \
        for (const access *(a) = (*(s))->accesses.items; (a) < (*(s))->accesses.items + (*(s))->accesses.count; (a)++)

static int mentions(const mk_node *node, const mk_node *part) {
    if (mk_same(node, part)) return 1;
    int count = 0;
    for (uint32_t i = 0; i < node->count && node->op != MK_TABLE; i++) count += mentions(node->children[i], part);
    return count;
}

static int all_mentions(const finder *f, const mk_node *part) {
    int count = 0;
    for (int i = 0; i < f->n.statements.count; i++) count += mentions(f->n.statements.items[i]->code, part);
    return count;
}

static bool is_written(const finder *f, const array *a) {
    EACH_ACCESS(f->n, s, use) if (use->array == a && use->is_write) return true;
    return false;
}

/* Whether part of a statement names nothing that changes from one of the kernel's iterations to the next. */
static bool stays(const finder *f, const statement *s, const mk_node *code) {
    for (int depth = f->along->source->depth; depth < s->depth; depth++)
        if (mk_poly_depends_on(f->r, s, code, depth)) return false;
    return !mk_poly_uses_own_variables(f->r, s, code);
}

static bool is_fixed(const finder *f, const statement *s, const access *a) {
    return a->is_affine && mk_is_scalar(a->place->type) && stays(f, s, a->place);
}

/* Whether the kernel may read the place though no iteration does. */
static bool is_there(const finder *f, const carrier *c) {
    EACH_ACCESS(f->n, s, use) {
        if (!mk_same(use->place, c->how.place)) continue;
        if (use->array->is_variable || use->array->is_cell) return true;
        if (f->n.statements.count == 1 && use->is_direct && use->is_sure &&
            mk_poly_no_points(isl_set_subtract(COPY((*s)->domain), isl_map_domain(COPY(use->map)))))
            return true;
    }
    return false;
}

static carrier *carrier_of(const finder *f, const mk_node *place) {
    for (carrier *c = f->found->items; c < f->found->items + f->found->count; c++)
        if (c->kind == CARRIES_BINS ? c->array->symbol == mk_place_root((mk_node *)place)
                                    : mk_same(c->how.place, place))
            return c;
    return NULL;
}

static bool add(finder *f, carrier c) {
    if (f->found->count == MOST_CARRIERS) return false;
    f->found->items[f->found->count++] = c;
    return true;
}

/* How many assignments there are to the place, or with `is_whole` to any element of its array; or -1 unless they all
 * accumulate in one way and in any order. */
static int count_updates(const finder *f, const mk_node *code, reduction *how, bool is_whole) {
    if (code->op == MK_ASSIGN) {
        mk_node *place = code->children[0];
        if (is_whole ? mk_place_root(place) != mk_place_root(how->place) : !mk_same(place, how->place)) return 0;
        mk_op op = mk_poly_free_accumulation(f->r->p, code);
        if (how->op == MK_SYMBOL) how->op = op;
        return op == how->op && op != MK_CONSTANT ? 1 : -1;
    }
    int count = 0;
    for (uint32_t i = 0; i < code->count && mk_is_statement(code) && count >= 0; i++) {
        int own = count_updates(f, code->children[i], how, is_whole);
        count = own < 0 ? own : count + own;
    }
    return count;
}

/* How often those assignments name it, or 0. */
static int mentions_in_updates(const finder *f, reduction *how, bool is_whole) {
    int count = 0;
    for (int i = 0; i < f->n.statements.count; i++) {
        int own = count_updates(f, f->n.statements.items[i]->code, how, is_whole);
        if (own < 0) return 0;
        count += own;
    }
    return how->place->type == &mk_bool ? count : 2 * count;
}

static mk_node *branch_that_sets(mk_node *code, const mk_node *place) {
    for (uint32_t i = 0; code->op == MK_IF && i < code->children[1]->count; i++) {
        const mk_node *inner = code->children[1]->children[i];
        if (inner->op == MK_ASSIGN && mk_same(inner->children[0], place)) return code;
    }
    mk_node *found = NULL;
    for (uint32_t i = 0; i < code->count && mk_is_statement(code) && !found; i++)
        found = branch_that_sets(code->children[i], place);
    return found;
}

static mk_node *as_assigned(void *data, mk_node *node) {
    const mk_node *then = data;
    for (uint32_t i = 0; i < then->count; i++)
        if (mk_same(node, then->children[i]->children[0])) return then->children[i]->children[1];
    return NULL;
}

/* The conjunct whose one side becomes the other by the assignments. */
static bool find_comparison(finder *f, mk_node *test, mk_node *then) {
    if (test->op == MK_AND)
        return find_comparison(f, test->children[0], then) || find_comparison(f, test->children[1], then);
    for (int side = 0; side < 2 && test->op >= MK_LT && test->op <= MK_GE; side++) {
        mk_node *new = mk_rewrite(f->r->b, test->children[side], &(mk_rewriter){.before = as_assigned, .data = then});
        if (!new || new == test->children[side] || !mk_same(new, test->children[!side])) continue;
        f->found->comparison = test;
        f->found->old_side = side;
        return true;
    }
    return false;
}

static bool add_contest(finder *f, const statement *s, const mk_node *place) {
    mk_node *contest = f->found->contest ? NULL : branch_that_sets(s->code, place);
    if (!contest || contest->children[2]->count) return false;
    mk_node *then = contest->children[1];
    for (uint32_t i = 0; i < then->count; i++)
        if (then->children[i]->op != MK_ASSIGN) return false;
    if (!find_comparison(f, contest->children[0], then)) return false;
    const mk_node *old = f->found->comparison->children[f->found->old_side];
    uint32_t added = 0;
    for (const access *a = s->accesses.items; a < s->accesses.items + s->accesses.count; a++) {
        if (!a->is_write || !as_assigned(then, a->place)) continue;
        int uses = mentions(old, a->place);
        if (!is_fixed(f, s, a) || all_mentions(f, a->place) != 1 + uses || carrier_of(f, a->place) ||
            !add(f, (carrier){uses ? CARRIES_KEY : CARRIES_PRIZE, s, a->array, .how.place = a->place}))
            return false;
        added++;
    }
    for (const access *a = s->accesses.items; a < s->accesses.items + s->accesses.count; a++)
        if (mentions(old, a->place) && !as_assigned(then, a->place) && is_written(f, a->array)) return false;
    f->found->contest = contest;
    return added == then->count && stays(f, s, old);
}

static bool add_fixed(finder *f, const statement *s, const access *a) {
    reduction how = {.place = a->place, .op = MK_SYMBOL};
    int in_updates = mentions_in_updates(f, &how, false);
    if (!in_updates) return add_contest(f, s, a->place);
    return add(f, (carrier){in_updates == all_mentions(f, a->place) ? CARRIES_TOTAL : CARRIES_RUNNING_TOTAL, s,
                            a->array, .how = how});
}

/* A GPU has too many pieces for a copy each. */
static bool add_bins(finder *f, const statement *s, const access *a) {
    const mk_type *type = a->array->symbol->type;
    if (!f->r->p->options->is_cpu || type->kind != MK_TYPE_VIEW || type->length >= MK_MAX_RANK ||
        !mk_is_scalar(type->element) || a->array->is_variable || a->array->original)
        return false;
    reduction how = {.place = a->place, .op = MK_SYMBOL};
    int uses = 0;
    EACH_ACCESS(f->n, user, use) uses += use->array == a->array && !use->is_row;
    return uses == mentions_in_updates(f, &how, true) && add(f, (carrier){CARRIES_BINS, s, a->array, .how = how});
}

/* `y[i] = y[i - 1] + x[i]`, where `link` leads from each iteration to the next. */
static bool add_chain(finder *f, const dependence *link) {
    const statement *s = link->source;
    if (f->n.statements.count > 1 || s->code->op != MK_ASSIGN || s->depth != f->along->source->depth + 1 ||
        !link->from->is_write || link->to->is_write || !link->to->is_direct || !link->from->is_direct ||
        !mk_poly_is_plain(s->domain))
        return false;
    isl_multi_aff *on = isl_multi_aff_identity_on_domain_space(isl_set_get_space(s->domain));
    on = isl_multi_aff_set_at(on, s->depth - 1, isl_aff_add_constant_si(isl_multi_aff_get_at(on, s->depth - 1), 1));
    isl_map *next =
        isl_map_intersect_range(isl_map_intersect_domain(isl_map_from_multi_aff(on), COPY(s->domain)), COPY(s->domain));
    bool is_chain = isl_map_is_equal(KEEP(f->r, next), link->map) == isl_bool_true &&
                    isl_set_is_equal(KEEP(f->r, isl_map_domain(COPY(link->to->map))), s->domain) == isl_bool_true;
    mk_node *before = link->to->place;
    mk_node *update =
        is_chain && before->type == s->code->children[0]->type && mk_is_scalar(before->type) && before->type != &mk_bool
            ? MK_MAKE(f->r->b, MK_ASSIGN, before, s->code->children[1])
            : NULL;
    mk_op op = update ? mk_poly_free_accumulation(f->r->p, update) : MK_CONSTANT;
    return op != MK_CONSTANT &&
           add(f, (carrier){CARRIES_CHAIN, s, link->to->array, .how = {.place = before, .op = op}});
}

static bool counts_up(const mk_node *code, const mk_node *counter) {
    const mk_node *value = code->op == MK_ASSIGN && mk_same(code->children[0], counter) ? code->children[1] : code;
    return value != code && value->op == MK_ADD && value->type == &mk_int64 && mk_same(value->children[0], counter) &&
           value->children[1]->op == MK_CONSTANT && value->children[1]->integer == 1;
}

static bool stores(const mk_node *code, const mk_node *place) {
    return code->op == MK_ASSIGN && code->children[0] == place;
}

/* Whether the store and the step are in one block, which runs to its end. */
static bool go_together(const mk_node *code, const mk_node *place, const mk_node *counter) {
    bool has_store = false, has_step = false;
    for (uint32_t i = 0; i < code->count && mk_is_statement(code); i++) {
        if (go_together(code->children[i], place, counter)) return true;
        has_store |= stores(code->children[i], place);
        has_step |= counts_up(code->children[i], counter);
    }
    return has_store && has_step && !(code->traits & MK_HAS_EXIT);
}

/* `count = count + 1; y[count] = x` never stores twice to one element. */
static bool only_appends(const finder *f, const statement *s, const access *a) {
    if (!a->is_write || a->place->op != MK_INDEX || !stays(f, s, a->place->children[0])) return false;
    EACH_ACCESS(f->n, user, use) if (use->array == a->array && use != a) return false;
    const mk_node *counter = a->place->children[1];
    if ((counter->op == MK_ADD || counter->op == MK_SUB) && counter->children[1]->op == MK_CONSTANT)
        counter = counter->children[0];
    carrier *c = carrier_of(f, counter);
    if (!c || c->kind != CARRIES_RUNNING_TOTAL || mentions_in_updates(f, &c->how, false) != 2 ||
        a->place->children[0]->op != MK_SYMBOL)
        return false;
    for (int i = 0; i < f->n.statements.count && stores(s->code, a->place); i++) {
        const statement *other = f->n.statements.items[i];
        if (counts_up(other->code, counter) && other->depth == s->depth && mk_poly_common_depth(other, s) == s->depth)
            return isl_set_is_equal(other->domain, s->domain) == isl_bool_true;
    }
    return go_together(s->code, a->place, counter);
}

static bool has_fixed_places(const finder *f, const array *a) {
    EACH_ACCESS(f->n, s, use) if (use->array == a && !use->is_row && !is_fixed(f, *s, use)) return false;
    return true;
}

static bool settles(finder *f, const dependence *link) {
    const statement *s = link->from->is_write ? link->source : link->sink;
    const access *write = link->from->is_write ? link->from : link->to;
    const carrier *known = carrier_of(f, write->place);
    if (has_fixed_places(f, write->array))
        return mk_same(link->from->place, link->to->place) && (known || add_fixed(f, s, write));
    if (known && known->kind == CARRIES_BINS) return true;
    return add_bins(f, s, write) || (!f->found->count && add_chain(f, link)) || only_appends(f, s, write);
}

static mk_node *only_sums(void *data, mk_node *node, mk_node *const *children) {
    const finder *f = data;
    mk_builder *b = f->r->b;
    if (!(node = mk_rebuild(b, node, children, node->count))) return NULL;
    if (node->op == MK_BLOCK) {
        size_t mark = f->r->p->out.count;
        for (uint32_t i = 0; i < node->count; i++)
            if (children[i]->op != MK_BLOCK || children[i]->count) mk_poly_emit(f->r->p, children[i]);
        return mk_poly_take(f->r->p, mark);
    }
    bool is_idle = node->op == MK_IF && !children[1]->count && !children[2]->count;
    if (node->op == MK_ASSIGN) {
        const carrier *c = carrier_of(f, children[0]);
        is_idle = c ? c->kind != CARRIES_RUNNING_TOTAL
                    : mk_map_get(&f->r->arrays_by_symbol, mk_place_root(children[0])).pointer != NULL;
    }
    return is_idle ? mk_leaf(b, MK_BLOCK, 0) : node;
}

/* Whether the read gives the same before the kernel has stored anything. */
static bool sees_old_value(const finder *f, const statement *s, const access *read) {
    for (const access *a = s->accesses.items; a < s->accesses.items + s->accesses.count; a++)
        if (a->array == read->array && a->is_write && (a < read || s->code->traits & MK_HAS_LOOP)) return false;
    for (const dependence *d = f->n.dependences.items; d < f->n.dependences.items + f->n.dependences.count; d++)
        if (d->from && d->from->is_write && !d->to->is_write && d->sink == s && mk_same(d->to->place, read->place))
            return false;
    return true;
}

/* Running totals are summed in a pass of their own, so their terms must not depend on what the loop stores. */
static bool find_sums(finder *f) {
    region *r = f->r;
    mk_node **sums = f->found->sums = mk_poly_allocate(r->p, r->statements.count, sizeof *sums);
    const carrier *first = f->found->items;
    for (int i = 0; i < f->n.statements.count && sums; i++) {
        const statement *s = f->n.statements.items[i];
        mk_node *code = sums[s->index] = first->kind == CARRIES_CHAIN
                                             ? MK_MAKE(r->b, MK_ASSIGN, first->how.place, s->code->children[1])
                                             : mk_rewrite(r->b, s->code, &(mk_rewriter){.after = only_sums, .data = f});
        if (!code || code->traits & MK_COMMUNICATES) return false;
        for (const access *a = s->accesses.items; a < s->accesses.items + s->accesses.count; a++) {
            int uses = a->is_write || a->is_row ? 0 : mentions(code, a->place);
            carrier *c = uses ? carrier_of(f, a->place) : NULL;
            if (c ? uses != 2 * count_updates(f, code, &c->how, false) : uses && !sees_old_value(f, s, a)) return false;
        }
    }
    return sums;
}

/* While a piece has its own copy, nothing may look for the place in memory, even within one iteration. */
static bool has_one_name(const finder *f, const carrier *c) {
    for (const dependence *d = f->n.dependences.items; d < f->n.dependences.items + f->n.dependences.count; d++)
        if (d->from && mk_same(d->from->place, c->how.place) != mk_same(d->to->place, c->how.place)) return false;
    return true;
}

struct carried *mk_poly_find_carried(region *r, nest n, const dimension *d) {
    if (n.is_skewed || r->is_hurried || mk_poly_is_short(r, n)) return NULL;
    finder f = {r, n, d, mk_poly_allocate(r->p, 1, sizeof *f.found)};
    /* An append relies on its counter, so fixed places come first. */
    for (int is_fixed = 1; is_fixed >= 0 && f.found; is_fixed--)
        for (const dependence *link = n.dependences.items; link < n.dependences.items + n.dependences.count; link++)
            if (link->from && has_fixed_places(&f, link->from->array) == is_fixed &&
                !mk_poly_no_pairs(mk_poly_carried(link, d->source->depth)) && !settles(&f, link))
                return NULL;
    if (!f.found || !f.found->count || mk_poly_has_failed(r)) return NULL;
    bool runs = false, has_bins = false;
    for (const carrier *c = f.found->items; c < f.found->items + f.found->count; c++) {
        bool is_single = c->kind != CARRIES_BINS && c->kind != CARRIES_CHAIN;
        if (is_single && (!has_one_name(&f, c) || (c->kind != CARRIES_PRIZE && !is_there(&f, c)))) return NULL;
        runs |= c->kind == CARRIES_RUNNING_TOTAL || c->kind == CARRIES_CHAIN;
        has_bins |= c->kind == CARRIES_BINS;
        if (c->kind == CARRIES_RUNNING_TOTAL && c->how.place->type == &mk_bool) return NULL;
    }
    /* Two passes on two cores are no faster than one on one. */
    bool repays = !r->p->options->is_cpu || r->p->options->cores > 2;
    return !runs || (repays && !has_bins && find_sums(&f)) ? f.found : NULL;
}
