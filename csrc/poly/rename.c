/* Removes dependences that stand in the way of parallel loops without carrying values between most iterations.
 *
 * - An array that each iteration writes before it reads gets a copy for each.
 * - Reads of old values that other iterations overwrite take them from a snapshot.
 * - On a GPU, additions into places that the data chooses become atomic.
 * - A statement that reads what just one of its iterations writes is split there.
 *
 * A statement that is replaced loses its domain. */
#include <isl/constraint.h>

#include "poly/model.h"

enum { LIGHT = 40 };

static bool is_flow(const dependence *d) {
    return d->from && d->from->is_write && !d->to->is_write;
}

static bool is_carried_by(const dependence *d, const loop *l) {
    return d->from && mk_poly_common_depth(d->source, d->sink) > l->depth && d->source->loops[l->depth] == l &&
           !mk_poly_no_pairs(mk_poly_carried(d, l->depth));
}

static bool is_whole_element(const access *a) {
    return a->is_direct && a->is_sure && a->place->op == MK_INDEX && mk_is_reference(a->place->children[0]->type);
}

/* Whether each element that the access reads was written earlier in the same iteration of the loop. */
static bool is_covered(region *r, const statement *s, const access *read, const loop *l) {
    isl_set *left = COPY(s->domain);
    for (int i = 0; i < r->dependences.count; i++) {
        const dependence *d = &r->dependences.items[i];
        if (is_flow(d) && d->sink == s && mk_same(d->to->place, read->place) &&
            isl_map_plain_is_equal(d->to->map, read->map) == isl_bool_true)
            left = isl_set_subtract(left, isl_map_range(mk_poly_within(d, l->depth + 1)));
    }
    return mk_poly_no_points(isl_set_intersect(left, isl_map_domain(COPY(read->map))));
}

static bool may_privatize(region *r, const array *a, const loop *l) {
    if (a->is_variable || a->depth || a->stride_count || a->symbol->type->kind != MK_TYPE_VIEW ||
        l->depth + 1 + (int)a->symbol->type->length > MK_MAX_RANK)
        return false;
    for (int is_second_look = 0; is_second_look < 2; is_second_look++) {
        for (size_t i = 0; i < r->statements.count; i++) {
            const statement *s = r->statements.items[i];
            for (size_t k = 0; k < s->accesses.count && s->domain; k++) {
                const access *use = &s->accesses.items[k];
                if (use->array != a) continue;
                if (s->depth <= l->depth || s->loops[l->depth] != l || !is_whole_element(use) || use->is_row ||
                    (is_second_look && !use->is_write && !is_covered(r, s, use, l)))
                    return false;
            }
        }
    }
    return true;
}

/* The iterations whose write is the last to its element. */
static isl_set *last_writes(region *r, const statement *s, const access *write) {
    isl_set *last = isl_map_domain(COPY(write->map));
    for (int i = 0; i < r->dependences.count; i++) {
        const dependence *d = &r->dependences.items[i];
        if (d->from && d->source == s && d->from->is_write && d->to->is_write && mk_same(d->from->place, write->place))
            last = isl_set_subtract(last, isl_map_domain(COPY(d->map)));
    }
    return isl_set_coalesce(last);
}

typedef struct {
    const mk_node *from;
    mk_node *to;
} redirection;

static mk_node *redirect_node(void *data, mk_node *node) {
    const redirection *change = data;
    return node == change->from ? change->to : node->op == MK_EXTENT ? node : NULL;
}

/* The code with one array's elements taken from another. */
static mk_node *redirect(region *r, mk_node *code, const array *from, const array *to) {
    return to ? mk_rewrite(r->b, code,
                           &(mk_rewriter){.before = redirect_node, .data = &(redirection){from->symbol, to->symbol}})
              : NULL;
}

