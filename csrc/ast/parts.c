#include "ast/parts.h"

mk_node *mk_part_of(mk_builder *b, mk_node *value, size_t index) {
    if (!value || !mk_part_count(value->type)) return value;
    if (value->op != MK_COMPOSE) return mk_extract(b, value, index);
    return value->count ? value->children[index] : mk_zero(b, mk_part(value->type, index).type);
}

bool mk_works_part_by_part(const mk_node *node) {
    mk_op op = node->op;
    if (node->type->kind == MK_TYPE_COMPLEX)
        return op == MK_CAST || (op >= MK_NEG && op <= MK_SUB) ||
               ((op == MK_MUL || op == MK_DIV) && node->children[0]->type != node->children[1]->type);
    if (node->type->kind != MK_TYPE_VECTOR) return false;
    return op == MK_SELECT ? node->children[0]->type != &mk_bool
                           : mk_ops[op].rule != MK_RULE_OWN || op == MK_CAST || op == MK_SWIZZLE;
}

mk_node *mk_by_parts(mk_builder *b, const mk_node *node, mk_node *const *operands) {
    mk_node *parts[MK_MAX_LANES], *own[3] = {0};
    for (size_t part = 0; part < node->type->length; part++) {
        for (uint32_t i = 0; i < node->count; i++)
            own[i] =
                mk_part_of(b, operands[i], node->op == MK_SWIZZLE ? (uint64_t)node->integer >> 4 * part & 15 : part);
        bool only_moves = node->op == MK_CAST || node->op == MK_SWIZZLE;
        parts[part] =
            mk_cast(b, only_moves ? own[0] : mk_build(b, node->op, NULL, own, node->count), node->type->element);
    }
    return mk_compose(b, node->type, parts, node->type->length);
}
