/* Places that a statement only accumulates into. */
#include <math.h>

#include "poly/model.h"

static bool reads(const mk_node *node, const mk_node *place) {
    for (uint32_t i = 0; i < node->count && node->op != MK_TABLE; i++)
        if (reads(node->children[i], place)) return true;
    return mk_same(node, place);
}

static bool keeps_kind(const mk_node *cast) {
    const mk_type *from = cast->children[0]->type;
    return mk_is_integer(cast->type) ? mk_is_integer(from) : from->kind == cast->type->kind;
}

/* Whether storing the value in the type cannot wrap. */
static bool fits(const mk_node *value, const mk_type *type) {
    if (value->op == MK_MIN || value->op == MK_MAX || value->op == MK_SELECT)
        return fits(value->children[value->count - 2], type) && fits(value->children[value->count - 1], type);
    if (value->op == MK_CAST && keeps_kind(value) && (value->type == type || value->type->size > type->size))
        return fits(value->children[0], type);
    if (mk_is_integer_constant(value))
        return mk_constant_value(value) >= mk_integer_min(type) && mk_constant_value(value) <= mk_integer_max(type);
    return !mk_is_integer(type) ||
           (mk_integer_min(value->type) >= mk_integer_min(type) && mk_integer_max(value->type) <= mk_integer_max(type));
}

/* Whether the value is the place's old one, combined with others by `op`. */
static bool accumulates(const mk_node *value, const mk_node *place, mk_op op) {
    if (mk_same(value, place)) return true;
    if (value->op == MK_CAST)
        return keeps_kind(value) && value->type->size >= place->type->size &&
               accumulates(value->children[0], place, op);
    if ((value->op == MK_SUB ? MK_ADD : value->op) != op) return false;
    /* A NaN in front of the old value would replace it. */
    bool is_extreme = op == MK_MIN || op == MK_MAX;
    bool commutes = value->op != MK_SUB && !(is_extreme && value->type->kind == MK_TYPE_FLOAT);
    for (int side = 0; side <= commutes; side++)
        if (accumulates(value->children[side], place, op) && !reads(value->children[!side], place)) return true;
    return false;
}

/* CONSTANT if the assignment is no reduction. */
static mk_op kind_of(const mk_node *assignment) {
    const mk_node *place = assignment->children[0], *value = assignment->children[1], *top = value;
    if (place->type == &mk_bool && value->op == MK_CONSTANT) return value->integer ? MK_OR : MK_AND;
    while (top->op == MK_CAST) top = top->children[0];
    mk_op op = top->op == MK_SUB ? MK_ADD : top->op;
    bool is_known =
        op == MK_ADD || op == MK_MUL || op == MK_MIN || op == MK_MAX || (op >= MK_BIT_AND && op <= MK_BIT_XOR);
    return is_known && accumulates(value, place, op) ? op : MK_CONSTANT;
}

mk_node *mk_poly_reduced_place(const mk_node *code) {
    if (code->op == MK_IF && code->children[1]->count == 1 && !code->children[2]->count) {
        mk_node *place = mk_poly_reduced_place(code->children[1]->children[0]);
        return place && !reads(code->children[0], place) ? place : NULL;
    }
    return code->op == MK_ASSIGN && kind_of(code) != MK_CONSTANT ? code->children[0] : NULL;
}

/* Whether every mention of the place is in an assignment of this kind. `op` starts as SYMBOL. */
static bool only_accumulates(const mk_node *node, const mk_node *place, mk_op *op) {
    if (node->op == MK_ASSIGN && mk_same(node->children[0], place)) {
        mk_op own = kind_of(node);
        if (*op == MK_SYMBOL) *op = own;
        return own == *op && own != MK_CONSTANT;
    }
    if (!mk_is_statement(node)) return !reads(node, place);
    for (uint32_t i = 0; i < node->count; i++)
        if (!only_accumulates(node->children[i], place, op)) return false;
    return true;
}

/* Whether every value that the code stores in the place fits its type. */
static bool always_fits(const mk_node *node, const mk_node *place) {
    if (node->op == MK_ASSIGN && mk_same(node->children[0], place)) return fits(node->children[1], place->type);
    for (uint32_t i = 0; i < node->count && mk_is_statement(node); i++)
        if (!always_fits(node->children[i], place)) return false;
    return true;
}

static bool may_wrap(const mk_node *code, const mk_node *place, mk_op op) {
    return (op == MK_MIN || op == MK_MAX) && !always_fits(code, place);
}

static bool keeps_roundings(const planner *p, const mk_type *type, mk_op op) {
    return type->kind >= MK_TYPE_FLOAT && (op == MK_ADD || op == MK_MUL) &&
           (!p->options->may_reorder || type == &mk_float16);
}

mk_op mk_poly_free_accumulation(const planner *p, const mk_node *assignment) {
    const mk_node *place = assignment->children[0];
    mk_op op = kind_of(assignment);
    return may_wrap(assignment, place, op) || keeps_roundings(p, place->type, op) ? MK_CONSTANT : op;
}

