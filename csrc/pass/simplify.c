#include "pass/simplify.h"

#include <math.h>

#include "ast/fold.h"
#include "ast/walk.h"

static bool is_number(const mk_node *node, int value) {
    if (node->op != MK_CONSTANT) return false;
    return node->type->kind == MK_TYPE_FLOAT ? node->real == value && !signbit(node->real) : node->integer == value;
}

static bool can_drop(const mk_node *node) {
    return !(node->traits & (MK_HAS_EFFECT | MK_MAY_FAULT | MK_COMMUNICATES));
}

/* (x op a) op b is x op (a op b) for wrapping integers. */
static mk_node *gather_constants(mk_builder *b, mk_node *node) {
    mk_node *left = node->children[0], *right = node->children[1];
    bool adds = node->op == MK_ADD || node->op == MK_SUB;
    if (right->op != MK_CONSTANT || (adds ? left->op != MK_ADD && left->op != MK_SUB : left->op != node->op) ||
        left->children[1]->op != MK_CONSTANT)
        return node;
    mk_node *both = mk_fold(b, MK_MAKE(b,
                                       !adds                  ? node->op
                                       : left->op == node->op ? MK_ADD
                                                              : MK_SUB,
                                       left->children[1], right));
    return both && adds && !both->integer ? left->children[0] : MK_MAKE(b, left->op, left->children[0], both);
}

static mk_node *simplify_arithmetic(mk_builder *b, mk_node *node) {
    mk_node *left = node->children[0], *right = node->children[1];
    mk_op op = node->op;
    bool is_integer = mk_is_integer(node->type);
    if (op == MK_MUL && is_number(left, 1)) return right;
    if (is_number(right, 1) &&
        (op == MK_MUL || op == MK_DIV || op == MK_POW || (is_integer && (op == MK_FLOOR_DIV || op == MK_QUOT))))
        return left;
    if (op == MK_SUB && is_number(right, 0)) return left;
    if (!is_integer || !mk_is_integer(left->type)) return node;
    bool ignores_zero = op == MK_ADD || op == MK_BIT_OR || op == MK_BIT_XOR;
    if (ignores_zero && is_number(left, 0)) return right;
    if ((ignores_zero || mk_ops[op].rule == MK_RULE_SHIFT) && is_number(right, 0)) return left;
    if (can_drop(node)) {
        if ((op == MK_MUL || op == MK_BIT_AND) && (is_number(left, 0) || is_number(right, 0)))
            return mk_zero(b, node->type);
        if ((op == MK_MOD || op == MK_REM) && is_number(right, 1)) return mk_zero(b, node->type);
        if ((op == MK_SUB || op == MK_BIT_XOR) && mk_same(left, right)) return mk_zero(b, node->type);
        if ((op == MK_BIT_AND || op == MK_BIT_OR || op == MK_MIN || op == MK_MAX) && mk_same(left, right)) return left;
    }
    return ignores_zero || op == MK_SUB || op == MK_MUL || op == MK_BIT_AND ? gather_constants(b, node) : node;
}

static mk_node *simplify_logic(mk_node *node) {
    mk_node *left = node->children[0], *right = node->children[1];
    int decides = node->op == MK_OR;
    if (left->op == MK_CONSTANT) return left->integer == decides ? left : right;
    if (right->op != MK_CONSTANT) return node;
    return right->integer != decides ? left : can_drop(left) ? right : node;
}

static bool is_empty(const mk_node *statement) {
    return statement->op == MK_BLOCK && !statement->count;
}

static mk_node *simplify_block(mk_builder *b, mk_node *block) {
    mk_nodes kept = {0};
    for (uint32_t i = 0; i < block->count; i++) {
        mk_node *statement = block->children[i];
        bool splices = statement->op == MK_BLOCK && statement->count <= 1 && !(statement->traits & MK_HAS_VERBATIM) &&
                       (!statement->count || statement->children[0]->op != MK_DECLARE);
        if (splices)
            mk_append_children(b, &kept, statement);
        else if (mk_is_statement(statement) || !can_drop(statement))
            mk_append(b, &kept, statement);
        if (mk_ops[statement->op].traits & MK_HAS_EXIT) break;
    }
    block = mk_rebuild(b, block, kept.items, kept.count);
    mk_free(kept.items);
    return block;
}

static mk_node *simplify_node(void *data, mk_node *given, mk_node *const *new_children) {
    mk_builder *b = data;
    mk_node *node = mk_fold(b, mk_rebuild(b, given, new_children, given->count));
    if (!node || !node->count) return node;
    mk_node *const *children = node->children, *first = children[0];
    switch (node->op) {
    case MK_NEG:
    case MK_BIT_NOT:
    case MK_NOT: return first->op == node->op ? first->children[0] : node;
    case MK_AND:
    case MK_OR: return simplify_logic(node);
    case MK_SELECT:
        if (first->op == MK_CONSTANT) return children[first->integer ? 1 : 2];
        return can_drop(first) && mk_same(children[1], children[2]) ? children[1] : node;
    case MK_FIELD:
    case MK_SWIZZLE:
        if (first->op != MK_COMPOSE || !first->count || !can_drop(first) ||
            (node->op == MK_SWIZZLE && !mk_is_scalar(node->type)))
            return node;
        return node->type->kind == MK_TYPE_ARRAY ? node : first->children[node->integer];
    case MK_BLOCK: return simplify_block(b, node);
    case MK_IF:
        if (first->op == MK_CONSTANT) return children[first->integer ? 1 : 2];
        return can_drop(first) && is_empty(children[1]) && is_empty(children[2]) ? children[1] : node;
    case MK_FOR: return is_number(children[1], 0) ? first : node;
    default: break;
    }
    mk_rule rule = mk_ops[node->op].rule;
    if (node->count != 2 || rule == MK_RULE_OWN || rule >= MK_RULE_CLASSIFY || !mk_is_scalar(node->type) ||
        node->type == &mk_bool)
        return node;
    return simplify_arithmetic(b, node);
}

mk_node *mk_simplify(mk_builder *b, mk_node *root) {
    return mk_rewrite(b, root, &(mk_rewriter){.after = simplify_node, .data = b});
}
