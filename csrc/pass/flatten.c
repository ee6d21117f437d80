/* Normalises expressions. Whatever cannot stay inside one is emitted as statements in front of it; where that happens
 * under a condition, the conditional becomes an `if`, so nothing moves past its guard. */
#include "pass/normalizer.h"

enum {
    LIGHT = 16,       /* a shared expression up to this weight is simply repeated */
    EXPLOSIVE = 4096, /* one above this is worth computing even if its guard may not need it */
    DEEPEST = 48,
};

static bool can_hold(const mk_node *node) {
    return !(node->traits & MK_HAS_EFFECT) && !mk_is_statement(node) &&
           (mk_is_element(node->type) || node->type->kind == MK_TYPE_POINTER);
}

bool mk_count_uses(mk_normalizer *n, mk_node *root) {
    mk_error *error = n->b->error;
    mk_nodes pending = {0};
    for (mk_node *node = root; node && !error->status; node = pending.count ? pending.items[--pending.count] : NULL) {
        for (uint32_t i = 0; i < node->count; i++) {
            mk_node *child = node->children[i];
            if ((child->weight <= LIGHT && !(child->traits & MK_HAS_CALL)) || child->op == MK_TABLE) continue;
            mk_fact *uses = child->references > 1 ? mk_map_at(&n->uses, child, error) : NULL;
            /* What no variable can hold is repeated, which makes its operands shared. */
            if (!uses || uses->number++ < (can_hold(child) || child->op == MK_FUNCTION ? 1 : 2))
                MK_PUSH(&pending, error, child);
        }
    }
    mk_free(pending.items);
    return !error->status;
}

static bool is_shared(const mk_normalizer *n, const mk_node *node) {
    return node->weight > LIGHT && can_hold(node) && mk_map_get(&n->uses, node).number > 1;
}

static bool is_stable(const mk_normalizer *n, const mk_node *node) {
    if (node->traits & (MK_READS_MEMORY | MK_HAS_EFFECT)) return false;
    if (node->op == MK_SYMBOL) return !(mk_map_get(&n->variables, node).number & MK_CHANGES);
    for (uint32_t i = node->op == MK_CALL; i < node->count; i++)
        if (!is_stable(n, node->children[i])) return false;
    return true;
}

mk_node *mk_hold(mk_normalizer *n, mk_node *value, const char *name) {
    if (!value) return NULL;
    mk_node *variable = mk_symbol(n->b, name, value->type);
    return mk_emit(n, MK_MAKE(n->b, MK_DECLARE, variable, value)) ? variable : NULL;
}

/* C cannot copy an array, so each of its parts is pinned. */
static mk_node *pin_parts(mk_normalizer *n, mk_node *array, const char *name) {
    size_t first = n->operands.count;
    for (uint32_t i = 0; i < array->count; i++) mk_append(n->b, &n->operands, mk_pin(n, array->children[i], name));
    n->operands.count = first;
    return n->b->error->status ? NULL : mk_rebuild(n->b, array, n->operands.items + first, array->count);
}

mk_node *mk_pin(mk_normalizer *n, mk_node *value, const char *name) {
    if (value && value->op == MK_COMPOSE && value->count && value->type->kind == MK_TYPE_ARRAY)
        return pin_parts(n, value, name);
    return !value || (value->weight <= LIGHT && !(value->traits & MK_MAY_FAULT) && is_stable(n, value))
               ? value
               : mk_hold(n, value, name);
}

static const mk_held *find_held(const mk_normalizer *n, const mk_node *node) {
    size_t position = (size_t)mk_map_get(&n->held_at, node).number;
    if (position <= n->frame->first_held || position > n->held.count) return NULL;
    const mk_held *held = &n->held.items[position - 1];
    return held->expression == node && (!held->epoch || held->epoch == n->epoch) ? held : NULL;
}

static mk_node *share(mk_normalizer *n, const mk_node *node, mk_node *value, bool may_change) {
    mk_held held = {node, value->op == MK_SYMBOL ? value : mk_hold(n, value, "common"), may_change ? n->epoch : 0};
    bool fine = held.variable && MK_PUSH(&n->held, n->b->error, held) &&
                mk_map_set_number(&n->held_at, node, (int64_t)n->held.count, n->b->error);
    return fine ? held.variable : NULL;
}

