/* Small pieces of tree, and kernels made of whatever code has been emitted. */
#include <stdio.h>

#include "ast/fold.h"
#include "poly/model.h"

void mk_poly_emit(planner *p, mk_node *code) {
    mk_append(p->b, &p->out, code);
}

mk_node *mk_poly_take(planner *p, size_t mark) {
    return mk_take_block(p->b, &p->out, mark);
}

mk_node *mk_poly_number(planner *p, int64_t value) {
    return mk_integer(p->b, &mk_int64, value);
}

mk_node *mk_poly_variable(planner *p, const char *name, mk_node *value) {
    mk_node *symbol = value ? mk_symbol(p->b, name, value->type) : NULL;
    mk_poly_emit(p, MK_MAKE(p->b, MK_DECLARE, symbol, value));
    return symbol;
}

mk_node *mk_poly_hold(planner *p, const char *name, mk_node *value) {
    return value && (value->op == MK_CONSTANT || value->op == MK_SYMBOL) ? value : mk_poly_variable(p, name, value);
}

static bool is_constant(const mk_node *node, int64_t value) {
    return mk_is_integer_constant(node) && node->integer == value;
}

mk_node *mk_poly_compute(planner *p, mk_op op, mk_node *left, mk_node *right) {
    if (!left || !right) return NULL;
    bool commutes = op == MK_ADD || op == MK_MUL || op == MK_AND || op == MK_OR;
    if (commutes || op == MK_SUB || op == MK_QUOT) {
        int64_t neutral = op == MK_MUL || op == MK_AND || op == MK_QUOT;
        if (is_constant(right, neutral)) return left;
        if (commutes && is_constant(left, neutral)) return right;
    }
    bool adds = op == MK_ADD || op == MK_SUB;
    if (adds && mk_is_integer_constant(right) && (left->op == MK_ADD || left->op == MK_SUB) &&
        mk_is_integer_constant(left->children[1])) {
        int64_t sum =
            (op == MK_ADD ? 1 : -1) * right->integer + (left->op == MK_ADD ? 1 : -1) * left->children[1]->integer;
        return mk_poly_compute(p, sum < 0 ? MK_SUB : MK_ADD, left->children[0],
                               mk_poly_number(p, sum < 0 ? -sum : sum));
    }
    return mk_fold(p->b, MK_MAKE(p->b, op, left, right));
}

mk_node *mk_poly_folded(planner *p, mk_node *node) {
    if (!node || !node->count) return node;
    const mk_node *test = node->children[0];
    if (test->op == MK_CONSTANT && (node->op == MK_IF || node->op == MK_SELECT))
        return node->children[test->integer ? 1 : 2];
    if (test->op == MK_CONSTANT && node->type == &mk_bool && (node->op == MK_AND || node->op == MK_OR))
        return node->children[test->integer == (node->op == MK_AND)];
    return mk_is_statement(node) ? node : mk_fold(p->b, node);
}

static mk_node *folded(void *data, mk_node *node, mk_node *const *children) {
    planner *p = data;
    return mk_poly_folded(p, mk_rebuild(p->b, node, children, node->count));
}

mk_node *mk_poly_fold_all(planner *p, mk_node *root) {
    return mk_rewrite(p->b, root, &(mk_rewriter){.after = folded, .data = p});
}

mk_node *mk_poly_divide_up(planner *p, mk_node *value, mk_node *by) {
    mk_node *less = mk_poly_compute(p, MK_SUB, by, mk_poly_number(p, 1));
    return mk_poly_compute(p, MK_QUOT, mk_poly_compute(p, MK_ADD, value, less), by);
}

void mk_poly_only_if(planner *p, size_t mark, mk_node *condition) {
    if (condition && is_constant(condition, 1)) return;
    mk_node *body = mk_poly_take(p, mark);
    if (condition && !is_constant(condition, 0) && body && body->count) mk_poly_emit(p, mk_when(p->b, condition, body));
}

void mk_poly_repeat(planner *p, size_t mark, mk_node *counter, mk_node *limit, int64_t flags) {
    mk_node *body = mk_poly_take(p, mark);
    mk_poly_emit(p,
                 MK_MAKE_WITH(p->b, MK_RANGE, flags, counter, mk_poly_number(p, 0), limit, mk_poly_number(p, 1), body));
}

mk_node *mk_poly_replace(planner *p, mk_node *root, const mk_node *old, mk_node *replacement) {
    mk_map map = {0};
    root =
        old && replacement && mk_map_set(&map, old, replacement, p->b->error) ? mk_substitute(p->b, root, &map) : NULL;
    mk_map_free(&map);
    return root;
}

static bool declares(const mk_node *node) {
    return node->op == MK_DECLARE || node->op == MK_RANGE || node->op == MK_LABELED;
}

mk_node *mk_poly_copy(planner *p, mk_node *code, const mk_node *old, mk_node *replacement) {
    mk_builder *b = p->b;
    mk_nodes nodes = {0};
    mk_map own = {0};
    if (old) mk_map_set(&own, old, replacement, b->error);
    if (code) mk_list_nodes(code, MK_PARENTS_FIRST, &nodes, b->error);
    for (size_t i = 0; i < nodes.count; i++) {
        if (!declares(nodes.items[i])) continue;
        mk_attributes attributes = mk_attributes_of(nodes.items[i]->children[0]);
        mk_map_set(&own, nodes.items[i]->children[0], mk_build(b, MK_SYMBOL, &attributes, NULL, 0), b->error);
    }
    code = b->error->status ? NULL : mk_substitute(b, code, &own);
    mk_free(nodes.items);
    mk_map_free(&own);
    return code;
}

