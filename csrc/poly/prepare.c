/* Rewrites that show more of a body to the model, and change no result. */
#include "pass/variables.h"
#include "poly/model.h"

enum { HEAVIEST_WRITTEN_OUT = 40, LONGEST_BLOCK = 256 };

/* Whether the test holds just where `op(first, second)` gives the second. */
static bool compares(const mk_node *test, const mk_node *first, const mk_node *second, mk_op *op) {
    if (test->op < MK_LT || test->op > MK_GE || !mk_is_scalar(first->type)) return false;
    bool is_less = test->op == MK_LT || test->op == MK_LE, is_strict = test->op == MK_LT || test->op == MK_GT;
    if (first->type->kind == MK_TYPE_FLOAT && !is_strict) return false;
    for (int side = 0; side < 2; side++) {
        *op = is_less != side ? MK_MAX : MK_MIN;
        if (mk_same(test->children[side], first) && mk_same(test->children[!side], second)) return true;
    }
    return false;
}

static mk_node *uncast(mk_node *node) {
    return node->op == MK_CAST && mk_is_integer(node->children[0]->type) && mk_is_integer(node->type)
               ? node->children[0]
               : node;
}

/* `if m < x then m = x end` is `m = max(m, x)`. */
static mk_node *as_extreme(mk_builder *b, mk_node *branch) {
    mk_node *test = branch->children[0], *then = branch->children[1];
    if (branch->children[2]->count || then->count != 1 || then->children[0]->op != MK_ASSIGN || test->count != 2 ||
        test->traits & MK_HAS_EFFECT)
        return branch;
    mk_node *place = then->children[0]->children[0], *value = then->children[0]->children[1];
    for (int side = 0; side < 2; side++) {
        mk_node *old = test->children[side], *new = test->children[!side];
        mk_op op;
        mk_node *stored = mk_same(uncast(old), place) ? mk_cast(b, new, place->type) : NULL;
        if (stored && mk_same(stored, value) && compares(test, old, new, &op))
            return MK_MAKE(b, MK_ASSIGN, place, mk_cast(b, MK_MAKE(b, op, old, new), place->type));
    }
    return branch;
}

static mk_node *as_leave(void *label, mk_node *node) {
    return node->op == MK_CONTINUE ? label : mk_is_loop(node) ? node : NULL;
}

static mk_node *without_continue(mk_builder *b, mk_node *range) {
    mk_node *label = mk_symbol(b, "next", &mk_void), *const *parts = range->children;
    mk_rewriter rules = {.before = as_leave, .data = MK_MAKE(b, MK_LEAVE, label), .traits = MK_HAS_EXIT};
    mk_node *body = mk_rewrite(b, mk_body(range), &rules);
    if (body == mk_body(range)) return range;
    return mk_rebuild(b, range, MK_NODES(parts[0], parts[1], parts[2], parts[3], MK_MAKE(b, MK_LABELED, label, body)));
}

static bool is_fixed_in(planner *p, const mk_node *value, const mk_map *changes) {
    if (value->op == MK_EXTENT) {
        for (value = value->children[0]; value->op == MK_INDEX; value = value->children[0])
            if (!is_fixed_in(p, value->children[1], changes)) return false;
        return true;
    }
    for (uint32_t i = 0; i < value->count && value->op != MK_TABLE; i++)
        if (!is_fixed_in(p, value->children[i], changes)) return false;
    if (value->op == MK_SYMBOL && mk_is_reference(value->type) && p->options->may_overlap) return false;
    return value->op != MK_SYMBOL || !(mk_map_get(changes, value).number & (MK_CHANGES | MK_STORED_TO));
}

/* Whether the statements change nothing that the value reads. */
static bool is_fixed(planner *p, const mk_node *value, mk_node *const *after, size_t count) {
    mk_map changes = {0};
    for (size_t i = 0; i < count; i++) {
        mk_survey_variables(after[i], &changes, p->b->error);
        if (value->traits & MK_READS_MEMORY) mk_survey_memory(after[i], &changes, p->b->error);
    }
    bool fixed = is_fixed_in(p, value, &changes);
    mk_map_free(&changes);
    return fixed;
}