static bool is_conditional(const mk_node *node) {
    return (node->op == MK_SELECT || node->op == MK_AND || node->op == MK_OR) && node->children[0]->type == &mk_bool;
}

/* Whether every evaluation of `node` evaluates `part`. `answers` remembers 1 for no and 2 for yes. */
static bool always_uses(mk_normalizer *n, const mk_node *node, const mk_node *part, mk_map *answers) {
    if (node->depth <= part->depth || node->op == MK_FUNCTION) return node == part;
    int64_t known = mk_map_get(answers, node).number;
    if (known || !mk_spend(n, node)) return known == 2;
    bool uses = node->op == MK_SELECT && is_conditional(node) && always_uses(n, node->children[1], part, answers) &&
                always_uses(n, node->children[2], part, answers);
    for (uint32_t i = 0; i < (is_conditional(node) ? 1 : node->count) && !uses; i++)
        uses = always_uses(n, node->children[i], part, answers);
    return mk_map_set_number(answers, node, 1 + uses, n->b->error) && uses;
}

/* Computes, in front of a conditional, shared parts of one side. With `other`, those that both sides are sure to use;
 * without, those that are harmless to compute: they read no memory and cannot fault. */
static void hoist(mk_normalizer *n, mk_node *side, const mk_node *other) {
    mk_error *error = n->b->error;
    mk_nodes pending = {0};
    mk_map seen = {0};
    for (mk_node *node = side; node && mk_spend(n, node);
         node = pending.count ? pending.items[--pending.count] : NULL) {
        if (node->weight <= LIGHT || node->op == MK_FUNCTION || node->op == MK_TABLE || find_held(n, node)) continue;
        if (mk_map_get(&seen, node).number || !mk_map_set_number(&seen, node, 1, error)) continue;
        mk_map answers = {0};
        bool hoists = is_shared(n, node) && (other ? always_uses(n, other, node, &answers)
                                                   : !(node->traits & (MK_READS_MEMORY | MK_MAY_FAULT)));
        mk_map_free(&answers);
        if (hoists) mk_flatten(n, node);
        for (uint32_t i = other && is_conditional(node) ? 1 : node->count; i-- > 0 && !hoists;)
            MK_PUSH(&pending, error, node->children[i]);
    }
    mk_free(pending.items);
    mk_map_free(&seen);
}

/* The side's value; `*statements` gets what must run before it. */
static mk_node *flatten_side(mk_normalizer *n, mk_node *side, mk_node **statements) {
    mk_scope scope = mk_open_scope(n, side);
    mk_node *value = mk_flatten(n, side);
    *statements = mk_close_scope(n, scope);
    return *statements ? value : NULL;
}

static mk_node *then_assign(mk_normalizer *n, const mk_node *statements, mk_node *result, mk_node *value,
                            mk_node *last) {
    size_t first = n->out.count;
    mk_append_children(n->b, &n->out, statements);
    mk_emit(n, MK_MAKE(n->b, MK_ASSIGN, result, value));
    if (last) mk_emit(n, last);
    return mk_take_block(n->b, &n->out, first);
}

static mk_node *declare_result(mk_normalizer *n, const mk_node *node) {
    mk_node *result = mk_symbol(n->b, "chosen", node->type);
    return mk_emit(n, MK_MAKE(n->b, MK_DECLARE, result)) ? result : NULL;
}

static bool is_link(const mk_normalizer *n, const mk_node *node) {
    return is_conditional(node) && !is_shared(n, node);
}

/* The side through which a chain of conditionals goes on. */
static uint32_t onward_side(const mk_normalizer *n, const mk_node *node) {
    const mk_node *then = node->children[1], *otherwise = node->children[node->count - 1];
    return is_link(n, then) && (!is_link(n, otherwise) || then->depth > otherwise->depth) ? 1 : node->count - 1;
}

static bool is_long_chain(const mk_normalizer *n, const mk_node *node) {
    for (int links = 1; links < DEEPEST / 2; links++)
        if (!is_link(n, node = node->children[onward_side(n, node)])) return false;
    return true;
}

