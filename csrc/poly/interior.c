/* The part of an innermost loop where no edge is near: no clamp bites, no test for a border fires, and every subscript
 * is in range. A CPU runs it as plain vector code with no checks, and the loop as written on either side.
 *
 * Which side of a test is the usual one is a guess. The kernel works out where the guesses hold, so a wrong one only
 * leaves the interior short. */
#include <stdlib.h>

#include "pass/variables.h"
#include "poly/generate.h"

/* The first is about as far from 0 as an edge may be; the second keeps every sum here within 32 bits. */
enum { NEAR = 16, FARTHEST = 1 << 29, STEEPEST = 64 };

typedef struct {
    mk_node *node, *value;
} memo;

typedef struct {
    region *r;
    planner *p;
    mk_node *counter, *first, *last, *exists;
    bool is_vector;
    mk_map changes;
    MK_LIST(memo) elements, offsets;
    mk_nodes assumed;
} finder;

static bool is_element(const mk_node *node) {
    return node->op == MK_INDEX && mk_is_reference(node->children[0]->type) && mk_is_scalar(node->type);
}

/* Whether the value is the same throughout the loop, and can fail only by subscripts. */
static bool is_steady(const finder *f, const mk_node *node) {
    mk_rule rule = mk_ops[node->op].rule;
    if (node->op == MK_SYMBOL) return !(mk_map_get(&f->changes, node).number & (MK_CHANGES | MK_STORED_TO));
    if (node->op == MK_EXTENT) return node->children[0]->op == MK_SYMBOL;
    bool divides = node->op >= MK_FLOOR_DIV && node->op <= MK_REM &&
                   (node->children[1]->op != MK_CONSTANT || !node->children[1]->integer);
    bool is_plain = node->op == MK_INDEX ? mk_is_reference(node->children[0]->type)
                                         : node->op == MK_CONSTANT || node->op == MK_CAST || node->op == MK_SELECT ||
                                               (rule != MK_RULE_OWN && rule < MK_RULE_ID && !divides);
    for (uint32_t i = 0; i < node->count && is_plain; i++) is_plain = is_steady(f, node->children[i]);
    return is_plain && (mk_is_scalar(node->type) || mk_is_reference(node->type));
}

/* Whether the value is a steady one plus a small multiple of the counter. */
static bool is_linear(const finder *f, const mk_node *node, int64_t *slope) {
    int64_t other = 0;
    *slope = node == f->counter;
    if (node->type != &mk_int64) return false;
    if (*slope || is_steady(f, node)) return true;
    if (node->op < MK_NEG || node->op > MK_MUL || !is_linear(f, node->children[0], slope) ||
        (node->count == 2 && !is_linear(f, node->children[1], &other)))
        return false;
    if (node->op == MK_MUL) {
        const mk_node *factor = node->children[*slope != 0];
        if (factor->op != MK_CONSTANT || factor->integer != (int8_t)factor->integer) return false;
        *slope = (*slope + other) * factor->integer;
    } else {
        *slope = node->op == MK_NEG ? -*slope : node->op == MK_ADD ? *slope + other : *slope - other;
    }
    return llabs(*slope) <= STEEPEST;
}

/* False if it has been assumed before. */
static bool is_new(finder *f, mk_node *assumption) {
    for (size_t i = 0; i < f->assumed.count && assumption; i++)
        if (mk_same(f->assumed.items[i], assumption)) return false;
    return mk_append(f->p->b, &f->assumed, assumption);
}

static void require(finder *f, mk_node *condition) {
    if (is_new(f, condition))
        f->exists = mk_poly_hold(f->p, "has_interior", mk_poly_compute(f->p, MK_AND, f->exists, condition));
}

static mk_node *extent_under(finder *f, mk_node *element) {
    mk_node *root = mk_place_root(element);
    int64_t axis = 0;
    for (const mk_node *row = element->children[0]; row != root; row = row->children[0]) axis++;
    return MK_MAKE_WITH(f->p->b, MK_EXTENT, axis, root);
}

static void require_in_range(finder *f, mk_node *element) {
    planner *p = f->p;
    mk_node *at = mk_cast(p->b, element->children[1], &mk_int64), *origin = mk_poly_number(p, element->integer);
    require(f, mk_poly_compute(
                   p, MK_AND, mk_poly_compute(p, MK_GE, at, origin),
                   mk_poly_compute(p, MK_LT, at, mk_poly_compute(p, MK_ADD, extent_under(f, element), origin))));
}

static mk_node *recalled(const memo *items, size_t count, const mk_node *node) {
    for (size_t i = 0; i < count; i++)
        if (mk_same(items[i].node, node)) return items[i].value;
    return NULL;
}