/* C's `for (i = a; i < b; i += c)`. */
static mk_node *as_range(planner *p, mk_node *node) {
    mk_node *start = node->children[0], *test = node->children[1], *advance = node->children[2], *body = mk_body(node);
    if (start->count != 1 || start->children[0]->op != MK_DECLARE || start->children[0]->count != 2 ||
        advance->count != 1 || advance->children[0]->op != MK_ASSIGN || test->op < MK_LT || test->op > MK_GE)
        return node;
    mk_node *counter = start->children[0]->children[0], *next = advance->children[0]->children[1];
    bool rises = test->op == MK_LT || test->op == MK_LE;
    if (counter->type->kind != MK_TYPE_SIGNED || counter->type->size < 4 || test->children[0] != counter ||
        advance->children[0]->children[0] != counter || next->op != (rises ? MK_ADD : MK_SUB) ||
        next->children[0] != counter || next->children[1]->op != MK_CONSTANT || next->children[1]->integer <= 0 ||
        mk_poly_mentions(test->children[1], counter) || !is_fixed(p, test, &body, 1))
        return node;
    mk_node *by = mk_integer(p->b, counter->type, (rises ? 1 : -1) * next->children[1]->integer);
    return MK_MAKE_WITH(p->b, MK_RANGE, test->op == MK_LE || test->op == MK_GE ? MK_LOOP_INCLUSIVE : 0, counter,
                        start->children[0]->children[1], test->children[1], by, body);
}

static mk_node *simplify(void *data, mk_node *old, mk_node *const *children) {
    planner *p = data;
    mk_node *node = mk_rebuild(p->b, old, children, old->count);
    mk_op op;
    if (node && node->op == MK_FOR) node = as_range(p, node);
    if (!node) return NULL;
    if (node->op == MK_IF) return as_extreme(p->b, node);
    if (node->op == MK_RANGE) return without_continue(p->b, node);
    if (node->op == MK_SELECT && !(node->traits & MK_HAS_EFFECT) &&
        compares(children[0], children[2], children[1], &op))
        return MK_MAKE(p->b, op, children[2], children[1]);
    return node;
}

static bool is_cheap(const mk_node *value) {
    for (uint32_t i = 0; i < value->count && value->op != MK_TABLE; i++)
        if (!is_cheap(value->children[i])) return false;
    bool divides = value->op == MK_DIV && value->children[1]->op != MK_CONSTANT;
    bool rounds = value->op == MK_CAST && mk_is_integer(value->type) && value->children[0]->type->kind == MK_TYPE_FLOAT;
    return !divides && !rounds && value->op != MK_SQRT && value->op != MK_RSQRT &&
           !(value->traits & (MK_CALLS_LIBM | MK_HAS_EFFECT));
}

typedef enum { STAYS, IS_COPIED, MOVES } fate;

/* Whether the only use is to store it, as in the second half of `a, b = a + x, b + y`. */
static bool is_only_stored(const mk_node *symbol, mk_node *const *after, size_t count) {
    const mk_node *last = after[count - 1], *stored = last->op == MK_ASSIGN ? last->children[1] : NULL;
    if (stored && stored->op == MK_CAST) stored = stored->children[0];
    bool is_only = stored == symbol && !mk_poly_mentions(last->children[0], symbol);
    for (size_t i = 0; i + 1 < count; i++)
        is_only &= !(after[i]->traits & MK_HAS_EXIT) && !mk_poly_mentions(after[i], symbol);
    return is_only;
}