/* `a ? x : b ? y : ...`, or `a && (b && ...)`, as a flat run of tests that each leave a block. */
__attribute__((noinline)) static mk_node *flatten_chain(mk_normalizer *n, mk_node *node) {
    mk_builder *b = n->b;
    mk_node *result = declare_result(n, node), *label = mk_symbol(b, "has_chosen", &mk_void), *statements;
    mk_scope scope = mk_open_scope(n, node);
    do {
        uint32_t onward = onward_side(n, node);
        mk_node *ends = mk_flatten(n, node->children[0]);
        if (onward == 1 && node->op != MK_OR) ends = MK_MAKE(b, MK_NOT, ends);
        mk_node *side = node->op == MK_SELECT ? node->children[3 - onward] : mk_integer(b, &mk_bool, node->op == MK_OR);
        mk_node *value = side ? flatten_side(n, side, &statements) : NULL;
        if (value) mk_emit(n, mk_when(b, ends, then_assign(n, statements, result, value, MK_MAKE(b, MK_LEAVE, label))));
        node = node->children[onward];
    } while (is_link(n, node) && !b->error->status);
    mk_node *last = mk_flatten(n, node);
    mk_emit(n, MK_MAKE(b, MK_ASSIGN, result, last));
    mk_node *body = mk_close_scope(n, scope);
    return mk_emit(n, MK_MAKE(b, MK_LABELED, label, body)) ? result : NULL;
}

static void hoist_from_sides(mk_normalizer *n, const mk_node *node) {
    for (uint32_t i = 1; i < node->count && !n->has_speculated; i++)
        if (node->children[i]->weight > EXPLOSIVE) hoist(n, node->children[i], NULL);
    n->has_speculated = true; /* the search has covered the conditionals inside too */
    for (uint32_t i = 1; i < 3 && node->count == 3; i++)
        if (node->children[3 - i]->weight > LIGHT) hoist(n, node->children[i], node->children[3 - i]);
}

__attribute__((noinline)) static mk_node *flatten_conditional(mk_normalizer *n, mk_node *node) {
    mk_builder *b = n->b;
    if (is_long_chain(n, node)) return flatten_chain(n, node);
    mk_node *values[3] = {mk_flatten(n, node->children[0])}, *statements[3] = {0};
    bool had_speculated = n->has_speculated, needs_statements = false;
    if (!(node->traits & MK_HAS_EFFECT)) hoist_from_sides(n, node);
    for (uint32_t i = 1; i < node->count; i++) {
        values[i] = flatten_side(n, node->children[i], &statements[i]);
        needs_statements |= statements[i] && statements[i]->count;
    }
    n->has_speculated = had_speculated;
    if (b->error->status || !statements[1]) return NULL;
    if (!needs_statements) return mk_rebuild(b, node, values, node->count);
    if (!statements[2]) {
        mk_node *result = mk_hold(n, values[0], "holds"),
                *rest = then_assign(n, statements[1], result, values[1], NULL);
        return mk_emit(n, mk_when(b, node->op == MK_AND ? result : MK_MAKE(b, MK_NOT, result), rest)) ? result : NULL;
    }
    mk_node *result = declare_result(n, node);
    for (size_t i = 1; i < 3; i++) values[i] = then_assign(n, statements[i], result, values[i], NULL);
    return mk_emit(n, mk_build(b, MK_IF, NULL, values, 3)) ? result : NULL;
}

static bool takes_place(const mk_node *node, uint32_t index) {
    const mk_node *child = node->children[index];
    if (child->type->kind == MK_TYPE_ARRAY || child->type->kind == MK_TYPE_VIEW) return child->op != MK_COMPOSE;
    if (node->op == MK_VERBATIM || node->op == MK_PRAGMA) return true;
    if (node->op == MK_LAUNCH) return child->type->kind == MK_TYPE_POINTER;
    return index == 0 && (node->op == MK_ASSIGN || node->op == MK_ADDRESS || node->op == MK_EXTENT ||
                          mk_ops[node->op].rule == MK_RULE_ATOMIC);
}

/* Pushes the operands from `first` to `end`. An operand is pinned if one after it has an effect. */
static void push_operands(mk_normalizer *n, mk_node *node, uint32_t first, uint32_t end) {
    uint32_t last_effect = 0;
    for (uint32_t i = first; i < end; i++)
        if (node->children[i]->traits & MK_HAS_EFFECT) last_effect = i;
    for (uint32_t i = first; i < end; i++) {
        mk_node *child = node->children[i];
        if (takes_place(node, i))
            child = mk_flatten_place(n, child, i < last_effect);
        else if (node->op == MK_ASSIGN)
            child = mk_flatten_root(n, child);
        else if (i < last_effect)
            child = mk_pin(n, mk_flatten(n, child), "operand");
        else
            child = mk_flatten(n, child);
        if (!mk_append(n->b, &n->operands, child)) return;
    }
}