static mk_node *read_ahead(void *data, mk_node *node, mk_node *const *children) {
    finder *f = data;
    mk_builder *b = f->p->b;
    if (!(node = mk_rebuild(b, node, children, node->count)) || !is_element(node)) return node;
    mk_node *value = recalled(f->elements.items, f->elements.count, node);
    if (value) return value;
    for (mk_node *part = node; part->op == MK_INDEX; part = part->children[0]) require_in_range(f, part);
    value = mk_poly_variable(f->p, mk_place_root(node)->text,
                             MK_MAKE(b, MK_SELECT, f->exists, node, mk_zero(b, node->type)));
    MK_PUSH(&f->elements, b->error, (memo){node, value});
    return value;
}

/* A steady value in a form that is safe before the loop. */
static mk_node *ahead(finder *f, mk_node *node) {
    return mk_rewrite(f->p->b, node, &(mk_rewriter){.after = read_ahead, .data = f, .traits = MK_READS_MEMORY});
}

static mk_node *clamped(planner *p, mk_node *value, mk_node *least, mk_node *most) {
    return mk_poly_compute(p, MK_MIN, mk_poly_compute(p, MK_MAX, value, least), most);
}

/* A linear value at a counter of 0, which must be small. */
static mk_node *offset_of(finder *f, mk_node *node) {
    planner *p = f->p;
    node = ahead(f, mk_poly_fold_all(p, mk_poly_replace(p, node, f->counter, mk_poly_number(p, 0))));
    mk_node *value = node ? recalled(f->offsets.items, f->offsets.count, node) : NULL;
    if (value || !node) return value;
    value = mk_poly_hold(p, "offset", clamped(p, node, mk_poly_number(p, -FARTHEST), mk_poly_number(p, FARTHEST)));
    require(f, mk_poly_compute(p, MK_EQ, value, node));
    MK_PUSH(&f->offsets, p->b->error, (memo){node, value});
    return value;
}

/* Narrows the interior to where `low + gap <= high`, for two linear values. */
static void assume_order(finder *f, mk_node *low, int gap, mk_node *high) {
    planner *p = f->p;
    int64_t slopes[2];
    if (!low || !high || !is_linear(f, low, &slopes[0]) || !is_linear(f, high, &slopes[1])) return;
    int64_t slope = slopes[1] - slopes[0];
    mk_node *lower = offset_of(f, low), *higher = offset_of(f, high), *zero = mk_poly_number(p, 0);
    mk_node *room = mk_poly_compute(p, MK_SUB, mk_poly_compute(p, MK_SUB, higher, lower), mk_poly_number(p, gap));
    if (!slope) {
        require(f, mk_poly_compute(p, MK_GE, room, zero));
        return;
    }
    if (llabs(slope) > 1) room = mk_poly_compute(p, MK_FLOOR_DIV, room, mk_poly_number(p, llabs(slope)));
    mk_node *edge = slope > 0 ? mk_poly_compute(p, MK_SUB, zero, room) : room, **end = slope > 0 ? &f->first : &f->last;
    if (is_new(f, MK_MAKE(p->b, slope > 0 ? MK_GE : MK_LE, f->counter, edge)))
        *end = mk_poly_variable(p, slope > 0 ? "inner_first" : "inner_last",
                                mk_poly_compute(p, slope > 0 ? MK_MAX : MK_MIN, *end, edge));
}

/* Which of two operands moves with the counter while the other is steady; or -1. */
static int moving_side(const finder *f, const mk_node *node) {
    int64_t slopes[2];
    if (!is_linear(f, node->children[0], &slopes[0]) || !is_linear(f, node->children[1], &slopes[1])) return -1;
    return !slopes[0] == !slopes[1] ? -1 : !slopes[0];
}

static bool is_size(const finder *f, const mk_node *node) {
    if (node->op == MK_SYMBOL) return mk_poly_mentions(f->r->root, node);
    for (uint32_t i = 0; i < node->count; i++)
        if (!is_size(f, node->children[i])) return false;
    return node->op != MK_INDEX;
}

/* A moving value is usually above a small constant, and below a size. */
static mk_node *decided(finder *f, mk_node *test, int side) {
    mk_node *moving = test->children[side], *edge = test->children[!side];
    if (!is_size(f, edge)) return test;
    bool is_above = edge->op == MK_CONSTANT && edge->integer <= NEAR, is_rising = is_above == side;
    mk_op op = test->op;
    bool holds = op == MK_NE || (op != MK_EQ && (op == MK_LT || op == MK_LE) == is_rising);
    bool may_be_equal = op != MK_EQ && op != MK_NE && (op == MK_LE || op == MK_GE) == holds;
    assume_order(f, is_above ? edge : moving, !may_be_equal, is_above ? moving : edge);
    return mk_integer(f->p->b, &mk_bool, holds);
}