/* Outside loops only integers are written out, for the sake of bounds and subscripts. */
static fate fate_of(planner *p, const mk_node *declaration, mk_node *const *after, size_t count, bool is_in_loop) {
    if (declaration->op != MK_DECLARE || declaration->count != 2 || declaration->traits & MK_HAS_EFFECT) return STAYS;
    const mk_node *symbol = declaration->children[0], *value = declaration->children[1];
    if (!mk_is_scalar(symbol->type) || mk_map_get(&p->facts, symbol).number & MK_CHANGES) return STAYS;
    while (count && !mk_poly_mentions(after[count - 1], symbol)) count--;
    /* An assignment changes nothing until its operands are read. */
    size_t between = count - (count && after[count - 1]->op == MK_ASSIGN);
    bool is_index = !(value->traits & MK_READS_MEMORY) && symbol->type->kind != MK_TYPE_FLOAT;
    fate wanted = is_in_loop && count && is_only_stored(symbol, after, count)                              ? MOVES
                  : value->weight <= HEAVIEST_WRITTEN_OUT && (is_index || (is_in_loop && is_cheap(value))) ? IS_COPIED
                                                                                                           : STAYS;
    return wanted != STAYS && is_fixed(p, value, after, between) ? wanted : STAYS;
}

/* What must still be evaluated where a value was, for its faults. */
static void emit_checks(planner *p, mk_node *value) {
    if (!(value->traits & MK_MAY_FAULT)) return;
    bool is_plain = value->op == MK_CAST || (value->op >= MK_NEG && value->op <= MK_DIV) ||
                    (value->op >= MK_ABS && value->op <= MK_MAX);
    for (uint32_t i = 0; i < value->count && is_plain; i++) emit_checks(p, value->children[i]);
    if (!is_plain) mk_poly_emit(p, value);
}

static mk_node *write_out(planner *p, mk_node *node, bool is_in_loop) {
    mk_builder *b = p->b;
    if (!node || !mk_is_statement(node)) return node;
    mk_nodes old = {0};
    size_t mark = p->out.count;
    mk_append_children(b, &old, node);
    for (size_t i = 0; i < old.count && !b->error->status; i++) {
        mk_node *child = old.items[i], **after = &old.items[i + 1];
        size_t count = old.count - i - 1;
        fate own =
            node->op == MK_BLOCK && node->count <= LONGEST_BLOCK ? fate_of(p, child, after, count, is_in_loop) : STAYS;
        for (size_t k = 0; k < count && own != STAYS; k++)
            after[k] = mk_poly_replace(p, after[k], child->children[0], child->children[1]);
        if (own == IS_COPIED) emit_checks(p, child->children[1]);
        if (own == STAYS)
            mk_poly_emit(p,
                         node->op == MK_FOR && count ? child : write_out(p, child, is_in_loop || node->op == MK_RANGE));
    }
    mk_free(old.items);
    size_t count = p->out.count - mark;
    p->out.count = mark;
    return b->error->status ? NULL : mk_rebuild(b, node, p->out.items + mark, count);
}

/* The normal form declares each symbol once, so an inner block's statements may join the outer. */
static mk_node *splice(void *data, mk_node *node, mk_node *const *children) {
    planner *p = data;
    if (node->op != MK_BLOCK) return mk_rebuild(p->b, node, children, node->count);
    size_t mark = p->out.count;
    for (uint32_t i = 0; i < node->count; i++) {
        if (children[i]->op == MK_BLOCK)
            mk_append_children(p->b, &p->out, children[i]);
        else if (children[i]->op != MK_COMMENT)
            mk_poly_emit(p, children[i]);
    }
    return mk_poly_take(p, mark);
}

mk_node *mk_poly_prepare(planner *p, mk_node *body) {
    mk_rewriter rules = {.after = simplify, .data = p};
    mk_rewriter splicing = {.after = splice, .data = p};
    body = mk_poly_unroll_swaps(p, mk_rewrite(p->b, body, &splicing));
    body = mk_rewrite(p->b, mk_rewrite(p->b, body, &splicing), &rules);
    if (body) mk_survey_variables(body, &p->facts, p->b->error);
    return mk_rewrite(p->b, write_out(p, body, false), &rules);
}