/* While a variable holds the total, the statement must not look for it in memory by another name. */
static bool has_one_name(const statement *s, const access *target) {
    for (size_t i = 0; i < s->accesses.count; i++) {
        const access *other = &s->accesses.items[i];
        if (other->array != target->array || other->is_row) continue;
        if (mk_same(other->place, target->place)
                ? !other->is_affine
                : s->code->op != MK_ASSIGN && !mk_poly_no_pairs(isl_map_intersect(COPY(other->map), COPY(target->map))))
            return false;
    }
    return true;
}

bool mk_poly_uses_own_variables(const region *r, const statement *s, const mk_node *node) {
    bool is_outer = !mk_map_get(&r->inner, node).number || mk_map_get(&r->arrays_by_symbol, node).pointer;
    for (int i = 0; i < s->depth; i++) is_outer |= s->loops[i]->node->children[0] == node;
    for (uint32_t i = 0; i < node->count && is_outer; i++)
        is_outer = !mk_poly_uses_own_variables(r, s, node->children[i]);
    return !is_outer;
}

void mk_poly_find_reductions(region *r, statement *s) {
    for (size_t i = 0; i < s->accesses.count; i++) {
        const access *target = &s->accesses.items[i];
        const mk_type *type = target->place->type;
        mk_op op = MK_SYMBOL;
        if (!target->is_write || target->reduction || !target->is_affine ||
            mk_poly_uses_own_variables(r, s, target->place) || !(mk_is_scalar(type) || type->kind == MK_TYPE_COMPLEX) ||
            !only_accumulates(s->code, target->place, &op) || !has_one_name(s, target))
            continue;
        /* A total is loaded and stored even if no iteration gets to it, so its place must be there. */
        if (!target->is_sure && !target->array->is_variable && !mk_poly_check_ahead(r, target->place, s->domain))
            continue;
        reduction *found = mk_poly_allocate(r->p, 1, sizeof *found);
        if (!found || !MK_PUSH(&s->reductions, r->b->error, found)) return;
        bool wraps = may_wrap(s->code, target->place, op);
        *found = (reduction){target->place, op, .is_ordered = wraps || keeps_roundings(r->p, type, op)};
        const mk_node *value = s->code->op == MK_ASSIGN ? s->code->children[1] : s->code;
        found->may_widen = wraps && type != &mk_uint64 && value->op == MK_CAST && value->children[0]->op == op &&
                           value->children[0]->type == &mk_int64;
        for (size_t k = 0; k < s->accesses.count; k++)
            if (mk_same(s->accesses.items[k].place, found->place)) s->accesses.items[k].reduction = found;
    }
}

typedef struct {
    region *r;
    const statement *s;
} adding;

static mk_node *as_nothing(void *data, mk_node *node) {
    mk_node *const *pair = data;
    return mk_same(node, pair[0]) ? pair[1] : NULL;
}

static mk_node *as_atomic(void *data, mk_node *node) {
    const adding *a = data;
    mk_builder *b = a->r->b;
    if (node->op != MK_ASSIGN) return mk_is_statement(node) ? NULL : node;
    mk_node *place = node->children[0];
    const mk_type *type = place->type;
    bool is_chosen = false;
    for (size_t i = 0; i < a->s->accesses.count; i++)
        is_chosen |= a->s->accesses.items[i].place == place && !a->s->accesses.items[i].is_affine;
    if (!is_chosen || place->op != MK_INDEX || !mk_is_scalar(type) || type->size < 4 || kind_of(node) != MK_ADD ||
        (type->kind == MK_TYPE_FLOAT && !a->r->p->options->may_reorder))
        return node;
    mk_node *pair[] = {place, mk_poly_identity(a->r->p, &(reduction){.place = place, .op = MK_ADD})};
    b->location = mk_location_of(node);
    return MK_MAKE(b, MK_ATOMIC_ADD, place,
                   mk_rewrite(b, node->children[1], &(mk_rewriter){.before = as_nothing, .data = pair}));
}

mk_node *mk_poly_with_atomics(region *r, const statement *s) {
    return r->p->options->is_cpu
               ? s->code
               : mk_rewrite(r->b, s->code, &(mk_rewriter){.before = as_atomic, .data = &(adding){r, s}});
}

mk_node *mk_poly_identity(planner *p, const reduction *kind) {
    const mk_type *type = mk_poly_total_type(kind);
    bool is_whole = type->kind < MK_TYPE_FLOAT;
    switch (kind->op) {
    case MK_MUL:
    case MK_AND: return mk_integer(p->b, type, 1);
    case MK_BIT_AND: return mk_integer(p->b, type, -1);
    case MK_MIN:
        return is_whole ? mk_integer(p->b, type, (int64_t)mk_integer_max(type)) : mk_real(p->b, type, INFINITY);
    case MK_MAX:
        return is_whole ? mk_integer(p->b, type, (int64_t)mk_integer_min(type)) : mk_real(p->b, type, -INFINITY);
    default: return is_whole ? mk_zero(p->b, type) : mk_real(p->b, type, -0.0);
    }
}

mk_node *mk_poly_combine(planner *p, const reduction *kind, mk_node *total, mk_node *value) {
    return total ? MK_MAKE(p->b, MK_ASSIGN, total, mk_cast(p->b, MK_MAKE(p->b, kind->op, total, value), total->type))
                 : NULL;
}