static void replace(region *r, statement *old, mk_node *code, isl_set *domain) {
    statement *s = mk_poly_add_statement(r, old, code, domain);
    if (s) mk_poly_align_accesses(r);
    if (s) mk_poly_find_reductions(r, s);
}

static void retire(region *r, statement *s) {
    for (size_t i = 0; i < s->accesses.count; i++) MK_PUSH(&r->checks, r->b->error, s->accesses.items[i]);
    s->accesses.count = 0;
    s->domain = NULL;
}

static void privatize(region *r, array *a, const statement *inside, int depth) {
    planner *p = r->p;
    array *copy = mk_poly_array(r, mk_symbol(r->b, a->symbol->text, a->symbol->type));
    if (!copy) return;
    *copy = (array){copy->symbol, a->symbol, .is_variable = true, .depth = depth};
    for (int i = 0; i < depth; i++) copy->loops[i] = inside->loops[i];
    mk_poly_note(p, inside->loops[depth - 1]->node, "has its own copy of '%s'", a->symbol->text);
    for (size_t i = 0, count = r->statements.count; i < count; i++) {
        statement *s = r->statements.items[i];
        if (!s->domain || s->depth < depth || !mk_poly_mentions(s->code, a->symbol)) continue;
        statement after = *s;
        after.position++;
        for (size_t k = 0; k < s->accesses.count; k++) {
            const access *write = &s->accesses.items[k];
            isl_set *last = write->array == a && write->is_write ? KEEP(r, last_writes(r, s, write)) : NULL;
            if (last && !mk_poly_no_points(COPY(last)))
                replace(r, &after, MK_MAKE(r->b, MK_ASSIGN, write->place, redirect(r, write->place, a, copy)),
                        COPY(last));
        }
        replace(r, s, redirect(r, s->code, a, copy), COPY(s->domain));
        retire(r, s);
    }
}

/* An array that keeps the loop from being parallel, if all that do can be made private. */
static array *only_reused(region *r, const loop *l) {
    array *found = NULL;
    for (int i = 0; i < r->dependences.count; i++) {
        const dependence *d = &r->dependences.items[i];
        if (!d->from || d->from->array == found || !is_carried_by(d, l)) continue;
        if (may_privatize(r, d->from->array, l))
            found = d->from->array;
        else if (!mk_poly_may_reorder(d))
            return NULL;
    }
    return found;
}

/* The innermost such loop counts, so that those around it become parallel too. */
static bool privatize_one(region *r) {
    mk_map seen = {0};
    array *reused = NULL;
    for (size_t i = 0; i < r->statements.count && !reused; i++) {
        const statement *s = r->statements.items[i];
        for (int depth = s->domain ? s->depth : 0; depth > 0 && !reused; depth--) {
            mk_fact *visits = mk_map_at(&seen, s->loops[depth - 1], r->b->error);
            if (visits && !visits->number++ && (reused = only_reused(r, s->loops[depth - 1])))
                privatize(r, reused, s, depth);
        }
    }
    mk_map_free(&seen);
    return reused;
}

/* Whether the read sees only values from before the region, and a write that follows keeps it in its loops. */
static bool gains_from_snapshot(region *r, const statement *s, const access *read) {
    const array *a = read->array;
    if (read->is_write || read->is_row || a->is_variable || a->stride_count || a->symbol->type->kind != MK_TYPE_VIEW ||
        !read->is_direct)
        return false;
    /* A CPU would spend as long on the copy. */
    if (r->p->options->is_cpu && s->depth <= (int)a->symbol->type->length && mk_poly_own_weight(s->code) < LIGHT)
        return false;
    bool gains = false;
    for (int i = 0; i < r->dependences.count; i++) {
        const dependence *d = &r->dependences.items[i];
        if (is_flow(d) && d->sink == s && mk_same(d->to->place, read->place)) return false;
        gains |= d->from && d->source == s && !d->from->is_write && mk_same(d->from->place, read->place) &&
                 d->sink->position <= s->position;
    }
    for (size_t i = 0; i < s->accesses.count && gains; i++) {
        const access *other = &s->accesses.items[i];
        if (other->array == a && other->is_write)
            gains = mk_poly_no_pairs(isl_map_intersect(COPY(other->map), COPY(read->map)));
        if (mk_same(other->place, read->place)) gains &= isl_map_plain_is_equal(other->map, read->map) == isl_bool_true;
    }
    return gains;
}