mk_node *mk_flatten_operands(mk_normalizer *n, mk_node *node, mk_node *head) {
    size_t first = n->operands.count;
    if (head) mk_append(n->b, &n->operands, head);
    push_operands(n, node, head != NULL, node->count - (node->op == MK_PRAGMA));
    if (node->op == MK_PRAGMA) mk_append(n->b, &n->operands, mk_body(node));
    n->operands.count = first;
    return n->b->error->status ? NULL : mk_rebuild(n->b, node, n->operands.items + first, node->count);
}

static mk_node *flatten_symbol(mk_normalizer *n, mk_node *symbol) {
    mk_node *renamed = mk_map_get(&n->frame->renamed, symbol).pointer;
    if (!renamed) renamed = symbol;
    n->changing_reads += renamed->traits & MK_READS_MEMORY || mk_map_get(&n->variables, renamed).number & MK_CHANGES;
    return renamed;
}

mk_node *mk_flatten_place(mk_normalizer *n, mk_node *place, bool pin) {
    if (place->op == MK_SYMBOL) return flatten_symbol(n, place);
    if (place->op != MK_INDEX && place->op != MK_FIELD && place->op != MK_SWIZZLE) {
        mk_node *value = mk_flatten(n, place);
        return pin && place->op != MK_TABLE ? mk_pin(n, value, "operand") : value;
    }
    bool pin_base = pin || (place->count == 2 && place->children[1]->traits & MK_HAS_EFFECT);
    mk_node *children[2] = {place->children[0]};
    if (children[0]->type->kind != MK_TYPE_POINTER)
        children[0] = mk_flatten_place(n, children[0], pin_base);
    else
        children[0] = pin_base ? mk_pin(n, mk_flatten(n, children[0]), "base") : mk_flatten(n, children[0]);
    if (place->count == 2)
        children[1] = pin ? mk_pin(n, mk_flatten(n, place->children[1]), "at") : mk_flatten(n, place->children[1]);
    return mk_rebuild(n->b, place, children, place->count);
}

/* Its declarations join the enclosing block, which is safe since every symbol is declared once. */
__attribute__((noinline)) static mk_node *flatten_sequence(mk_normalizer *n, mk_node *node) {
    size_t held = n->held.count;
    mk_node *value = mk_emit_statements(n, node->children[0]) ? mk_flatten_root(n, node->children[1]) : NULL;
    n->held.count = held;
    return value;
}

mk_node *mk_flatten_root(mk_normalizer *n, mk_node *node) {
    if (node->op == MK_SYMBOL) return flatten_symbol(n, node);
    if (!node->count || node->op == MK_TABLE || node->children[0]->op == MK_KERNEL) return node;
    if (!mk_spend(n, node)) return NULL;
    bool shares = is_shared(n, node);
    const mk_held *held = shares ? find_held(n, node) : NULL;
    if (held) {
        n->changing_reads += held->epoch != 0;
        return held->variable;
    }
    size_t reads = n->changing_reads;
    n->changing_reads += (node->traits & MK_READS_MEMORY) != 0;
    mk_node *value;
    if (is_conditional(node))
        value = flatten_conditional(n, node);
    else if (node->op == MK_SEQUENCE)
        value = flatten_sequence(n, node);
    else if (node->op == MK_CALL)
        value = mk_flatten_call(n, node);
    else
        value = mk_flatten_operands(n, node, NULL);
    return value && shares ? share(n, node, value, n->changing_reads != reads) : value;
}

mk_node *mk_flatten(mk_normalizer *n, mk_node *expression) {
    mk_node *value = mk_flatten_root(n, expression);
    if (!value || value->op == MK_TABLE) return value;
    if (value->traits & MK_HAS_EFFECT) {
        n->epoch = ++n->last_epoch;
        return mk_hold(n, value, "result");
    }
    /* A callee's depth is not the expression's. */
    return value->depth > DEEPEST && can_hold(value) && value->weight > DEEPEST ? mk_hold(n, value, "partial") : value;
}