bool mk_poly_mentions(const mk_node *root, const mk_node *symbol) {
    for (uint32_t i = 0; i < root->count && root->op != MK_TABLE; i++)
        if (mk_poly_mentions(root->children[i], symbol)) return true;
    return root == symbol;
}

uint32_t mk_poly_own_weight(const mk_node *node) {
    enum { LIBM_CALL = 60 };
    uint32_t weight = mk_ops[node->op].traits & MK_CALLS_LIBM ? LIBM_CALL : 1;
    for (uint32_t i = 0; i < node->count && !mk_is_loop(node) && node->op != MK_TABLE; i++)
        weight += node->op == MK_INDEX && i ? 0 : mk_poly_own_weight(node->children[i]);
    return weight;
}

typedef struct labels {
    const mk_node *label;
    const struct labels *outer;
} labels;

static bool escapes(const mk_node *node, bool is_in_loop, const labels *inside) {
    if (!(node->traits & MK_HAS_EXIT) || !mk_is_statement(node)) return false;
    if (node->op == MK_LEAVE) {
        while (inside && inside->label != node->children[0]) inside = inside->outer;
        return !inside;
    }
    if (!node->count) return !is_in_loop;
    labels own = {node->op == MK_LABELED ? node->children[0] : NULL, inside};
    for (uint32_t i = 0; i < node->count; i++)
        if (escapes(node->children[i], is_in_loop || mk_is_loop(node), &own)) return true;
    return false;
}

bool mk_poly_escapes(const mk_node *code) {
    return escapes(code, false, NULL);
}

void mk_poly_launch(planner *p, mk_node *body, const mk_node_space *space, int64_t flags) {
    mk_builder *b = p->b;
    mk_nodes nodes = {0}, arguments = {0}, parameters = {0};
    mk_map declared = {0}, unchecked = {0};
    if (body) mk_list_nodes(body, MK_PARENTS_FIRST, &nodes, b->error);
    for (size_t i = 0; i < nodes.count; i++) {
        mk_node *node = nodes.items[i], *own = node;
        if (declares(node)) mk_map_set_number(&declared, node->children[0], true, b->error);
        if (node->op != MK_SYMBOL || mk_map_get(&declared, node).number) continue;
        if (mk_is_reference(node->type) && !mk_map_get(&p->checked, node).number) {
            own = mk_build(b, MK_SYMBOL, &(mk_attributes){node->type, {MK_SYMBOL_UNCHECKED}, .text = node->text}, NULL,
                           0);
            mk_map_set(&unchecked, node, own, b->error);
        }
        mk_append(b, &arguments, node);
        mk_append(b, &parameters, own);
    }
    char name[96];
    snprintf(name, sizeof name, "%s_%d", p->name, ++p->kernel_count);
    mk_attributes attributes = {.text = name,
                                .integer = flags | (p->options->may_reorder ? 0 : MK_KERNEL_UNCONTRACTED)};
    mk_node *kernel =
        mk_function(b, MK_KERNEL, &attributes, parameters.items, parameters.count, mk_substitute(b, body, &unchecked));
    mk_poly_emit(p, mk_launch_node(b, kernel, space, arguments.items, arguments.count));
    mk_free(nodes.items);
    mk_free(arguments.items);
    mk_free(parameters.items);
    mk_map_free(&declared);
    mk_map_free(&unchecked);
    mk_map_free(&p->checked);
}

mk_node *mk_poly_flagged(planner *p, const mk_node *launch, int64_t flag) {
    return launch ? mk_build(p->b, MK_LAUNCH, &(mk_attributes){.integer = launch->integer | flag}, launch->children,
                             launch->count)
                  : NULL;
}

mk_node *mk_poly_fixed_array(planner *p, const char *name, const mk_type *element, int64_t length,
                             mk_address_space space) {
    const mk_type *type = mk_array_type(p->b->types, element, (size_t)length, p->b->error);
    mk_attributes attributes = {type, {MK_SYMBOL_UNCHECKED}, name, {.space = space}, false};
    mk_node *symbol = type ? mk_build(p->b, MK_SYMBOL, &attributes, NULL, 0) : NULL;
    mk_poly_emit(p, MK_MAKE_WITH(p->b, MK_DECLARE, space == MK_SPACE_LOCAL ? 0 : MK_DECLARES_UNSET, symbol));
    return symbol;
}

mk_node *mk_poly_temporary(planner *p, const char *name, const mk_type *element, mk_node *const *extents, int rank) {
    mk_builder *b = p->b;
    const mk_type *type = mk_view_type(b->types, element, (size_t)rank, false, b->error);
    mk_node *children[1 + MK_MAX_RANK] = {type ? mk_symbol(b, name, type) : NULL};
    for (int i = 0; i < rank && type; i++) children[i + 1] = extents[i];
    if (type)
        mk_poly_emit(
            p, mk_build(b, MK_TEMPORARY, &(mk_attributes){.integer = MK_DECLARES_UNSET}, children, 1 + (size_t)rank));
    return children[0];
}