static mk_node *copying(planner *p, mk_node *to, mk_node *from, mk_node *whole, int axis) {
    if (!from || from->type->kind != MK_TYPE_VIEW) return MK_MAKE(p->b, MK_ASSIGN, to, from);
    mk_node *i = mk_symbol(p->b, "i", &mk_int64);
    mk_node *body = copying(p, MK_MAKE(p->b, MK_INDEX, to, i), MK_MAKE(p->b, MK_INDEX, from, i), whole, axis + 1);
    return MK_MAKE(p->b, MK_RANGE, i, mk_poly_number(p, 0), MK_MAKE_WITH(p->b, MK_EXTENT, axis, whole),
                   mk_poly_number(p, 1), body);
}

static array *snapshot_of(region *r, const array *a) {
    for (size_t i = 0; i < r->arrays.count; i++)
        if (r->arrays.items[i]->original == a->symbol && !r->arrays.items[i]->is_variable) return r->arrays.items[i];
    array *copy = mk_poly_array(r, mk_symbol(r->b, a->symbol->text, a->symbol->type));
    mk_node *code = copy ? copying(r->p, copy->symbol, a->symbol, a->symbol, 0) : NULL;
    if (!code) return NULL;
    copy->original = a->symbol;
    mk_poly_model(r, code, -2);
    return copy;
}

static bool take_snapshots(region *r) {
    size_t count = r->statements.count;
    for (size_t i = 0; i < count; i++) {
        statement *s = r->statements.items[i];
        mk_node *code = s->code;
        for (size_t k = 0; k < s->accesses.count && code; k++) {
            const access *read = &s->accesses.items[k];
            if (!gains_from_snapshot(r, s, read)) continue;
            mk_node *old = redirect(r, read->place, read->array, snapshot_of(r, read->array));
            code = mk_poly_replace(r->p, code, read->place, old);
            mk_poly_note(r->p, s->loops[0]->node, "reads old values of '%s' from a copy", read->array->symbol->text);
        }
        if (code == s->code) continue;
        replace(r, s, code, COPY(s->domain));
        retire(r, s);
    }
    return r->statements.count > count;
}

/* The iterations in which the dimension has the one value that all of the dependence's sources have; or NULL. */
static isl_set *only_source(const dependence *d, int depth) {
    isl_set *sources = isl_map_domain(mk_poly_carried(d, depth));
    unsigned inner = (unsigned)(d->source->depth - depth - 1);
    sources = isl_set_remove_divs(isl_set_project_out(sources, isl_dim_set, (unsigned)depth + 1, inner));
    isl_basic_set *hull = isl_set_affine_hull(sources);
    isl_constraint *equality = NULL;
    bool is_fixed = isl_basic_set_is_empty(hull) == isl_bool_false &&
                    isl_basic_set_has_defining_equality(hull, isl_dim_set, depth, &equality) == isl_bool_true;
    isl_basic_set_free(hull);
    return is_fixed
               ? isl_set_add_dims(isl_set_from_basic_set(isl_basic_set_from_constraint(equality)), isl_dim_set, inner)
               : NULL;
}

/* Takes the plane. What lies before it and after it along the dimension. */
static isl_set *beside(isl_set *plane, int depth, bool is_before) {
    isl_size count = isl_set_dim(plane, isl_dim_set);
    isl_map *move = isl_map_universe(isl_space_map_from_set(isl_set_get_space(plane)));
    for (int i = 0; i < count; i++)
        move = (i != depth  ? isl_map_equate
                : is_before ? isl_map_order_gt
                            : isl_map_order_lt)(move, isl_dim_in, i, isl_dim_out, i);
    return isl_set_apply(plane, move);
}

