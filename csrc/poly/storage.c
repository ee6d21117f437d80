/* Where variables live in the new order. One that stays within an iteration of one work-item's loops is a variable
 * again, or an array for one block of a CPU's loop. Any other is a temporary array, with a dimension for each of its
 * loops but the host's outermost. */
#include <string.h>

#include "poly/generate.h"

static bool uses(const statement *s, const array *a) {
    for (size_t i = 0; i < s->accesses.count; i++)
        if (s->accesses.items[i].array == a) return true;
    return false;
}

static bool is_user(const step *s, const array *a) {
    for (int i = 0; i < s->statements.count; i++)
        if (uses(s->statements.items[i], a)) return true;
    return false;
}

/* The one step that has all uses of the variable, or NULL. */
static const step *only_user(const step *first, const array *a) {
    const step *found = NULL;
    for (const step *s = first; s; s = s->next) {
        if (!is_user(s, a)) continue;
        if (found) return NULL;
        found = s;
    }
    return found;
}

static bool settles(const dimension *d, const array *a, unsigned *open) {
    bool is_own = d->source && d->source->depth < a->depth && a->loops[d->source->depth] == d->source;
    if (is_own) *open &= ~(1U << d->source->depth);
    return is_own;
}

/* Returns the dimensions that a temporary needs. */
static unsigned find_home(region *r, array *a, const step *first) {
    unsigned open = (1U << a->depth) - 1;
    const step *s = only_user(first, a);
    while (s && s->kind == STEP_LOOP && settles(s->dimension, a, &open)) s = only_user(s->body, a);
    unsigned needed = open;
    if (!s || s->kind != STEP_KERNEL || s->mapping == MAPS_ON_HOST || s->product || a->original) return needed;
    bool has_blocks = (r->p->options->is_cpu && s->mapping == MAPS_POINTS) || s->mapping == MAPS_PIECES;
    /* Tiles cut across an iteration. */
    if (s->mapping == MAPS_TILES) return needed;
    for (int i = 0; i < s->parallel_count && !has_blocks; i++)
        if (!settles(s->parallel[i], a, &open)) return needed;
    /* Work-items that share the kernel would each have a variable of their own. */
    if (!open && has_blocks) return needed;
    const step *kernel = s;
    while (open) {
        const step *inner = only_user(s->body, a);
        if (!inner || inner->kind != STEP_LOOP || inner->accumulates || !settles(inner->dimension, a, &open)) break;
        s = inner;
    }
    for (int i = 0; i < kernel->parallel_count && has_blocks && kernel->mapping == MAPS_POINTS && open; i++) {
        unsigned left = open;
        if (settles(kernel->parallel[i], a, &left) && !left) a->window = kernel->parallel[i]->source;
    }
    if (open && !a->window) return needed;
    a->home = s;
    return 0;
}

static isl_set *elements_of(region *r, const array *a) {
    isl_set *all = NULL;
    for (size_t i = 0; i < r->statements.count; i++) {
        const statement *s = r->statements.items[i];
        if (!uses(s, a)) continue;
        isl_set *own =
            isl_set_project_out(COPY(s->domain), isl_dim_set, (unsigned)a->depth, (unsigned)(s->depth - a->depth));
        all = all ? isl_set_union(all, own) : own;
    }
    return KEEP(r, isl_set_coalesce(all));
}

mk_node *mk_poly_place_variables(region *r, const step *first) {
    mk_builder *b = r->b;
    mk_node *total = NULL;
    for (size_t i = 0; i < r->arrays.count; i++) {
        array *a = r->arrays.items[i];
        isl_set *elements = a->is_variable || a->original ? elements_of(r, a) : NULL;
        a->home = NULL;
        a->window = NULL;
        memset(a->firsts, 0, sizeof a->firsts);
        a->rank = 0;
        unsigned needed = elements && a->is_variable ? find_home(r, a, first) : 0;
        if (!elements || a->home) continue;
        for (int k = 0; k < a->depth; k++) {
            interval values = needed >> k & 1
                                  ? mk_poly_interval(r, COPY(elements), k, a->loops[k]->node->children[0]->text)
                                  : (interval){0};
            if ((a->firsts[k] = values.first)) a->extents[a->rank++] = values.count;
        }
        for (int k = 0; a->original && k < (int)a->original->type->length; k++)
            a->extents[a->rank++] = MK_MAKE_WITH(b, MK_EXTENT, k, a->original);
        mk_node *count = NULL;
        for (int k = 0; k < a->rank; k++) {
            mk_node *extent = mk_cast(b, a->extents[k], &mk_float64);
            count = k ? MK_MAKE(b, MK_MUL, count, extent) : extent;
        }
        if (count) total = total ? MK_MAKE(b, MK_MAX, total, count) : count;
        if (!a->rank) a->extents[a->rank++] = mk_poly_number(r->p, 1);
    }
    return total;
}