static mk_node *without_edges(void *data, mk_node *old, mk_node *const *children) {
    finder *f = data;
    mk_builder *b = f->p->b;
    mk_node *node = mk_rebuild(b, old, children, old->count);
    if (!node) return NULL;
    bool clamps = node->op == MK_MIN || node->op == MK_MAX, compares = node->op >= MK_LT && node->op <= MK_NE;
    int side = clamps || compares ? moving_side(f, node) : -1;
    if (side >= 0 && compares) return decided(f, node, side);
    if (side >= 0) {
        int low = node->op == MK_MIN ? side : !side;
        assume_order(f, node->children[low], 0, node->children[!low]);
        return node->children[side];
    }
    /* A test for a border row goes with that for a border column. */
    for (int i = 0; i < 2 && (node->op == MK_AND || node->op == MK_OR); i++) {
        mk_node *known = node->children[i], *other = node->children[!i];
        if (known == old->children[i] || known->op != MK_CONSTANT || known->integer != (node->op == MK_AND) ||
            other->traits & MK_READS_MEMORY || !is_steady(f, other))
            continue;
        require(f, known->integer ? other : MK_MAKE(b, MK_NOT, other));
        return known;
    }
    return node == old ? node : mk_poly_folded(f->p, node);
}

static bool is_checked(const finder *f, mk_node *node) {
    return node->op == MK_INDEX && mk_is_reference(node->children[0]->type) &&
           mk_map_get(&f->p->checked, mk_place_root(node)).number;
}

static bool has_linear_checks(const finder *f, mk_node *body) {
    mk_nodes nodes = {0};
    bool are_linear = body && mk_list_nodes(body, MK_PARENTS_FIRST, &nodes, f->p->b->error);
    for (size_t i = 0; i < nodes.count && are_linear; i++) {
        mk_node *node = nodes.items[i];
        are_linear =
            !is_checked(f, node) || is_steady(f, node->children[1]) || is_linear(f, node->children[1], &(int64_t){0});
    }
    mk_free(nodes.items);
    return are_linear;
}

static mk_node *without_checks(void *data, mk_node *old, mk_node *const *children) {
    finder *f = data;
    planner *p = f->p;
    mk_node *node = mk_rebuild(p->b, old, children, old->count);
    if (!node || !is_checked(f, node)) return node;
    mk_node *at = node->children[1], *origin = mk_poly_number(p, node->integer);
    int64_t slope = 0;
    if (is_steady(f, at)) {
        node = mk_rebuild(p->b, node, MK_NODES(node->children[0], ahead(f, at)));
        if (node) require_in_range(f, node);
        return node && is_steady(f, node) ? ahead(f, node) : node;
    }
    is_linear(f, at, &slope);
    assume_order(f, origin, 0, at);
    assume_order(f, at, 1 - (int)node->integer, extent_under(f, node));
    at = mk_poly_compute(p, MK_ADD, mk_poly_compute(p, MK_MUL, f->counter, mk_poly_number(p, slope)), offset_of(f, at));
    return mk_rebuild(p->b, node, MK_NODES(node->children[0], at));
}

/* Whether the analysis saw the condition as one that may hold anywhere. */
static bool is_data(const finder *f, const mk_node *node) {
    if (node->op == MK_INDEX || node->op == MK_SYMBOL) return node != f->counter && !is_steady(f, node);
    for (uint32_t i = 0; i < node->count; i++)
        if (is_data(f, node->children[i])) return true;
    return false;
}

/* Whether it is quick, and harmless where the source would not evaluate it. */
static bool is_free(const finder *f, mk_node *node) {
    for (size_t i = 0; i < f->r->arrays.count && is_element(node); i++) {
        const array *a = f->r->arrays.items[i];
        if (a->temporary == mk_place_root(node) && !a->original) return true;
    }
    if (is_element(node)) return is_checked(f, node);
    if (node->op == MK_INDEX)
        return node->children[0]->integer == MK_SYMBOL_UNCHECKED && node->children[0]->op == MK_SYMBOL;
    mk_rule rule = mk_ops[node->op].rule;
    bool is_quick = node->op == MK_SYMBOL || node->op == MK_CONSTANT || node->op == MK_CAST || node->op == MK_SELECT ||
                    (rule != MK_RULE_OWN && rule < MK_RULE_ID && !(node->traits & MK_CALLS_LIBM) &&
                     node->op != MK_SQRT && (node->op < MK_DIV || node->op > MK_REM));
    for (uint32_t i = 0; i < node->count && is_quick; i++) is_quick = is_free(f, node->children[i]);
    return is_quick && mk_is_scalar(node->type);
}

static mk_node *without_shortcuts(mk_builder *b, mk_node *test) {
    if (test->op != MK_AND && test->op != MK_OR) return mk_cast(b, test, &mk_int32);
    return MK_MAKE(b, test->op == MK_AND ? MK_BIT_AND : MK_BIT_OR, without_shortcuts(b, test->children[0]),
                   without_shortcuts(b, test->children[1]));
}