/* The plane that every flow along the dimension comes from. */
static isl_set *find_plane(region *r, const statement *s, int depth) {
    isl_set *plane = NULL;
    for (int i = 0; i < r->dependences.count; i++) {
        const dependence *d = &r->dependences.items[i];
        if (d->source != s || d->sink != s || !is_flow(d) || !is_carried_by(d, s->loops[depth])) continue;
        isl_set *own = KEEP(r, only_source(d, depth));
        if (!own || (plane && isl_set_is_equal(plane, own) != isl_bool_true)) return NULL;
        plane = own;
    }
    return plane;
}

static bool split(region *r, statement *s) {
    enum { MOST_PARTS = 9 };
    isl_set *parts[MOST_PARTS] = {s->domain};
    int count = 1;
    for (int depth = 0; depth < s->depth && s->domain && count * 3 <= MOST_PARTS; depth++) {
        isl_set *plane = find_plane(r, s, depth);
        if (!plane) continue;
        isl_set *before = KEEP(r, beside(COPY(plane), depth, true)),
                *after = KEEP(r, beside(COPY(plane), depth, false));
        isl_set *between = KEEP(r, isl_set_complement(isl_set_union(COPY(before), COPY(after))));
        if (isl_set_is_disjoint(before, after) != isl_bool_true) continue;
        for (int i = 0; i < count; i++) {
            parts[count + i] = KEEP(r, isl_set_intersect(COPY(parts[i]), COPY(between)));
            parts[2 * count + i] = KEEP(r, isl_set_intersect(COPY(parts[i]), COPY(after)));
            parts[i] = KEEP(r, isl_set_intersect(COPY(parts[i]), COPY(before)));
        }
        count *= 3;
        mk_poly_note(r->p, s->loops[depth]->node, "split around the one iteration that others read");
    }
    for (int i = 0; i < count && count > 1; i++)
        if (!mk_poly_no_points(COPY(parts[i])))
            replace(r, s, s->code, isl_set_coalesce(isl_set_detect_equalities(COPY(parts[i]))));
    if (count > 1) retire(r, s);
    return count > 1;
}

/* Only where that frees a loop: elsewhere the sums would be slower, and differ from run to run. */
static bool use_atomics(region *r) {
    size_t count = r->statements.count;
    for (size_t i = 0; i < count; i++) {
        statement *s = r->statements.items[i];
        mk_node *code = s->depth ? mk_poly_with_atomics(r, s) : s->code;
        bool frees = false;
        for (int k = 0; k < r->dependences.count && code != s->code; k++) {
            const dependence *d = &r->dependences.items[k];
            frees |= d->source == s && d->sink == s && d->from && !d->from->is_affine && is_carried_by(d, s->loops[0]);
        }
        if (!frees) continue;
        mk_poly_note(r->p, s->loops[0]->node, "adds atomically where the data says");
        replace(r, s, code, COPY(s->domain));
        retire(r, s);
    }
    return r->statements.count > count;
}

void mk_poly_rename(region *r) {
    enum { MOST_PRIVATE = 8 };
    mk_poly_find_dependences(r);
    if (r->is_hurried) return;
    if (use_atomics(r)) mk_poly_find_dependences(r);
    for (int i = 0; i < MOST_PRIVATE && !mk_poly_has_failed(r) && privatize_one(r); i++) mk_poly_find_dependences(r);
    if (take_snapshots(r)) mk_poly_find_dependences(r);
    bool has_split = false;
    for (size_t i = 0, count = r->statements.count; i < count && count < MOST_STATEMENTS / 12; i++)
        has_split |= split(r, r->statements.items[i]);
    if (has_split) mk_poly_find_dependences(r);
}