void mk_poly_make_temporaries(region *r) {
    for (size_t i = 0; i < r->arrays.count; i++) {
        array *a = r->arrays.items[i];
        const mk_type *type = a->symbol->type;
        if (a->rank)
            a->temporary =
                mk_poly_temporary(r->p, a->symbol->text, a->original ? type->element : type, a->extents, a->rank);
    }
}

void mk_poly_declare_variables(region *r, const step *home) {
    for (size_t i = 0; i < r->arrays.count; i++) {
        array *a = r->arrays.items[i];
        if (a->home == home && a->window)
            a->temporary = mk_poly_fixed_array(r->p, a->symbol->text, a->symbol->type, WINDOW, MK_SPACE_PRIVATE);
        else if (a->home == home)
            mk_poly_emit(r->p, MK_MAKE(r->b, MK_DECLARE, a->symbol));
    }
}

bool mk_poly_place_windows(region *r, const step *kernel, const dimension *d, mk_node *least) {
    bool has_any = false;
    for (size_t i = 0; i < r->arrays.count && d->source; i++) {
        array *a = r->arrays.items[i];
        if (a->window != d->source || !is_user(kernel, a)) continue;
        a->firsts[d->source->depth] = least;
        has_any = true;
    }
    return has_any;
}

static mk_node *element_at(region *r, const array *a, mk_node *const *point) {
    mk_node *element = a->temporary;
    for (int i = 0; i < a->depth; i++)
        if (a->firsts[i])
            element = MK_MAKE(r->b, MK_INDEX, element, mk_poly_compute(r->p, MK_SUB, point[i], a->firsts[i]));
    return element == a->temporary && !a->original ? MK_MAKE(r->b, MK_INDEX, element, mk_poly_number(r->p, 0))
                                                   : element;
}

enum { HEAVIEST_WRAPPED = 8 };

typedef struct {
    const region *r;
    const statement *s;
    mk_map replacements;
} instance;

static mk_node *replace(void *data, mk_node *node) {
    const instance *at = data;
    for (size_t i = 0; i < at->s->reductions.count; i++) {
        const reduction *target = at->s->reductions.items[i];
        if (target->total && mk_same(node, target->place)) return target->total;
    }
    for (int i = 0; i < at->r->stand_in_count; i++) {
        const stand_in *other = &at->r->stand_ins[i];
        if (other->place && mk_same(node, other->place)) return other->variable;
    }
    return mk_map_get(&at->replacements, node).pointer;
}

/* Most remainders by a size are those of a periodic boundary, which need no division inside it. */
static mk_node *without_division(void *data, mk_node *node, mk_node *const *children) {
    mk_builder *b = ((const instance *)data)->r->b;
    node = mk_rebuild(b, node, children, node->count);
    if (!node || node->op != MK_MOD || node->type != &mk_int64 || children[1]->op == MK_CONSTANT ||
        children[0]->weight > HEAVIEST_WRAPPED || children[0]->traits & MK_MAY_FAULT ||
        children[1]->traits & MK_MAY_FAULT)
        return node;
    mk_node *is_inside = MK_MAKE(b, MK_AND, MK_MAKE(b, MK_GE, children[0], mk_weak_integer(b, 0)),
                                 MK_MAKE(b, MK_LT, children[0], children[1]));
    return MK_MAKE(b, MK_SELECT, is_inside, children[0], node);
}

static mk_node *counter_at(region *r, const loop *l, mk_node *value, const mk_map *outer) {
    planner *p = r->p;
    int64_t by = l->node->children[3]->integer;
    if (l->origin) return mk_poly_compute(p, MK_ADD, mk_substitute(r->b, l->origin, outer), value);
    if (by == 1) return value;
    if (by == -1 && value) return value->op == MK_NEG ? value->children[0] : MK_MAKE(r->b, MK_NEG, value);
    return mk_poly_compute(p, MK_ADD, mk_substitute(r->b, l->node->children[1], outer),
                           mk_poly_compute(p, MK_MUL, value, mk_poly_number(p, by)));
}

mk_node *mk_poly_instance(region *r, const statement *s, mk_node *code, mk_node *const *point) {
    mk_error *error = r->b->error;
    instance at = {r, s, {0}};
    for (int i = 0; i < s->depth; i++) {
        mk_node *counter = s->loops[i]->node->children[0];
        mk_node *value = mk_cast(r->b, counter_at(r, s->loops[i], point[i], &at.replacements), counter->type);
        r->has_failed |= !value;
        mk_map_set(&at.replacements, counter, value, error);
    }
    for (size_t i = 0; i < s->accesses.count; i++) {
        const access *a = &s->accesses.items[i];
        mk_node *storage = a->array->rank ? a->array->temporary : a->array->symbol;
        if (a->array->rank || a->array->window)
            mk_map_set(&at.replacements, a->array->symbol, element_at(r, a->array, point), error);
        if (!mk_poly_is_proved(a)) mk_map_set_number(&r->p->checked, storage, true, error);
    }
    code =
        mk_poly_has_failed(r) ? NULL : mk_rewrite(r->b, code, &(mk_rewriter){replace, without_division, .data = &at});
    mk_map_free(&at.replacements);
    return code;
}