static mk_node *only_assignment(const mk_node *block) {
    return block->count == 1 && block->children[0]->op == MK_ASSIGN ? block->children[0] : NULL;
}

/* A branch on data is often mispredicted and keeps a loop scalar, so both sides are worked out and one is chosen. */
static mk_node *without_branches(void *data, mk_node *old, mk_node *const *children) {
    finder *f = data;
    planner *p = f->p;
    mk_node *node = mk_rebuild(p->b, old, children, old->count);
    if (!node || node->op != MK_IF || !is_data(f, children[0])) return node;
    bool is_plain = children[0]->op >= MK_LT && children[0]->op <= MK_NE;
    if (!is_plain && !is_free(f, children[0])) return node;
    size_t mark = p->out.count;
    mk_node *test = mk_poly_variable(
        p, "holds", is_plain ? children[0] : mk_cast(p->b, without_shortcuts(p->b, children[0]), &mk_bool));
    mk_node *then = only_assignment(node->children[1]), *otherwise = only_assignment(node->children[2]);
    /* A store under a mask is slow, and no other iteration of a vector loop touches the place. */
    if (then && !node->children[2]->count && f->is_vector)
        otherwise = MK_MAKE(p->b, MK_ASSIGN, then->children[0], then->children[0]);
    if (then && otherwise && mk_same(then->children[0], otherwise->children[0]) && is_free(f, then->children[1]) &&
        is_free(f, otherwise->children[1])) {
        mk_node *first = mk_poly_variable(p, "if_so", then->children[1]);
        mk_node *second = mk_poly_variable(p, "if_not", otherwise->children[1]);
        mk_poly_emit(
            p, mk_rebuild(p->b, then, MK_NODES(then->children[0], MK_MAKE(p->b, MK_SELECT, test, first, second))));
    } else {
        mk_poly_emit(p, mk_rebuild(p->b, node, MK_NODES(test, children[1], children[2])));
    }
    return mk_poly_take(p, mark);
}

static void survey(finder *f, mk_node *body) {
    mk_error *error = f->p->b->error;
    mk_nodes nodes = {0};
    mk_survey_variables(body, &f->changes, error);
    mk_survey_memory(body, &f->changes, error);
    mk_mark(&f->changes, f->counter, MK_ASSIGNED, error);
    mk_list_nodes(body, MK_PARENTS_FIRST, &nodes, error);
    for (size_t i = 0; i < nodes.count; i++)
        if (nodes.items[i]->op == MK_DECLARE || nodes.items[i]->op == MK_RANGE)
            mk_mark(&f->changes, nodes.items[i]->children[0], MK_ASSIGNED, error);
    mk_free(nodes.items);
}

stretch mk_poly_interior(region *r, mk_node *counter, stretch whole, bool is_vector) {
    planner *p = r->p;
    mk_builder *b = r->b;
    finder f = {
        r, p, counter, whole.first, whole.last, .exists = mk_integer(b, &mk_bool, true), .is_vector = is_vector};
    size_t mark = p->out.count;
    survey(&f, whole.body);
    mk_node *body = mk_rewrite(b, whole.body, &(mk_rewriter){.after = without_edges, .data = &f});
    bool is_in_range = has_linear_checks(&f, body);
    if (is_in_range) body = mk_rewrite(b, body, &(mk_rewriter){.after = without_checks, .data = &f});
    if (is_in_range && body && !(body->traits & MK_HAS_LOOP))
        body = mk_rewrite(b, body, &(mk_rewriter){.after = without_branches, .data = &f});
    stretch inner = {.body = body, .flags = is_in_range ? MK_LOOP_IN_RANGE : 0};
    if (f.assumed.count) {
        mk_node *one = mk_poly_number(p, 1), *end = mk_poly_compute(p, MK_ADD, whole.last, one);
        require(&f, mk_poly_compute(p, MK_AND, mk_poly_compute(p, MK_GT, whole.first, mk_poly_number(p, -FARTHEST)),
                                    mk_poly_compute(p, MK_LT, whole.last, mk_poly_number(p, FARTHEST))));
        inner.first = mk_poly_variable(p, "inner_first",
                                       MK_MAKE(b, MK_SELECT, f.exists, mk_poly_compute(p, MK_MIN, f.first, end), end));
        inner.last = mk_poly_variable(p, "inner_last",
                                      mk_poly_compute(p, MK_MAX, f.last, mk_poly_compute(p, MK_SUB, inner.first, one)));
    } else {
        p->out.count = mark;
    }
    mk_map_free(&f.changes);
    mk_free(f.elements.items);
    mk_free(f.offsets.items);
    mk_free(f.assumed.items);
    return inner;
}
